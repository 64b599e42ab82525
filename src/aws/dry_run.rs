//! Writes with `DryRun`, which test an IAM permission without changing anything.

use aws_sdk_ec2::types::{IpPermission, ResourceType, Tag};

use super::encode;
use super::regional::by_direction;
use super::{Api, Regional, Reply};
use crate::model::{
    Claim, ClaimKey, Direction, Failure, GroupId, Interface, Network, NewGroup, NewRule, Peer,
    Permission, RuleId, Traffic,
};

/// The error code with which EC2 answers a `DryRun` that IAM allows.
const WOULD_SUCCEED: &str = "DryRunOperation";
/// nodegate's own error code for an endpoint that ignored `DryRun` and carried out the write.
pub const DRY_RUN_IGNORED: &str = "DryRunIgnored";

/// A write to test against IAM, without carrying it out.
#[derive(Clone, Debug)]
pub enum DryRun {
    Authorize(GroupId, Direction, ClaimKey),
    SetDescription(GroupId, Direction),
    Revoke(GroupId, Direction),
    SetClaim(RuleId, ClaimKey),
    DeleteClaim(RuleId, ClaimKey),
    CreateGroup(NewGroup),
    DeleteGroup(GroupId),
    /// Sets the interface's groups to the ones that it already has.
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

/// A rule that opens nothing even if it is really added: the discard port, for an address that is
/// reserved for documentation.
fn harmless_permission(direction: Direction) -> IpPermission {
    let peer = Peer::Network(Network::new("192.0.2.1/32".parse().expect("a network")));
    let permission = Permission { direction, traffic: Traffic::tcp(9), peer };
    encode::permission(&NewRule { permission, description: None, peer_account: None })
}

impl Regional {
    /// `Ok` if IAM would allow the write.
    pub async fn dry_run(&self, write: &DryRun) -> Reply<()> {
        let (api, ec2) = (write.api(), &self.ec2);
        // Every request goes through this macro, so that none can lack `dry_run(true)`.
        macro_rules! send {
            ($request:expr) => {
                self.caller.call(api, $request.dry_run(true).send()).await.map(drop)
            };
        }
        let permanent = Claim::Permanent.to_string();
        let reply = match write {
            DryRun::Authorize(group, direction, key) => {
                let claim = [(key.as_str(), permanent.as_str())];
                let tags = encode::tags_at_creation(ResourceType::SecurityGroupRule, claim);
                by_direction!(
                    direction,
                    ec2.authorize_security_group_ingress(),
                    ec2.authorize_security_group_egress(),
                    |request| {
                        let request = request.group_id(group.to_string()).tag_specifications(tags);
                        send!(request.ip_permissions(harmless_permission(*direction)))
                    }
                )
            }
            DryRun::SetDescription(group, direction) => by_direction!(
                direction,
                ec2.update_security_group_rule_descriptions_ingress(),
                ec2.update_security_group_rule_descriptions_egress(),
                |request| send!(
                    request
                        .group_id(group.to_string())
                        .ip_permissions(harmless_permission(*direction))
                )
            ),
            DryRun::Revoke(group, direction) => by_direction!(
                direction,
                ec2.revoke_security_group_ingress(),
                ec2.revoke_security_group_egress(),
                |request| send!(
                    request
                        .group_id(group.to_string())
                        .ip_permissions(harmless_permission(*direction))
                )
            ),
            DryRun::SetClaim(rule, key) => {
                let claim = encode::tag(key.as_str(), &permanent);
                send!(ec2.create_tags().resources(rule.as_str()).tags(claim))
            }
            DryRun::DeleteClaim(rule, key) => {
                let claim = Tag::builder().key(key.as_str()).build();
                send!(ec2.delete_tags().resources(rule.as_str()).tags(claim))
            }
            DryRun::CreateGroup(group) => send!(self.create_group_request(group)),
            DryRun::DeleteGroup(id) => send!(ec2.delete_security_group().group_id(id.to_string())),
            DryRun::SetGroups(interface) => {
                send!(self.set_groups_request(&interface.id, &interface.groups))
            }
        };
        match reply {
            Err(failure) if failure.code == WOULD_SUCCEED => Ok(()),
            Err(failure) => Err(failure),
            // moto ignores `DryRun` for this call. The request names a rule that no group has, so
            // nothing changes.
            Ok(()) if matches!(write, DryRun::SetDescription(..)) => Ok(()),
            Ok(()) => {
                let message = "the endpoint reports success, so it does not honour DryRun";
                Err(Failure::from_reply(api.action(), DRY_RUN_IGNORED, message))
            }
        }
    }
}
