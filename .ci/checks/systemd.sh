#!/usr/bin/env bash
# systemd's own verdict on the units. The notify socket is covered by `cargo test`.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

command -v systemd-analyze >/dev/null || {
    apt-get update -qq && apt-get install -y -qq --no-install-recommends systemd
} || fail "install systemd, for systemd-analyze"
cargo build --quiet --locked

# `verify` wants the binary to exist.
for unit in deploy/systemd/*; do
    sed "s|/usr/local/bin/nodegate|$NODEGATE|" "$unit" >"$WORK/${unit##*/}"
done
systemd-analyze verify --recursive-errors=no "$WORK"/*.service "$WORK"/*.timer
for unit in "$WORK"/*.service; do
    systemd-analyze security --offline=true --threshold=20 "$unit" | tail -1
done

print_commands() { sed -n 's/^Exec[A-Za-z]*=//p' "$WORK"/*.service | grep -F "$NODEGATE"; }
print_commands | while read -ra command; do
    "${command[@]}" --help >/dev/null || fail "not a valid command: ${command[*]}"
done
