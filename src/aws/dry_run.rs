//! Writes with `DryRun`, with which `nodegate doctor` tests its IAM permissions.

use aws_sdk_ec2::types::{IpPermission, ResourceType, Tag};

use super::encode;
use super::regional::by_direction;
use super::{Api, Regional, Reply};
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
}
