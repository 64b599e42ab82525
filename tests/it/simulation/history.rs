//! A history: a list of operations, which can be played, shrunk and stored as YAML.
//!
//! Any operation can be left out. One that no longer applies does nothing.

use serde::{Deserialize, Serialize};

use super::connections::{Bounds, DeclaredConnection};
use super::declared::{DeclaredRule, Settings};
use super::events::{Event, World};
use super::without_defaults;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    pub world: World,
    pub operations: Vec<Operation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Operation {
    Configure {
        owner: String,
        settings: Settings,
    },
    Declare {
        owner: String,
        name: String,
        rule: DeclaredRule,
    },
    Delete {
        owner: String,
        name: String,
    },
    /// Declares a connection in a team's file or in the owner's own, or with none deletes it.
    Connect {
        owner: String,
        team: Option<String>,
        name: String,
        connection: Option<DeclaredConnection>,
    },
    /// With none, the team leaves the configuration.
    SetBounds {
        owner: String,
        team: String,
        bounds: Option<Bounds>,
    },
    BreakTeamFile {
        owner: String,
        team: String,
        #[serde(default)]
        is_broken: bool,
    },
    /// Starts a command, once the owner's last one has ended. It does not wait for its end.
    Start(Run),
    /// Lets this many waiting calls, of any owner, take their next step.
    Turns(usize),
    /// Lets every command run to its end.
    Finish,
    /// Seconds pass.
    Wait(u64),
    /// This owner's daemon starts next time without what it remembers of EC2's answers.
    Forget(String),
    #[serde(untagged)]
    Event(Event),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Run {
    pub owner: String,
    pub command: Command,
    /// It is given every approval id that this owner has been shown.
    pub approves: bool,
    pub force: bool,
    /// Runs the daemon's loop for this many turns, in place of one pass.
    pub daemon_turns: Option<usize>,
    pub faults: Option<Faults>,
    /// Seeds the order of its calls, and where its faults strike.
    pub dice: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    #[default]
    Converge,
    Plan,
    Status,
    /// A daemon whose files are broken, running on its last good configuration.
    LastGood,
    /// A daemon's look at the rules whose time is up.
    Expire,
    Release,
    ReleaseStranded,
    ReleaseTo(String),
    Grant(DeclaredRule),
    EndGrant(DeclaredRule),
    /// `grant --end --reason`.
    EndReason(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Faults {
    /// The percentages of calls that fail, lose their reply, or get a wrong answer.
    pub errors: Option<u8>,
    pub lost_replies: Option<u8>,
    pub lies: Option<u8>,
    /// Actions that begin like this fail throughout the pass.
    pub outage: Option<String>,
    /// Every listing of rules lacks half of each page.
    pub short_rules: bool,
    /// EC2 answers the pass's first look from this many changes ago.
    pub stale_start: Option<usize>,
    /// For this many reads after the pass's first write, EC2 shows nothing new.
    pub lag: Option<usize>,
    /// The process dies at this turn.
    pub crash: Option<usize>,
    pub longest_page: Option<usize>,
    pub empty_pages: bool,
}

impl History {
    /// Through JSON, so that YAML needs no tags for the variants.
    pub fn from_yaml(text: &str) -> Self {
        serde_json::from_value(serde_yaml::from_str(text).unwrap()).unwrap()
    }

    /// One operation on each line.
    pub fn to_yaml(&self) -> String {
        let line = |value| {
            without_defaults(value).to_string().replace(",\"", ", \"").replace("\":", "\": ")
        };
        let operations =
            self.operations.iter().map(|it| format!("  - {}\n", line(serde_json::json!(it))));
        format!(
            "world: {}\noperations:\n{}",
            line(serde_json::json!(self.world)),
            operations.collect::<String>()
        )
    }
}
