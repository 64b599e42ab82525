# Tells Argo CD how a Connection stands. Without it, every Connection counts as healthy.
#   kubectl -n argocd patch configmap argocd-cm --patch-file deploy/argocd/argocd-cm.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.nodegate.io_Connection: |
    local health = {status = "Progressing", message = "waiting for nodegate"}
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return health
    end
    for _, condition in ipairs(obj.status.conditions or {}) do
      health.message = condition.message
      if condition.type == "Stalled" and condition.status == "True" then
        health.status = "Degraded"
      elseif condition.type == "Ready" and condition.status == "True" then
        health.status = "Healthy"
      end
    end
    return health
