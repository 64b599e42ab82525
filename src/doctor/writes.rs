//! Tries each write with `DryRun`, on the cluster's own groups, rules and nodes.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Check, Doctor};
use crate::aws::iam::Statement;
use crate::aws::{Api, DRY_RUN_IGNORED, DryRun, Regional};
use crate::model::{
    ClaimKey, Direction, GroupId, GroupKind, NewGroup, PoolKind, Snapshot, Source, Tags, tag,
};
use crate::place::Situation;
use crate::topology::attachable;

/// The writes to try in one cluster.
#[derive(Default)]
struct DryRuns {
    writes: Vec<DryRun>,
    /// The calls that cannot be tried, each with the kind of resource that the cluster lacks.
    skipped: Vec<(Api, &'static str)>,
}

impl Doctor<'_> {
    pub(super) async fn check_writes(&self, cloud: &Regional, snapshot: &Snapshot) -> Vec<Check> {
        if !snapshot.cluster.is_described() {
            return Vec::new();
        }
        let DryRuns { writes, skipped } =
            Situation::with(self.config, snapshot, Timestamp::now(), |situation| {
                DryRuns::of(situation, self)
            });
        let skipped = skipped.into_iter().filter(|(api, _)| self.policy.has(*api));
        let name = &snapshot.cluster.name;
        let mut checks: Vec<_> = skipped
            .map(|(api, what)| Check::not_tried(api.action(), format!("{name} has no {what}")))
            .collect();
        // The writes go one at a time, the harmless ones first, in case the endpoint is not EC2 and ignores
        // `DryRun`.
        for write in writes.iter().filter(|write| self.policy.has(write.api())) {
            let reply = cloud.dry_run(write).await;
            let was_carried_out =
                reply.as_ref().is_err_and(|failure| failure.code == DRY_RUN_IGNORED);
            checks.push(Check::new(
                write.api(),
                resource(write),
                reply,
                self.statements_for(write, snapshot),
            ));
            if was_carried_out {
                break;
            }
        }
        checks
    }

    /// For each resource that IAM checks the write against, the statement that allows it.
    fn statements_for(&self, write: &DryRun, snapshot: &Snapshot) -> Vec<Option<&Statement>> {
        let (api, untagged) = (write.api(), Tags::default());
        let on = |api, kind| self.policy.allowing(api, Some(kind), &untagged);
        let on_group = |id: &GroupId| {
            self.policy.allowing(api, Some("security-group"), &snapshot.groups[id].tags)
        };
        let rule = "security-group-rule";
        match write {
            DryRun::Authorize(group, ..) => {
                vec![on_group(group), on(api, rule), on(Api::CreateTags, rule)]
            }
            DryRun::SetDescription(group, _)
            | DryRun::Revoke(group, _)
            | DryRun::DeleteGroup(group) => vec![on_group(group)],
            DryRun::SetClaim(_, key)
                if *key
                    != ClaimKey::new(&self.config.owner, key.source(), &snapshot.cluster.name) =>
            {
                vec![self.policy.named("ClaimForNewOwner")]
            }
            DryRun::SetClaim(..) | DryRun::DeleteClaim(..) => vec![on(api, rule)],
            DryRun::CreateGroup(_) => vec![
                on(api, "vpc"),
                on(api, "security-group"),
                on(Api::CreateTags, "security-group"),
            ],
            DryRun::SetGroups(interface) => {
                let node =
                    snapshot.seen_machines().find(|node| Some(&node.id) == interface.instance());
                let pool = node.and_then(|node| node.pool_in(&snapshot.cluster.name));
                let is_managed = pool.is_none_or(|pool| pool.kind() == PoolKind::ManagedNodeGroup);
                let key = if is_managed { tag::EKS_CLUSTER } else { tag::EKS_OWNED };
                let tags = [(key, snapshot.cluster.name.as_str())].into_iter().collect();
                vec![
                    on(api, "network-interface"),
                    self.policy.allowing(api, Some("instance"), &tags),
                ]
            }
        }
    }
}

fn resource(write: &DryRun) -> String {
    match write {
        DryRun::Authorize(group, ..)
        | DryRun::SetDescription(group, _)
        | DryRun::Revoke(group, _)
        | DryRun::DeleteGroup(group) => group.to_string(),
        DryRun::SetClaim(rule, _) | DryRun::DeleteClaim(rule, _) => rule.to_string(),
        DryRun::CreateGroup(group) => group.vpc.to_string(),
        DryRun::SetGroups(interface) => interface.id.to_string(),
    }
}

