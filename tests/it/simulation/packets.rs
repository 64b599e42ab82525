//! A judge that knows packets and machines, and nothing of claims, placement or holds.
//!
//! It tries sample packets before and after each write that adds or revokes rules. Like the oracle,
//! it accepts a write that was right for the world as the pass read it.

use super::declared::{APP_GROUP, DATABASE, Declared, DeclaredRule, LABEL, Peer, matches};
use super::oracle::{Basis, Case, Verdict};
use super::pass::Mode;
use super::write::Write;
use crate::sim::{Host, Interface, Packet, Permission, Region};

/// One within and one beside each range of ports that the histories use.
const PACKETS: [Packet; 9] = [
    ("tcp", 22),
    ("tcp", 53),
    ("tcp", 443),
    ("tcp", 5001),
    ("tcp", 5432),
    ("tcp", 10250),
    ("udp", 53),
    ("icmp", 2048),
    ("50", 0),
];
const OUTSIDERS: [&str; 6] =
    ["10.1.0.9", "10.9.0.9", "192.0.2.7", "198.51.100.9", "203.0.113.9", "2001:db8::9"];

pub fn judge(case: &Case, write: &Write) -> Verdict {
    let (group, basis) = match write {
        Write::Authorize { group, .. } => (group, Basis::OneRead),
        Write::Revoke { group, .. } | Write::Strip { group, .. } => (group, Basis::TwoReads(group)),
        _ => return Ok(Vec::new()),
    };
    let pass = case.pass;
    let revoked = pass.writes.iter().filter(|it| matches!(it.write, Write::Revoke { .. }));
    let has_approval =
        revoked.flat_map(|it| it.applied.iter().flatten()).any(|it| pass.may_pass_guards(it));
    case.in_some_world(basis, |aws, now| {
        let mut before = aws.clone();
        // The CNI copies a node's groups to its pods within seconds.
        before.run_cni();
        let mut after = before.clone();
        let Ok((rules, _)) = write.apply(&mut after) else { return Ok(Vec::new()) };
        let is_approved = has_approval || rules.iter().any(|it| pass.may_pass_guards(it));
        let judge = Judge { aws: &before, declared: &pass.declared, now };
        // Access that has run out closes, even where a rule that cannot be placed still asks for it.
        let has_run_out = rules.iter().any(|it| judge.has_run_out(it));
        for connection in changed(&before, &after, group) {
            match write {
                Write::Authorize { .. } if !judge.may_open(&connection, group) => {
                    return Err(format!("packets: nobody declared {connection}"));
                }
                Write::Revoke { .. }
                    if judge.must_pass(&connection)
                        && !is_approved
                        && !has_run_out
                        && pass.mode != Mode::Release =>
                {
                    return Err(format!("packets: it stops the declared {connection}"));
                }
                _ => {}
            }
        }
        if matches!(write, Write::Authorize { .. }) {
            return Ok(Vec::new());
        }
        match ended_lifeline(&before, &after) {
            Some(_) if is_approved => Ok(vec!["a lifeline ends with approval"]),
            // Without the listing of instances, Karpenter's nodes are not known as nodes.
            Some(_) if pass.lacks_machines => Ok(Vec::new()),
            Some(lifeline) => Err(format!("packets: it stops the lifeline from {lifeline}")),
            None => Ok(Vec::new()),
        }
    })
}

/// For counting how many holds cry wolf.
pub fn what_a_hold_keeps(aws: &Region, rules: &[String]) -> &'static str {
    let mut after = aws.clone();
    after.groups.values_mut().for_each(|group| group.rules.retain(|it| !rules.contains(&it.id)));
    let hosts: Vec<_> = aws.interfaces.values().flat_map(Interface::hosts).collect();
    let mut pairs = hosts.iter().flat_map(|from| hosts.iter().map(move |to| (from, to)));
    if pairs.any(|(from, to)| {
        PACKETS.iter().any(|it| aws.passes(from, to, *it) && !after.passes(from, to, *it))
    }) {
        "a lifeline hold keeps traffic between running machines"
    } else {
        "a lifeline hold keeps none between running machines"
    }
}

fn ended_lifeline(before: &Region, after: &Region) -> Option<String> {
    // As the manual says, a kubelet that only a rule from anywhere admits a node to may be closed.
    let mut private = before.clone();
    for group in private.groups.values_mut() {
        group.rules.retain(|it| it.permission.egress || !it.permission.peer.ends_with("/0"));
    }
    before.clusters.keys().find_map(|name| {
        let (after, private) = (after.lifelines(name), private.lifelines(name));
        let mut ended = before.lifelines(name).into_iter().filter(|it| !after.contains(it));
        ended.find(|it| !it.ends_with("tcp 10250 among nodes") || private.contains(it))
    })
}

/// One packet, at the groups of one interface.
struct Connection<'a> {
    at: &'a Interface,
    egress: bool,
    other: (Host, Option<&'a Interface>),
    packet: Packet,
}

impl std::fmt::Display for Connection<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let way = if self.egress { "to" } else { "from" };
        write!(
            f,
            "{:?} at {} {:?} {way} {:?}",
            self.packet, self.at.id, self.at.groups, self.other.0
        )
    }
}

