# Whoever may edit a namespace may edit its Connections, and whoever may view it may view them.
# The status is left out: only nodegate says whether a connection is ready.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodegate-edit-connections
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [nodegate.io]
    resources: [connections]
    verbs: [create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodegate-view-connections
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [nodegate.io]
    resources: [connections]
    verbs: [get, list, watch]
