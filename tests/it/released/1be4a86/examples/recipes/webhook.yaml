# The API server calls an admission webhook that runs on the nodes.

owner: platform
clusters: [prod]
rules:
  webhook:
    node_group: all
    description: admission webhook
    type: ingress
    protocol: tcp
    ports: 15017
    source_control_plane: true
