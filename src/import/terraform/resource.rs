//! A Terraform resource, in the form that source and states have in common.

use crate::import::collector::Collector;
use crate::import::messages::{Topic, finding};
use crate::import::value::{Problem, Value};
use crate::model::{Direction, Origin};

/// One instance of a resource or a data source.
pub struct Resource {
    pub address: String,
    /// Its type; a data source's begins with `data.`.
    pub kind: String,
    /// The name that its rules get.
    pub name: String,
    pub values: Value,
    /// Whether it comes from a state, rather than from source or a plan.
    pub exists: bool,
    /// Why its `count` or `for_each` could not be evaluated. It then stands for all its instances.
    pub unexpanded: Option<Problem>,
}

impl Resource {
    pub fn new(
        address: String,
        kind: &str,
        name: &str,
        key: Option<&Value>,
        values: Value,
    ) -> Self {
        // The `for_each` key names the rule, unless it is a port or a network. Those make poor
        // names, and would keep the instances from being merged into one rule.
        let is_word =
            |key: &String| key.starts_with(char::is_alphabetic) && !key.contains(['/', ':']);
        let name =
            key.and_then(|key| key.text().ok()).filter(is_word).unwrap_or_else(|| name.into());
        Self { address, kind: kind.into(), name, values, exists: false, unexpanded: None }
    }

    /// The value of an attribute that AWS assigns. If it is not known, this returns the reference
    /// to it, such as `aws_security_group.db.id`.
    pub fn id(&self, key: &str) -> String {
        self.values.get_text(key).unwrap_or_else(|| format!("{}.{key}", self.address))
    }

    pub fn nested_id(&self, block: &str, key: &str) -> String {
        let known = self.values.get_items(block).first().and_then(|block| block.get_text(key));
        known.unwrap_or_else(|| format!("{}.{block}[0].{key}", self.address))
    }

    /// The address without its instance keys, which is the only form that a `removed` block
    /// accepts.
    pub fn declaration(&self) -> String {
        let (mut in_key, mut in_text, mut escaped) = (false, false, false);
        let is_outside = |c: &char| {
            let was_in_key = in_key;
            match c {
                _ if escaped => escaped = false,
                '\\' => escaped = in_text,
                '"' => in_text = !in_text,
                '[' | ']' if !in_text => in_key = *c == '[',
                _ => {}
            }
            !was_in_key && !in_key
        };
        self.address.chars().filter(is_outside).collect()
    }
}

/// `Some` if a resource of this type is one rule. The inner value is the direction, or `None` if
/// the resource's `type` attribute gives it.
#[allow(clippy::option_option, reason = "the doc comment explains both levels")]
pub fn rule_kind(kind: &str) -> Option<Option<Direction>> {
    match kind {
        "aws_security_group_rule" => Some(None),
        "aws_vpc_security_group_ingress_rule" => Some(Some(Direction::Ingress)),
        "aws_vpc_security_group_egress_rule" => Some(Some(Direction::Egress)),
        _ => None,
    }
}

/// Warns about a resource whose type can hold rules, but which import does not read.
pub fn warn_if_unsupported(kind: &str, address: &str, at: &Origin, collector: &mut Collector) {
    const UNSUPPORTED: [&str; 6] = [
        "aws_default_security_group",
        "aws_cloudformation_stack",
        "aws_cloudformation_stack_set",
        "aws_cloudcontrolapi_resource",
        "aws_vpc_security_group_rules_exclusive",
        "awscc_ec2_security_group",
    ];
    if UNSUPPORTED.contains(&kind) || kind.starts_with("awscc_ec2_security_group_") {
        let message = format!(
            "{at}: `{address}` may have rules, but import does not read this type of resource"
        );
        collector.report(
            Topic::NotRead,
            finding(message).fix("`--live` imports any rules that it has made"),
        );
    }
}
