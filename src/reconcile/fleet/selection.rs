//! Which accounts a configuration selects. Pure.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::{Accounts, Config, Pattern};
use crate::model::text::{list, nearest};
use crate::model::{AccountId, Code, Finding, Findings, Organization, Unit};

/// Accounts, each with the units above it, root first.
pub(super) type Placed = BTreeMap<AccountId, Vec<Unit>>;

/// `only` is `--account`. `tree` is there at least whenever the configuration uses units.
pub(super) fn select(
    config: &Config,
    only: &[AccountId],
    own: &AccountId,
    tree: Option<&Organization>,
) -> (Placed, Findings) {
    let mut findings = Findings::default();
    let placed = tree.map(place).unwrap_or_default();
    let mut ids = match &config.accounts {
        Some(accounts) => named(accounts, &placed),
        None => BTreeSet::from([own]),
    };
    if let Some(tree) = tree {
        findings.errors.extend(config.unit_patterns().filter_map(|it| unmatched(it, tree)));
        for account in tree.accounts.iter().filter(|account| !account.active) {
            let by_id = config.accounts.as_ref().is_some_and(|it| it.ids.contains(&account.id));
            if ids.remove(&account.id) && by_id {
                let message = format!("account {} is not active, so it is left out", account.id);
                let fix = "remove it from `accounts.ids`";
                findings.warnings.push(Finding::new(Code::NoMatch, message).fix(fix));
            }
        }
        findings.errors.extend(unplaced(config, &ids, &placed));
    }
    findings.extend(idle_exclusions(config, &placed, &ids));
    findings.warnings.extend(idle_selectors(config, &ids));
    if ids.is_empty() && findings.is_ok() {
        let finding = Finding::new(Code::NoMatch, "`accounts` selects no active account");
        findings.warnings.push(finding.fix("`nodegate accounts` shows what is selected"));
    }

    for id in only.iter().filter(|id| !ids.contains(id)) {
        let message = format!("--account {id} is not among the configuration's accounts");
        let fix = if ids.is_empty() { "add it to `accounts`".into() } else { choices(&ids) };
        findings.errors.push(Finding::new(Code::UnknownAccount, message).fix(fix));
    }
    ids.retain(|id| only.is_empty() || only.contains(id));
    findings.tidy();
    let units = |id| placed.get(id).cloned().unwrap_or_default();
    (ids.into_iter().map(|id| (id.clone(), units(id))).collect(), findings)
}

/// The accounts that are selected whatever the units that could not be read or matched may be.
pub(super) fn surely_selected(
    config: &Config,
    only: &[AccountId],
    own: &AccountId,
    tree: Option<&Organization>,
) -> Placed {
    let (mut accounts, _) = select(config, only, own, tree);
    let Some(excluded) = config.accounts.as_ref().map(|it| &it.exclude_units) else {
        return accounts;
    };
    let placed = tree.map(place).unwrap_or_default();
    let are_exclusions_known = idle_exclusions(config, &placed, &accounts.keys().collect()).is_ok()
        && excluded.iter().all(|it| tree.is_some_and(|tree| unmatched(it, tree).is_none()));
    accounts
        .retain(|id, _| are_exclusions_known && (excluded.is_empty() || placed.contains_key(id)));
    accounts
}

fn choices(ids: &BTreeSet<&AccountId>) -> String {
    format!("choose from {}, or add it to `accounts`", list(ids, 5))
}

fn place(tree: &Organization) -> Placed {
    let mut chains: BTreeMap<&str, Vec<Unit>> = BTreeMap::new();
    for unit in &tree.units {
        let above = unit.parent_id.as_deref().and_then(|parent| chains.get(parent));
        let chain = above.into_iter().flatten().chain([unit]).cloned().collect();
        chains.insert(&unit.id, chain);
    }
    let chain = |parent: &str| chains.get(parent).cloned().unwrap_or_default();
    tree.accounts.iter().map(|account| (account.id.clone(), chain(&account.parent_id))).collect()
}

