#!/usr/bin/env bash
# The GitHub workflows, with shellcheck over the scripts in them.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

need_conda actionlint shellcheck
actionlint .github/workflows/*
