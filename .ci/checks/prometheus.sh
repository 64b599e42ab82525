#!/usr/bin/env bash
# promtool on the live /metrics, the alerts and the dashboard's queries.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=.ci/simulator.sh
source .ci/simulator.sh

# Unpacked, because installing the package starts a server. Newer releases of Debian and Ubuntu
# have promtool in a package of its own.
unpack_promtool() (
    cd "$WORK"
    mkdir -p apt/partial "$TOOLS/bin"
    apt=(apt-get -qq -o "Dir::State::Lists=$WORK/apt" -o "Dir::Cache=$WORK/apt")
    "${apt[@]}" update
    "${apt[@]}" download promtool 2>/dev/null || "${apt[@]}" download prometheus
    dpkg-deb -x ./*.deb unpacked
    cp unpacked/usr/bin/promtool "$TOOLS/bin"
)
need unpack_promtool
need_conda kubernetes-helm kubernetes-client
FILES=deploy/helm/nodegate/files

echo "-- the alerts"
promtool check rules "$FILES/alerts.yaml"
promtool test rules .ci/alerts.test.yaml
sed -n 's/.*- alert: //p' "$FILES/alerts.yaml" | while read -r alert; do
    grep -q "alertname=\"$alert\"" .ci/alerts.test.yaml || fail "$alert has no test"
    grep -qx "### $alert" docs/guides/monitoring.md || fail "$alert has no runbook"
done
helm template it deploy/helm/nodegate --namespace team --set existingConfigMap=mine,alerts.enabled=true |
    awk '/^---/ {rule = spec = 0} spec {print} /^kind: PrometheusRule/ {rule = 1} rule && /^spec:/ {spec = 1}' \
        >"$WORK/chart-alerts.yaml"
promtool check rules "$WORK/chart-alerts.yaml"
grep -q 'job="it-nodegate", namespace="team"' "$WORK/chart-alerts.yaml" || fail "not the release's job"

echo "-- the dashboard's queries"
python3 - "$FILES/dashboard.json" >"$WORK/queries.yaml" <<'EOF'
import json, sys
panels = json.load(open(sys.argv[1]))["panels"]
queries = [it["expr"].replace("$__rate_interval", "5m") for panel in panels for it in panel["targets"]]
rules = [{"record": f"query_{n}", "expr": query} for n, query in enumerate(queries)]
print(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
EOF
promtool check rules "$WORK/queries.yaml"

echo "-- the live metrics, with a hold, a warning and an error standing"
start_simulator
{
    print_config
    for node_group in web 'none-*' absent; do
        echo "  for-${node_group%-*}: {node_group: '$node_group', type: ingress, protocol: tcp, ports: 80, self: true}"
    done
} >"$WORK/nodegate.yaml"
port=$(free_port)
start daemon "$NODEGATE" --config "$WORK/nodegate.yaml" --listen "127.0.0.1:$port"
for gauge in held warnings errors; do
    wait_for 120 exports "$port" "^nodegate_$gauge\{"
done
exports "$port" . >"$WORK/metrics"
promtool check metrics <"$WORK/metrics"
grep -oh 'nodegate_[a-z_]*' "$FILES"/* | sort -u | while read -r name; do
    grep -q "^# TYPE ${name%_bucket} " "$WORK/metrics" || fail "$name is used, but not served"
done