fn changed<'a>(before: &'a Region, after: &Region, group: &str) -> Vec<Connection<'a>> {
    let inside =
        before.interfaces.values().flat_map(|it| it.hosts().map(move |host| (host, Some(it))));
    let app = Host { groups: [APP_GROUP.into()].into(), ..Host::outside("172.16.0.9") };
    let outside = OUTSIDERS.map(Host::outside).into_iter().chain([app]).map(|host| (host, None));
    let others: Vec<_> = inside.chain(outside).collect();
    let (old, new) = (&before.groups[group].rules, &after.groups[group].rules);
    let differing =
        old.iter().filter(|it| !new.contains(it)).chain(new.iter().filter(|it| !old.contains(it)));
    let mut changed = Vec::new();
    for rule in differing.map(|it| &it.permission) {
        let (egress, peers) = (rule.egress, others.iter().filter(|it| before.is_peer(rule, &it.0)));
        for (other, packet) in
            peers.flat_map(|other| PACKETS.map(|it| (other, it))).filter(|it| rule.matches(it.1))
        {
            for at in before.interfaces.values().filter(|it| it.groups.contains(group)) {
                let Some(host) =
                    at.hosts().find(|it| it.address.is_ipv6() == other.0.address.is_ipv6())
                else {
                    continue;
                };
                if before.allows(&host, egress, &other.0, packet)
                    != after.allows(&host, egress, &other.0, packet)
                {
                    changed.push(Connection { at, egress, other: other.clone(), packet });
                }
            }
        }
    }
    changed
}

struct Judge<'a> {
    aws: &'a Region,
    declared: &'a Declared,
    now: u64,
}

impl Judge<'_> {
    fn rules<'c>(&'c self, it: &'c Connection) -> impl Iterator<Item = &'c DeclaredRule> {
        self.declared.rules.values().filter(|rule| {
            rule.expires.is_none_or(|time| time > self.now)
                && rule.traffic.egress == it.egress
                && rule.traffic.matches(it.packet)
        })
    }

    fn must_pass(&self, it: &Connection) -> bool {
        let is_alike = || {
            it.other.1.is_some_and(|other| {
                other.groups == it.at.groups && self.pool(other) == self.pool(it.at)
            })
        };
        self.rules(it).any(|rule| {
            let of_pool = self.pool(it.at).filter(|_| self.selects(rule, it.at)).map(|it| it.0);
            let Some(cluster) = of_pool.or_else(|| self.names(rule, it.at)) else { return false };
            rule.peers.iter().any(|peer| {
                if *peer == Peer::Holder { is_alike() } else { self.is_peer(*peer, cluster, it) }
            })
        })
    }

    /// A rule for all nodes, or with `allow_shared`, says that it may reach other machines too.
    fn may_open(&self, it: &Connection, group: &str) -> bool {
        self.rules(it).any(|rule| {
            let is_peer = |peer: &Peer| match peer {
                Peer::Holder => it.other.0.groups.contains(group),
                peer => {
                    self.declared.clusters.iter().any(|cluster| self.is_peer(*peer, cluster, it))
                }
            };
            (rule.is_cluster_wide()
                || rule.allow_shared
                || self.selects(rule, it.at)
                || self.names(rule, it.at).is_some())
                && rule.peers.iter().any(is_peer)
        })
    }

    fn has_run_out(&self, live: &crate::sim::Rule) -> bool {
        let mut expired = self
            .declared
            .rules
            .values()
            .filter(|it| it.expires.is_some_and(|time| time <= self.now));
        live.tags.values().any(|value| super::has_lapsed(value, self.now))
            || expired.any(|it| {
                Permission { peer: live.permission.peer.clone(), ..it.traffic.clone() }
                    == live.permission
            })
    }

    /// The cluster and pool of a node that this owner manages.
    fn pool(&self, interface: &Interface) -> Option<(&str, String)> {
        let pool = self.aws.instances.get(interface.instance.as_ref()?)?.pool()?;
        let is_managed = if pool.1.contains('/') {
            self.declared.every_kind
        } else {
            self.aws.clusters[pool.0].node_groups.contains_key(&pool.1)
        };
        (is_managed && self.declared.clusters.contains(&pool.0)).then_some(pool)
    }

    /// The cluster for which the rule names one of the interface's groups.
    fn names(&self, rule: &DeclaredRule, interface: &Interface) -> Option<&str> {
        let has_consent = || {
            self.aws.groups[DATABASE]
                .tags
                .contains_key(&format!("nodegate/allow/{}", self.declared.owner))
        };
        let mut clusters = self
            .declared
            .clusters
            .iter()
            .copied()
            .filter(|it| rule.cluster.is_none_or(|only| only == *it));
        clusters.find(|it| match rule.node_group {
            DATABASE => interface.groups.contains(DATABASE) && has_consent(),
            "cluster" => {
                self.aws.clusters[*it].security_group.iter().any(|id| interface.groups.contains(id))
            }
            _ => false,
        })
    }

    fn selects(&self, rule: &DeclaredRule, interface: &Interface) -> bool {
        self.pool(interface).is_some_and(|(cluster, name)| {
            let node_group = self.aws.clusters[cluster].node_groups.get(&name);
            rule.cluster.is_none_or(|it| it == cluster)
                && (rule.node_group == "all" || matches(rule.node_group, &name))
                && rule.except != Some(&name)
                && (!rule.labelled || node_group.is_some_and(|it| it.labels.contains_key(LABEL.0)))
        })
    }

    fn is_peer(&self, peer: Peer, cluster: &str, it: &Connection) -> bool {
        let (host, interface) = &it.other;
        match peer {
            Peer::Fixed(peer) => {
                self.aws.is_peer(&Permission::parse(&format!("ingress all {peer}")), host)
            }
            Peer::GroupNamed(name) => host
                .groups
                .iter()
                .any(|id| self.aws.groups.get(id).is_some_and(|it| it.name == name)),
            Peer::ClusterGroup => {
                self.aws.clusters[cluster].security_group.iter().any(|id| host.groups.contains(id))
            }
            Peer::NodeGroup(pattern) => interface
                .and_then(|it| self.pool(it))
                .is_some_and(|it| it.0 == cluster && matches(pattern, &it.1)),
            Peer::Holder => false,
        }
    }
}
