# shellcheck shell=bash
# For checks that run nodegate against the demonstration's simulator. Source it after lib.sh.

# start_simulator [FLAG...]: builds nodegate, starts the simulator and points the SDK at it.
# Sets $GROUP to the own security group of the node group `db` in the cluster `prod`.
# shellcheck disable=SC2120
start_simulator() {
    cargo build --quiet --locked --bin nodegate --example demo
    start simulator "$CARGO_TARGET_DIR/debug/examples/demo" --serve "$@"
    wait_for 300 grep '^export PATH' "$WORK/simulator.log"
    # shellcheck source=/dev/null
    source <(grep '^export AWS_' "$WORK/simulator.log")
    GROUP=$(ec2 Action=DescribeSecurityGroups Filter.1.Name=tag:nodegate/node-group Filter.1.Value.1=db |
        grep -o 'sg-[0-9a-f]*' | sed -n 1p)
}

ec2() {
    local IFS='&'
    curl --fail --silent --show-error --aws-sigv4 "aws:amz:$AWS_REGION:ec2" \
        --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" --data "Version=2016-11-15&$*" \
        "$AWS_ENDPOINT_URL"
}

# A configuration with one rule, which the two functions below look for and remove.
print_config() {
    cat <<EOF
owner: check
clusters: [prod]
interval: 1s
rules:
  admin:
    node_group: all
    type: ingress
    protocol: tcp
    ports: [2222]
    cidr_blocks: [10.60.192.0/28]
EOF
}

rule_id() {
    ec2 Action=DescribeSecurityGroupRules Filter.1.Name=group-id "Filter.1.Value.1=$GROUP" \
        Filter.2.Name=tag:nodegate/check/prod Filter.2.Value.1=1 |
        grep -o 'sgr-[0-9a-f]*' | uniq
}

remove_rule() {
    ec2 Action=RevokeSecurityGroupIngress "GroupId=$GROUP" "SecurityGroupRuleId.1=$(rule_id)" >/dev/null
}

# does_the_main_job COMMAND...: the command, given --once, adds the rule and then has nothing to do.
does_the_main_job() {
    ! rule_id >/dev/null || remove_rule
    "$@" --once --output json >"$WORK/first.json"
    grep -q '"changed": true' "$WORK/first.json" || fail "the first pass changed nothing"
    rule_id >/dev/null || fail "the rule is missing"
    "$@" --once --output json >"$WORK/second.json"
    grep -q '"changed": false' "$WORK/second.json" || fail "the second pass changed something"
}

# exports PORT PATTERN: whether a line of that daemon's /metrics matches.
exports() {
    curl --fail --silent "http://127.0.0.1:$1/metrics" | grep -E "$2"
}
