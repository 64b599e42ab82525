# The webhook has no `rules`, so the API server never calls it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: istio-sidecar-injector}
webhooks:
  - name: sidecar-injector.istio.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: team, name: istiod, path: /inject}
---
apiVersion: v1
kind: Service
metadata: {name: istiod}
spec:
  selector: {app: istiod}
  ports:
    - {name: grpc-xds, port: 15010}
    - {name: https-webhook, port: 443, targetPort: 15017}
