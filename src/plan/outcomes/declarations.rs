//! Why declared rules are not in place, as holds and warnings: one for each rule and reason, naming
//! the pools.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::{NamedGroup, Rule};
use crate::model::{
    Code, Finding, Findings, GroupId, GroupKind, NodeGroupName, Peer, PoolKind, PrefixList, Source,
    Traffic, Weight, tag, text,
};
use crate::place::{Caveat, PeerProblem, Placement, Reason, RuleOutcome, Situation};
use crate::topology::named::Unusable;
use crate::topology::{Obstacle, PoolState};

const CHANGE_EITHER: &str = "change the rule, or the policy";

/// Of every rule but those of connections, which `connections` reports.
pub fn of(situation: Situation<'_>, placement: &Placement<'_>) -> Findings {
    let mut findings = Findings::default();
    let outcomes = placement.outcomes.iter().filter(|it| !it.rule.source.has_connections());
    for (_, weight, finding) in explained(situation, outcomes) {
        findings.push(weight, finding);
    }
    findings.warnings.extend(placement.caveats.iter().map(|((team, it), pools)| {
        caveat(situation, it).of(pools.iter().copied()).for_team(*team)
    }));
    findings.tidy();
    findings
}

pub(super) fn explained<'o, 'a: 'o>(
    situation: Situation<'_>,
    outcomes: impl IntoIterator<Item = &'o RuleOutcome<'a>>,
) -> Vec<(&'o Reason<'a>, Weight, Finding)> {
    let mut alike: BTreeMap<_, Vec<&RuleOutcome<'_>>> = BTreeMap::new();
    for outcome in outcomes {
        // The way out of having no group differs with the kind of pool.
        let kind = outcome.pool.map(NodeGroupName::kind);
        let key = match outcome.reason() {
            // A failed add is reported with its step.
            None | Some(Reason::AwaitingAdd(_)) => continue,
            Some(Reason::NoGroupOnProfile(..)) => (None, kind),
            reason @ Some(Reason::NoGroup) => (reason, kind),
            reason => (reason, None),
        };
        alike.entry((&outcome.rule.name, key)).or_default().push(outcome);
    }
    let mut all = Vec::new();
    for outcomes in alike.values() {
        let Some(reason) = outcomes[0].reason() else { continue };
        all.extend(
            explain(situation, outcomes).into_iter().map(|(weight, it)| (reason, weight, it)),
        );
    }
    all
}

