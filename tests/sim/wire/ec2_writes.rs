//! EC2's writes.

use super::ec2_shapes as shapes;
use super::query::Query;
use super::xml::Xml;
use crate::sim::{Answer, Call, PeerKind, Permission, Refusal, Region, RuleRequest};

pub fn answer(region: &mut Region, call: &Call, xml: &mut Xml) -> Answer<()> {
    let query = Query::of(call);
    let egress = call.operation().ends_with("Egress");
    match call.operation() {
        "AuthorizeSecurityGroupIngress" | "AuthorizeSecurityGroupEgress" => {
            let (group, tags) =
                (query.require("GroupId")?, query.tag_specification("security-group-rule")?);
            let made = region.authorize(group, &permissions(&query, egress)?, &tags)?;
            xml.list("securityGroupRuleSet", &made, |xml, rule| {
                shapes::rule(xml, region, group, rule);
            });
        }
        "RevokeSecurityGroupIngress" | "RevokeSecurityGroupEgress" => {
            let (group, mut ids) = (query.require("GroupId")?, query.texts("SecurityGroupRuleId"));
            for request in permissions(&query, egress)? {
                ids.push(region.find_rule(group, &request.permission)?);
            }
            let gone = region.revoke(group, egress, &ids)?;
            xml.list("revokedSecurityGroupRuleSet", &gone, |xml, rule| {
                shapes::rule(xml, region, group, rule);
            });
        }
        "UpdateSecurityGroupRuleDescriptionsIngress"
        | "UpdateSecurityGroupRuleDescriptionsEgress" => {
            let described = |it: &Query| {
                Ok((
                    it.require("SecurityGroupRuleId")?.into(),
                    it.get("Description").map(Into::into),
                ))
            };
            let rules: Answer<Vec<_>> =
                query.list("SecurityGroupRuleDescription").iter().map(described).collect();
            region.set_descriptions(query.require("GroupId")?, egress, &rules?)?;
        }
        "ModifySecurityGroupRules" => {
            let changes: Answer<Vec<_>> =
                query.list("SecurityGroupRule").iter().map(change).collect();
            region.modify(query.require("GroupId")?, &changes?)?;
        }
        "CreateTags" => region.create_tags(&query.texts("ResourceId"), &query.tags()?)?,
        "DeleteTags" => {
            let key =
                |tag: &Query| Ok((tag.require("Key")?.into(), tag.get("Value").map(Into::into)));
            let keys: Answer<Vec<_>> = query.list("Tag").iter().map(key).collect();
            region.delete_tags(&query.texts("ResourceId"), &keys?)?;
        }
        "CreateSecurityGroup" => {
            let (vpc, name) = (query.require("VpcId")?, query.require("GroupName")?);
            let tags = query.tag_specification("security-group")?;
            let id = region.create_group(vpc, name, query.require("GroupDescription")?, tags)?;
            xml.text("groupId", &id);
            xml.tags(&region.groups[&id].tags);
        }
        "DeleteSecurityGroup" => region.delete_group(query.require("GroupId")?)?,
        "ModifyNetworkInterfaceAttribute" => {
            let groups = query.texts("SecurityGroupId").into_iter().collect();
            region.set_groups(query.require("NetworkInterfaceId")?, groups)?;
        }
        _ => return Err(super::unknown(call)),
    }
    xml.text("return", "true");
    Ok(())
}

/// One request for each peer of each permission.
fn permissions(query: &Query, egress: bool) -> Answer<Vec<RuleRequest>> {
    let mut requests = Vec::new();
    for traffic in query.list("IpPermissions") {
        for (kind, list, field) in [
            (PeerKind::Ipv4, "IpRanges", "CidrIp"),
            (PeerKind::Ipv6, "Ipv6Ranges", "CidrIpv6"),
            (PeerKind::PrefixList, "PrefixListIds", "PrefixListId"),
            (PeerKind::Group, "Groups", "GroupId"),
        ] {
            for peer in traffic.list(list) {
                requests.push(RuleRequest {
                    permission: permission(&traffic, egress, kind, peer.require(field)?)?,
                    description: peer.get("Description").map(Into::into),
                    peer_account: peer.get("UserId").map(Into::into),
                });
            }
        }
    }
    Ok(requests)
}

fn change(update: &Query) -> Answer<(String, RuleRequest)> {
    let rule = update.under("SecurityGroupRule");
    let fields = [
        (PeerKind::Ipv4, "CidrIpv4"),
        (PeerKind::Ipv6, "CidrIpv6"),
        (PeerKind::PrefixList, "PrefixListId"),
        (PeerKind::Group, "ReferencedGroupId"),
    ];
    let peers: Vec<_> =
        fields.iter().filter_map(|(kind, name)| Some((*kind, rule.get(name)?))).collect();
    let [(kind, peer)] = peers[..] else {
        return Err(Refusal::invalid("A rule has exactly one peer."));
    };
    let request = RuleRequest {
        // The call has no direction: the rule keeps the one it has.
        permission: permission(&rule, false, kind, peer)?,
        description: rule.get("Description").map(Into::into),
        peer_account: None,
    };
    Ok((update.require("SecurityGroupRuleId")?.into(), request))
}

fn permission(traffic: &Query, egress: bool, kind: PeerKind, peer: &str) -> Answer<Permission> {
    let ports = (traffic.number("FromPort")?, traffic.number("ToPort")?);
    let permission = Permission::new(egress, traffic.require("IpProtocol")?, ports, peer)?;
    if permission.peer_kind() != kind {
        return Err(Refusal::invalid(format!("{peer} is not a peer of the kind {kind:?}.")));
    }
    Ok(permission)
}
