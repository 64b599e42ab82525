//! Reads the tree of organizational units and accounts from AWS Organizations.

use std::collections::BTreeSet;

use aws_sdk_organizations::Client;
use aws_sdk_organizations::types::{self, AccountState, AccountStatus};
use futures::future::{try_join, try_join_all};

use super::caller::Caller;
use super::failure::required;
use super::{Api, Page, Reply, all_pages};
use crate::model::{Account, AccountId, Failure, Organization, Unit};

/// The largest page that Organizations allows.
const PAGE_SIZE: i32 = 20;

pub(super) async fn read(client: &Client, caller: &Caller) -> Reply<Organization> {
    let walk = Walk { client, caller };
    let mut tree = Organization { units: Vec::new(), accounts: Vec::new() };
    let mut seen = BTreeSet::new();
    let mut level = walk.roots().await?;
    while !level.is_empty() {
        let children = level.iter().map(|unit| try_join(walk.units(unit), walk.accounts(unit)));
        let children = try_join_all(children).await?;
        tree.units.append(&mut level);
        for (units, accounts) in children {
            // An account that is moved during the walk can show up under two parents.
            let ids = units.iter().map(|unit| unit.id.clone());
            let mut ids = ids.chain(accounts.iter().map(|account| account.id.to_string()));
            if let Some(id) = ids.find(|id| !seen.insert(id.clone())) {
                let message =
                    format!("{id} is listed twice, perhaps because it was moved during the read");
                return Err(Failure::incomplete(Api::ListAccountsForParent.action(), message));
            }
            level.extend(units);
            tree.accounts.extend(accounts);
        }
    }
    // Sorting by the parts of the path puts each unit right after its parent.
    tree.units.sort_by(|a, b| a.path.split('/').cmp(b.path.split('/')).then(a.id.cmp(&b.id)));
    tree.accounts.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(tree)
}

struct Walk<'a> {
    client: &'a Client,
    caller: &'a Caller,
}

impl Walk<'_> {
    async fn roots(&self) -> Reply<Vec<Unit>> {
        let api = Api::ListRoots;
        let roots = all_pages(api.action(), async |token| {
            let request = self.client.list_roots().max_results(PAGE_SIZE).set_next_token(token);
            let reply = self.caller.call(api, request.send()).await?;
            Ok(Page { items: required(api, "the roots", reply.roots)?, next: reply.next_token })
        });
        let roots = roots.await?;
        required(api, "a root", roots.first())?;
        roots.into_iter().map(|root| unit(api, None, root.id, root.name, root.arn)).collect()
    }

    async fn units(&self, parent: &Unit) -> Reply<Vec<Unit>> {
        let api = Api::ListOrganizationalUnitsForParent;
        let units = all_pages(api.action(), async |token| {
            let request = self.client.list_organizational_units_for_parent().parent_id(&parent.id);
            let request = request.max_results(PAGE_SIZE).set_next_token(token);
            let reply = self.caller.call(api, request.send()).await?;
            let items = required(api, "the units", reply.organizational_units)?;
            Ok(Page { items, next: reply.next_token })
        });
        units
            .await?
            .into_iter()
            .map(|child| unit(api, Some(parent), child.id, child.name, child.arn))
            .collect()
    }

    async fn accounts(&self, parent: &Unit) -> Reply<Vec<Account>> {
        let api = Api::ListAccountsForParent;
        let accounts = all_pages(api.action(), async |token| {
            let request = self.client.list_accounts_for_parent().parent_id(&parent.id);
            let request = request.max_results(PAGE_SIZE).set_next_token(token);
            let reply = self.caller.call(api, request.send()).await?;
            let items = required(api, "the accounts", reply.accounts)?;
            Ok(Page { items, next: reply.next_token })
        });
        accounts.await?.iter().map(|child| account(parent, child)).collect()
    }
}

fn unit(
    api: Api,
    parent: Option<&Unit>,
    id: Option<String>,
    name: Option<String>,
    arn: Option<String>,
) -> Reply<Unit> {
    let name = required(api, "a unit's name", name)?;
    let part = path_part(&name);
    Ok(Unit {
        id: required(api, "a unit's id", id)?,
        arn: required(api, "a unit's ARN", arn)?,
        parent_id: parent.map(|parent| parent.id.clone()),
        parent_name: parent.map(|parent| parent.name.clone()),
        path: parent.map_or_else(|| part.clone(), |parent| format!("{}/{part}", parent.path)),
        name,
    })
}

/// A unit's name may contain any character. Those with a meaning in a path or a glob are
/// percent-encoded, so that a unit named `Prod/EU` or `Prod*` cannot be mistaken for another.
fn path_part(name: &str) -> String {
    name.replace('%', "%25").replace('/', "%2F").replace('*', "%2A").replace('?', "%3F")
}

fn account(parent: &Unit, account: &types::Account) -> Reply<Account> {
    let api = Api::ListAccountsForParent;
    // AWS is replacing `Status` with `State`, and a response may have either.
    let active = account.state().map(|state| *state == AccountState::Active);
    let active = active.or_else(|| account.status().map(|status| *status == AccountStatus::Active));
    Ok(Account {
        id: AccountId::new(required(api, "an account's id", account.id())?),
        name: account.name().unwrap_or_default().into(),
        parent_id: parent.id.clone(),
        active: required(api, "an account's state", active)?,
    })
}
