//! EC2's resources as XML.

use std::collections::{BTreeMap, BTreeSet};

use super::xml::Xml;
use crate::sim::{Group, Instance, Interface, PeerKind, PrefixList, Region, Rule, TemplateVersion};

/// Every launch template's user data, so that a test can see that it is never logged.
pub const USER_DATA: &str = "c2ltdWxhdGVkLXVzZXItZGF0YQ==";

fn arn(region: &Region, kind: &str, id: &str) -> String {
    format!("arn:aws:ec2:{}:{}:{kind}/{id}", region.name, region.account)
}

fn account_of<'a>(region: &'a Region, group: &str) -> &'a str {
    region.peered_groups.get(group).unwrap_or(&region.account)
}

pub fn group(xml: &mut Xml, region: &Region, group: &Group) {
    xml.text("ownerId", &region.account);
    xml.text("groupId", &group.id);
    xml.text("groupName", &group.name);
    xml.text("groupDescription", &group.description);
    xml.text("vpcId", &group.vpc);
    xml.text("securityGroupArn", &arn(region, "security-group", &group.id));
    if let Some(max_rules) = group.max_rules {
        xml.value("maxRules", &max_rules);
    }
    for (name, egress) in [("ipPermissions", false), ("ipPermissionsEgress", true)] {
        let mut by_traffic = BTreeMap::<_, Vec<&Rule>>::new();
        for rule in group.rules.iter().filter(|rule| rule.permission.egress == egress) {
            let it = &rule.permission;
            by_traffic.entry((&it.protocol, it.from, it.to)).or_default().push(rule);
        }
        xml.list(name, by_traffic.values(), |xml, rules| grouped_permission(xml, region, rules));
    }
    xml.tags(&group.tags);
}

/// Rules that differ only in their peers.
fn grouped_permission(xml: &mut Xml, region: &Region, rules: &[&Rule]) {
    let first = &rules[0].permission;
    xml.text("ipProtocol", &first.protocol);
    if first.has_ports() {
        xml.value("fromPort", &first.from);
        xml.value("toPort", &first.to);
    }
    for (kind, list, field) in [
        (PeerKind::Group, "groups", "groupId"),
        (PeerKind::Ipv4, "ipRanges", "cidrIp"),
        (PeerKind::Ipv6, "ipv6Ranges", "cidrIpv6"),
        (PeerKind::PrefixList, "prefixListIds", "prefixListId"),
    ] {
        let rules = rules.iter().filter(|rule| rule.permission.peer_kind() == kind);
        xml.list(list, rules, |xml, rule| {
            if kind == PeerKind::Group {
                xml.text("userId", account_of(region, &rule.permission.peer));
            }
            xml.text(field, &rule.permission.peer);
            xml.optional("description", rule.description.as_deref());
        });
    }
}

pub fn rule(xml: &mut Xml, region: &Region, group: &str, rule: &Rule) {
    let permission = &rule.permission;
    xml.text("securityGroupRuleId", &rule.id);
    xml.text("securityGroupRuleArn", &arn(region, "security-group-rule", &rule.id));
    xml.text("groupId", group);
    xml.text("groupOwnerId", &region.account);
    xml.value("isEgress", &permission.egress);
    xml.text("ipProtocol", &permission.protocol);
    xml.value("fromPort", &permission.from);
    xml.value("toPort", &permission.to);
    match permission.peer_kind() {
        PeerKind::Ipv4 => xml.text("cidrIpv4", &permission.peer),
        PeerKind::Ipv6 => xml.text("cidrIpv6", &permission.peer),
        PeerKind::PrefixList => xml.text("prefixListId", &permission.peer),
        PeerKind::Group => xml.within("referencedGroupInfo", |xml| {
            xml.text("groupId", &permission.peer);
            xml.text("userId", account_of(region, &permission.peer));
        }),
    }
    xml.optional("description", rule.description.as_deref());
    xml.tags(&rule.tags);
}

pub fn prefix_list(xml: &mut Xml, region: &Region, id: &str, list: &PrefixList) {
    let ipv6 = list.entries.iter().any(|entry| entry.contains(':'));
    xml.text("prefixListId", id);
    xml.text("prefixListName", &list.name);
    xml.text("addressFamily", if ipv6 { "IPv6" } else { "IPv4" });
    xml.text("state", "create-complete");
    xml.text("ownerId", if list.owned_by_aws { "AWS" } else { &region.account });
    if !list.owned_by_aws {
        xml.value("maxEntries", &list.weight);
    }
}

pub fn template_data(xml: &mut Xml, version: &TemplateVersion) {
    xml.text("userData", USER_DATA);
    if !version.groups.is_empty() {
        xml.within("securityGroupIdSet", |xml| {
            for group in &version.groups {
                xml.text("item", group);
            }
        });
    }
    xml.list(
        "networkInterfaceSet",
        version.interfaces.iter().enumerate(),
        |xml, (index, groups)| {
            xml.value("networkCardIndex", &index);
            xml.value("deviceIndex", &index.min(1));
            // Unlike every other list of EC2's, its members are not called `item`.
            xml.within("groupSet", |xml| {
                for group in groups {
                    xml.text("groupId", group);
                }
            });
        },
    );
}

fn group_set(xml: &mut Xml, region: &Region, groups: &BTreeSet<String>) {
    xml.list("groupSet", groups, |xml, id| {
        xml.text("groupId", id);
        xml.optional("groupName", region.groups.get(id).map(|group| group.name.as_str()));
    });
}

pub fn interface(xml: &mut Xml, region: &Region, interface: &Interface) {
    interface_of_instance(xml, region, interface);
    xml.value("requesterManaged", &interface.requester_managed);
    xml.tags(&interface.tags);
}

/// The part that a listing of instances shows too.
fn interface_of_instance(xml: &mut Xml, region: &Region, interface: &Interface) {
    xml.text("networkInterfaceId", &interface.id);
    xml.text("vpcId", &interface.vpc);
    xml.text("ownerId", &region.account);
    let in_use =
        interface.instance.is_some() || interface.requester_managed || interface.kind == "branch";
    xml.text("status", if in_use { "in-use" } else { "available" });
    xml.text("interfaceType", &interface.kind);
    xml.text("description", &interface.description);
    let (ipv6, ipv4): (Vec<_>, Vec<_>) =
        interface.addresses.iter().partition(|it| it.contains(':'));
    xml.optional("privateIpAddress", ipv4.first().map(|it| it.as_str()));
    xml.list("privateIpAddressesSet", ipv4, |xml, it| xml.text("privateIpAddress", it));
    xml.list("ipv6AddressesSet", ipv6, |xml, it| xml.text("ipv6Address", it));
    group_set(xml, region, &interface.groups);
    if let Some(instance) = &interface.instance {
        xml.within("attachment", |xml| {
            xml.text("instanceId", instance);
            xml.text("instanceOwnerId", &region.account);
            xml.value("deviceIndex", &interface.device);
            xml.value("networkCardIndex", &interface.card);
            xml.text("status", "attached");
        });
    }
}

pub fn instance(xml: &mut Xml, region: &Region, instance: &Instance, interfaces: &[&Interface]) {
    xml.text("instanceId", &instance.id);
    xml.within("instanceState", |xml| xml.text("name", &instance.state));
    if let Some(primary) = interfaces.iter().find(|it| it.is_primary()) {
        xml.text("vpcId", &instance.vpc);
        group_set(xml, region, &primary.groups);
    }
    xml.list("networkInterfaceSet", interfaces, |xml, it| interface_of_instance(xml, region, it));
    xml.tags(&instance.tags);
}