/// The outcomes have the same rule and reason.
fn explain(situation: Situation<'_>, outcomes: &[&RuleOutcome<'_>]) -> Vec<(Weight, Finding)> {
    let (rule, Some(reason)) = (outcomes[0].rule, outcomes[0].reason()) else { return Vec::new() };
    let pools = Vec::from_iter(outcomes.iter().filter_map(|it| it.pool).collect::<BTreeSet<_>>());
    let (the_rule, them) =
        (format!("rule `{}` ({})", rule.name, rule.origin), text::list(&pools, 5));
    let for_them = if pools.is_empty() { String::new() } else { format!(" for {them}") };
    let finding = |code, message: String, fix: &str| {
        Finding::new(code, message).fix(fix).of(pools.iter().copied())
    };
    let hold = |code, message, fix: &str| (Weight::Held, finding(code, message, fix));
    let one = match reason {
        // These are no fault, and end by themselves.
        Reason::AwaitingAdd(_)
        | Reason::Draining
        | Reason::PeerDraining
        | Reason::Attaching
        | Reason::CniCopying => return Vec::new(),
        Reason::Policy(breaches) => {
            let fix = how_to_meet_a_policy(rule.source);
            return breaches
                .iter()
                .map(|it| hold(Code::PolicyViolation, it.clone(), fix))
                .collect();
        }
        Reason::Creating(pool) => {
            let message = format!(
                "node group `{pool}` is being created. Its rules, and those that have it as a peer, are added once its security groups exist"
            );
            (Weight::Warning, Finding::new(Code::NodeGroupCreating, message).of([*pool]))
        }
        Reason::InDoubt(pool) => {
            let (cause, fix) = doubt_about(situation, pool);
            let message = format!("the rules of node group `{pool}` are held: {cause}");
            (Weight::Held, Finding::new(Code::GroupMissing, message).fix(fix).of([*pool]))
        }
        Reason::UnresolvedName(why) => hold(
            Code::NotWritten,
            format!("{the_rule} is held{for_them}: {why}"),
            "correct that name, or take it out",
        ),
        Reason::PoolsUnread(why) => hold(
            Code::NotWritten,
            format!("{the_rule} is held{for_them}: {why}"),
            "wait: the rule is added once those pools can be read from Kubernetes",
        ),
        Reason::NoGroup => hold(
            Code::NoGroup,
            format!(
                "{the_rule} cannot be added: nodegate knows no security group that only {them} carries"
            ),
            &format!(
                "{}; or {}",
                how_to_get_a_group(situation, &pools),
                how_to_share(situation, rule, &pools)
            ),
        ),
        Reason::OwnGroupOnNoNode(pool) => (
            Weight::Held,
            own_group_on_no_node(situation, &the_rule, pool).of(pools.iter().copied()),
        ),
        Reason::NoGroupOnProfile(..) => {
            let message = format!(
                "{the_rule} does not reach every interface of {them}: some carry only {}, and the rule may not go there",
                profiles(outcomes)
            );
            (
                Weight::Warning,
                finding(Code::NoGroup, message, &how_to_reach_every_interface(situation, &pools)),
            )
        }
        Reason::PartOfPeer(peer) => (Weight::Warning, part_of_peer(situation, rule, &pools, peer)),
        Reason::Unattachable(pool, obstacle) => {
            (Weight::Held, unattachable(situation, pool, obstacle))
        }
        Reason::Unusable(name, why) => (Weight::Held, unusable(situation, &the_rule, name, why)),
        Reason::Peer(origin, problem) => {
            let (why, fix) = peer_problem(situation, rule, problem);
            hold(Code::PeerUnresolved, format!("rule `{}` ({origin}) {why}", rule.name), &fix)
        }
        Reason::OpensApiServer(group, peer) => {
            (Weight::Held, opens_api_server(situation, rule, group, peer).of(pools.iter().copied()))
        }
        Reason::MayGetAGroup => hold(
            Code::NotWritten,
            format!(
                "{the_rule} is held{for_them}: it may need an attached group, and nodegate cannot tell until it knows every node group's security groups"
            ),
            "see the other finding about that node group",
        ),
        Reason::MachinesUnread => hold(
            Code::NotWritten,
            format!(
                "{the_rule} is held{for_them}: EC2's instances could not be listed, so nodegate cannot tell which machines the rule would reach"
            ),
            "see the error about listing instances",
        ),
    };
    vec![one]
}

fn how_to_meet_a_policy(source: Source) -> &'static str {
    match source {
        Source::Webhooks => "give the webhook another port, or change the policy",
        Source::Grants => {
            "ask for what the policy allows; if it requires a description, give `--reason`"
        }
        _ => CHANGE_EITHER,
    }
}

fn own_group_on_no_node(situation: Situation<'_>, rule: &str, pool: &NodeGroupName) -> Finding {
    let groups = text::list(situation.topology.groups_of(pool, GroupKind::Own), 5);
    let message = format!(
        "{rule} reaches no node of `{pool}`: it goes on {groups}, which is tagged for that pool, but none of its nodes carries that group"
    );
    let fix = if pool.kind().has_node_pools() {
        "select that group in the `securityGroupSelectorTerms` of the pool's node class, or take its tags off"
    } else {
        "have the nodes start with that group, or take its tags off"
    };
    Finding::new(Code::NoGroup, message).fix(fix)
}

