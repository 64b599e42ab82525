//! Finds the machines at the two ends of each record, has their [`Link`] judge it, and passes the verdicts on.

use std::sync::Mutex;

use foldhash::HashMap;

use super::connection::Connection;
use super::hosts::{Host, Hosts, LoggedEnd};
use super::link::{Judgement, Link};
use super::record::{Line, Record};
use super::tally::{Sighting, Tally};
use crate::report::flows::Counts;
use crate::report::inventory::{ClassId, VpcId};

/// So many sightings share one turn at the tally's lock.
const BATCH: usize = 4096;
/// A thread forgets its links when it has this many, so that a fleet with many pools cannot fill the memory.
const MOST_LINKS: usize = 50_000;

/// One thread's.
pub struct Judge<'i> {
    hosts: &'i Hosts<'i>,
    tally: &'i Mutex<Tally>,
    /// By the numbers of their two ends.
    links: HashMap<(usize, usize), Link<'i>>,
    sightings: Vec<Sighting>,
    has_records: Vec<bool>,
}

impl<'i> Judge<'i> {
    pub fn new(hosts: &'i Hosts<'i>, tally: &'i Mutex<Tally>) -> Self {
        let has_records = vec![false; hosts.inventory.classes.len()];
        Self { hosts, tally, links: HashMap::default(), sightings: Vec::new(), has_records }
    }

    pub fn take(&mut self, line: &Line<'_>, counts: &mut Counts) {
        counts.records += 1;
        let record = match line {
            Line::Accepted(record) => record,
            Line::Nothing => return,
            Line::Skipped => return counts.skipped += 1,
            Line::Elsewhere => return counts.unattributed += 1,
        };
        let hosts = self.hosts;
        let Some(host) = hosts.host(record.interface).or_else(|| hosts.host(record.instance))
        else {
            counts.gone += 1;
            counts.unattributed += 1;
            return (0..hosts.vpc_count()).for_each(|vpc| self.of_a_gone_interface(record, vpc));
        };
        let (here, vpc) = (LoggedEnd::Known(host.class), hosts.inventory.classes[host.class].vpc);
        let (mut is_explained, mut is_the_clusters) = (false, hosts.is_the_clusters(here));
        let is_here = self.ends_of_the_interface(record, host, vpc);
        for connection in (0..2).filter(|end| is_here[*end]).map(|end| Connection::of(record, end))
        {
            let connection = &connection;
            let there = hosts.at(vpc, connection.addresses[1]);
            is_explained |= self.judge(connection, vpc, [here, there]);
            is_the_clusters |= hosts.is_the_clusters(there);
            if !is_explained && matches!(there, LoggedEnd::Known(_)) {
                // The address may have been another machine's at the time.
                self.judge(connection, vpc, [here, LoggedEnd::Gone(vpc)]);
            }
        }
        self.has_records[host.class] = true;
        if is_the_clusters {
            counts.judged += 1;
            counts.unexplained += u64::from(!is_explained);
        } else {
            counts.unattributed += 1;
        }
    }

    /// Whether the interface is the record's source, and whether it is its destination. It may be either.
    fn ends_of_the_interface(&self, record: &Record<'_>, host: &Host, vpc: VpcId) -> [bool; 2] {
        let has = |end: &usize| {
            host.addresses.has(record.logged[*end]) || host.addresses.has(record.addresses[*end])
        };
        if let Some(end) = record.logged_at().or_else(|| (0..2).find(has)) {
            return [end == 0, end == 1];
        }
        // It has given up the address since, as a node does with a pod's.
        let ranks = record.addresses.map(|address| match self.hosts.at(vpc, address) {
            LoggedEnd::Gone(_) => 2,
            LoggedEnd::Outside if self.hosts.is_public(address) => 0,
            LoggedEnd::Outside | LoggedEnd::Known(_) => 1,
        });
        [ranks[0] >= ranks[1], ranks[1] >= ranks[0]]
    }

    /// The record's interface is not there now, or is of another VPC.
    fn of_a_gone_interface(&mut self, record: &Record<'_>, vpc: VpcId) {
        let ends = record.addresses.map(|address| self.hosts.at(vpc, address));
        for here in 0..2 {
            let was_in_the_vpc = ends[here] != LoggedEnd::Outside
                || self.hosts.at(vpc, record.logged[here]) != LoggedEnd::Outside;
            // If the record does not say which end is its own, an address that no machine has now is the likelier.
            let is_the_likelier =
                ends[here] == LoggedEnd::Gone(vpc) || ends[1 - here] != LoggedEnd::Gone(vpc);
            let may_be_here =
                was_in_the_vpc && record.logged_at().map_or(is_the_likelier, |end| end == here);
            if may_be_here {
                self.judge(
                    &Connection::of(record, here),
                    vpc,
                    [LoggedEnd::Gone(vpc), ends[1 - here]],
                );
            }
        }
    }

    /// Gives whether today's rules explain the record.
    fn judge(&mut self, connection: &Connection<'_>, vpc: VpcId, ends: [LoggedEnd; 2]) -> bool {
        let hosts = self.hosts;
        if self.links.len() > MOST_LINKS {
            self.links.clear();
        }
        let link = self
            .links
            .entry((ends[0].number(), ends[1].number()))
            .or_insert_with(|| Link::new(hosts, ends));
        let Judgement { is_explained, sighting } = link.judge(hosts, connection, vpc);
        if let Some(sighting) = sighting {
            self.sightings.push(sighting);
            if self.sightings.len() >= BATCH {
                self.hand_in();
            }
        }
        is_explained
    }

    fn hand_in(&mut self) {
        let mut tally = self.tally.lock().expect("no reader has panicked");
        self.sightings.drain(..).for_each(|it| tally.add(self.hosts, &it));
    }

    /// Gives the classes that had a record.
    pub fn finish(mut self) -> Vec<ClassId> {
        self.hand_in();
        (0..).zip(self.has_records).filter_map(|(id, has)| has.then_some(id)).collect()
    }
}
