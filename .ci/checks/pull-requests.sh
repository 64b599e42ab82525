#!/usr/bin/env bash
# The example workflow, which is the first YAML block of its page.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

need_conda actionlint shellcheck
awk '/^```$/ && inside { exit } inside; /^```yaml$/ { inside = 1 }' docs/guides/pipelines.md >"$WORK/plan.yaml"
grep -q 'nodegate plan --output markdown' "$WORK/plan.yaml" || fail "the page has no workflow"
actionlint "$WORK/plan.yaml"