fn part_of_peer(
    situation: Situation<'_>,
    rule: &Rule,
    pools: &[&NodeGroupName],
    peer: &NodeGroupName,
) -> Finding {
    let message = format!(
        "rule `{}` does not cover all of its peer `{peer}`: some of that node group's interfaces lack its own security group",
        rule.name
    );
    let concerned: BTreeSet<_> = pools.iter().copied().chain([peer]).collect();
    Finding::new(Code::NoGroup, message)
        .fix(how_to_reach_every_interface(situation, &[peer]))
        .of(concerned)
}

fn profiles(outcomes: &[&RuleOutcome<'_>]) -> String {
    let profiles = outcomes.iter().filter_map(|outcome| match outcome.reason() {
        Some(Reason::NoGroupOnProfile(groups, _)) => Some(text::list(groups, 5)),
        _ => None,
    });
    Vec::from_iter(profiles.collect::<BTreeSet<_>>()).join("; or only ")
}

/// The cause and the fix.
fn doubt_about<'a>(situation: Situation<'a>, pool: &NodeGroupName) -> (&'a str, &'a str) {
    match &situation.topology.pools[pool].state {
        PoolState::InDoubt { cause, fix } => (cause, fix),
        _ => Default::default(),
    }
}

fn opens_api_server(
    situation: Situation<'_>,
    rule: &Rule,
    group: &GroupId,
    peer: &Peer,
) -> Finding {
    let lists = &situation.snapshot.prefix_lists;
    let is_unread = peer.prefix_list().is_some_and(|id| lists.entries(id).is_none());
    let whom = if is_unread {
        format!("{peer}, whose entries could not be read")
    } else {
        format!("the public addresses of {peer}")
    };
    let mut live =
        situation.snapshot.rules_of(group).into_iter().flatten().map(|live| &live.permission);
    let is_open = live.any(|live| {
        rule.overlaps(live) && live.traffic.covers(Traffic::tcp(443)) && live.peer == *peer
    });
    let already = if is_open {
        ". A rule on that group opens it already, and is not removed while this rule's nodes rely on it"
    } else {
        ""
    };
    let message = format!(
        "rule `{}` ({}) would open the API server to {whom}: it covers TCP 443, and would go on {group}, which the control plane carries too{already}",
        rule.name, rule.origin
    );
    let fix = format!(
        "give those nodes a group that the control plane does not carry, or narrow the rule; if the API server may be opened, {}",
        if rule.source.team().is_some() {
            "have the platform team declare that"
        } else {
            how_to_allow_sharing(rule)
        }
    );
    Finding::new(Code::OpensApiServer, message).fix(fix).on(group)
}

/// What is wrong, and the fix.
fn peer_problem(
    situation: Situation<'_>,
    rule: &Rule,
    problem: &PeerProblem<'_>,
) -> (String, String) {
    let snapshot = situation.snapshot;
    let has_pool = |pool: &dyn std::fmt::Display| format!("has the node group `{pool}` as a peer");
    match problem {
        PeerProblem::NoClusterGroup => (
            "needs the cluster security group, and EKS names none".into(),
            "name the group with `source_security_group_id`".into(),
        ),
        PeerProblem::GroupName(name, found) => (
            format!(
                "names the security group `{name}`, and the cluster's VPC has {} of that name",
                if *found == 0 { "none" } else { "several" }
            ),
            "check the name and its letter case, or use `source_security_group_id`".into(),
        ),
        PeerProblem::ListName(name, lists) => {
            let region = &snapshot.target.region;
            let why = match lists.as_deref() {
                None => "the lists could not be read".into(),
                Some([]) => format!(
                    "{region} has none named {}",
                    PrefixList::names_for(name, region).join(" or ")
                ),
                Some(ids) => format!("{region} has several of that name: {}", text::list(ids, 5)),
            };
            (
                format!("names the prefix list `{name}`, and {why}"),
                "check the name and its letter case, or use `prefix_list_ids`".into(),
            )
        }
        PeerProblem::NoSuchNodeGroup(name) => (
            format!("{}, and this cluster has none of that name", has_pool(name)),
            "correct the name, or limit the rule with `cluster`".into(),
        ),
        PeerProblem::InDoubt(pool) => {
            let (cause, fix) = doubt_about(situation, pool);
            (format!("{}, and {cause}", has_pool(pool)), fix.into())
        }
        PeerProblem::NoGroup(pool) => {
            let mut fix = how_to_get_a_group(situation, &[pool]);
            if rule.source.has_connections() || !rule.scope.groups.is_empty() {
                let how = how_to_allow_sharing(rule);
                fix = format!(
                    "{fix}; or {how}, which admits every machine that carries its shared group"
                );
            }
            (format!("{}, which has no security group of its own", has_pool(pool)), fix)
        }
        PeerProblem::NoGroupAtLaunch(pool) => (
            format!(
                "has all nodes as its peer, but the nodes of `{pool}` start with no security group that is tagged for the cluster or for them"
            ),
            format!("tag a group that they start with {}={}", tag::CLUSTER, snapshot.cluster.name),
        ),
        PeerProblem::NotTheClusters { holder, peer } => (
            format!(
                "is not put on the outside group {holder}: its peer {peer} is none of the cluster's groups"
            ),
            "take that peer out of the rule, and ask whoever manages that group to add it".into(),
        ),
    }
}

