//! Whether a policy's selectors meet a rule's, as far as the configuration alone can say.

use crate::config::{Config, Pattern, Patterns, Rule, Scope};
use crate::model::AccountId;

/// Ordered so that "all of these" is the least, and "any of these" the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Overlap {
    Never,
    /// It depends on names, labels or a tree that only AWS knows.
    Perhaps,
    /// By its own words, the rule takes in a place where the policy applies.
    Surely,
}

use Overlap::{Never, Perhaps, Surely};

pub fn overlap(config: &Config, rule: &Rule, policy: &Scope) -> Overlap {
    // On a shared group, a rule reaches node groups that it does not name.
    let spill = if rule.allow_shared { Perhaps } else { Never };
    let rule = &rule.scope;
    // Only AWS knows which nodes carry a named group.
    let on_nodes =
        if rule.groups.is_empty() || policy.is_for_all_nodes() { Surely } else { Perhaps };
    let regions = config.regions.iter().map(|region| Pattern::new(region.as_str(), None));
    let regions = Patterns(regions.collect());
    let clusters =
        Names { rule: vec![&config.clusters, &rule.clusters], ..Names::of(&policy.clusters) };
    let node_groups = Names {
        rule: vec![&rule.node_groups],
        rule_except: Some(&rule.except),
        policy_except: Some(&policy.except),
        policy: &policy.node_groups,
    };
    let region =
        Names { rule: vec![&regions, &rule.regions], ..Names::of(&policy.regions) }.overlap();
    // With no region written, the SDK's applies, which may be any.
    let is_region_open =
        regions.is_empty() && rule.regions.is_empty() && !policy.regions.admits("*");
    [
        clusters.overlap(),
        on_nodes,
        node_groups.overlap().min(labels(rule, policy)).max(spill),
        if is_region_open { Perhaps } else { region },
        accounts(config, rule, policy),
        units(rule, policy),
    ]
    .into_iter()
    .fold(Surely, Overlap::min)
}

/// One kind of name. A name must pass each of the rule's lists, and the policy's.
struct Names<'a> {
    rule: Vec<&'a Patterns>,
    rule_except: Option<&'a Patterns>,
    policy: &'a Patterns,
    policy_except: Option<&'a Patterns>,
}

impl<'a> Names<'a> {
    fn of(policy: &'a Patterns) -> Self {
        Self { rule: Vec::new(), rule_except: None, policy, policy_except: None }
    }

    fn overlap(&self) -> Overlap {
        if self.policy.is_empty() && self.policy_except.is_none_or(Patterns::is_empty) {
            return Surely;
        }
        let lists = || self.rule.iter().chain([&self.policy]);
        let excepted = || self.rule_except.iter().chain(&self.policy_except);
        // A glob counts as a name with a `*` in it: what takes that in takes in some real name.
        let is_in_both = |pattern: &Pattern| {
            let name = pattern.as_str();
            lists().all(|list| list.admits(name)) && !excepted().any(|list| list.matches(name))
        };
        let everything = Pattern::new("*", None);
        let of_rule = self.rule.iter().flat_map(|list| list.iter()).chain([&everything]);
        if of_rule.chain(self.policy.iter().filter(|it| !it.is_glob())).any(is_in_both) {
            return Surely;
        }
        // Every plain name has been tried, so only globs, one from each list, can still meet.
        let globs = |list: &'a Patterns| -> Vec<&Pattern> {
            let is_excepted = |glob: &Pattern| excepted().any(|list| list.covers(glob));
            let given = list.iter().chain(list.is_empty().then_some(&everything));
            given.filter(|it| it.is_glob() && !is_excepted(it)).collect()
        };
        let ours = globs(self.policy);
        let meets = |list: &&'a Patterns| {
            globs(list)
                .iter()
                .any(|theirs| ours.iter().any(|ours| ours.may_match_the_same_name_as(theirs)))
        };
        if self.rule.iter().all(meets) { Perhaps } else { Never }
    }
}

fn labels(rule: &Scope, policy: &Scope) -> Overlap {
    let each = policy.labels.iter().map(|(key, value)| match rule.labels.get(key) {
        Some(required) if required == value => Surely,
        Some(_) => Never,
        None => Perhaps,
    });
    each.fold(Surely, Overlap::min)
}

fn accounts(config: &Config, rule: &Scope, policy: &Scope) -> Overlap {
    let any_of = |ids: &[AccountId]| ids.iter().any(|id| policy.accounts.contains(id));
    if policy.accounts.is_empty() || any_of(&rule.accounts) {
        return Surely;
    }
    match &config.accounts {
        _ if !rule.accounts.is_empty() => Never,
        Some(accounts) if accounts.units.is_empty() && !any_of(&accounts.ids) => Never,
        Some(accounts) if any_of(&accounts.ids) && rule.units.is_empty() => {
            let may_be_excluded =
                any_of(&accounts.exclude_ids) || !accounts.exclude_units.is_empty();
            if may_be_excluded { Perhaps } else { Surely }
        }
        _ => Perhaps,
    }
}

/// A path and an id can name one unit, and a name can hold a `/`, so none is ever ruled out.
fn units(rule: &Scope, policy: &Scope) -> Overlap {
    let is_shared = rule.units.iter().any(|unit| policy.units.matches(unit.as_str()));
    if policy.units.is_empty() || is_shared { Surely } else { Perhaps }
}
