# shellcheck shell=bash
# For checks against a real kube-apiserver and etcd. Source it after lib.sh.
#
# The API server dials whatever a webhook or an APIService names. So a check gives its webhooks no `rules`,
# and stores no APIService with a Service and no CRD with a conversion webhook.

need_conda kubernetes-helm kubernetes-client
need_conda kubernetes-server etcd
export KUBECONFIG=$WORK/admin.kubeconfig KUBECACHEDIR=$WORK/kube-cache
ETCD_URL=http://127.0.0.1:$(free_port) PEER_URL=http://127.0.0.1:$(free_port)
SERVER=https://127.0.0.1:$(free_port)

# write_kubeconfig FILE TOKEN NAMESPACE
write_kubeconfig() {
    cat >"$1" <<EOF
current-context: it
contexts: [{name: it, context: {cluster: it, user: it, namespace: $3}}]
clusters: [{name: it, cluster: {server: "$SERVER", certificate-authority: $WORK/certs/apiserver.crt}}]
users: [{name: it, user: {token: $2}}]
EOF
    chmod 600 "$1"
}

ADMIN_TOKEN=$(openssl rand -hex 16)
echo "$ADMIN_TOKEN,admin,admin,system:masters" >"$WORK/tokens.csv"
openssl genrsa -out "$WORK/sa.key" 2048 2>/dev/null
write_kubeconfig "$KUBECONFIG" "$ADMIN_TOKEN" team

# start_kubernetes [FLAG...]: the flags are the API server's. Sets $ETCD and $APISERVER to the process ids.
# shellcheck disable=SC2034,SC2120
start_kubernetes() {
    start etcd etcd --data-dir "$WORK/etcd" --unsafe-no-fsync --listen-client-urls "$ETCD_URL" \
        --advertise-client-urls "$ETCD_URL" --listen-peer-urls "$PEER_URL" \
        --initial-advertise-peer-urls "$PEER_URL" --initial-cluster "default=$PEER_URL"
    ETCD=$!
    wait_for 120 curl --fail --silent "$ETCD_URL/health"
    start apiserver kube-apiserver --etcd-servers="$ETCD_URL" --bind-address=127.0.0.1 \
        --secure-port="${SERVER##*:}" --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
        --cert-dir="$WORK/certs" --anonymous-auth=false --authorization-mode=RBAC \
        --token-auth-file="$WORK/tokens.csv" --service-cluster-ip-range=10.96.0.0/24 \
        --service-account-issuer="$SERVER" --service-account-key-file="$WORK/sa.key" \
        --service-account-signing-key-file="$WORK/sa.key" "$@"
    APISERVER=$!
    wait_for 300 kubectl get --raw /readyz
}
