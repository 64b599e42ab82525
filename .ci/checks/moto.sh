#!/usr/bin/env bash
# The real binary against moto, an imitation of AWS that shares nothing with our own simulator.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

start_moto
PYTHONDONTWRITEBYTECODE=1 python3 -m unittest discover --start-directory .ci/checks/moto "$@"
