//! Calls that only `doctor` and `contract` make: writes with `DryRun`, and rules as they are spelt.

use aws_sdk_ec2::types::{IpPermission, IpRange, ResourceType, Tag};

use super::encode::{self, filter};
use super::failure::{confirmed, required};
use super::regional::by_direction;
use super::{Api, Page, Regional, Reply, Token};
use crate::model::{
    Claim, ClaimKey, Direction, Failure, GroupId, Interface, Network, NewGroup, NewRule, Peer,
    Permission, RuleId, Traffic,
};

/// EC2's answer to a `DryRun` that IAM allows.
const WOULD_SUCCEED: &str = "DryRunOperation";
/// nodegate's word for a `DryRun` that was carried out.
pub const DRY_RUN_IGNORED: &str = "DryRunIgnored";

/// A write that is only put to IAM.
#[derive(Clone, Debug)]
pub enum DryRun {
    Authorize(GroupId, Direction, ClaimKey),
    SetDescription(GroupId, Direction),
    Revoke(GroupId, Direction),
    SetClaim(RuleId, ClaimKey),
    DeleteClaim(RuleId, ClaimKey),
    CreateGroup(NewGroup),
    DeleteGroup(GroupId),
    /// With the groups that it has.
    SetGroups(Interface),
}

impl DryRun {
    pub fn api(&self) -> Api {
        match self {
            Self::Authorize(_, direction, _) => Api::authorize(*direction),
            Self::SetDescription(_, direction) => Api::set_descriptions(*direction),
            Self::Revoke(_, direction) => Api::revoke(*direction),
            Self::SetClaim(..) => Api::CreateTags,
            Self::DeleteClaim(..) => Api::DeleteTags,
            Self::CreateGroup(_) => Api::CreateSecurityGroup,
            Self::DeleteGroup(_) => Api::DeleteSecurityGroup,
            Self::SetGroups(_) => Api::ModifyNetworkInterfaceAttribute,
        }
    }
}

/// The discard port, and an address that is reserved for documentation.
fn harmless(direction: Direction) -> IpPermission {
    let peer = Peer::Network(Network::new("192.0.2.1/32".parse().expect("a network")));
    let permission = Permission { direction, traffic: Traffic::tcp(9), peer };
    encode::permission(&NewRule { permission, description: None, peer_account: None })
}

impl Regional {
    /// `Ok` if IAM would allow the write.
    pub async fn dry_run(&self, write: &DryRun) -> Reply<()> {
        let (api, ec2) = (write.api(), &self.ec2);
        // The one way by which this function sends anything.
        macro_rules! send {
            ($request:expr) => {
                self.caller.call(api, $request.dry_run(true).send()).await.map(drop)
            };
        }
        let wanted = Claim::Permanent.to_string();
        let reply = match write {
            DryRun::Authorize(group, direction, key) => {
                let claim = [(key.as_str(), wanted.as_str())];
                let tags = encode::tags_at_creation(ResourceType::SecurityGroupRule, claim);
                by_direction!(
                    direction,
                    ec2.authorize_security_group_ingress(),
                    ec2.authorize_security_group_egress(),
                    |request| {
                        let request = request.group_id(group.to_string()).tag_specifications(tags);
                        send!(request.ip_permissions(harmless(*direction)))
                    }
                )
            }
            DryRun::SetDescription(group, direction) => by_direction!(
                direction,
                ec2.update_security_group_rule_descriptions_ingress(),
                ec2.update_security_group_rule_descriptions_egress(),
                |it| send!(it.group_id(group.to_string()).ip_permissions(harmless(*direction)))
            ),
            DryRun::Revoke(group, direction) => by_direction!(
                direction,
                ec2.revoke_security_group_ingress(),
                ec2.revoke_security_group_egress(),
                |it| send!(it.group_id(group.to_string()).ip_permissions(harmless(*direction)))
            ),
            DryRun::SetClaim(rule, key) => {
                let claim = encode::tag(key.as_str(), &wanted);
                send!(ec2.create_tags().resources(rule.as_str()).tags(claim))
            }
            DryRun::DeleteClaim(rule, key) => {
                let claim = Tag::builder().key(key.as_str()).build();
                send!(ec2.delete_tags().resources(rule.as_str()).tags(claim))
            }
            DryRun::CreateGroup(group) => send!(self.creating(group)),
            DryRun::DeleteGroup(id) => send!(ec2.delete_security_group().group_id(id.to_string())),
            DryRun::SetGroups(it) => send!(self.setting_groups(&it.id, &it.groups)),
        };
        match reply {
            Err(failure) if failure.code == WOULD_SUCCEED => Ok(()),
            Err(failure) => Err(failure),
            // moto carries this one out. It names a rule that no group has, so it changes nothing.
            Ok(()) if matches!(write, DryRun::SetDescription(..)) => Ok(()),
            Ok(()) => {
                let message = "the endpoint reports success, so it does not honour DryRun";
                Err(Failure::from_reply(api.action(), DRY_RUN_IGNORED, message))
            }
        }
    }

    /// Adds an ingress rule for one port without putting it in canonical form first.
    pub async fn authorize_as_spelt(
        &self,
        group: &GroupId,
        protocol: &str,
        port: i32,
        network: &str,
    ) -> Reply<()> {
        let api = Api::AuthorizeSecurityGroupIngress;
        let permission =
            IpPermission::builder().ip_protocol(protocol).from_port(port).to_port(port);
        let permission = permission.ip_ranges(IpRange::builder().cidr_ip(network).build());
        let request = self.ec2.authorize_security_group_ingress().group_id(group.to_string());
        let request = request.ip_permissions(permission.build());
        confirmed(api, self.caller.call(api, request.send()).await?.r#return)
    }

    /// The smallest page of a group's rules that EC2 gives, each as `ID PROTOCOL PORT NETWORK`.
    pub async fn rules_as_spelt(&self, group: &GroupId, token: Token) -> Reply<Page<String>> {
        let api = Api::DescribeSecurityGroupRules;
        let request = self.ec2.describe_security_group_rules().filters(filter("group-id", [group]));
        let reply =
            self.caller.call(api, request.max_results(5).set_next_token(token).send()).await?;
        let rules = required(api, "its list", reply.security_group_rules)?;
        let items = rules.iter().map(|it| {
            let [id, protocol, network] =
                [it.security_group_rule_id(), it.ip_protocol(), it.cidr_ipv4()]
                    .map(|part| part.unwrap_or("-"));
            format!("{id} {protocol} {} {network}", it.from_port().unwrap_or(-1))
        });
        Ok(Page { items: items.collect(), next: reply.next_token })
    }
}
