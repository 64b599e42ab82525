//! What one pass was asked to do, was told and has done: all that the oracle knows of it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::declared::Declared;
use super::timeline::Version;
use super::write::Write;
use crate::sim::{Instance, Interface, NodeGroup, Permission, Refusal, Rule};

pub type Machines = (BTreeMap<String, Instance>, BTreeMap<String, Interface>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Normal,
    Force,
    DryRun,
    /// A daemon whose files are broken, running on its last good configuration.
    LastGood,
    Release,
    Grant,
    /// A daemon's pass for the rules whose time is up.
    Expiries,
}

/// What a read is of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Cluster(String),
    NodeGroups(String),
    NodeGroup(String, String),
    Groups,
    /// The rules of one group.
    Rules(String),
    Instances,
    Interface(String),
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Reads {
    pub count: usize,
    /// What the latest one was answered from.
    pub version: Version,
    /// Orders it among the pass's other reads.
    pub turn: usize,
}

#[expect(clippy::struct_excessive_bools, reason = "they are separate facts about one pass")]
pub struct Pass {
    pub declared: Rc<Declared>,
    pub mode: Mode,
    /// The rules listed in the holds whose approval ids it was given.
    pub approved: BTreeSet<(String, Permission)>,
    /// It may know of EKS from earlier passes.
    pub has_cache: bool,
    pub recalled: Rc<RefCell<Recalled>>,
    pub started: Version,
    pub started_at: u64,

    pub reads: BTreeMap<Source, Reads>,
    pub turns: usize,
    /// It has had the one lie that only a second read can expose.
    pub lied_to: bool,
    /// The moment before its start from which it was answered.
    pub stale: Option<Version>,
    /// The moment since its start at which EC2's reads stood still for a while.
    pub lagged: Option<Version>,
    /// Each cluster's node groups, as EKS last showed them to it.
    pub told: BTreeMap<String, BTreeMap<String, NodeGroup>>,
    /// What each listing of instances has shown it. One that failed has shown none.
    pub machines: Vec<Machines>,
    pub lacks_machines: bool,
    /// Clusters in which a read or an add has failed, with the call.
    pub failed: BTreeMap<String, &'static str>,
    /// Some read has failed, for whichever cluster.
    pub lacks_a_read: bool,

    pub writes: Vec<Attempt>,
}

/// What EC2 has answered to a process's writes, in this pass and in a daemon's others.
#[derive(Default)]
pub struct Recalled {
    pub revoked: BTreeSet<String>,
    /// Each add of a refused batch: its group, its permission and the error code.
    pub refused: BTreeSet<(String, Permission, String)>,
}

impl Recalled {
    pub fn note(&mut self, write: &Write, refusal: Option<&Refusal>) {
        match (write, refusal) {
            (Write::Revoke { rules, .. }, None) => self.revoked.extend(rules.iter().cloned()),
            (Write::Authorize { group, rules, .. }, Some(Refusal { code, .. }))
                if is_refusal(code) =>
            {
                self.refused.extend(
                    rules.iter().map(|it| (group.clone(), it.permission.clone(), code.clone())),
                );
            }
            _ => {}
        }
    }
}

pub struct Attempt {
    pub write: Write,
    /// The rules that it made or revoked, if it took effect.
    pub applied: Option<Vec<Rule>>,
    /// The error code that the pass got, if any.
    pub error: Option<String>,
    /// The pass cannot know from the reply whether it took effect.
    pub in_doubt: bool,
    pub turn: usize,
}

impl Pass {
    pub fn new(declared: Rc<Declared>, mode: Mode, started: Version, started_at: u64) -> Self {
        Self {
            declared,
            mode,
            approved: BTreeSet::new(),
            has_cache: false,
            recalled: Rc::default(),
            started,
            started_at,
            reads: BTreeMap::new(),
            turns: 0,
            lied_to: false,
            stale: None,
            lagged: None,
            told: BTreeMap::new(),
            machines: Vec::new(),
            lacks_machines: false,
            failed: BTreeMap::new(),
            lacks_a_read: false,
            writes: Vec::new(),
        }
    }

    pub fn note_read(&mut self, source: &Source, version: Version) {
        let count = self.count(source) + 1;
        self.reads.insert(source.clone(), Reads { count, version, turn: self.turns });
    }

    pub fn note_machines(&mut self, machines: Machines) {
        if !self.machines.contains(&machines) {
            self.machines.push(machines);
        }
    }

    pub fn count(&self, source: &Source) -> usize {
        self.reads.get(source).map_or(0, |reads| reads.count)
    }

    pub fn may_pass_guards(&self, rule: &Rule) -> bool {
        self.mode == Mode::Force
            || self.approved.contains(&(rule.id.clone(), rule.permission.clone()))
    }
}

pub const GROUP_FULL: &str = "RulesPerSecurityGroupLimitExceeded";

/// EC2 looked at the rules and turned them down: a full group or a bad peer.
pub fn is_refusal(code: &str) -> bool {
    [GROUP_FULL, "InvalidGroup.NotFound", "InvalidPrefixListID.NotFound"].contains(&code)
}
