//! Organizations, which speaks JSON 1.1.

use serde_json::{Value, json};

use crate::sim::paging::Pager;
use crate::sim::{ACCOUNT, Answer, Call, ROOT, Refusal, World};

const ORGANIZATION: &str = "o-a1b2c3d4e5";

pub fn answer(world: &World, call: &Call, pager: &Pager) -> Answer<Value> {
    let Some(organization) = &world.organization else {
        let message = "Your account is not a member of an organization.";
        return Err(Refusal::new("AWSOrganizationsNotInUseException", message));
    };
    if call.account != ACCOUNT {
        let message = "You don't have permissions to access this resource.";
        return Err(Refusal::new("AccessDeniedException", message));
    }
    let parent = || {
        let exists = |id: &&str| *id == ROOT || organization.units.iter().any(|it| it.id == *id);
        let missing = Refusal::new("ParentNotFoundException", "There is no such root or unit.");
        call.param("ParentId").filter(exists).ok_or(missing)
    };
    let entry = |kind: &str, id: &str, name: &str| {
        let arn = format!("arn:aws:organizations::{ACCOUNT}:{kind}/{ORGANIZATION}/{id}");
        json!({"Id": id, "Arn": arn, "Name": name})
    };
    let (field, items) = match call.operation() {
        "ListRoots" => ("Roots", vec![entry("root", ROOT, "Root")]),
        "ListOrganizationalUnitsForParent" => {
            let parent = parent()?;
            let units = organization.units.iter().filter(|unit| unit.parent == parent);
            ("OrganizationalUnits", units.map(|unit| entry("ou", &unit.id, &unit.name)).collect())
        }
        "ListAccountsForParent" => {
            let parent = parent()?;
            let members = organization.members.iter().filter(|member| member.parent == parent);
            let accounts = members.map(|member| {
                let mut account = entry("account", &member.id, &member.name);
                // AWS has retired `Status` in favour of this.
                account["State"] = json!(member.state);
                account
            });
            ("Accounts", accounts.collect())
        }
        _ => return Err(super::unknown(call)),
    };
    let size = super::page_size(call.param("MaxResults"), 20, "InvalidInputException")?;
    let (items, next) = pager.page(items, |item| item["Id"].as_str().unwrap(), size)?;
    Ok(json!({field: items, "NextToken": next}))
}
