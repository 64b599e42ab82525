//! An enforced policy removes the unclaimed rules that break it, and no others.

use nodegate::model::Code;
use nodegate::report::Report;

use super::super::declared::{Declared, Enforced, KEPT, matches};
use super::super::events::DATABASE;
use super::super::history::Command;
use super::super::pass::Pass;
use super::allowances::World;
use super::{Verdict, claims, machines, ownership, require};
use crate::sim::{Permission, Region, Rule};

pub fn breaks(policy: &Enforced, aws: &Region, permission: &Permission) -> bool {
    let is_forbidden = |network: &String| !network.starts_with("10.");
    let has_a_forbidden_address = match aws.prefix_lists.get(&permission.peer) {
        Some(list) => list.entries.iter().any(is_forbidden),
        None => !permission.peer.starts_with("sg-") && is_forbidden(&permission.peer),
    };
    !permission.egress && permission.matches(("tcp", policy.ports)) && has_a_forbidden_address
}

/// It goes by the names that were meant, whatever is misspelt in the file.
pub fn selects(declared: &Declared, policy: &Enforced, (cluster, pool): &(String, String)) -> bool {
    declared.clusters().contains(&&**cluster)
        && policy.node_group.as_ref().is_none_or(|only| matches(only, pool))
        && policy.except.as_ref() != Some(pool)
}

/// The policy, if it may take this unclaimed rule.
fn policy_for<'p>(pass: &'p Pass, aws: &Region, group: &str, rule: &Rule) -> Option<&'p Enforced> {
    let policy = pass.declared.settings.enforced.as_ref()?;
    let machines = machines::running(aws);
    let mut pools =
        machines.iter().filter(|it| it.carries(group)).filter_map(|it| it.pool.as_ref());
    let may_take = breaks(policy, aws, &rule.permission)
        && !ownership::is_a_controllers(rule)
        && rule.description.as_deref() != Some(KEPT)
        && group != DATABASE
        && pools.all(|pool| selects(&pass.declared, policy, pool));
    may_take.then_some(policy)
}

/// For a rule that nobody has claimed.
pub fn revoke(pass: &Pass, world: &World, group: &str, rule: &Rule) -> Verdict {
    let id = &rule.id;
    let policy =
        policy_for(pass, world.aws, group, rule).filter(|_| pass.command == Command::Converge);
    let Some(policy) = policy else { return Err(format!("only its own: nobody has claimed {id}")) };
    if rule.permission
        == Permission::parse(&format!("ingress tcp {} {}", policy.ports, rule.permission.peer))
    {
        return Ok(vec!["a policy revokes a rule"]);
    }
    require!(
        pass.may_pass(Code::WiderThanPolicy, rule),
        "enforcing: it closes the other ports of {id} without approval"
    );
    Ok(vec!["a rule that is wider than its policy goes with approval"])
}

/// Once all has settled, a rule that breaks a policy for all nodes has a finding. On the cluster security group
/// that must be a hold, unless a declared rule may be the same.
pub fn the_end(pass: &Pass, world: &World, report: &Report) -> Verdict {
    let declared = &*pass.declared;
    let policy = declared.settings.enforced.as_ref();
    let is_for_all = policy.is_some_and(|it| it.node_group.is_none() && it.except.is_none());
    if !is_for_all || declared.settings.paused.is_some() {
        return Ok(Vec::new());
    }
    let machines = machines::running(world.aws);
    let is_on_a_node = |group: &str| {
        let mut pools =
            machines.iter().filter(|it| it.carries(group)).filter_map(|it| it.pool.as_ref());
        pools.any(|(cluster, _)| declared.clusters().contains(&&**cluster))
    };
    let whole = super::teams::with_connection_rules(declared, world.aws);
    for group in world.aws.groups.values().filter(|group| is_on_a_node(&group.id)) {
        let is_a_cluster_group = group.name.starts_with("eks-cluster-sg-");
        for rule in group.rules.iter().filter(|rule| claims::of(rule).next().is_none()) {
            let may_be_declared =
                whole.rules.values().any(|it| it.has_traffic_of(&rule.permission));
            let findings = &report.findings;
            let warnings =
                findings.warnings.iter().filter(|_| !is_a_cluster_group || may_be_declared);
            let mut listed = findings.held.iter().chain(warnings).flat_map(|it| &it.permissions);
            require!(
                policy_for(pass, world.aws, &group.id, rule).is_none()
                    || listed
                        .any(|it| it.rule_id.as_ref().is_some_and(|id| id.as_str() == rule.id)),
                "enforcing: `{}` is still on {}, without a reason",
                rule.permission,
                group.id
            );
        }
    }
    Ok(Vec::new())
}
