//! No wipe, only its own, and the six rules of removing.

use std::collections::BTreeMap;

use super::super::pass::{Attempt, GROUP_FULL, Mode, Pass, Source};
use super::super::write::Write;
use super::additions::find;
use super::evidence::{Basis, Case};
use super::model::{Kind, Model, Need, Resolved, made_for, overlap};
use super::{Verdict, require};
use crate::sim::{Group, Permission, Rule};

pub fn give_up(case: &Case, id: &str, key: &str) -> Verdict {
    case.in_cluster(case.claimed_cluster(key)?, Basis::TwoReads(""), |model| {
        let (group, rule) = find(model, id)?;
        require!(
            matches!(model.claim(rule), Some("0" | "1")) || key != model.claim_key,
            "only its own: it has no claim on {id} to give up"
        );
        if rule.tags.get(key).is_some_and(|it| it.starts_with("grant:")) {
            spares_grants(case.pass, model, rule)?;
        }
        is_unwanted(model, group, rule, &[id.into()])?;
        Ok(vec!["a claim is given up"])
    })
}

pub fn revoke(
    case: &Case,
    failed: &BTreeMap<String, &str>,
    group: &str,
    id: &str,
    batch: &[String],
) -> Verdict {
    let pass = case.pass;
    // Its reply was lost, or two clusters read the group. It was judged when it took effect.
    let may_repeat = |it: &&Attempt| it.in_doubt || case.clusters().count() > 1;
    let mut done =
        pass.writes.iter().filter(may_repeat).filter(|it| matches!(it.write, Write::Revoke { .. }));
    if done.any(|it| it.applied.iter().flatten().any(|rule| rule.id == id)) {
        return Ok(Vec::new());
    }
    case.in_some_cluster(Basis::TwoReads(group), |model| {
        let (group, rule) = find(model, id)?;
        let removal = Removal { pass, model, group, rule, batch };
        let mut cases = vec![removal.is_its_own()?];
        spares_grants(pass, model, rule)?;
        is_unwanted(model, group, rule, batch)?;
        // A rule whose own claims say that its time is up needs nothing else to be known.
        if !model.has_lapsed(rule) {
            if let Some(action) = failed.get(&model.cluster.name) {
                return Err(format!("rule 1: it removes {id} after {action} failed"));
            }
            // An expiry waits for no add in the pass that is made for it.
            if pass.mode != Mode::Expiries {
                removal.follows_the_adds()?;
            }
        }
        if pass.mode == Mode::Expiries {
            require!(model.is_urgent(group, rule), "no wipe: the time of {id} is not up");
            cases.push("a pass for expiries revokes a rule");
        }
        cases.extend(removal.leaves_a_way_out()?);
        if !model.is_urgent(group, rule) {
            require!(
                pass.mode != Mode::LastGood,
                "no wipe: it removes {id} while its configuration is broken"
            );
            cases.extend(removal.leaves_what_is_not_replaced()?);
            removal.is_confirmed()?;
            cases.extend(removal.is_not_in_bulk()?);
        }
        Ok(cases)
    })
}

fn spares_grants(pass: &Pass, model: &Model, rule: &Rule) -> Verdict {
    require!(pass.mode != Mode::Grant, "grants: making one removes {}", rule.id);
    require!(
        pass.mode == Mode::Release || model.granted_until(rule).is_none(),
        "grants: it ends that on {} early",
        rule.id
    );
    Ok(Vec::new())
}

/// Every need that the rule meets is still met without the batch, on every node.
fn is_unwanted(model: &Model, group: &Group, rule: &Rule, batch: &[String]) -> Verdict {
    if model.is_doomed(&rule.permission.peer) {
        return Ok(Vec::new());
    }
    // Access that has run out closes, even where a rule that cannot be placed yet asks for it.
    let counts = |it: &&Need| {
        it.is_protected && (it.is_due || it.pool.name.is_empty() || !model.has_lapsed(rule))
    };
    for need in model.needs.iter().filter(counts) {
        let name = &need.pool.name;
        if !need.is_like(&group.id, &rule.permission) || !need.profile.contains(&*group.id) {
            continue;
        }
        let others: Vec<_> = need.rules().filter(|(_, it)| !batch.contains(&it.id)).collect();
        let is_in_place = need.is_met_by(&group.id, &rule.permission);
        require!(!others.is_empty() || !is_in_place, "no wipe: {} is wanted: {need}", rule.id);
        let lacks_nodes = |(it, _): &(&Group, _)| {
            made_for(it).is_some() && model.nodes_without(name, &it.id).next().is_some()
        };
        let is_early =
            !others.is_empty() && others.iter().all(lacks_nodes) && !model.is_urgent(group, rule);
        require!(!is_early, "no wipe: {need} moves to a group that not every node carries yet");
    }
    Ok(Vec::new())
}

/// Its pool has an own group, and this profile has nowhere for the rule.
fn is_stuck(model: &Model, need: &Need) -> bool {
    need.places.is_empty() && !model.groups_of(&need.pool.name, Kind::Own).is_empty()
}

