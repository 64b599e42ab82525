//! Gaps and remarks, as holds and warnings: one for each rule and cause, naming the pools.

use std::collections::{BTreeMap, BTreeSet};

use super::gap::Remark;
use super::{Cause, Extent, Gap, Placement, Situation};
use crate::config::NamedGroup;
use crate::model::{
    Code, Finding, Findings, GroupKind, NodeGroupName, PoolKind, Weight, tag, text,
};
use crate::topology::named::Unusable;
use crate::topology::{PoolState, attachable};

pub fn of(situation: Situation<'_>, placement: &Placement<'_>) -> Findings {
    let mut alike: BTreeMap<_, Vec<&Gap<'_>>> = BTreeMap::new();
    for gap in &placement.gaps {
        // The way out of having no group differs with the kind of pool.
        let is_by_kind = matches!(gap.cause, Cause::NoGroup | Cause::NoGroupOnProfile);
        let kind = gap.pool.filter(|_| is_by_kind).map(|name| PoolKind::of(name.as_str()));
        alike.entry((&gap.rule.name, &gap.cause, kind)).or_default().push(gap);
    }
    let mut findings = Findings::default();
    for gaps in alike.values() {
        explain(situation, gaps, &mut findings);
    }
    let remarks = placement.remarks.iter();
    findings
        .warnings
        .extend(remarks.map(|(it, pools)| remark(situation, it).of(pools.iter().copied())));
    findings.tidy();
    findings
}

/// The gaps have the same rule and cause.
fn explain(situation: Situation<'_>, gaps: &[&Gap<'_>], findings: &mut Findings) {
    let Situation { snapshot, topology, .. } = situation;
    let (name, origin) = (&gaps[0].rule.name, &gaps[0].rule.origin);
    let pools = Vec::from_iter(gaps.iter().filter_map(|gap| gap.pool).collect::<BTreeSet<_>>());
    let (rule, them) = (format!("rule `{name}` ({origin})"), text::list(&pools, 5));
    let mut hold = |code, message: String, fix: &str| {
        findings.held.push(Finding::new(code, message).fix(fix).of(pools.iter().copied()));
    };
    match &gaps[0].cause {
        Cause::Misspelt(lost) => hold(
            Code::NotWritten,
            format!(
                "{rule} is held for {them}: its `except` has `{lost}`, which was not found and may be meant for it"
            ),
            "correct that name, or take it out",
        ),
        Cause::NoGroup => hold(
            Code::NoGroup,
            format!("{rule} has nowhere to go: no security group is known to reach {them} alone"),
            &format!(
                "{}; or {}",
                how_to_get_a_group(situation, &pools),
                how_to_share(situation, gaps[0].rule.is_grant, &pools)
            ),
        ),
        Cause::PeerUnresolved { origin, why, fix } => {
            hold(Code::PeerUnresolved, format!("rule `{name}` ({origin}) {why}"), fix);
        }
        Cause::Unusable(named, why) => findings.held.push(unusable(situation, &rule, named, why)),
        Cause::Policy(breaches) => {
            for breach in breaches {
                hold(Code::PolicyViolation, breach.clone(), CHANGE_EITHER);
            }
        }
        Cause::MachinesUnread => hold(
            Code::NotWritten,
            format!(
                "{rule} is held for {them}: without the list of machines, no group is known to reach them alone"
            ),
            "settle the error about listing instances",
        ),
        Cause::NoGroupOnProfile => {
            let profiles = gaps.iter().filter_map(|gap| match gap.extent {
                Extent::Profile(profile, _) => Some(text::list(&profile.groups, 5)),
                _ => None,
            });
            let profiles = Vec::from_iter(profiles.collect::<BTreeSet<_>>()).join("; or only ");
            let message = format!(
                "{rule} is not on all of {them}: interfaces that carry only {profiles} have no group that may take it"
            );
            let fix = format!(
                "give those interfaces a group tagged {}; old nodes of an update go by themselves",
                own_tags(situation, &pools)
            );
            findings.warnings.push(Finding::new(Code::NoGroup, message).fix(fix).of(pools));
        }
        Cause::Unattachable(pool) => {
            findings.held.extend(attachable::obstacle(snapshot, pool, &topology.pools[pool]));
        }
        Cause::Unready(pool) => {
            let (weight, finding) = unready(pool, &topology.pools[pool].state);
            findings.push(weight, finding.of([pool]));
        }
        // These are no fault, or are reported with the write that failed.
        Cause::Draining | Cause::Attaching | Cause::Full(_) | Cause::NotWritten => {}
    }
}

