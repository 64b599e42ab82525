//! The effect of generated changes to rules, against the simulator's judge of single packets.

use std::collections::BTreeSet;

use fastrand::Rng;
use nodegate::config::{Config, Sources};
use nodegate::model::{Findings, Interface, Snapshot};
use nodegate::plan::Finished;
use nodegate::report::effect::Effect;
use nodegate::report::inventory::Inventory;
use nodegate::report::{ClusterReport, RegionReport, Report};

use super::reach::{PACKETS, both_worlds, rule};
use crate::sim::Host;
use crate::views::judge::{Machine, Worlds};

pub(super) const MACHINES: &str = "group sg-cluster
node karpenter/one sg-a
node karpenter/two sg-a,sg-b
node karpenter/two sg-b,sg-c
node - sg-b
service sg-c a database
";
const OUTSIDERS: [&str; 4] = ["10.0.0.0", "10.0.0.9", "fd00::1", "fd00::2"];

#[test]
fn what_is_listed_as_opened_and_closed_is_exactly_what_single_packets_show() {
    let (mut differing, mut excepted) = (0, 0);
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let all: BTreeSet<_> = (0..30).map(|_| rule(rng)).collect();
        let [(before, aws_before), (after, aws_after)] = [(); 2].map(|()| {
            both_worlds(&all.iter().filter(|_| rng.u8(..4) > 0).cloned().collect(), MACHINES)
        });
        let effect = Effect::of(&Inventory::of(&config(), &report(&before, Some(after), None)));
        excepted +=
            effect.closed.iter().chain(&effect.opened).filter(|it| !it.except.is_empty()).count();
        let worlds = Worlds {
            before: &aws_before,
            after: &aws_after,
            machines: before.seen_interfaces().map(|it| machine(&before, it)).collect(),
            outsiders: OUTSIDERS.map(Host::outside).into(),

            packets: PACKETS.into(),
        };
        differing +=
            worlds.check_effect(&serde_json::to_value(effect).unwrap(), &format!("seed {seed}"));
    }
    assert!(
        differing > 5000 && excepted > 30,
        "too few cases: {differing} differ, {excepted} have exceptions"
    );
}

fn machine(snapshot: &Snapshot, interface: &Interface) -> Machine {
    let instance = snapshot.seen_machines().find(|it| Some(&it.id) == interface.instance());
    let name = match instance.map(|it| (&it.id, &it.node_of)) {
        Some((_, Some((_, pool)))) => format!("{pool} of cluster prod"),
        Some((id, None)) => id.to_string(),
        None if interface.control_plane_of().is_some() => {
            "the control plane of cluster prod".into()
        }
        None => format!("{} ({})", interface.description, interface.id),
    };
    Machine { name, host: host(interface) }
}

pub(super) fn host(interface: &Interface) -> Host {
    Host {
        address: interface.addresses[0].get().addr(),
        groups: interface.groups.iter().map(ToString::to_string).collect(),
    }
}

pub(super) fn config() -> Config {
    let yaml = "{owner: us, clusters: prod, discovery: {nodes: all}, rules: {}}";
    Sources::from_text("a", yaml).parse().unwrap().0
}

/// The report of a plan that leads from one snapshot to the next.
pub(super) fn report(
    before: &Snapshot,
    after: Option<Snapshot>,
    after_holds: Option<Snapshot>,
) -> Report {
    let finished = Finished {
        connections: Vec::new(),
        failures: Vec::new(),
        changes: Vec::new(),
        findings: Findings::default(),
        state: Some((before.clone(), nodegate::plan::Tallies::default())),
        after,
        after_holds,
        approved: [].into(),
    };
    let cluster = ClusterReport::of(before.cluster.name.clone(), finished);
    Report::join(vec![RegionReport::new(&before.target, Vec::new(), vec![cluster])])
}
