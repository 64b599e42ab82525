#!/usr/bin/env bash
# Reading a real kube-apiserver and etcd, with EKS tokens and only the role that `nodegate rbac` prints.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=.ci/eks.sh
source .ci/eks.sh

FILES=.ci/checks/webhooks

# configure guard|open. The interval is so long that only a watch can start a pass.
configure() {
    cat >"$WORK/nodegate.yaml" <<EOF
owner: check
clusters: [prod]
interval: 24h
discovery: {nodes: all}
kubernetes: {webhooks: $1}
rules:
  metrics: {node_group: all, labels: {arch: arm}, type: ingress, protocol: tcp, ports: 9400, cidr_blocks: 10.70.0.0/24}
EOF
}

# has_ports GROUP CLAIM [PORT]: the group's rules with that claim are for this port and no other.
has_ports() { [[ $(claimed_ports "$1" "check/$2") == "${3:-}" ]]; }
open_for_webhooks() { has_ports "$NODES" webhooks/prod "$@"; }
set_target_port() {
    kubectl patch service istiod --type json -p "[{op: replace, path: /spec/ports/1/targetPort, value: $1}]"
}

start_eks endpointslice
NODES=$(group_named prod-node-2026)
configure guard

echo "-- doctor asks for the access entry, then for the role"
says 1 'FAILED +sign in with an access entry' nodegate doctor
echo nodegate >"$WORK/access-entry"
says 1 'FAILED +list mutatingwebhookconfigurations' nodegate doctor
nodegate rbac | kubectl apply --warnings-as-errors -f -
wait_for 30 nodegate doctor
[[ $(kubectl auth can-i get secrets --as iam-role --as-group nodegate) == no ]] || fail "it may read Secrets"

echo "-- a token that is signed with another key is refused"
AWS_SECRET_ACCESS_KEY=another says 1 'HTTP 401' nodegate plan

echo "-- plan names a blocked webhook"
kubectl apply -f "$FILES/istio.yaml"
says 0 'is blocked: .* on tcp 15017' nodegate plan --output json
grep -q sidecar-injector.istio.io "$WORK/output.log" || fail "the warning does not name the webhook"

echo "-- the daemon opens it, and follows a change of port"
configure open
start daemon "$NODEGATE" --config "$WORK/nodegate.yaml"
wait_for 60 open_for_webhooks 15017
kill -STOP "$ETCD"
cp -r "$WORK/etcd" "$WORK/etcd-backup"
kill -CONT "$ETCD"
set_target_port 15018
wait_for 30 open_for_webhooks 15018

echo "-- a named port closes nothing until a pod gives its number"
set_target_port webhook
wait_for 30 grep webhook_port_unknown "$WORK/daemon.log"
open_for_webhooks 15018 || fail "the port was closed"
kubectl apply -f "$FILES/pod.yaml"
kubectl patch pod istiod --subresource status --type merge \
    -p '{"status": {"podIP": "10.0.9.9", "podIPs": [{"ip": "10.0.9.9"}]}}'
wait_for 60 open_for_webhooks 15019

echo "-- a rule with labels reaches a Karpenter pool that has no node"
ARM=$(group_named prod-karpenter/arm)
kubectl apply -f "$FILES/karpenter-kinds.yaml"
kubectl wait --for condition=Established -f "$FILES/karpenter-kinds.yaml"
kubectl apply -f - <<EOF
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: arm}
status: {securityGroups: [{id: $NODES}, {id: $ARM}]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: arm}
spec:
  template:
    metadata: {labels: {arch: arm}}
    spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: arm}}
EOF
wait_for 30 has_ports "$ARM" prod 9400

echo "-- while the API server is down nothing closes, and after a restore of etcd the old port is back"
kill -KILL "$APISERVER" "$ETCD"
wait "$APISERVER" "$ETCD" 2>/dev/null || true
says 1 'Unreachable' nodegate --once
open_for_webhooks 15019 || fail "the webhook's port was closed"
has_ports "$ARM" prod 9400 || fail "the pool's rule was removed"
rm -r "$WORK/etcd"
mv "$WORK/etcd-backup" "$WORK/etcd"
start_kubernetes "${AS_EKS[@]}"
wait_for 120 open_for_webhooks 15017

echo "-- the port closes after the uninstall"
kubectl delete -f "$FILES/istio.yaml"
wait_for 120 open_for_webhooks
