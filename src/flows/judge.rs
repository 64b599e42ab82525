//! Finds the machines at the two ends of each record, has their [`Link`] judge it, and passes the verdicts on.

use std::cmp::Ordering;
use std::sync::Mutex;

use foldhash::HashMap;

use super::connection::{Connection, REMOTE};
use super::hosts::{Host, Hosts, LoggedEnd};
use super::link::{Judgement, Link};
use super::record::{DESTINATION, Line, Record, SOURCE};
use super::tally::{Observation, Tally};
use crate::report::flows::Counts;
use crate::report::inventory::{ClassId, VpcId};

/// A thread takes the tally's lock once for this many observations.
const BATCH_SIZE: usize = 4096;
/// A thread clears its cache of links at this size, so that a fleet with many pools cannot fill the memory.
const MAX_CACHED_LINKS: usize = 50_000;

/// Each thread that reads logs has its own.
pub struct Judge<'i> {
    hosts: &'i Hosts<'i>,
    tally: &'i Mutex<Tally>,
    /// A cache, keyed by [`LoggedEnd::key`] of the local and the remote end.
    links: HashMap<[usize; 2], Link<'i>>,
    /// Those that have not been added to the tally yet.
    observations: Vec<Observation>,
    /// Indexed by class.
    has_records: Vec<bool>,
}

impl<'i> Judge<'i> {
    pub fn new(hosts: &'i Hosts<'i>, tally: &'i Mutex<Tally>) -> Self {
        let has_records = vec![false; hosts.inventory.classes.len()];
        Self { hosts, tally, links: HashMap::default(), observations: Vec::new(), has_records }
    }

    pub fn add(&mut self, line: &Line<'_>, counts: &mut Counts) {
        counts.records += 1;
        match line {
            Line::Accepted(record) => self.add_accepted(record, counts),
            Line::NoConnection => {}
            Line::SkipData => counts.skipped += 1,
            Line::TransitGateway => counts.unattributed += 1,
        }
    }

    fn add_accepted(&mut self, record: &Record<'_>, counts: &mut Counts) {
        let hosts = self.hosts;
        let Some(host) = hosts.host(record.interface).or_else(|| hosts.host(record.instance))
        else {
            counts.gone += 1;
            counts.unattributed += 1;
            for vpc in 0..hosts.vpc_count() {
                self.judge_unknown_interface(record, vpc);
            }
            return;
        };
        let local = LoggedEnd::Known(host.class);
        let vpc = hosts.inventory.classes[host.class].vpc;
        let mut is_explained = false;
        let mut involves_a_cluster = hosts.belongs_to_a_cluster(local);
        for &logged_at in self.possible_sides(record, host, vpc) {
            let connection = &Connection::of(record, logged_at);
            let remote = hosts.end_at(vpc, connection.addresses[REMOTE]);
            is_explained |= self.judge(connection, vpc, [local, remote]);
            involves_a_cluster |= hosts.belongs_to_a_cluster(remote);
            if !is_explained && matches!(remote, LoggedEnd::Known(_)) {
                // The address may have been another machine's when the record was logged.
                self.judge(connection, vpc, [local, LoggedEnd::Gone(vpc)]);
            }
        }
        self.has_records[host.class] = true;
        if involves_a_cluster {
            counts.judged += 1;
            counts.unexplained += u64::from(!is_explained);
        } else {
            counts.unattributed += 1;
        }
    }

    /// Whether the record's interface is its source or its destination. Returns both if that cannot be told.
    fn possible_sides(&self, record: &Record<'_>, host: &Host, vpc: VpcId) -> &'static [usize] {
        let has_address = |side: &usize| {
            host.addresses.has(record.logged[*side]) || host.addresses.has(record.addresses[*side])
        };
        match record.logged_at.or_else(|| [SOURCE, DESTINATION].into_iter().find(has_address)) {
            Some(SOURCE) => return &[SOURCE],
            Some(_) => return &[DESTINATION],
            None => {}
        }
        // The interface has released the address since, as a node does with a pod's. So its address is most likely
        // the one that no machine has now, and least likely a public one.
        let [source, destination] =
            record.addresses.map(|address| match self.hosts.end_at(vpc, address) {
                LoggedEnd::Gone(_) => 2,
                LoggedEnd::Outside if self.hosts.is_public(address) => 0,
                LoggedEnd::Outside | LoggedEnd::Known(_) => 1,
            });
        match source.cmp(&destination) {
            Ordering::Greater => &[SOURCE],
            Ordering::Less => &[DESTINATION],
            Ordering::Equal => &[SOURCE, DESTINATION],
        }
    }

    /// Judges a record whose interface has been deleted or is in another VPC, in case it was in this one.
    fn judge_unknown_interface(&mut self, record: &Record<'_>, vpc: VpcId) {
        let gone = LoggedEnd::Gone(vpc);
        let ends = record.addresses.map(|address| self.hosts.end_at(vpc, address));
        for side in [SOURCE, DESTINATION] {
            let was_in_the_vpc = ends[side] != LoggedEnd::Outside
                || self.hosts.end_at(vpc, record.logged[side]) != LoggedEnd::Outside;
            let may_be_the_interface = match record.logged_at {
                Some(logged_at) => logged_at == side,
                // An address that no machine has now is more likely to have been the interface's.
                None => ends[side] == gone || ends[1 - side] != gone,
            };
            if was_in_the_vpc && may_be_the_interface {
                self.judge(&Connection::of(record, side), vpc, [gone, ends[1 - side]]);
            }
        }
    }

    /// Returns whether today's rules are known to allow the connection.
    fn judge(&mut self, connection: &Connection<'_>, vpc: VpcId, ends: [LoggedEnd; 2]) -> bool {
        let hosts = self.hosts;
        if self.links.len() > MAX_CACHED_LINKS {
            self.links.clear();
        }
        let link =
            self.links.entry(ends.map(LoggedEnd::key)).or_insert_with(|| Link::new(hosts, ends));
        let Judgement { is_explained, observation } = link.judge(hosts, connection, vpc);
        if let Some(observation) = observation {
            self.observations.push(observation);
            if self.observations.len() >= BATCH_SIZE {
                self.flush();
            }
        }
        is_explained
    }

    fn flush(&mut self) {
        let mut tally = self.tally.lock().expect("no reader has panicked");
        for observation in self.observations.drain(..) {
            tally.add(self.hosts, &observation);
        }
    }

    /// Returns the classes of interfaces that had a record.
    pub fn finish(mut self) -> Vec<ClassId> {
        self.flush();
        (0..self.has_records.len()).filter(|class| self.has_records[*class]).collect()
    }
}
