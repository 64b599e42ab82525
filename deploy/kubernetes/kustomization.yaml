# Edit nodegate.yaml and the image, then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: nodegate
resources:
  - namespace.yaml
  - manifests.yaml

configMapGenerator:
  - name: nodegate
    files: [nodegate.yaml]
    options:
      # The pods then reload an edit, and go on with the last good file if it is bad.
      disableNameSuffixHash: true

images:
  - name: ghcr.io/OWNER/nodegate
    newName: registry.example.com/nodegate

# For IRSA. Pod Identity needs nothing here.
# patches:
#   - patch: |
#       apiVersion: v1
#       kind: ServiceAccount
#       metadata:
#         name: nodegate
#         namespace: nodegate
#         annotations:
#           eks.amazonaws.com/role-arn: arn:aws:iam::111111111111:role/nodegate
