# An expired rule is the control plane's only way to the kubelets of nodes that EKS does not list.
operations:
  - add_node: {cluster: prod, pool: self-managed/vms, groups: [sg-c0330]}
  - configure: {owner: alpha, settings: {every_kind: true}}
  - declare: {owner: alpha, name: kubelet, rule: {node_group: all, traffic: ingress tcp 10250, peers: [cluster_group], lasts: 60}}
  - start: {owner: alpha}
  - finish
  - wait: 120
  - start: {owner: alpha, faults: {outage: "ec2:DescribeInstances"}}
