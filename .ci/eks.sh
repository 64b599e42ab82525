# shellcheck shell=bash
# For checks in which nodegate reads a real API server as the simulated cluster `prod`, and signs in as it does on
# EKS. Source it after lib.sh.

# shellcheck source=.ci/simulator.sh
source .ci/simulator.sh
# shellcheck source=.ci/api-server.sh
source .ci/api-server.sh

REVIEWER=$(free_port)
cat >"$WORK/reviewer.kubeconfig" <<EOF
current-context: it
contexts: [{name: it, context: {cluster: it, user: it}}]
clusters: [{name: it, cluster: {server: "http://127.0.0.1:$REVIEWER"}}]
users: [{name: it, user: {}}]
EOF
AS_EKS=(--authentication-token-webhook-config-file="$WORK/reviewer.kubeconfig"
    --authentication-token-webhook-version=v1 --authentication-token-webhook-cache-ttl=0s)

# start_eks CONTROLLERS. nodegate can sign in once $WORK/access-entry lists its groups.
start_eks() {
    start_kubernetes "${AS_EKS[@]}"
    start controllers kube-controller-manager --kubeconfig "$KUBECONFIG" --bind-address=127.0.0.1 \
        --secure-port=0 --leader-elect=false --controllers="$1"
    start_simulator --api-server "$SERVER" --certificate "$WORK/certs/apiserver.crt"
    need_pip botocore
    start reviewer python3 .ci/review_tokens.py "$REVIEWER" prod "$WORK/access-entry"
    wait_for 60 curl --silent "http://127.0.0.1:$REVIEWER"
    kubectl create namespace team
}

nodegate() { "$NODEGATE" --config "$WORK/nodegate.yaml" "$@"; }

# says CODE PATTERN COMMAND...: the command ends with this exit code, and prints this.
says() {
    local code=0
    "${@:3}" >"$WORK/output.log" 2>&1 || code=$?
    ((code == $1)) || fail "exit code $code of: ${*:3}"
    grep -qE "$2" "$WORK/output.log" || fail "\`$2\` is not in the output of: ${*:3}"
}

group_named() {
    ec2 Action=DescribeSecurityGroups Filter.1.Name=group-name "Filter.1.Value.1=$1" |
        grep -o 'sg-[0-9a-f]*' | sed -n 1p
}

# claimed_ports GROUP CLAIM: the ports of the group's rules with that claim, one on each line.
claimed_ports() {
    ec2 Action=DescribeSecurityGroupRules Filter.1.Name=group-id "Filter.1.Value.1=$1" \
        "Filter.2.Name=tag:nodegate/$2" Filter.2.Value.1=1 | { grep -oP '<fromPort>\K\d+' || true; } | sort -u
}
