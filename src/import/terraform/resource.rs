//! What source and state both come down to.

use crate::import::collector::Collector;
use crate::import::value::Value;
use crate::model::{Direction, Origin};

/// One instance of a resource or a data source.
pub struct Resource {
    pub address: String,
    /// Its type; a data source's begins with `data.`.
    pub kind: String,
    /// What to call its rules.
    pub name: String,
    pub values: Value,
    /// It is from a state, not from source or a plan.
    pub exists: bool,
}

impl Resource {
    pub fn new(
        address: String,
        kind: &str,
        name: &str,
        key: Option<&Value>,
        values: Value,
    ) -> Self {
        // A key that is a port or an address would make a rule of each, and a poor name.
        let is_word =
            |key: &String| key.starts_with(char::is_alphabetic) && !key.contains(['/', ':']);
        let name =
            key.and_then(|key| key.text().ok()).filter(is_word).unwrap_or_else(|| name.into());
        Self { address, kind: kind.into(), name, values, exists: false }
    }

    /// An attribute that AWS assigns, or the reference that stands for it.
    pub fn id(&self, key: &str) -> String {
        self.values.get_text(key).unwrap_or_else(|| format!("{}.{key}", self.address))
    }

    pub fn nested_id(&self, block: &str, key: &str) -> String {
        let known = self.values.get_items(block).first().and_then(|block| block.get_text(key));
        known.unwrap_or_else(|| format!("{}.{block}[0].{key}", self.address))
    }

    /// The address without its keys, which is all that a `removed` block takes.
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

/// For a type of resource that is one rule: its direction, unless an attribute gives that.
#[allow(clippy::option_option, reason = "two questions, each of which may have no answer")]
pub fn rule_kind(kind: &str) -> Option<Option<Direction>> {
    match kind {
        "aws_security_group_rule" => Some(None),
        "aws_vpc_security_group_ingress_rule" => Some(Some(Direction::Ingress)),
        "aws_vpc_security_group_egress_rule" => Some(Some(Direction::Egress)),
        _ => None,
    }
}

/// Names a resource of a type that can hold rules, in a form that is not read.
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
        collector.warn(
            at,
            format!(
                "`{address}` is of a type that is not read; `--live` has any rules that it keeps"
            ),
        );
    }
}
