//! The ends of lifelines. Pools whose interfaces carry the same groups are judged once, as one profile.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::{Addresses, Cluster, GroupId, text};
use crate::place::Situation;
use crate::reach::{End, Party, Role, Surroundings, Whereabouts};

pub struct Profile {
    pub role: Role,
    /// As a message calls each of its parties.
    pub names: Arc<[String]>,
    /// For the approval id. It stays the same while interfaces come and go, and changes with a new pool.
    pub identity: String,
    pub end: End,
}

/// Those of one cluster and of its VPC. `cluster` is `None` if EKS has not described it.
pub fn around(
    situation: Situation<'_>,
    around: &Surroundings,
    cluster: Option<&Cluster>,
) -> Vec<Profile> {
    let mut pools: BTreeMap<_, Vec<&Party>> = BTreeMap::new();
    let mut profiles = Vec::new();
    for party in &around.parties {
        if party.role.is_nodes() {
            let is_located = matches!(party.end.whereabouts, Whereabouts::At(_));
            pools.entry((&party.end.groups, is_located)).or_default().push(party);
        } else {
            profiles.push(Profile::of(party));
        }
    }
    profiles.extend(pools.values().map(|parties| Profile::of_pools(parties)));

    let on_the_internet = |role, name: &str| {
        Profile::of(&Party { role, name: name.into(), end: End::network(Addresses::public()) })
    };
    if cluster.is_some_and(|it| it.is_public_only) {
        profiles.push(on_the_internet(Role::PublicEndpoint, "the control plane's public endpoint"));
    }
    if cluster.is_some_and(|it| it.is_customer_routed) {
        profiles.push(on_the_internet(Role::OutsideWebhooks, "OIDC issuers and outside webhooks"));
    }
    profiles.extend(unused_groups(situation, around).map(|party| Profile::of(&party)));
    profiles
}

/// Groups that admit the cluster's machines, and that no interface carries now: a stopped database's, say.
fn unused_groups<'a>(
    situation: Situation<'a>,
    around: &'a Surroundings,
) -> impl Iterator<Item = Party> {
    let groups_of = |test: fn(&Role) -> bool| -> BTreeSet<&GroupId> {
        around.parties.iter().filter(|it| test(&it.role)).flat_map(|it| &it.end.groups).collect()
    };
    let (carried, on_machines) = (groups_of(|_| true), groups_of(Role::is_a_machine));
    let unused = situation.snapshot.all_groups.values().filter(move |group| {
        !carried.contains(&group.id)
            && !situation.topology.is_shared_or_on_a_pool(&group.id)
            && group.references().any(|peer| on_machines.contains(peer))
    });
    unused.map(|group| Party {
        role: Role::Stranger,
        name: format!("{} ({})", group.id, group.name),
        end: End { whereabouts: around.typical.clone(), ..End::carrying(&group.id) },
    })
}

impl Profile {
    fn of(party: &Party) -> Self {
        Self {
            role: party.role.clone(),
            names: [party.name.clone()].into(),
            identity: party.identity(),
            end: party.end.clone(),
        }
    }

    /// The parties have the same groups.
    fn of_pools(parties: &[&Party]) -> Self {
        let mut end = parties[0].end.clone();
        for party in &parties[1..] {
            end.add_addresses_of(&party.end);
        }
        let names: Arc<[_]> = parties.iter().map(|party| party.name.clone()).collect();
        let identity = text::fingerprint(&names.join("\n"));
        Self { role: parties[0].role.clone(), names, identity, end }
    }
}