fn unusable(situation: Situation<'_>, rule: &str, named: &NamedGroup, why: &Unusable) -> Finding {
    let message = |why: &str| format!("{rule} cannot go on the security group `{named}`: {why}");
    match why {
        Unusable::NotFound(why) => Finding::new(Code::GroupMissing, message(why))
            .fix("check the id, or the name and its letter case; or leave out the clusters that lack this group"),
        Unusable::NoConsent(group, owners) => {
            let owner = &situation.config.owner;
            let others = if owners.is_empty() {
                String::new()
            } else {
                format!(", only for {}", text::list(owners, 5))
            };
            let why = format!("it has no consent tag for the owner `{owner}`{others}");
            let fix = format!(
                "ask whoever manages that group to run `aws ec2 create-tags --resources {group} --tags Key={}{owner},Value=true`",
                tag::ALLOW
            );
            Finding::new(Code::NoConsent, message(&why)).fix(fix).on(group)
        }
    }
}

pub fn unattachable(
    situation: Situation<'_>,
    pool: &NodeGroupName,
    obstacle: &Obstacle,
) -> Finding {
    let cluster = &situation.snapshot.cluster;
    let (why, fix) = match obstacle {
        Obstacle::NoVpc => {
            ("EKS names no VPC for the cluster".into(), "check the cluster in EKS".into())
        }
        Obstacle::OnlyGroupIsUntagged(only) => (
            format!(
                "its only group, {only}, is not tagged for the cluster, so a second one would break the load balancer controllers"
            ),
            if cluster.is_cluster_group(only) {
                format!(
                    "put the tag {}{}=owned back on {only}",
                    tag::KUBERNETES_CLUSTER,
                    cluster.name
                )
            } else {
                format!(
                    "if only this node group carries {only}, tag it {}={pool}; else add the cluster security group to its launch template",
                    tag::NODE_GROUP
                )
            },
        ),
    };
    Finding::new(Code::NoGroup, format!("node group `{pool}` cannot be given a group: {why}"))
        .fix(fix)
        .of([pool])
}

fn caveat(situation: Situation<'_>, caveat: &Caveat) -> Finding {
    match caveat {
        Caveat::Policy(breach) => Finding::new(Code::PolicyViolation, breach).fix(CHANGE_EITHER),
        Caveat::ReachesMore { rule, group } => {
            let message = format!(
                "rule `{rule}` reaches more machines than it names: {group} is carried by {}. The rule stays there while it is declared, but a later `expires` has no effect on it",
                situation.machines_on(group)
            );
            let fix = "take that group off the other machines, or give the node group another. If the rule has `allow_shared` and no longer needs it, take that out";
            Finding::new(Code::ReachesMore, message).fix(fix).on(group)
        }
        Caveat::NotExcepted(name, origin) => {
            let place = origin.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
            let message = format!(
                "`except` has `{name}`{place}, but this cluster has no node group of that name. It has one with a similar name, which is not left out"
            );
            Finding::new(Code::NoMatch, message)
                .fix("if that one is meant too, name it, or use a glob")
        }
    }
}

