# No kubelet runs. The check writes the pod's status, and the controller manager makes its EndpointSlice.
apiVersion: v1
kind: Node
metadata: {name: node-1}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: istiod}
---
apiVersion: v1
kind: Pod
metadata: {name: istiod, labels: {app: istiod}}
spec:
  nodeName: node-1
  serviceAccountName: istiod
  containers:
    - name: discovery
      image: istiod
      ports: [{name: webhook, containerPort: 15019}]
