#!/usr/bin/env bash
# Installed outside the checkout, from the package and from git, nodegate does the main job.
# --debug reuses the compiled AWS SDK.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=.ci/simulator.sh
source .ci/simulator.sh

start_simulator
checkout=$PWD
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
cargo package --quiet --locked --no-verify --allow-dirty
tar -xzf "$CARGO_TARGET_DIR/package/nodegate-$version.crate" -C "$WORK" --touch

mkdir "$WORK/user"
cd "$WORK/user"
print_config >nodegate.yaml

cargo install --quiet --debug --locked --root "$WORK/from-package" --path "$WORK/nodegate-$version"
does_the_main_job "$WORK/from-package/bin/nodegate"

cargo install --quiet --debug --locked --root "$WORK/from-git" --git "file://$checkout" nodegate
does_the_main_job "$WORK/from-git/bin/nodegate"

# Those builds replaced $NODEGATE, which later checks run.
cd "$checkout"
cargo build --quiet --locked
