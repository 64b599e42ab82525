#!/usr/bin/env bash
# Follows docs/guides/adopt-a-fleet.md with real Terraform against moto: Terraform creates the rules, nodegate
# adopts them, Terraform forgets them.
#
# A rule that is revoked never gets its id back. So if every rule has the same id and content after
# each step, none was missing at any moment in between.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

cargo build --locked --quiet
need_conda terraform terraform-provider-aws
plugins=$TOOLS/plugins
start_moto
expressions=$PWD/tests/it/import/samples/expressions.txt
cp -r .ci/checks/terraform "$WORK/stack"
cd "$WORK/stack"
export TF_CLI_ARGS=-no-color TF_IN_AUTOMATION=1 TF_INPUT=0 TF_CLI_CONFIG_FILE=/dev/null

# quietly COMMAND...: shows the output only if it fails.
quietly() {
    "$@" >"$WORK/output" 2>&1 || fail "$*"$'\n'"$(tail -n 40 "$WORK/output")"
}

# provider [SETTING]
provider() {
    cat >provider.tf <<HCL
provider "aws" {
  skip_metadata_api_check = true
  endpoints {
    ec2 = "$AWS_ENDPOINT_URL"
    eks = "$AWS_ENDPOINT_URL"
    iam = "$AWS_ENDPOINT_URL"
    sts = "$AWS_ENDPOINT_URL"
  }
  ${1:-}
}
HCL
}

# Every rule in the account, with its id and without its tags.
rules() {
    python3 -c 'import boto3
for rule in boto3.client("ec2").describe_security_group_rules()["SecurityGroupRules"]:
    print(sorted(item for item in rule.items() if item[0] != "Tags"))' | sort
}

unchanged() {
    rules | diff "$WORK/before" - || fail "rules changed when $1"
    echo "the same $(wc -l <"$WORK/before") rules after $1"
}

# plans AUTHORIZE UPDATE REVOKE CONFIG
plans() {
    local found
    found=$("$NODEGATE" plan --config "$4" --output json | python3 -c 'import json, sys
print("{authorize} {update} {revoke}".format(**json.load(sys.stdin)["summary"]))')
    [[ $found == "$1 $2 $3" ]] || fail "$4 plans $found (authorize, update, revoke), not $1 $2 $3"
}

# The values that the tests expect of nodegate's evaluator are Terraform's own.
mkdir "$WORK/empty"
sed 's/\(.*\) is \(.*\)/tostring(\1) == "\2"/' "$expressions" | paste -sd, |
    sed 's/.*/alltrue([&])/' | terraform -chdir="$WORK/empty" console | grep -qx true ||
    fail "Terraform evaluates $expressions differently"

provider
quietly terraform init -plugin-dir="$plugins"
quietly terraform apply -auto-approve
rules >"$WORK/before"

terraform show -json >"$WORK/state.json"
"$NODEGATE" import "$WORK/state.json" --owner platform >"$WORK/state.yaml"
"$NODEGATE" import --live --cluster prod --owner platform >"$WORK/live.yaml"
"$NODEGATE" import . --owner platform >"$WORK/source.yaml"
plans 0 10 0 "$WORK/state.yaml"
plans 0 10 0 "$WORK/live.yaml"
# The source alone does not show the four rules of the module.
plans 0 6 0 "$WORK/source.yaml"

quietly "$NODEGATE" --once --config "$WORK/state.yaml"
unchanged "nodegate adopted them"

# Without `ignore_tags`, Terraform would take the claims off again.
terraform plan >"$WORK/plan"
grep -q '"nodegate/platform/prod" = "1" -> null' "$WORK/plan" || fail "Terraform left the claims alone"
provider 'ignore_tags { key_prefixes = ["nodegate/platform/"] }'
quietly terraform plan -detailed-exitcode

rm rules.tf
sed -i '/ingress { # inline/,/} # inline/d' cluster.tf
"$NODEGATE" import "$WORK/state.json" --removed-blocks >removed.tf
quietly terraform apply -auto-approve
unchanged "Terraform forgot them"
[[ $(terraform state list | grep _rule) == aws_vpc_security_group_ingress_rule.public ]] ||
    fail "Terraform should be left with the one rule that no node has"
rm removed.tf
quietly terraform plan -detailed-exitcode
plans 0 0 0 "$WORK/state.yaml"

# The rules are nodegate's now. That also shows that the comparison above can fail.
sed -i 's/, 198.51.100.0\/24//' "$WORK/state.yaml"
quietly "$NODEGATE" --once --config "$WORK/state.yaml"
rules >"$WORK/after"
[[ $(comm -3 "$WORK/before" "$WORK/after") == "$(grep 198.51.100.0/24 "$WORK/before")" ]] ||
    fail "nodegate should have removed exactly the rule that left its configuration"
echo "nodegate took over from Terraform, and no rule was ever missing"
