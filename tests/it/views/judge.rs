//! Checks a plan's effect, as JSON, against the simulator's judge of single packets.

use serde_json::Value;

use crate::sim::{Host, Packet, Permission, Region};

/// One address of a machine. Machines of a cluster have names such as `web of cluster prod`.
pub struct Machine {
    pub name: String,
    pub host: Host,
}

pub struct Worlds<'a> {
    pub before: &'a Region,
    pub after: &'a Region,
    pub machines: Vec<Machine>,
    /// Addresses that no machine has.
    pub outsiders: Vec<Host>,
    pub packets: Vec<Packet>,
}

/// An entry of the effect.
struct Entry {
    holders: Vec<String>,
    permission: Permission,
    except: Vec<Permission>,
    peer_machines: Vec<String>,
    only_peer_machines: bool,
}

impl Worlds<'_> {
    /// Returns the number of packets that open or close.
    #[track_caller]
    pub fn check_effect(&self, effect: &Value, context: &str) -> usize {
        let entries =
            |list: &str| effect[list].as_array().unwrap().iter().map(Entry::of).collect::<Vec<_>>();
        let mut differing = 0;
        for (list, worlds) in
            [("opened", [self.after, self.before]), ("closed", [self.before, self.after])]
        {
            let (entries, context) = (entries(list), format!("{context}, {list}"));
            for &packet in &self.packets {
                differing += self.all_is_listed(&entries, worlds, packet, &context);
                for entry in &entries {
                    self.is_true(entry, worlds, packet, &context);
                }
            }
        }
        let closed = entries("closed");
        for entry in entries("covered") {
            self.nothing_closes(&entry, &closed, context);
        }
        differing
    }

    fn all_is_listed(
        &self,
        entries: &[Entry],
        worlds: [&Region; 2],
        packet: Packet,
        context: &str,
    ) -> usize {
        let mut differing = 0;
        for ours in &self.machines {
            for is_egress in [false, true] {
                for outsider in self
                    .outsiders
                    .iter()
                    .filter(|it| differs(worlds, &ours.host, is_egress, it, packet))
                {
                    let lists = |it: &Entry| {
                        it.is_at(ours, is_egress) && it.takes_in(self.before, outsider, packet)
                    };
                    assert!(
                        entries.iter().any(lists),
                        "{context}: {} and {outsider:?} on {packet:?} are not listed",
                        ours.name
                    );
                    differing += 1;
                }
            }
            for theirs in
                self.peers_of(ours).filter(|it| differs(worlds, &ours.host, true, &it.host, packet))
            {
                let lists = |it: &Entry| {
                    (it.is_at(ours, true) && it.names(theirs, packet))
                        || (it.is_at(theirs, false) && it.names(ours, packet))
                };
                assert!(
                    entries.iter().any(lists),
                    "{context}: {} to {} on {packet:?} is not listed",
                    ours.name,
                    theirs.name
                );
                differing += 1;
            }
        }
        differing
    }

    fn is_true(&self, entry: &Entry, worlds: [&Region; 2], packet: Packet, context: &str) {
        let is_egress = entry.permission.egress;
        for holder in &entry.holders {
            // A group that no machine carries is listed too, as is a peer that none does.
            let ours: Vec<_> = self.named(holder).collect();
            let differs = |theirs: &Host| {
                let same_family =
                    ours.iter().filter(|it| it.host.address.is_ipv6() == theirs.address.is_ipv6());
                let mut others =
                    same_family.filter(|it| it.host.address != theirs.address).peekable();
                others
                    .peek()
                    .map(|_| ())
                    .map(|()| others.any(|it| differs(worlds, &it.host, is_egress, theirs, packet)))
            };
            let claim = format!("{context}: {holder}, {}, on {packet:?}", entry.permission);
            for outsider in
                self.outsiders.iter().filter(|it| entry.takes_in(self.before, it, packet))
            {
                assert_ne!(
                    differs(outsider),
                    Some(false),
                    "{claim} does not hold for {outsider:?}"
                );
            }
            // Rules cannot spell all of ICMP but one type, so the effect rounds that up.
            for name in entry
                .peer_machines
                .iter()
                .filter(|it| *it != holder && !packet.0.starts_with("icmp"))
            {
                let theirs = self.named(name).filter(|it| entry.names(it, packet));
                let answers: Vec<_> = theirs.filter_map(|it| differs(&it.host)).collect();
                assert!(
                    answers.is_empty() || answers.contains(&true),
                    "{claim} does not hold for {name}"
                );
            }
        }
    }

    /// Whatever the removed rule allowed its machines still passes, or closes at the other end.
    fn nothing_closes(&self, entry: &Entry, closed: &[Entry], context: &str) {
        let (rule, worlds) = (&entry.permission, [self.before, self.after]);
        for ours in entry.holders.iter().flat_map(|name| self.named(name)) {
            let peers = self.peers_of(ours).map(|it| &it.host).chain(&self.outsiders);
            for theirs in peers.filter(|it| self.before.is_peer(rule, it)) {
                for &packet in self.packets.iter().filter(|it| rule.matches(**it)) {
                    let closes_here = differs(worlds, &ours.host, rule.egress, theirs, packet)
                        && !self.after.allows(&ours.host, rule.egress, theirs, packet);
                    assert!(
                        !closes_here,
                        "{context}: {rule} closes {packet:?} for {} and {theirs:?}",
                        ours.name
                    );
                }
            }
        }
        let is_closed_too = |it: &Entry| {
            it.permission == *rule && it.holders.iter().any(|name| entry.holders.contains(name))
        };
        assert!(!closed.iter().any(is_closed_too), "{context}: {rule} both closes and stays");
    }

    fn named<'s>(&'s self, name: &'s str) -> impl Iterator<Item = &'s Machine> {
        self.machines.iter().filter(move |it| it.name == name)
    }

    /// A pool's nodes talk to each other. The interfaces of any other machine do not.
    fn peers_of<'s>(&'s self, ours: &'s Machine) -> impl Iterator<Item = &'s Machine> {
        let is_a_pool =
            ours.name.contains(" of cluster ") && !ours.name.starts_with("the control plane");
        self.machines.iter().filter(move |it| {
            it.host.address != ours.host.address && (is_a_pool || it.name != ours.name)
        })
    }
}

