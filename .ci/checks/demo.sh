#!/usr/bin/env bash
# The README's demonstration, and its simulator as a person would use it.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

# It checks each of its own steps, and fails if one is not as it says.
cargo run --quiet --locked --example demo

start demo cargo run --quiet --locked --example demo -- --serve
wait_for 300 grep --quiet Ctrl-C "$WORK/demo.log"
# shellcheck source=/dev/null
source <(grep -E '^(export|unset) ' "$WORK/demo.log")

nodegate --config config/nodegate.yaml --once
nodegate --config config/nodegate.yaml plan --detailed-exitcode
