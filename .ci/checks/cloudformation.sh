#!/usr/bin/env bash
# cfn-lint accepts the templates, and the policies that `iam-policy` prints. It knows IAM's
# actions, and the resources that each takes, from AWS's own data.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

need_pip cfn-lint==1.64.0
lint() { cfn-lint --template "$@"; }

lint deploy/cloudformation/*.yaml

cat >"$WORK/nodegate.yaml" <<'YAML'
owner: platform
clusters: [prod]
regions: [us-east-1]
attach: true
accounts: {role: nodegate, ids: ["222222222222"], organizational_units: [Root/Prod]}
rules:
  in: {node_group: all, type: ingress, protocol: tcp, ports: 22, prefix_list_ids: pl-0123abcd}
  out: {node_group: all, type: egress, protocol: tcp, ports: 443, cidr_blocks: 10.0.0.0/8}
YAML
# E1029 takes IAM's own policy variables for CloudFormation's.
lint_policy() {
    printf '{"Resources": {"Policy": {"Type": "AWS::IAM::ManagedPolicy",
        "Properties": {"PolicyDocument": %s}}}}' "$1" >"$WORK/policy.json"
    lint "$WORK/policy.json" --ignore-checks E1029
}

for side in hub member; do
    policy=$("$NODEGATE" -c "$WORK/nodegate.yaml" iam-policy --for $side --keep-rules \
        --events-queue https://sqs.us-east-1.amazonaws.com/111111111111/nodegate)
    lint_policy "$policy"
done

if lint_policy "${policy/ec2:CreateTags/ec2:CreateTagz}" >/dev/null; then
    fail "cfn-lint accepted an action that does not exist"
fi
