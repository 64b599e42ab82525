//! What a first apply would do: the real planner, on a copy of the world that has no rules at all.
//! And the check that this opens only what is declared.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use futures::FutureExt;
use nodegate::model::{Action, Change};
use nodegate::observe::Cache;

use nodegate::reconcile::Context;

use super::super::cloud::plain_permission;
use super::super::connections::Team;
use super::super::declared::{Declared, DeclaredRule, Peer, Source, matches};
use super::super::events::{APP, DATABASE, NO_SUCH_GROUP};
use super::super::history::{Command, Run};
use super::super::job::Job;
use super::super::pass::Pass;
use super::super::stage::{Stage, Woken};
use super::super::time;
use super::super::timeline::Timeline;
use super::super::write::Write;
use super::allowances::World;
use super::machines::{self, Machine, Reader};
use super::{claims, enforcing, objects, require};
use crate::sim::{Answer, Permission, Region, Rule};

/// Those of one history, each with what it was made from.
#[derive(Default)]
pub struct FirstApplies(RefCell<Vec<(Input, Rc<Region>)>>);

/// The configuration's current rules, whether they are a grant, and the world without rules.
type Input = (String, bool, Region);

impl FirstApplies {
    /// The world after a first apply of the pass's configuration.
    pub fn of(&self, pass: &Pass, world: &World) -> Result<Rc<Region>, String> {
        self.of_files((*pass.declared).clone(), pass, world)
    }

    /// The same with no limit on the number of teams' rules. Which connections fit depends on which came first, and a
    /// first apply cannot know that. `teams` checks those limits.
    pub fn without_limits(&self, pass: &Pass, world: &World) -> Result<Rc<Region>, String> {
        let mut declared = (*pass.declared).clone();
        declared.settings.reserve = None;
        declared
            .teams
            .values_mut()
            .flat_map(|it| &mut it.bounds)
            .for_each(|it| it.max_rules = None);
        self.of_files(declared, pass, world)
    }

    /// The same with no reserve. The copy lacks EKS's rules, so it can need rules for webhooks that the world does
    /// not, and have less room for teams.
    pub fn without_reserve(&self, pass: &Pass, world: &World) -> Result<Rc<Region>, String> {
        let mut declared = (*pass.declared).clone();
        declared.settings.reserve = None;
        self.of_files(declared, pass, world)
    }

    /// The same with no team. A team's connection can get a pool an attached group, which then takes the platform's
    /// rules too. The platform's rule is right where it would be without that.
    pub fn without_teams(&self, pass: &Pass, world: &World) -> Result<Rc<Region>, String> {
        let mut declared = (*pass.declared).clone();
        declared.teams.clear();
        self.of_files(declared, pass, world)
    }

    fn of_files(
        &self,
        mut declared: Declared,
        pass: &Pass,
        world: &World,
    ) -> Result<Rc<Region>, String> {
        declared.settings.paused = None;
        declared.rules.retain(|_, rule| rule.is_current(world.now));
        declared.file_connections().for_each(|it| it.retain(|_, it| it.is_current(world.now)));
        let files = declared.teams.values().map(Team::file);
        let text = files.chain([declared.to_text()]).collect();
        let is_grant = matches!(pass.command, Command::Grant(_));
        let input = (text, is_grant, without_rules(world.aws));
        if let Some((_, applied)) = self.0.borrow().iter().rfind(|(known, _)| *known == input) {
            return Ok(Rc::clone(applied));
        }
        let (applied, changes) = apply(&declared, is_grant, input.2.clone());
        let whole =
            if is_grant { declared } else { objects::with_implied_rules(&declared, &applied) };
        let reader = Reader { aws: &applied, declared: &whole, now: world.now };
        let machines = machines::running_or_to_come(&applied, &whole);
        for change in changes.iter().filter(|change| change.action == Action::Authorize) {
            opens_only_what_is_declared(&reader, &machines, change)?;
        }
        let applied = Rc::new(applied);
        self.0.borrow_mut().push((input, Rc::clone(&applied)));
        Ok(applied)
    }
}

