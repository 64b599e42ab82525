//! An organization's tree, and who may assume a role in its accounts.

use super::{ACCOUNT, World, scramble};

/// The id of the root, whose name is `Root`.
pub const ROOT: &str = "r-ab12";

#[derive(Clone, Debug)]
pub struct Organization {
    pub units: Vec<Unit>,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug)]
pub struct Unit {
    pub id: String,
    pub name: String,
    pub parent: String,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub id: String,
    pub name: String,
    pub parent: String,
    /// `ACTIVE`, `SUSPENDED`, `PENDING_ACTIVATION`, `PENDING_CLOSURE` or `CLOSED`.
    pub state: String,
}

/// Which `AssumeRole` calls an account accepts. One that was never mentioned accepts none.
#[derive(Clone, Debug, Default)]
pub enum Trust {
    #[default]
    AnyRole,
    /// `name` includes the role's path, if it has one.
    Role {
        name: String,
        external_id: Option<String>,
    },
    Denied,
}

impl World {
    /// The organization. At first it holds only [`ACCOUNT`], named `management`, under the root.
    pub fn organization(&mut self) -> &mut Organization {
        let members = vec![Member::new(ROOT, ACCOUNT, "management")];
        self.organization.get_or_insert(Organization { units: Vec::new(), members })
    }

    /// A unit under [`ROOT`] or another unit. Gives its id.
    pub fn add_unit(&mut self, parent: &str, name: &str) -> String {
        let id = format!("ou-ab12-{:08x}", scramble(scramble(0, parent), name) >> 32);
        let unit = Unit { id: id.clone(), name: name.into(), parent: parent.into() };
        self.organization().units.push(unit);
        id
    }

    /// Puts an active account under `parent`, moving it if it was elsewhere.
    pub fn add_member(&mut self, parent: &str, id: &str, name: &str) -> &mut Member {
        self.account(id);
        let members = &mut self.organization().members;
        members.retain(|member| member.id != id);
        members.push(Member::new(parent, id, name));
        members.last_mut().unwrap()
    }
}

impl Member {
    fn new(parent: &str, id: &str, name: &str) -> Self {
        Self { id: id.into(), name: name.into(), parent: parent.into(), state: "ACTIVE".into() }
    }
}
