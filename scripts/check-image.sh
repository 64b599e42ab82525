#!/usr/bin/env bash
# Builds the Dockerfile with buildah, on bases made from this machine's own toolchain and libraries,
# and runs the main job in the result. It needs root and no image registry.
#
#   scripts/check-image.sh [TARGET_DIR]
#
# TARGET_DIR is the target folder of an earlier release build. A copy of it seeds the builder, which
# saves compiling the AWS SDK.
seed=${1:+$(realpath "$1")}
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../.ci/lib.sh"
# shellcheck source=.ci/simulator.sh
source .ci/simulator.sh

export BUILDAH_ISOLATION=chroot
chmod 755 "$WORK"
buildah() { command buildah --root "$WORK/storage" --runroot "$WORK/run" --storage-driver vfs "$@"; }

# Both get Debian's merged /usr. Sets $BASE and $ROOT.
new_base() {
    BASE=$(buildah from scratch)
    ROOT=$(buildah mount "$BASE")
    for folder in bin lib lib64; do
        mkdir -p "$ROOT/usr/$folder"
        ln -s "usr/$folder" "$ROOT/$folder"
    done
    mkdir -m 1777 "$ROOT/tmp"
}

echo "-- a builder: this machine's toolchain and downloaded crates, mounted read-only"
cargo fetch --quiet --locked
toolchain=$(rustc --print sysroot) cargo_home=${CARGO_HOME:-$HOME/.cargo}
mounts=()
for folder in /usr /etc/alternatives "$toolchain" "$cargo_home/registry"; do
    mounts+=(--volume "$folder:$folder:ro")
done
new_base
if [[ -n $seed ]]; then
    mkdir "$ROOT/build"
    cp -a "$seed" "$ROOT/build/target"
    # Images keep times to the second. Equal ones tell Cargo that nothing is out of date.
    find "$ROOT/build/target" -exec touch -h -d "@$(date +%s)" {} +
fi
buildah config --env "PATH=$toolchain/bin:/usr/bin" --env "CARGO_HOME=$cargo_home" \
    --env CARGO_NET_OFFLINE=true "$BASE"
buildah commit --quiet --rm "$BASE" builder

echo "-- a runtime with what distroless/cc has: glibc, libgcc and certificates, and no shell"
start_simulator
new_base
for file in $(ldd "$NODEGATE" | grep -o '/[^ ]*') /etc/ssl/certs/ca-certificates.crt; do
    install -D "$file" "$ROOT$file"
done
buildah commit --quiet --rm "$BASE" runtime

echo "-- the Dockerfile"
buildah build --pull=never "${mounts[@]}" --tag nodegate \
    --build-arg BUILDER=localhost/builder --build-arg RUNTIME=localhost/runtime .

echo "-- the result"
setting() { buildah inspect --type image --format "{{$1}}" nodegate; }
[[ $(setting .OCIv1.Config.User) == 65532:65532 ]] || fail "it does not run as 65532"
install -D -m 644 <(print_config) "$WORK/config/nodegate.yaml"
options=(--volume "$WORK/config:/etc/nodegate:ro")
for name in "${!AWS_@}"; do options+=(--env "$name=${!name}"); done
run=(buildah run "${options[@]}" "$(buildah from --pull=never nodegate)" --
    "$(setting 'index .OCIv1.Config.Entrypoint 0')")
"${run[@]}" --version
does_the_main_job "${run[@]}"
echo "The image does the main job."
