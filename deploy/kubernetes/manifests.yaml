# Generated from the Helm chart by scripts/render-manifests.sh. Patch it in kustomization.yaml.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nodegate
  namespace: "nodegate"
  labels:
    app.kubernetes.io/name: nodegate
    app.kubernetes.io/instance: "nodegate"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: nodegate
      app.kubernetes.io/instance: "nodegate"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodegate
  namespace: "nodegate"
  labels:
    app.kubernetes.io/name: nodegate
    app.kubernetes.io/instance: "nodegate"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodegate
  namespace: "nodegate"
  labels:
    app.kubernetes.io/name: nodegate
    app.kubernetes.io/instance: "nodegate"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [nodegate]
    verbs: [get, update]
  # RBAC cannot limit `create` by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodegate
  namespace: "nodegate"
  labels:
    app.kubernetes.io/name: nodegate
    app.kubernetes.io/instance: "nodegate"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nodegate
subjects:
  - kind: ServiceAccount
    name: nodegate
    namespace: "nodegate"
---
apiVersion: v1
kind: Service
metadata:
  name: nodegate
  namespace: "nodegate"
  labels:
    app.kubernetes.io/name: nodegate
    app.kubernetes.io/instance: "nodegate"
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: nodegate
    app.kubernetes.io/instance: "nodegate"
  ports:
    - name: http
      port: 9464
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nodegate
  namespace: "nodegate"
  labels:
    app.kubernetes.io/name: nodegate
    app.kubernetes.io/instance: "nodegate"
spec:
  replicas: 2
  # A pod with a bad configuration exits at once, and so never replaces one that works.
  minReadySeconds: 5
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: nodegate
      app.kubernetes.io/instance: "nodegate"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nodegate
        app.kubernetes.io/instance: "nodegate"
        app.kubernetes.io/version: "0.1.0"
    spec:
      serviceAccountName: nodegate
      automountServiceAccountToken: true
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: nodegate
          image: "ghcr.io/OWNER/nodegate:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - --config=/etc/nodegate
            - --log-format=json
            - --leader-elect
            - --lease-name=nodegate
          env:
            - name: NODEGATE_LISTEN
              value: "0.0.0.0:9464"
            - name: AWS_EC2_METADATA_DISABLED
              value: "true"
          ports:
            - name: http
              containerPort: 9464
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            limits:
              memory: 768Mi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            # The whole folder: a subPath mount never sees an edit.
            - name: config
              mountPath: /etc/nodegate
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: nodegate
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: nodegate
              app.kubernetes.io/instance: "nodegate"
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: nodegate
              app.kubernetes.io/instance: "nodegate"
      nodeSelector:
        kubernetes.io/os: linux
