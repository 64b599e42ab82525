//! `nodegate accounts`: shows the organization's tree, and the selected accounts.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::process::ExitCode;

use serde_json::{Value, json};

use super::args::{Global, Output};
use super::render::{self, BOLD, DIM, GREEN};
use super::{output, session};
use crate::config::Sources;
use crate::model::text::{count, printable};
use crate::model::{Account, AccountId, Findings, Organization, Unit};
use crate::reconcile::Fleet;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {}

pub async fn run(global: &Global, _args: &Args) -> ExitCode {
    // A missing configuration is not an error, because people use the tree to write their first
    // one.
    let config = if global.config.is_empty() && Sources::read(&[]).is_err() {
        output::note("note: no configuration could be read, so no account is selected\n");
        None
    } else {
        match session::load(global) {
            Ok((config, _)) => Some(config),
            Err(code) => return code,
        }
    };
    let fleet = Fleet::new(None);
    let (tree, selected, findings) =
        match fleet.organization(config.as_ref(), &global.account).await {
            Ok(found) => found,
            Err(findings) => return session::fail(global, findings),
        };
    let view = View::new(&tree, &selected);
    let code = output::exit_code(findings.is_ok());
    if global.output == Output::Json {
        return output::print_json(&view.json(&findings), code);
    }
    let code = output::print(&view.text(), code);
    output::note(&render::findings(&findings, None));
    code
}

struct View<'a> {
    tree: &'a Organization,
    selected: &'a BTreeSet<AccountId>,
    /// Each unit's accounts and then its child units, keyed by the unit's id.
    children: BTreeMap<&'a str, Vec<Child<'a>>>,
}

enum Child<'a> {
    Account(&'a Account),
    Unit(&'a Unit),
}

impl<'a> View<'a> {
    fn new(tree: &'a Organization, selected: &'a BTreeSet<AccountId>) -> Self {
        let accounts = tree
            .accounts
            .iter()
            .map(|account| (account.parent_id.as_str(), Child::Account(account)));
        let units = tree
            .units
            .iter()
            .filter_map(|unit| Some((unit.parent_id.as_deref()?, Child::Unit(unit))));
        let mut children = BTreeMap::<_, Vec<_>>::new();
        for (parent, child) in accounts.chain(units) {
            children.entry(parent).or_default().push(child);
        }
        Self { tree, selected, children }
    }

    /// The accounts that `accounts.ids` names but that are not in the organization.
    fn outsiders(&self) -> impl Iterator<Item = &AccountId> {
        self.selected
            .iter()
            .filter(|id| self.tree.accounts.iter().all(|account| account.id != **id))
    }

    fn units(&self) -> impl Iterator<Item = &Unit> {
        self.tree.units.iter().filter(|unit| unit.parent_id.is_some())
    }

    fn json(&self, findings: &Findings) -> Value {
        let paths: BTreeMap<_, _> =
            self.tree.units.iter().map(|unit| (&unit.id, &unit.path)).collect();
        let members = self.tree.accounts.iter().map(|account| {
            let (path, selected) = (paths.get(&account.parent_id), self.selected.contains(&account.id));
            json!({"id": account.id, "name": account.name, "path": path, "selected": selected, "active": account.active})
        });
        let outsiders = self.outsiders().map(
            |id| json!({"id": id, "name": null, "path": null, "selected": true, "active": null}),
        );
        json!({
            "organizational_units": self.units().collect::<Vec<_>>(),
            "accounts": members.chain(outsiders).collect::<Vec<_>>(),
            "warnings": findings.warnings,
            "errors": findings.errors,
        })
    }

    fn text(&self) -> String {
        let mut out = String::new();
        for root in self.tree.units.iter().filter(|unit| unit.parent_id.is_none()) {
            self.draw_unit(&mut out, root, "");
        }
        for id in self.outsiders() {
            let _ = writeln!(out, "{id}  outside the organization  {GREEN}selected{GREEN:#}");
        }
        let _ = writeln!(
            out,
            "\n{}, {}, {} selected.",
            count(self.units().count(), "organizational unit"),
            count(self.tree.accounts.len() + self.outsiders().count(), "account"),
            self.selected.len()
        );
        out
    }

    fn draw_unit(&self, out: &mut String, unit: &Unit, indent: &str) {
        // Show the name as it appears in a path, because that is how the configuration must spell
        // it.
        let name = printable(unit.path.rsplit('/').next().unwrap_or_default());
        let _ = writeln!(out, "{BOLD}{name}{BOLD:#}  {DIM}{}{DIM:#}", printable(&unit.id));
        let children = self.children.get(unit.id.as_str()).map_or(&[][..], Vec::as_slice);
        for (number, child) in (1..).zip(children) {
            let (branch, below) = if number == children.len() {
                ("└── ", "    ")
            } else {
                ("├── ", "│   ")
            };
            let _ = write!(out, "{DIM}{indent}{branch}{DIM:#}");
            match child {
                Child::Unit(unit) => self.draw_unit(out, unit, &format!("{indent}{below}")),
                Child::Account(account) => self.draw_account(out, account),
            }
        }
    }

    fn draw_account(&self, out: &mut String, account: &Account) {
        let _ = write!(out, "{}  {}", printable(account.id.as_str()), printable(&account.name));
        if self.selected.contains(&account.id) {
            let _ = write!(out, "  {GREEN}selected{GREEN:#}");
        } else if !account.active {
            let _ = write!(out, "  {DIM}not active{DIM:#}");
        }
        out.push('\n');
    }
}