/// Whether the packet passes in the first world and not in the second. A host's groups are those of the world.
fn differs(
    worlds: [&Region; 2],
    ours: &Host,
    is_egress: bool,
    theirs: &Host,
    packet: Packet,
) -> bool {
    let (from, to) = if is_egress { (ours, theirs) } else { (theirs, ours) };
    worlds.map(|world| world.passes(&world.as_it_has(from), &world.as_it_has(to), packet))
        == [true, false]
}

impl Region {
    /// The host with the groups that its interface has here, if it has one.
    pub fn as_it_has(&self, host: &Host) -> Host {
        let mut hosts = self.interfaces.values().flat_map(crate::sim::Interface::hosts);
        hosts.find(|it| it.address == host.address).unwrap_or_else(|| host.clone())
    }
}

impl Entry {
    fn of(json: &Value) -> Self {
        let list = |key: &str| json[key].as_array().cloned().unwrap_or_default();
        let of_the_cluster =
            |name: &str| format!("{name} of cluster {}", json["cluster"].as_str().unwrap());
        let in_full = |name: &Value| match name.as_str().unwrap() {
            name if name.contains(" of cluster ")
                || name.contains('(')
                || name.starts_with("i-") =>
            {
                name.into()
            }
            name => of_the_cluster(name),
        };
        Self {
            holders: list("node_groups").iter().chain(&list("others")).map(in_full).collect(),
            permission: permission(json),
            except: list("except").iter().map(permission).collect(),
            peer_machines: list("peer_machines").iter().map(in_full).collect(),
            only_peer_machines: json["only_peer_machines"] == true,
        }
    }

    fn is_at(&self, machine: &Machine, is_egress: bool) -> bool {
        self.permission.egress == is_egress && self.holders.contains(&machine.name)
    }

    fn takes_in(&self, world: &Region, outsider: &Host, packet: Packet) -> bool {
        let matches = |it: &Permission| it.matches(packet) && world.is_peer(it, outsider);
        !self.only_peer_machines
            && can_be_sent(packet, outsider)
            && matches(&self.permission)
            && !self.except.iter().any(matches)
    }

    fn names(&self, machine: &Machine, packet: Packet) -> bool {
        self.peer_machines.contains(&machine.name)
            && can_be_sent(packet, &machine.host)
            && self.permission.matches(packet)
            && !self.except.iter().any(|it| it.matches(packet))
    }
}

fn can_be_sent(packet: Packet, to: &Host) -> bool {
    packet.0 != if to.address.is_ipv6() { "icmp" } else { "icmpv6" }
}

fn permission(json: &Value) -> Permission {
    let port = |key: &str| json[key].as_i64().map(|it| it.try_into().unwrap());
    let protocol = json["protocol"].as_str().unwrap().replace("all", "-1");
    // A group that is yet to be made has no id.
    let peer =
        json["peer"].as_str().map(|it| if it.starts_with('(') { "sg-new" } else { it }).unwrap();
    Permission::new(json["type"] == "egress", &protocol, (port("from_port"), port("to_port")), peer)
        .unwrap()
}
