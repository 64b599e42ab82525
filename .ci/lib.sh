# shellcheck shell=bash
# Shared by .ci/run and the checks. Sourcing it moves to the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Outside the checkout, so that a fresh clone does not compile the AWS SDK again.
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/nodegate
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$CACHE/target}
export NODEGATE=$CARGO_TARGET_DIR/debug/nodegate

# Nothing here may find real credentials or a real endpoint. Each check names its own port.
unset AWS_PROFILE AWS_SESSION_TOKEN "${!AWS_ENDPOINT_URL_@}"
export AWS_ACCESS_KEY_ID=testing AWS_SECRET_ACCESS_KEY=testing
export AWS_REGION=us-east-1 AWS_DEFAULT_REGION=us-east-1
export AWS_EC2_METADATA_DISABLED=true AWS_ENDPOINT_URL=http://127.0.0.1:9
export AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null CHECKPOINT_DISABLE=1

WORK=$(mktemp -d)
STARTED=()
finish() {
    local status=$?
    {
        for pid in "${STARTED[@]}"; do kill -KILL "$pid" || true; done
        wait || true
    } 2>/dev/null
    if ((status != 0)); then find "$WORK" -maxdepth 1 -name '*.log' -exec tail -v -n 30 {} + >&2; fi
    rm -rf "$WORK"
}
trap finish EXIT

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# start NAME COMMAND...: runs a server until the script ends, logging to $WORK/NAME.log.
start() {
    "${@:2}" >"$WORK/$1.log" 2>&1 &
    STARTED+=($!)
}

# wait_for SECONDS COMMAND...
wait_for() {
    local deadline=$((SECONDS + $1))
    until "${@:2}" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || fail "still false after $1 s: ${*:2}"
        sleep 0.2
    done
}

free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# need_conda PACKAGE..., need_pip PACKAGE...: installs them once, sets $TOOLS, extends PATH.
need_conda() { need install_conda "$@"; }
need_pip() { need install_pip "$@"; }

need() {
    TOOLS=$CACHE/tools/$(echo "$*" | sha256sum | cut -c1-12)
    if [[ ! -e $TOOLS/.complete ]]; then
        rm -rf "$TOOLS"
        "$@"
        touch "$TOOLS/.complete"
    fi
    PATH=$TOOLS/bin:$PATH
}

install_conda() {
    command -v micromamba >/dev/null || fail "micromamba is needed to install: $*"
    micromamba create --quiet --yes --prefix "$TOOLS" --channel conda-forge "$@"
}

install_pip() {
    python3 -m venv "$TOOLS"
    "$TOOLS/bin/pip" install --quiet "$@"
}

need_moto() { need_pip 'moto[server]==5.2.7'; }

# Starts moto and points the SDKs at it.
start_moto() {
    need_moto
    local port
    port=$(free_port)
    start moto moto_server -H 127.0.0.1 -p "$port"
    export AWS_ENDPOINT_URL=http://127.0.0.1:$port
    wait_for 120 curl --fail --silent "$AWS_ENDPOINT_URL/moto-api/data.json"
}
