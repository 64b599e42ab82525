#!/usr/bin/env bash
# `Connection` resources on a real kube-apiserver and etcd, used as a team would, with kubectl and Helm.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=.ci/eks.sh
source .ci/eks.sh

CHART=deploy/helm/nodegate
# The interval is so long that only a watch can start a pass.
cat >"$WORK/nodegate.yaml" <<EOF
owner: platform
clusters: [prod]
interval: 24h
kubernetes: {}
teams:
  orders: {clusters: prod, namespaces: [team, preview], node_groups: db, security_groups: orders-db, ports: 5432-5433}
EOF

# connection NAME PORT [FIELD]
connection() {
    cat <<EOF
apiVersion: nodegate.io/v1alpha1
kind: Connection
metadata: {name: $1}
spec: {from: {nodeGroup: db}, to: {securityGroup: orders-db}, ports: [$2], ${3:-}}
EOF
}
as_developer() { kubectl --as developer "$@"; }
# A client that asks for no validation, as Helm's client-side apply does not.
refused() { says 1 "$1" kubectl create --validate=false -f - <<<"$2"; }
# both_ends_have [PORT]
both_ends_have() {
    local group ports
    for group in "$GROUP" "$DATABASE"; do
        ports=$(claimed_ports "$group" platform/team/orders/prod)
        [[ $ports == "${1:-}" ]] || return 1
    done
}
# The simulator judges the packet, and logs each change.
packet() { [[ $(grep '^# db to orders-db' "$WORK/simulator.log" | tail -n 1) == *"$1" ]]; }

# health NAME: what the health check for Argo CD makes of the resource.
health() {
    kubectl patch --local -f deploy/argocd/argocd-cm.yaml --type merge -p '{}' -o 'go-template={{range .data}}{{.}}{{end}}' >"$WORK/health.lua"
    lua -e "obj = $(kubectl get connection "$1" -o 'go-template={metadata = {generation = {{.metadata.generation}} }, status = {
        observedGeneration = {{.status.observedGeneration}}, conditions = { {{range .status.conditions}}
        {type = "{{.type}}", status = "{{.status}}", message = {{printf "%q" .message}} }, {{end}} } } }')
        local health = dofile('$WORK/health.lua'); print(health.status .. ': ' .. health.message)"
}

need_conda lua
start_eks namespace,clusterrole-aggregation
DATABASE=$(group_named orders-db)
echo nodegate >"$WORK/access-entry"
nodegate rbac | kubectl apply --warnings-as-errors -f -
says 1 'nodegate crd' nodegate doctor

echo "-- the chart installs the definition, and whoever may edit a namespace may use it"
helm install it "$CHART" --set-file "config=$WORK/nodegate.yaml" --set crd.install=true >/dev/null
kubectl wait --for condition=Established crd/connections.nodegate.io
kubectl create rolebinding developer --clusterrole edit --user developer
for verb in create watch; do wait_for 30 as_developer auth can-i "$verb" connections; done
! as_developer auth can-i patch connections --subresource status >/dev/null || fail "a team may write the status"
wait_for 30 nodegate doctor

echo "-- the API server refuses what is misspelt or blank"
refused 'unknown field' "$(connection typo 5432 'expirse: "2030-01-01"')"
refused 'unknown field' "$(connection typo 5432 | sed 's/{securityGroup/{securityGruop/')"
refused 'without a value' "$(connection blank 5432 'expires: null')"
refused 'at least one end' "$(connection no-pool 5432 | sed 's/nodeGroup/securityGroup/')"
refused 'spec.ports' "$(connection no-port 70000)"
connection full '"1-2"' 'protocol: udp, description: x, expires: "2100-01-01"' | kubectl create --dry-run=server -f -

echo "-- kubectl apply, kubectl wait, and the packet passes"
wait_for 10 packet 'is dropped'
connection orders 5432 'description: Orders' | as_developer apply -f -
says 0 '^Progressing' health orders
start daemon "$NODEGATE" --config "$WORK/nodegate.yaml"
as_developer wait --for condition=Ready connection/orders --timeout 60s
both_ends_have 5432 || fail "it is ready, and a rule is missing"
wait_for 10 packet passes
says 0 'orders +db +orders-db +\[5432\] +True +Ready' as_developer get connections
says 0 '^Healthy' health orders
wait_for 10 bash -c 'kubectl events --for connection/orders | grep "Normal.*traffic passes"'

echo "-- an idle pass writes no status"
version() { kubectl get connection orders -o 'jsonpath={.metadata.resourceVersion}'; }
before=$(version)
says 0 . nodegate --once
[[ $(version) == "$before" ]] || fail "the status was written again"

echo "-- a connection that is out of bounds fails a Helm release, with the reason and the fix"
mkdir -p "$WORK/app/templates"
echo '{apiVersion: v2, name: app, version: 1.0.0}' >"$WORK/app/Chart.yaml"
connection ssh 22 >"$WORK/app/templates/connection.yaml"
says 1 'may not use tcp 22.*Fix: keep within 5432-5433' helm install app "$WORK/app" --wait --timeout 60s
says 0 '^Degraded: .*tcp 22' health ssh
both_ends_have 5432 || fail "the refused connection changed some rule"
helm uninstall app

echo "-- deleting a namespace closes its rules, and does not hang"
kubectl create namespace preview
connection preview 5433 | kubectl apply -n preview -f -
kubectl wait -n preview --for condition=Ready connection/preview --timeout 60s
both_ends_have $'5432\n5433' || fail "it is ready, and a rule is missing"
kubectl delete namespace preview --timeout 60s
wait_for 30 both_ends_have 5432

echo "-- an uninstall keeps the definition, and deleting that closes nothing"
helm uninstall it
kubectl get connection orders
kubectl delete crd connections.nodegate.io --timeout 60s
wait_for 30 grep 'not removing 2 rules' "$WORK/daemon.log"
says 1 'is not installed' nodegate --once
both_ends_have 5432 || fail "a rule was closed"

echo "-- once the definition is back, deleting the connection leaves nothing at either end"
"$NODEGATE" crd | kubectl apply --warnings-as-errors -f -
kubectl wait --for condition=Established crd/connections.nodegate.io
connection orders 5432 | kubectl apply -f -
kubectl wait --for condition=Ready connection/orders --timeout 60s
kubectl delete connection orders
wait_for 30 both_ends_have
wait_for 10 packet 'is dropped'
