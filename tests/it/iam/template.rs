//! The member role's template grants what `iam-policy` prints, whatever its parameters.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use serde_yaml::Value as Yaml;

use super::policy;

const TEMPLATE: &str = include_str!("../../../deploy/cloudformation/member-role.yaml");

struct Stack<'a> {
    template: &'a Yaml,
    parameters: BTreeMap<&'a str, String>,
}

impl Stack<'_> {
    /// Works out the template's functions. `None` is `AWS::NoValue`.
    fn resolve(&self, yaml: &Yaml) -> Option<Value> {
        let all = |items: &[Yaml]| items.iter().filter_map(|it| self.resolve(it)).collect();
        let call = match yaml {
            Yaml::Tagged(call) => call,
            Yaml::Sequence(items) => return Some(Value::Array(all(items))),
            Yaml::Mapping(map) => {
                let pairs = map.iter().filter_map(|(k, v)| Some((k.as_str()?, self.resolve(v)?)));
                return Some(pairs.collect());
            }
            scalar => return Some(json!(scalar)),
        };
        let (input, text) = (&call.value, || call.value.as_str().unwrap());
        let holds =
            |name: &str| self.resolve(&self.template["Conditions"][name]) == Some(json!(true));
        let inputs = || -> Vec<Value> { all(input.as_sequence().unwrap()) };
        Some(match call.tag.to_string().as_str() {
            "!Ref" if text() == "AWS::NoValue" => return None,
            "!Ref" => json!(self.parameters[text()]),
            "!Sub" => json!(text().replace("${Owner}", &self.parameters["Owner"])),
            "!If" => self.resolve(&input[if holds(input[0].as_str()?) { 1 } else { 2 }])?,
            "!Condition" => json!(holds(text())),
            "!Equals" => json!(inputs()[0] == inputs()[1]),
            "!And" => json!(inputs().iter().all(|it| it == true)),
            other => panic!("unknown function {other}"),
        })
    }
}

#[test]
fn the_member_role_agrees_with_iam_policy() {
    let template: Yaml = serde_yaml::from_str(TEMPLATE).unwrap();
    for [read_only, attach, keep_rules, all] in (0..16).map(|n| [1, 2, 4, 8].map(|bit| n & bit > 0))
    {
        let switches = [
            ("ReadOnly", read_only),
            ("Attach", attach),
            ("KeepRules", keep_rules),
            ("SelfManaged", all),
        ];
        let parameters = switches.map(|(name, on)| (name, on.to_string()));
        let parameters = parameters.into_iter().chain([("Owner", "platform".into())]).collect();
        let stack = Stack { template: &template, parameters };
        let policies = stack.resolve(&template["Resources"]["Role"]["Properties"]["Policies"]);
        let policies = policies.unwrap();
        let statements = policies.as_array().unwrap().iter();
        let statements =
            statements.flat_map(|it| it["PolicyDocument"]["Statement"].as_array().unwrap());

        let nodes = if all { "all" } else { "managed" };
        let config = format!(
            "owner: platform\nclusters: '*'\nattach: {attach}\ndiscovery: {{nodes: {nodes}}}\nrules:
  in: {{node_group: all, type: ingress, protocol: tcp, ports: 22, prefix_list_ids: pl-0123}}
  out: {{node_group: all, type: egress, protocol: tcp, ports: 22, cidr_blocks: 10.0.0.0/8}}"
        );
        let mut flags = vec!["--for", "member"];
        flags.extend(read_only.then_some("--read-only").or(keep_rules.then_some("--keep-rules")));
        let printed = policy(&config, &flags);
        assert_eq!(statements.cloned().collect::<Value>(), printed["Statement"], "{switches:?}");
    }
}