/// EC2 refuses nothing there: quotas are lifted, and every peer exists.
fn without_rules(aws: &Region) -> Region {
    // Another name gives other ids, so new groups do not take those of old ones.
    let mut copy = Region::new(&aws.account, "copy");
    (copy.rules_per_group, copy.groups_per_interface) = (1000, 16);
    copy.clusters = aws.clusters.clone();
    copy.groups = aws.groups.clone();
    copy.groups.values_mut().for_each(|group| group.rules.clear());
    for peer in
        [NO_SUCH_GROUP, APP, DATABASE].into_iter().filter(|id| !aws.groups.contains_key(*id))
    {
        copy.add_group_with_id(peer, "elsewhere");
    }
    copy.templates = aws.templates.clone();
    copy.prefix_lists.clone_from(&aws.prefix_lists);
    copy.instances.clone_from(&aws.instances);
    copy.interfaces.clone_from(&aws.interfaces);
    copy.ipv6_vpcs.clone_from(&aws.ipv6_vpcs);
    copy
}

/// Two clusters may add the same rule to a group that they share. EC2 would refuse the second call whole,
/// and what followed would depend on which came first. On the copy, the rule gets both claims.
pub fn apply_to_copy(aws: &mut Timeline, write: &Write) -> Answer<(Vec<Rule>, String)> {
    let Write::Authorize { group, egress, rules, claims } = write else { return aws.apply(write) };
    let mut made = Vec::new();
    for request in rules {
        let rules = &aws.now().groups[group].rules;
        if let Some(rule) = rules.iter().find(|it| it.permission == request.permission) {
            let mut rule = rule.clone();
            for (key, value) in claims {
                aws.apply(&Write::Claim {
                    rules: vec![rule.id.clone()],
                    key: key.clone(),
                    value: Some(value.clone()),
                })?;
            }
            rule.tags.extend(claims.clone());
            made.push(rule);
        } else {
            let (group, rules, claims) = (group.clone(), vec![request.clone()], claims.clone());
            made.extend(aws.apply(&Write::Authorize { group, egress: *egress, rules, claims })?.0);
        }
    }
    Ok((made, String::new()))
}

fn apply(declared: &Declared, is_grant: bool, aws: Region) -> (Region, Vec<Change>) {
    // Its clock stands at the start, where none of these rules has expired.
    let stage = Rc::new(RefCell::new(Stage { is_a_copy: true, ..Stage::new(aws, false) }));
    let grant = declared.rules.values().next().filter(|_| is_grant);
    let run =
        Run { command: grant.cloned().map_or(Command::Converge, Command::Grant), ..Run::default() };
    let job = Job::new(Rc::clone(&stage), declared, &run, &Rc::default()).unwrap();
    let context = Context { cache: &Cache::default(), memory: &Arc::default(), follower: &() };
    assert!(Woken::poll(Box::pin(job.pass(context).map(drop)).as_mut()));
    assert_eq!(time(stage.borrow().clock), time(0));
    let (_, report) = job.results.borrow_mut().last.take().unwrap();
    let applied = stage.borrow().aws.now().clone();
    (applied, report.changes().cloned().collect())
}

fn opens_only_what_is_declared(
    reader: &Reader,
    machines: &[Machine],
    change: &Change,
) -> Result<(), String> {
    let (group, permission) =
        (change.group.to_string(), plain_permission(&change.rule.as_ref().unwrap().permission));
    let added = Added { reader, machines, change, group: &group, permission: &permission };
    let live = reader.aws.groups[&group].rules.iter().filter(|it| it.permission == permission);
    let keys = live.flat_map(claims::of).map(|(key, _)| key);
    let keys =
        keys.filter(|key| reader.declared.cluster_claimed_by(key) == Some(change.cluster.as_str()));
    for source in keys.filter_map(|key| reader.declared.source_claiming(key)) {
        let mut rules = reader.rules().filter(|(rule, cluster)| {
            *cluster == change.cluster.as_str()
                && rule.source == source
                && rule.has_traffic_of(&permission)
        });
        require!(
            rules.any(|(rule, _)| added.reaches_as_declared(rule)
                && added.spares_the_api_server(rule)
                && rule.peers.iter().any(|peer| added.admits_as_declared(rule, peer))),
            "first apply: nothing in {source:?} declares {change}"
        );
    }
    require!(
        !is_denied(reader, machines, &group, &permission),
        "first apply: a policy denies {change}"
    );
    Ok(())
}