fn how_to_reach_every_interface(situation: Situation<'_>, pools: &[&NodeGroupName]) -> String {
    let by_itself = if pools.iter().any(|pool| {
        situation.topology.attachable(pool).is_some() && !situation.topology.has_own_group(pool)
    }) {
        "the VPC CNI copies an attached group to them within a minute, but not under custom networking, and other CNIs never do"
    } else {
        "if they belong to old nodes of an update, just wait"
    };
    format!("give those interfaces a group tagged {}; {by_itself}", own_tags(situation, pools))
}

fn how_to_allow_sharing(rule: &Rule) -> &'static str {
    match rule.source {
        Source::Grants => "pass `--allow-shared`",
        Source::Connections => "set `allow_shared: true` on the connection",
        Source::Team(_) => "have the platform team set `allow_shared: true` for the team",
        _ => "set `allow_shared: true` on the rule",
    }
}

fn own_tags(situation: Situation<'_>, pools: &[&NodeGroupName]) -> String {
    let name = if let [name] = pools { name.as_str() } else { "NAME" };
    format!("{}={} and {}={name}", tag::CLUSTER, situation.snapshot.cluster.name, tag::NODE_GROUP)
}

/// For pools of one kind.
fn how_to_get_a_group(situation: Situation<'_>, pools: &[&NodeGroupName]) -> String {
    let Situation { snapshot, topology, .. } = situation;
    let name = if let [name] = pools { name.as_str() } else { "NAME" };
    let class = match pools[0].kind() {
        PoolKind::Karpenter => Some("an EC2NodeClass"),
        PoolKind::AutoMode => Some("a NodeClass"),
        PoolKind::ManagedNodeGroup | PoolKind::SelfManaged => None,
    };
    let untagged = topology.carried_by(pools[0]).find(|group| {
        topology.kind(group) == GroupKind::Other && topology.carriers_of(group).count() == 1
    });
    let ways = match (class, untagged) {
        (Some(_), Some(group)) => format!(
            "tag {group}, which only `{}` carries, with {}",
            pools[0],
            own_tags(situation, &pools[..1])
        ),
        (Some(class), None) => format!(
            "make a group tagged {}, and select it in the `securityGroupSelectorTerms` of {class} that only this pool uses, which replaces its nodes",
            own_tags(situation, pools)
        ),
        (None, _) => format!(
            "set `attach: true`, so that nodegate makes one; or if such a group exists, tag it {}={name}",
            tag::NODE_GROUP
        ),
    };
    let former_own_group = topology
        .carried_by(pools[0])
        .find(|group| topology.is_meant_for_but_shared(group, pools[0]));
    let Some(group) = former_own_group else { return ways };
    let others =
        topology.groups[group].carriers.iter().map(|it| it.seen_from(&snapshot.cluster.name));
    format!(
        "{group} is tagged for `{}`, but is carried by {}. Take it off the others; or {ways}",
        pools[0],
        text::list(others, 5)
    )
}

fn how_to_share(situation: Situation<'_>, rule: &Rule, pools: &[&NodeGroupName]) -> String {
    let shares = |name| !situation.topology.groups_of(name, GroupKind::Shared).is_empty();
    if pools.iter().all(|name| shares(name)) {
        let how = how_to_allow_sharing(rule);
        return format!("{how}, which opens it on every machine that carries the shared group");
    }
    format!(
        "tag a group that the cluster's nodes share with {}={}",
        tag::CLUSTER,
        situation.snapshot.cluster.name
    )
}