impl DryRuns {
    fn of(situation: Situation<'_>, doctor: &Doctor<'_>) -> Self {
        let mut dry_runs = Self::default();
        dry_runs.add_rule_writes(situation, doctor);
        dry_runs.add_attach_writes(situation);
        dry_runs
    }

    fn add_rule_writes(&mut self, situation: Situation<'_>, doctor: &Doctor<'_>) {
        let claim =
            &situation.key(if doctor.makes_grants { Source::Grants } else { Source::NodeRules });
        let Situation { config, snapshot, topology, .. } = situation;
        let is_named = |id: &GroupId| {
            config
                .rules
                .iter()
                .any(|rule| situation.named_by(&rule.scope).into_iter().any(|named| named == id))
        };
        let writable = topology.groups.iter().filter(|(id, group)| match group.kind {
            GroupKind::Other => false,
            GroupKind::Outside => doctor.makes_grants || is_named(id),
            GroupKind::Own | GroupKind::Attached | GroupKind::Shared => true,
        });
        // The policy tells groups apart by their tags, so one group is tried for each set of tag keys.
        let keys =
            |id: &GroupId| snapshot.groups[id].tags.iter().map(|(key, _)| key).collect::<Vec<_>>();
        let samples: BTreeMap<_, _> =
            writable.rev().map(|(id, group)| (keys(id), (id, group))).collect();
        for direction in Direction::BOTH {
            for &(group, _) in samples.values() {
                self.writes.extend([
                    DryRun::Authorize(group.clone(), direction, claim.clone()),
                    DryRun::SetDescription(group.clone(), direction),
                    DryRun::Revoke(group.clone(), direction),
                ]);
            }
            if samples.is_empty() {
                let apis = [Api::authorize, Api::set_descriptions, Api::revoke];
                self.skipped
                    .extend(apis.map(|api| (api(direction), "group that nodegate may write to")));
            }
        }
        match samples
            .values()
            .flat_map(|(_, group)| group.rules.iter())
            .find_map(|rule| rule.id.clone())
        {
            Some(rule) => {
                let new_owners_key = doctor
                    .new_owner
                    .map(|owner| ClaimKey::new(owner, Source::NodeRules, &snapshot.cluster.name));
                let keys = [claim.clone()].into_iter().chain(new_owners_key);
                self.writes.extend(keys.map(|key| DryRun::SetClaim(rule.clone(), key)));
                self.writes.push(DryRun::DeleteClaim(rule, claim.clone()));
            }
            None => {
                self.skipped.extend([Api::CreateTags, Api::DeleteTags].map(|api| (api, "rule")));
            }
        }
    }

    fn add_attach_writes(&mut self, Situation { snapshot, topology, .. }: Situation<'_>) {
        let pools = || topology.managed().filter(|(name, _)| topology.attachable(name).is_some());
        let new = pools().find_map(|(name, _)| {
            Some(NewGroup::new(attachable::vpc_of(snapshot, name)?, &snapshot.cluster.name, name))
        });
        self.add_or_skip(
            new.map(DryRun::CreateGroup),
            Api::CreateSecurityGroup,
            "node group to attach to",
        );

        let primaries = pools().filter_map(|(name, _)| {
            Some((
                name.kind(),
                snapshot.nodes_of(name)?.into_iter().find_map(|node| node.primary())?,
            ))
        });
        let of_each_kind: BTreeMap<_, _> = primaries.collect();
        if of_each_kind.is_empty() {
            self.skipped.push((Api::ModifyNetworkInterfaceAttribute, "node to attach to"));
        }
        self.writes.extend(of_each_kind.into_values().cloned().map(DryRun::SetGroups));

        let attached = pools().find_map(|(name, _)| topology.attached(name));
        self.add_or_skip(
            attached.cloned().map(DryRun::DeleteGroup),
            Api::DeleteSecurityGroup,
            "attached group yet",
        );
    }

    fn add_or_skip(&mut self, write: Option<DryRun>, api: Api, lacks: &'static str) {
        match write {
            Some(write) => self.writes.push(write),
            None => self.skipped.push((api, lacks)),
        }
    }
}
