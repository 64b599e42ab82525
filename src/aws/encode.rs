//! Converts the model's types to the SDK's.

use std::fmt::Display;

use aws_sdk_ec2::types::{
    Filter, IpPermission, IpRange, Ipv6Range, PrefixListId, ResourceType,
    SecurityGroupRuleDescription, Tag, TagSpecification, UserIdGroupPair,
};

use crate::model::{NewRule, Peer, Protocol, RuleId, Traffic};

/// A filter that matches these values literally. EC2 would read an unescaped `*` or `?` as a
/// wildcard.
pub fn filter<T: Display>(name: &str, values: impl IntoIterator<Item = T>) -> Filter {
    let literal =
        |value: T| value.to_string().replace('\\', r"\\").replace('*', r"\*").replace('?', r"\?");
    Filter::builder().name(name).set_values(Some(values.into_iter().map(literal).collect())).build()
}

pub fn ids<T: Display>(ids: impl IntoIterator<Item = T>) -> Vec<String> {
    ids.into_iter().map(|id| id.to_string()).collect()
}

pub fn tag(key: &str, value: &str) -> Tag {
    Tag::builder().key(key).value(value).build()
}

pub fn tags_at_creation<'a>(
    kind: ResourceType,
    tags: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> TagSpecification {
    let tags = tags.into_iter().map(|(key, value)| tag(key, value)).collect();
    TagSpecification::builder().resource_type(kind).set_tags(Some(tags)).build()
}

pub fn permission(rule: &NewRule) -> IpPermission {
    let (protocol, from, to) = traffic(rule.permission.traffic);
    let permission = IpPermission::builder().ip_protocol(protocol).from_port(from).to_port(to);
    let (peer, description) = (rule.permission.peer.to_string(), description(rule));
    let permission = match &rule.permission.peer {
        Peer::Network(network) if network.is_ipv6() => permission
            .ipv6_ranges(Ipv6Range::builder().cidr_ipv6(peer).set_description(description).build()),
        Peer::Network(_) => permission
            .ip_ranges(IpRange::builder().cidr_ip(peer).set_description(description).build()),
        Peer::PrefixList(_) => permission.prefix_list_ids(
            PrefixListId::builder().prefix_list_id(peer).set_description(description).build(),
        ),
        Peer::Group(_) => {
            let account = rule.peer_account.as_ref().map(ToString::to_string);
            let pair = UserIdGroupPair::builder().group_id(peer).set_user_id(account);
            permission.user_id_group_pairs(pair.set_description(description).build())
        }
    };
    permission.build()
}

/// If `rule` has no description, this clears the existing one.
pub fn rule_description((id, rule): &(RuleId, NewRule)) -> SecurityGroupRuleDescription {
    let builder = SecurityGroupRuleDescription::builder().security_group_rule_id(id.as_str());
    builder.set_description(description(rule)).build()
}

/// A protocol without ports gets -1 for both, which is also what EC2 returns for it.
fn traffic(traffic: Traffic) -> (String, i32, i32) {
    let (from, to) = traffic.ports().unwrap_or((-1, -1));
    match traffic.protocol() {
        Protocol::All => ("-1".into(), from, to),
        protocol @ Protocol::Number(_) => (protocol.to_string(), from, to),
    }
}

fn description(rule: &NewRule) -> Option<String> {
    rule.description.as_deref().map(Into::into)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_filter_value_is_never_a_wildcard() {
        assert_eq!(super::filter("name", [r"a*b?c\", "plain"]).values(), [r"a\*b\?c\\", "plain"]);
    }
}