fn unusable(situation: Situation<'_>, rule: &str, named: &NamedGroup, why: &Unusable) -> Finding {
    let message = |why: &str| format!("{rule} cannot go on the security group `{named}`: {why}");
    match why {
        Unusable::NotFound(why) => Finding::new(Code::GroupMissing, message(why))
            .fix("check the id, or the name and its letter case; or limit the rule with `cluster`"),
        Unusable::NoConsent(group, owners) => {
            let owner = &situation.config.owner;
            let others = if owners.is_empty() {
                String::new()
            } else {
                format!(", only to {}", text::list(owners, 5))
            };
            let why = format!("its keeper gives no consent to the owner `{owner}`{others}");
            let fix = format!(
                "have its keeper run `aws ec2 create-tags --resources {group} --tags Key={}{owner},Value=true`",
                tag::ALLOW
            );
            Finding::new(Code::NoConsent, message(&why)).fix(fix).on(group)
        }
    }
}

const CHANGE_EITHER: &str = "change the rule, or the policy";

fn unready(name: &NodeGroupName, state: &PoolState) -> (Weight, Finding) {
    if let PoolState::InDoubt { cause, fix } = state {
        let message = format!("the rules of node group `{name}` are held: {cause}");
        return (Weight::Held, Finding::new(Code::GroupMissing, message).fix(fix));
    }
    let message = format!(
        "node group `{name}` is being created; the rules for it and from it follow once its groups exist"
    );
    (Weight::Warning, Finding::new(Code::NodeGroupCreating, message))
}

fn remark(situation: Situation<'_>, remark: &Remark) -> Finding {
    match remark {
        Remark::Policy(breach) => Finding::new(Code::PolicyViolation, breach).fix(CHANGE_EITHER),
        Remark::ReachesMore { rule, group } => {
            let cluster = &situation.snapshot.cluster;
            let carriers = situation.topology.groups[group].carriers.iter();
            let carriers = carriers.map(|it| it.seen_from(&cluster.name).to_string());
            let control_plane = cluster.control_plane().find(|it| *it == group);
            let carriers = carriers.chain(control_plane.map(|_| "the control plane".into()));
            let message = format!(
                "rule `{rule}` reaches more machines than it names: {group} is carried by {}. What is in place stays while it is declared",
                text::list(carriers, 5)
            );
            let fix = "take that group off the other machines, or give the node group another";
            Finding::new(Code::ReachesMore, message).fix(fix).on(group)
        }
        Remark::NotExcepted(name, origin) => {
            let place = origin.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
            let message = format!(
                "`except` has `{name}`{place}, which this cluster lacks; it does not leave out the node group of a similar name"
            );
            Finding::new(Code::NoMatch, message)
                .fix("if that one is meant too, name it, or use a glob")
        }
        Remark::PartOfPeer { rule, peer } => {
            let message = format!(
                "rule `{rule}` has `{peer}` as a peer, and some of its interfaces carry no own group, so they are left out"
            );
            let fix =
                format!("give those interfaces a group tagged {}", own_tags(situation, &[peer]));
            Finding::new(Code::NoGroup, message).fix(fix)
        }
    }
}

fn own_tags(situation: Situation<'_>, pools: &[&NodeGroupName]) -> String {
    let name = if let [name] = pools { name.as_str() } else { "NAME" };
    format!("{}={} and {}={name}", tag::CLUSTER, situation.snapshot.cluster.name, tag::NODE_GROUP)
}

/// For pools of one kind.
pub fn how_to_get_a_group(situation: Situation<'_>, pools: &[&NodeGroupName]) -> String {
    let Situation { snapshot, topology, .. } = situation;
    let name = if let [name] = pools { name.as_str() } else { "NAME" };
    let class = match PoolKind::of(pools[0].as_str()) {
        PoolKind::Karpenter => Some("an EC2NodeClass"),
        PoolKind::AutoMode => Some("a NodeClass"),
        PoolKind::Managed | PoolKind::SelfManaged => None,
    };
    let ways = match class {
        Some(class) => format!(
            "make a group tagged {}, and select it in the `securityGroupSelectorTerms` of {class} that only this pool uses, which replaces its nodes",
            own_tags(situation, pools)
        ),
        None => format!(
            "set `attach: true`, and nodegate gives the node group a group; or tag a group that only it carries with {}={name}",
            tag::NODE_GROUP
        ),
    };
    let was_own = topology.carried_by(pools[0]).find(|group| topology.was_own(group, pools[0]));
    let Some(group) = was_own else { return ways };
    let others =
        topology.groups[group].carriers.iter().map(|it| it.seen_from(&snapshot.cluster.name));
    format!(
        "{group} is meant for `{}`, but is carried by {}: take it off the others; or {ways}",
        pools[0],
        text::list(others, 5)
    )
}

fn how_to_share(situation: Situation<'_>, is_grant: bool, pools: &[&NodeGroupName]) -> String {
    let shares = |name| !situation.topology.groups_of(name, GroupKind::Shared).is_empty();
    if pools.iter().all(|name| shares(name)) {
        let how =
            if is_grant { "pass `--allow-shared`" } else { "set `allow_shared: true` on the rule" };
        return format!("{how}, which opens it on every machine that carries the shared group");
    }
    format!(
        "tag a group that the cluster's nodes share with {}={}",
        tag::CLUSTER,
        situation.snapshot.cluster.name
    )
}
