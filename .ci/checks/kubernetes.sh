#!/usr/bin/env bash
# The chart, the plain manifests and leader election, against a real kube-apiserver and etcd.
# No kubelet runs, so this script plays it: it starts nodegate as the Deployment describes.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=.ci/simulator.sh
source .ci/simulator.sh
# shellcheck source=.ci/api-server.sh
source .ci/api-server.sh

CHART=deploy/helm/nodegate

refused() {
    ! helm template it "$CHART" "${@:2}" >"$WORK/refusal" 2>&1 || fail "the chart took ${*:2}"
    grep -q "$1" "$WORK/refusal" || fail "$(cat "$WORK/refusal")"
}
admit() { kubectl apply --dry-run=server --warnings-as-errors "$@"; }
container() { kubectl get deployment it-nodegate -o "jsonpath={.spec.template.spec.containers[0]$1}"; }
leads() { exports "${PORTS[$1]}" '^nodegate_leader 1'; }
stands_by() { exports "${PORTS[$1]}" '^nodegate_leader 0'; }
one_leads() { { leads 0 && stands_by 1; } || { leads 1 && stands_by 0; }; }

echo "-- the chart and the generated manifests"
{
    print_config
    echo 'teams: {a: {clusters: prod, files: teams/a, node_groups: db, networks: 10.0.0.0/8, ports: 443}}'
} >"$WORK/nodegate.yaml"
echo 'connections: {api: {from: {node_group: db}, to: {cidr_blocks: 10.9.0.0/16}, ports: 443}}' >"$WORK/a.yaml"
values=(--set-file "config=$WORK/nodegate.yaml,teamFiles.a=$WORK/a.yaml" --set listen.host=127.0.0.1
    --set aws.roleArn=arn:aws:iam::111111111111:role/nodegate)
helm lint --quiet --strict "$CHART" "${values[@]}"
refused 'no configuration'
refused replicaCount "${values[@]}" --set replicaCount=1
refused 'one or the other' "${values[@]}" --set existingConfigMap=mine
refused 'one or the other' "${values[@]}" --set existingTeamConfigMaps.a=mine
# As after `helm upgrade --reuse-values` from a chart that lacked these.
helm template it "$CHART" --set config=x,crd=null,teamFiles=null,existingTeamConfigMaps=null >/dev/null
scripts/render-manifests.sh | diff deploy/kubernetes/manifests.yaml - ||
    fail "stale: run scripts/render-manifests.sh >deploy/kubernetes/manifests.yaml"
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
grep -qFx "appVersion: $version" "$CHART/Chart.yaml" || fail "the chart's appVersion is not $version"

start_simulator
"$NODEGATE" validate --config deploy/kubernetes/nodegate.yaml
# shellcheck disable=SC2119
start_kubernetes

echo "-- both install, under the restricted Pod Security level"
kubectl apply --warnings-as-errors -k deploy/kubernetes
sed 's/name: nodegate/name: team/' deploy/kubernetes/namespace.yaml | kubectl apply -f -
helm template it "$CHART" "${values[@]}" --set dashboard.enabled=true,dryRun=true \
    --set crd.install=true,existingTeamConfigMaps.b=theirs \
    --set 'priorityClassName=high,tolerations[0].operator=Exists,imagePullSecrets[0].name=pull' \
    --set 'extraEnv[0].name=A,extraEnv[0].value=b,podLabels.a=b,podAnnotations.a=b' \
    --set 'extraArgs[0]=--cluster=prod,extraFiles.more\.yaml=sets: {}' >"$WORK/chart.yaml"
admit -f "$WORK/chart.yaml" >/dev/null
! sed '/runAsNonRoot/d' "$WORK/chart.yaml" | admit -f - >/dev/null 2>&1 ||
    fail "Pod Security let a bad pod through, so it has judged nothing"
helm install it "$CHART" "${values[@]}"

echo "-- the service account can reach its own lease, and no other"
account=$(kubectl get deployment it-nodegate -o 'jsonpath={.spec.template.spec.serviceAccountName}')
write_kubeconfig "$WORK/pod.kubeconfig" "$(kubectl create token "$account")" team
for request in 'update leases/other' 'delete leases/it-nodegate' 'list leases' 'get secrets'; do
    # shellcheck disable=SC2086
    answer=$(kubectl --kubeconfig "$WORK/pod.kubeconfig" auth can-i $request || true)
    [[ $answer == no ]] || fail "may the service account $request? $answer"
done

echo "-- two replicas elect one writer"
mkdir "$WORK/mount"
kubectl get configmap it-nodegate -o 'jsonpath={.data.nodegate\.yaml}' >"$WORK/mount/nodegate.yaml"
cmp "$WORK/nodegate.yaml" "$WORK/mount/nodegate.yaml"
mounted() { sed "s|$(container '.volumeMounts[0].mountPath')|$WORK/mount|"; }
folder=$(container '.volumeMounts[1].mountPath' | mounted)
mkdir -p "$folder"
kubectl get configmap "$(kubectl get deployment it-nodegate -o 'jsonpath={..volumes[1].configMap.name}')" \
    -o 'jsonpath={.data.connections\.yaml}' >"$folder/connections.yaml"
read -ra args <<<"$(container '.args[*]' | mounted)"
PORTS=() PIDS=()
for replica in 0 1; do
    PORTS+=("$(free_port)")
    start "replica-$replica" env "KUBECONFIG=$WORK/pod.kubeconfig" "HOSTNAME=replica-$replica" \
        "NODEGATE_LISTEN=127.0.0.1:${PORTS[replica]}" "$NODEGATE" "${args[@]}"
    PIDS+=($!)
    for probe in livenessProbe readinessProbe; do
        wait_for 60 curl --fail "http://127.0.0.1:${PORTS[replica]}$(container ".$probe.httpGet.path")"
    done
done
wait_for 60 rule_id
wait_for 60 one_leads
if leads 0 >/dev/null; then leader=0 standby=1; else leader=1 standby=0; fi
wait_for 60 exports "${PORTS[leader]}" '^nodegate_connections_ready\{.*team="a".*\} 1'
[[ $(kubectl get lease it-nodegate -o 'jsonpath={.spec.holderIdentity}') == "replica-${leader}_"* ]] ||
    fail "the lease names another holder"
! exports "${PORTS[standby]}" '^nodegate_aws_calls_total' || fail "the standby called AWS"

echo "-- after SIGKILL of the leader, the other repairs drift within 30 s"
kill -KILL "${PIDS[leader]}"
wait "${PIDS[leader]}" 2>/dev/null || true
since=$SECONDS
remove_rule
wait_for 30 rule_id
echo "repaired after $((SECONDS - since)) s"

echo "-- cut off from the API server, a leader stops before its 15 s lease can be taken"
kill -STOP "$APISERVER"
since=$SECONDS
wait_for 14 stands_by "$standby"
echo "stopped after $((SECONDS - since)) s"
remove_rule
sleep 4
! rule_id || fail "it wrote without the lease"
kill -CONT "$APISERVER"
wait_for 120 rule_id

echo "-- on SIGTERM it gives up the lease"
kill -TERM "${PIDS[standby]}"
wait "${PIDS[standby]}"
[[ -z $(kubectl get lease it-nodegate -o 'jsonpath={.spec.holderIdentity}') ]] || fail "it is still held"
