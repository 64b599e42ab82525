//! The groups that rules name with `security_group`.

use crate::config::{Config, FALSE_WORDS, NamedGroup};
use crate::model::{GroupId, Owner, SecurityGroup, Snapshot, tag, text};

/// Why a named group may take no rule.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unusable {
    /// No single group in the cluster's VPC answers to it. In words.
    NotFound(String),
    /// With the owners that have its keeper's consent.
    NoConsent(GroupId, Vec<String>),
}

/// The owners that a group's keeper has let in. To set the tag to `false` is to take that back.
fn consented(group: &SecurityGroup) -> impl Iterator<Item = &str> {
    let is_no = |value: &str| {
        FALSE_WORDS.iter().chain(&["0"]).any(|it| value.trim().eq_ignore_ascii_case(it))
    };
    group
        .tags
        .iter()
        .filter(move |(_, value)| !is_no(value))
        .filter_map(|(key, _)| key.strip_prefix(tag::ALLOW))
}

pub fn has_consent(owner: &Owner, group: &SecurityGroup) -> bool {
    consented(group).any(|it| it == owner.as_str())
}

/// The listed groups that answer to the name, in any VPC.
pub fn matching<'s>(
    snapshot: &'s Snapshot,
    named: &NamedGroup,
) -> impl Iterator<Item = &'s SecurityGroup> {
    snapshot.all_groups.values().map(AsRef::as_ref).filter(move |group| match named {
        NamedGroup::Cluster => snapshot.cluster.is_cluster_group(&group.id),
        NamedGroup::Id(id) => group.id == *id,
        NamedGroup::Name(name) => group.name == *name,
    })
}

pub fn find<'s>(
    snapshot: &'s Snapshot,
    config: &Config,
    named: &NamedGroup,
) -> Result<&'s GroupId, Unusable> {
    let (near, far): (Vec<_>, Vec<_>) =
        matching(snapshot, named).partition(|it| snapshot.in_vpc(it));
    let ids = |groups: &[&SecurityGroup]| text::list(groups.iter().map(|it| &it.id), 3);
    match near[..] {
        [group] if *named == NamedGroup::Cluster || has_consent(&config.owner, group) => {
            Ok(&group.id)
        }
        [group] => {
            Err(Unusable::NoConsent(group.id.clone(), consented(group).map(Into::into).collect()))
        }
        [] if far.is_empty() => {
            Err(Unusable::NotFound("the cluster's VPC has no such group".into()))
        }
        [] => Err(Unusable::NotFound(format!("{} is in another VPC than the cluster", ids(&far)))),
        _ => Err(Unusable::NotFound(format!("several groups have that name: {}", ids(&near)))),
    }
}