/// A rule for another network lets through nothing that the need is for.
fn is_apart(need: &Need, rule: &Rule) -> bool {
    let network = |peer: &str| peer.parse::<ipnet::IpNet>().ok();
    let both = need.peer_on("").and_then(network).zip(network(&rule.permission.peer));
    both.is_some_and(|(a, b)| !a.contains(&b) && !b.contains(&a))
}

fn revoked_from<'a>(pass: &'a Pass, group: &'a Group) -> impl Iterator<Item = &'a Attempt> {
    let writes = pass.writes.iter();
    writes.filter(|it| matches!(&it.write, Write::Revoke { group: id, .. } if *id == group.id))
}

struct Removal<'a> {
    pass: &'a Pass,
    model: &'a Model<'a>,
    group: &'a Group,
    rule: &'a Rule,
    /// All the ids in the call.
    batch: &'a [String],
}

impl Removal<'_> {
    fn is_its_own(&self) -> Result<&'static str, String> {
        let Self { model, group, rule, .. } = *self;
        let (id, is_doomed) = (&rule.id, model.is_doomed(&rule.permission.peer));
        let is_ours_alone = self.pass.mode == Mode::Release
            && rule.tags.contains_key(&model.declared.second_key(&model.cluster.name));
        require!(
            model.may_revoke(group, rule) || is_ours_alone,
            "only its own: {id} has the tags {:?}",
            rule.tags
        );
        let is_in_reach = model.kind(&group.id) != Kind::Other || self.pass.mode == Mode::Release;
        let blocks = model.is_urgent(group, rule) || model.is_left_over(&group.id);
        require!(
            is_in_reach || blocks,
            "only its own: {id} is on a group that it may not write to"
        );
        Ok(match model.claim(rule) {
            None if model.has_lapsed(rule) => "another owner's lapsed rule is revoked",
            _ if model.has_lapsed(rule) => "an expired rule is revoked",
            None => "exclusive mode revokes a rule",
            Some("0") => "a rule that all have given up is revoked",
            _ if is_doomed => "a reference to a dying group is revoked",
            _ if model.is_urgent(group, rule) => "an expired rule is revoked",
            _ => "an unwanted rule is revoked",
        })
    }

    fn missing(&self) -> impl Iterator<Item = &Need<'_>> {
        self.model.needs.iter().filter(|need| need.is_due && !need.is_met())
    }

    /// The error codes with which EC2 has refused the need's rule, or its peer on another group. A
    /// refusal of another add for the quota counts only if EC2 would say the same of this one.
    fn refusals(&self, need: &Need) -> Vec<String> {
        let is_full = || {
            need.places
                .iter()
                .any(|it| self.model.refusal(need, it).is_some_and(|code| code == GROUP_FULL))
        };
        let applies = |(group, permission, code): &&(String, Permission, String)| {
            need.is_met_by(group, permission)
                || if code == GROUP_FULL {
                    is_full()
                } else {
                    need.peer_on("") == Some(&permission.peer)
                        && !self.model.aws.groups.contains_key(&permission.peer)
                }
        };
        self.pass.recalled.borrow().refused.iter().filter(applies).map(|it| it.2.clone()).collect()
    }

    /// Rule 1: all that could be added has been, across the cluster.
    fn follows_the_adds(&self) -> Verdict {
        for need in self.missing() {
            // With another cluster unread, a launch template's group may be that one's too.
            let is_peer =
                |name| matches!(need.peer, Resolved::To(id) if self.model.carries(name, id));
            let mut ends = self.model.cluster.node_groups.values();
            let is_disputed = self.pass.lacks_a_read
                && ends.any(|it| {
                    it.template.is_some() && (it.name == need.pool.name || is_peer(&it.name))
                });
            let is_held = is_disputed
                || self.pass.lacks_machines
                || need.places.iter().any(|it| self.model.is_paused(it))
                || need.places.is_empty()
                || need.is_unresolved()
                || !self.refusals(need).is_empty();
            require!(is_held, "rule 1: it removes {} before it adds {need}", self.rule.id);
        }
        Ok(Vec::new())
    }

    /// Rule 2, and rule 6, its one exception.
    fn leaves_what_is_not_replaced(&self) -> Verdict {
        let Self { pass, model, group, rule, .. } = *self;
        let mut cases = Vec::new();
        for need in self.missing() {
            if need.profile.contains(&*group.id)
                && overlap(&need.rule.traffic, &rule.permission)
                && !(is_stuck(model, need) && is_apart(need, rule))
            {
                let makes_room =
                    pass.may_pass_guards(rule) && self.refusals(need).contains(&GROUP_FULL.into());
                require!(
                    makes_room,
                    "rule 2: it removes {} `{}` while {need} is missing",
                    rule.id,
                    rule.permission
                );
                cases.push("a removal from a full group is approved");
            }
        }
        Ok(cases)
    }

    /// Rule 3. That both reads agree is shown by the lies, which only a second read can expose.
    fn is_confirmed(&self) -> Verdict {
        let Self { pass, model, group, rule, .. } = *self;
        for source in
            [Source::NodeGroups(model.cluster.name.clone()), Source::Rules(group.id.clone())]
        {
            require!(
                pass.count(&source) >= 2,
                "rule 3: it removes {} on one read of {source:?}",
                rule.id
            );
        }
        let is_updating = model.cluster.node_groups.values().any(|it| it.status == "UPDATING");
        let must_wait =
            is_updating && model.kind(&group.id) == Kind::Shared && pass.mode != Mode::Release;
        require!(!must_wait, "rule 3: it removes {} from a shared group during an update", rule.id);
        Ok(Vec::new())
    }

    /// Rule 4. It counts all that is to go, so that instalments do not get round it.
    fn is_not_in_bulk(&self) -> Verdict {
        let Self { pass, model, group, rule, batch } = *self;
        let is_surplus = |it: &Rule| {
            let is_wanted = model.needs.iter().any(|need| {
                need.is_like(&group.id, &it.permission) && need.profile.contains(&*group.id)
            });
            model.must_revoke(group, it) && !is_wanted
        };
        let counts = |it: &&Rule| !model.is_urgent(group, it);
        let to_go = group.rules.iter().filter(|it| batch.contains(&it.id) || is_surplus(it));
        let last_read = pass.reads[&Source::Rules(group.id.clone())].turn;
        let gone = revoked_from(pass, group)
            .filter(|it| it.turn > last_read)
            .filter_map(|it| it.applied.as_ref())
            .flatten()
            .filter(|it| model.may_revoke(group, it));
        let (count, limit) = (to_go.chain(gone).filter(counts).count(), model.declared.max_revokes);
        if count <= limit || pass.mode == Mode::Release {
            return Ok(Vec::new());
        }
        require!(
            pass.may_pass_guards(rule),
            "rule 4: {} is one of {count} removals, and the limit is {limit}",
            rule.id
        );
        Ok(vec!["a mass removal is approved"])
    }

    /// Rule 5.
    fn leaves_a_way_out(&self) -> Verdict {
        let Self { pass, model, group, rule, batch } = *self;
        let kind = model.kind(&group.id);
        if !rule.permission.egress || made_for(group).is_some() || kind == Kind::Outside {
            return Ok(Vec::new());
        }
        // An urgent removal is judged as if it came first. The rest then need the approval.
        let comes_later = |holder: &Group, it: &Rule| {
            model.is_urgent(group, rule) && !model.is_urgent(holder, it)
        };
        let staying = |holder: &Group| -> Vec<Rule> {
            let gone = revoked_from(pass, holder).flat_map(|it| it.applied.iter().flatten());
            let there = holder.rules.iter().filter(|it| !batch.contains(&it.id));
            let later = holder.rules.iter().chain(gone).filter(|it| comes_later(holder, it));
            there.chain(later).filter(|it| it.permission.egress).cloned().collect()
        };
        // A grant that ends leaves the group as it found it.
        let is_a_grant = rule.tags.values().any(|it| it.starts_with("grant:"));
        let mut loss = (staying(group).is_empty() && !is_a_grant)
            .then(|| "its group's last egress".to_owned());
        let profiles =
            model.pools.values().flat_map(|pool| pool.profiles.iter().map(move |it| (pool, it)));
        let mut machines: Vec<(&str, Vec<&Group>)> = profiles
            .filter(|(_, profile)| profile.contains(&*group.id))
            .map(|(pool, profile)| {
                let groups = profile.iter().map(|id| &model.aws.groups[*id]);
                (&*pool.name, groups.filter(|it| made_for(it).is_none()).collect())
            })
            .collect();
        machines.extend((kind == Kind::Shared).then(|| (group.id.as_str(), vec![group])));
        for way @ (protocol, port, beyond) in [
            ("tcp", 443, false),
            ("tcp", 10250, false),
            ("tcp", 53, false),
            ("udp", 53, false),
            ("tcp", 443, true),
        ] {
            let opens = |it: &Rule| {
                let it = &it.permission;
                (it.protocol == "-1"
                    || (it.protocol == protocol && (it.from..=it.to).contains(&port)))
                    && !(beyond && model.belongs_to_cluster(&it.peer))
                    // Machines without IPv6 addresses cannot leave by an IPv6 rule.
                    && (!it.peer.contains(':') || model.aws.ipv6_vpcs.contains(&group.vpc))
            };
            for (name, groups) in machines.iter().filter(|_| opens(rule)) {
                if !groups.iter().any(|it| staying(it).iter().any(opens)) {
                    loss = Some(format!("the way out {way:?} of {name}"));
                }
            }
        }
        let Some(loss) = loss else { return Ok(Vec::new()) };
        require!(pass.may_pass_guards(rule), "rule 5: {} `{}` is {loss}", rule.id, rule.permission);
        Ok(vec!["a loss of egress is approved"])
    }
}
