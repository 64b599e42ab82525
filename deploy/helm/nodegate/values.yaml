# The text of nodegate.yaml: pass `--set-file config=nodegate.yaml`, or write `config: |`.
# It is text because Helm's own reading of YAML changes values, such as account ids that start
# with a zero. An upgrade that changes only this restarts no pod.
config: ""
# Further files that are joined to it, such as policies: file name to text.
extraFiles: {}
# A ConfigMap of yours to mount, in place of the two above.
existingConfigMap: ""

# Teams' own files: team name to text, as in `--set-file teamFiles.payments=payments.yaml`. Each
# is mounted in a folder of its own, so write `files: teams/payments` in the configuration.
teamFiles: {}
# The same from ConfigMaps of yours: team name to ConfigMap name.
existingTeamConfigMaps: {}

crd:
  # The Connection resource, and the roles that let teams use it. They belong to the whole
  # cluster, so turn this on in one release only. An uninstall keeps the definition.
  install: false

# Observe and log, but write nothing.
dryRun: false
# The URL of an SQS queue of events, as deploy/cloudformation/events.yaml makes it.
eventsQueue: ""
# json or text
logFormat: json
# Further flags, such as --account=111111111111.
extraArgs: []
# Further variables, as in a container's `env`.
extraEnv: []

aws:
  # For IRSA, the role to assume. For Pod Identity leave it empty, and associate the role with
  # the service account.
  roleArn: ""
  # Default: the region that EKS gives the pod along with its credentials.
  region: ""
  # Off, so that a missing role is an error and not a silent fall back to the node's.
  allowNodeRole: false

image:
  repository: ghcr.io/OWNER/nodegate
  # Default: the chart's appVersion.
  tag: ""
  # Takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads, and the others stand by.
replicas: 2
podDisruptionBudget:
  enabled: true

serviceAccount:
  create: true
  # Default: the release's full name.
  name: ""
  annotations: {}

listen:
  # "[::]" in an IPv6 cluster.
  host: 0.0.0.0
  port: 9464

# These two need the Prometheus Operator. The alerts expect the ServiceMonitor's job label.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 768Mi

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
