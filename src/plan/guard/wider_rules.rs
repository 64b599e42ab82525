//! EC2 cannot take some ports out of a rule. So where an enforced policy is about only part of a rule's traffic,
//! removing the rule would also close the rest, and a person must decide.

use super::suggest::{self, For};
use super::{Case, Hold};
use crate::model::{Code, Permission};
use crate::plan::diff::enforce;
use crate::plan::diff::removals::Removal;

pub(super) fn would_close_other_ports<'a>(
    case: &Case<'a, '_>,
    going: &[Removal<'a>],
) -> Vec<Hold<'a>> {
    let hold = |removal: &Removal<'a>| {
        let (group, permission) = removal.live.key();
        let policy = removal.policy.filter(|policy| enforce::is_wider(removal.live, policy))?;
        let other_ports = enforce::other_traffic(removal.live, policy).spelt_exactly();
        let other_ports: Vec<_> = other_ports
            .into_iter()
            .flatten()
            .map(|traffic| Permission { traffic, ..permission.clone() })
            .collect();
        let message = format!(
            "other ports would close too: {permission} on {group} breaks policy `{}`, but the policy forbids only part of it, and EC2 can remove only the whole rule",
            policy.name
        );
        let fix = if policy.traffic.direction.is_none() {
            "if the policy is meant for one direction, give it a `type`; otherwise narrow the rule where it is managed"
        } else {
            "narrow the rule where it is managed, or declare only those ports and peers that are still needed, and then approve"
        };
        let to_keep = other_ports.iter().map(|permission| (permission, For::Carriers));
        let hold = Hold::approvable(Code::WiderThanPolicy, vec![*removal], message, fix);
        Some(hold.suggesting(suggest::rules(case.situation, group, to_keep)))
    };
    going.iter().filter_map(hold).collect()
}
