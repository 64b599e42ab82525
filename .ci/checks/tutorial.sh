#!/usr/bin/env bash
# The tutorial's commands, as they are written, against the simulator that it tells the reader to start.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

checkout=$PWD
grep -qF 'cargo run --example demo -- --serve --tutorial' docs/tutorial.md || fail "the page starts another simulator"
cargo build --quiet --locked --bin nodegate --example demo
start simulator cargo run --quiet --locked --example demo -- --serve --tutorial
wait_for 300 grep --quiet Ctrl-C "$WORK/simulator.log"
# shellcheck source=/dev/null
source <(grep -E '^(export|unset) ' "$WORK/simulator.log")

mkdir "$WORK/reader"
cd "$WORK/reader"
python3 "$checkout/.ci/run_tutorial.py" "$checkout/docs/tutorial.md"