fn named<'a>(accounts: &'a Accounts, placed: &'a Placed) -> BTreeSet<&'a AccountId> {
    let in_units = placed.iter().filter(|(_, units)| accounts.units.matches_any_unit(units));
    let is_excluded = |id: &AccountId| {
        accounts.exclude_ids.contains(id)
            || placed.get(id).is_some_and(|units| accounts.exclude_units.matches_any_unit(units))
    };
    in_units.map(|(id, _)| id).chain(&accounts.ids).filter(|id| !is_excluded(id)).collect()
}

/// After a unit is renamed, carrying on would drop an exclusion, or revoke a rule everywhere.
fn unmatched(pattern: &Pattern, tree: &Organization) -> Option<Finding> {
    if tree.units.iter().any(|unit| pattern.matches_unit(unit)) {
        return None;
    }
    let origin = pattern.written_at();
    let message = format!("`{pattern}`{origin} matches no organizational unit");
    let text = pattern.as_str();
    let by_name = tree.units.iter().find(|unit| text.ends_with(&unit.name));
    let likely = nearest(text, tree.units.iter().map(|unit| unit.path.as_str()))
        .or(by_name.map(|unit| unit.path.as_str()));
    let guess = likely.map(|path| format!("did you mean `{path}`? ")).unwrap_or_default();
    let fix = format!("{guess}`nodegate accounts` shows every path");
    Some(Finding::new(Code::UnknownUnit, message).fix(fix))
}

/// An account that the tree does not show may only have been missed, while it was being moved.
/// Taking it to be in no unit would revoke its rules, or get it past an exclusion.
fn unplaced(config: &Config, ids: &BTreeSet<&AccountId>, placed: &Placed) -> Vec<Finding> {
    let place_matters = config.scopes().any(|scope| !scope.units.is_empty())
        || config.accounts.as_ref().is_some_and(|it| !it.exclude_units.is_empty());
    let missing = ids.iter().filter(|id| place_matters && !placed.contains_key(**id));
    let finding = |id| {
        let message = format!("account {id} is not in the organization, so its unit is unknown");
        Finding::new(Code::UnknownAccount, message)
            .fix("give an account outside the organization a configuration without units")
    };
    missing.map(finding).collect()
}

/// An account may have left the organization since it was excluded, so that is only a warning,
/// unless the id looks like a slip for one that is selected.
fn idle_exclusions(config: &Config, placed: &Placed, ids: &BTreeSet<&AccountId>) -> Findings {
    let idle = config.accounts.iter().flat_map(|accounts| {
        let is_known = |id: &AccountId| placed.contains_key(id) || accounts.ids.contains(id);
        accounts.exclude_ids.iter().filter(move |id| !is_known(id))
    });
    let mut findings = Findings::default();
    for id in idle {
        let message = format!("`accounts.exclude` names {id}, which is unknown");
        match nearest(id.as_str(), ids.iter().map(|it| it.as_str())) {
            Some(meant) => findings.errors.push(
                Finding::new(Code::UnknownAccount, message).fix(format!("did you mean {meant}?")),
            ),
            None => findings.warnings.push(
                Finding::new(Code::NoMatch, message)
                    .fix("check the id against `nodegate accounts`"),
            ),
        }
    }
    findings
}

fn idle_selectors(config: &Config, ids: &BTreeSet<&AccountId>) -> Vec<Finding> {
    // Without `accounts`, one file may be run in each account by turns.
    let named = config.scopes().filter(|_| config.accounts.is_some()).flat_map(|it| &it.accounts);
    let finding = |id| {
        Finding::new(Code::NoMatch, format!("a selector names account {id}, which is not selected"))
            .fix("check the id, or add it to `accounts`")
    };
    named.filter(|id| !ids.contains(id)).map(finding).collect()
}