/// Whether a policy forbids the permission for some machine that carries the group.
pub fn is_denied(
    reader: &Reader,
    machines: &[Machine],
    group: &str,
    permission: &Permission,
) -> bool {
    let mut pools =
        machines.iter().filter(|it| it.carries(group)).filter_map(|it| it.pool.as_ref());
    if let Some(policy) = &reader.declared.settings.enforced
        && enforcing::breaks(policy, reader.aws, permission)
        && pools.clone().any(|pool| enforcing::selects(reader.declared, policy, pool))
    {
        return true;
    }
    let Some(policy) = &reader.declared.settings.policy else { return false };
    let is_selected = |(cluster, pool): &(String, String)| {
        let labels =
            reader.aws.clusters.get(cluster).map(|it| objects::labels(reader.declared, it, pool));
        labels.as_ref() == Some(&policy.labels)
            && policy.node_group.as_ref().is_none_or(|only| matches(only, pool))
            && reader.declared.clusters().contains(&&**cluster)
            && policy.cluster.as_ref().is_none_or(|only| only == cluster)
    };
    !permission.egress && permission.matches(("tcp", policy.ports)) && pools.any(is_selected)
}

struct Added<'a> {
    reader: &'a Reader<'a>,
    machines: &'a [Machine],
    change: &'a Change,
    group: &'a str,
    permission: &'a Permission,
}

impl Added<'_> {
    fn carriers<'s>(&'s self, group: &'s str) -> impl Iterator<Item = &'s Machine> {
        self.machines.iter().filter(move |machine| machine.carries(group))
    }

    /// Only selected machines carry the group; or some do, the rule allows others, and the plan says so.
    fn reaches_as_declared(&self, rule: &DeclaredRule) -> bool {
        let cluster = self.change.cluster.as_str();
        if rule.security_group.is_some() {
            return self.reader.named_group(rule, cluster) == Some(self.group);
        }
        let is_selected = |machine| self.reader.selects(rule, cluster, machine);
        let may_reach_others =
            (rule.is_for_all() || rule.allow_shared) && self.change.also_reaches.is_some();
        self.carriers(self.group).any(is_selected)
            && (may_reach_others || self.carriers(self.group).all(is_selected))
    }

    fn admits_as_declared(&self, rule: &DeclaredRule, peer: &Peer) -> bool {
        let (cluster, added) = (self.change.cluster.as_str(), &self.permission.peer);
        match peer {
            Peer::Holder => added == self.group,
            Peer::NodeGroup(pattern) => {
                let is_named = |machine| {
                    self.reader
                        .managed_pool(cluster, machine)
                        .is_some_and(|pool| matches(pattern, pool))
                };
                let may_share = pattern == "all" || rule.may_share_peers();
                let may_admit_others = may_share && self.change.also_admits.is_some();
                self.carriers(added).any(is_named)
                    && (may_admit_others || self.carriers(added).all(is_named))
            }
            _ => self.reader.fixed_peer(peer, cluster).as_ref() == Some(added),
        }
    }

    fn spares_the_api_server(&self, rule: &DeclaredRule) -> bool {
        let is_public = ["192.0.2.7", "198.51.100.9", "2001:db8::9"].map(crate::sim::Host::outside);
        let opens_it = !self.permission.egress
            && self.permission.matches(("tcp", 443))
            && is_public.iter().any(|host| self.reader.aws.is_peer(self.permission, host))
            && self.carriers(self.group).any(|machine| machine.control_plane_of.is_some());
        let is_a_teams = matches!(rule.source, Source::Team(_));
        !opens_it || (rule.allow_shared && !is_a_teams) || rule.security_group.is_some()
    }
}
