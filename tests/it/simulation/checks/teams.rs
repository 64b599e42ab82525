//! Connections as the rules that they stand for, and the promises about teams.

use ipnet::IpNet;
use nodegate::model::{ConnectionState, TeamName};
use nodegate::report::Report;

use super::super::connections::{Bounds, DeclaredConnection, End, TEAMS_CLUSTER};
use super::super::declared::{Declared, DeclaredRule, Peer, Source, matches};
use super::super::history::Command;
use super::super::pass::Pass;
use super::allowances::{self, World};
use super::machines::{self, Reader};
use super::{Verdict, claims, each, require, settled};
use crate::sim::kubernetes::{CONNECTIONS, DEFINITIONS};
use crate::sim::{Permission, Region, Rule, Tags};

/// What nodegate takes EC2's quota to be, and a team's limit, unless it is told otherwise.
const RULES_PER_GROUP: usize = 60;
const MAX_RULES: usize = 20;

/// The configuration with the rules of every connection that is read and is within bounds.
pub fn with_connection_rules(declared: &Declared, aws: &Region) -> Declared {
    let mut whole = declared.clone();
    let mut add = |name: &str, connection: &DeclaredConnection, template: &DeclaredRule| {
        for rule in halves(connection, template) {
            whole.rules.insert(format!("{:?} {name} {}", rule.source, rule.traffic), rule);
        }
    };
    for (name, connection) in &declared.connections {
        add(name, connection, &DeclaredRule { source: Source::Connections, ..Default::default() });
    }
    for (team, bounds) in declared.bounds() {
        let template = DeclaredRule {
            source: Source::Team(team.into()),
            cluster: Some(TEAMS_CLUSTER.into()),
            allow_shared: bounds.allow_shared,
            ..DeclaredRule::default()
        };
        for (name, connection) in connections_of(declared, aws, team) {
            if bounds.allow(&connection) {
                add(&name, &connection, &template);
            }
        }
    }
    whole
}

/// From its file unless that is broken, and from its namespace.
fn connections_of(
    declared: &Declared,
    aws: &Region,
    team: &str,
) -> Vec<(String, DeclaredConnection)> {
    let file = &declared.teams[team];
    let in_the_file = file.connections.clone().into_iter().filter(|_| !file.is_broken);
    let objects = aws.clusters.get(TEAMS_CLUSTER).filter(|_| declared.has_namespaces());
    let objects = objects.into_iter().flat_map(|it| it.kubernetes.all(CONNECTIONS));
    let resources = objects.filter(|it| it["metadata"]["namespace"] == team).map(|it| {
        let name = it["metadata"]["name"].as_str().unwrap();
        (format!("{team}/{name}"), DeclaredConnection::from_spec(&it["spec"]))
    });
    in_the_file.chain(resources).collect()
}

/// Egress at the sender and ingress at the receiver, unless that end is a network.
fn halves(connection: &DeclaredConnection, template: &DeclaredRule) -> Vec<DeclaredRule> {
    let DeclaredConnection { from, to, protocol, expires, .. } = connection;
    // A team's `all` gives it no right to shared groups.
    let pools = |pattern: &String| match template.source {
        Source::Team(_) if pattern == "all" => "*".into(),
        _ => pattern.clone(),
    };
    let half = |(direction, holder, other): (&str, &End, &End)| {
        let (node_group, security_group) = match holder {
            End::NodeGroup(pattern) => (Some(pools(pattern)), None),
            End::SecurityGroup(id) => (None, Some(id.clone())),
            End::CidrBlocks(_) => return None,
        };
        let peer = match other {
            End::NodeGroup(pattern) => Peer::NodeGroup(pools(pattern)),
            End::SecurityGroup(peer) | End::CidrBlocks([peer]) => Peer::Fixed(peer.clone()),
        };
        Some(DeclaredRule {
            node_group,
            security_group,
            traffic: format!("{direction} {protocol} {}", connection.port_range()),
            peers: vec![peer],
            expires: *expires,
            ..template.clone()
        })
    };
    [("egress", from, to), ("ingress", to, from)].into_iter().filter_map(half).collect()
}

impl Bounds {
    fn allow(&self, connection: &DeclaredConnection) -> bool {
        let allows_end = |end: &End| match end {
            End::NodeGroup(pattern) => self.node_groups.iter().any(|it| matches(it, pattern)),
            End::SecurityGroup(id) => self.security_groups.contains(id),
            End::CidrBlocks([network]) => self.has_network(network),
        };
        allows_end(&connection.from)
            && allows_end(&connection.to)
            && connection.ports.1 <= self.last_port
    }

    fn has_network(&self, peer: &str) -> bool {
        let mut networks = self.networks.iter().map(|it| it.parse::<IpNet>().unwrap());
        peer.parse::<IpNet>().is_ok_and(|peer| networks.any(|it| it.contains(&peer)))
    }

    fn has_ports_of(&self, permission: &Permission) -> bool {
        ["tcp", "udp"].contains(&&*permission.protocol)
            && (1..=permission.to).contains(&permission.from)
            && permission.to <= self.last_port
    }

    /// Whether the live rule is within them beyond doubt: a group that stands for a pool is that pool's alone.
    fn surely_cover(&self, reader: &Reader, group: &str, permission: &Permission) -> bool {
        let machines = machines::running_or_to_come(reader.aws, reader.declared);
        let is_a_pools = |group: &str| {
            let carriers = machines.iter().filter(|it| it.carries(group));
            let mut pools: Vec<_> =
                carriers.map(|it| reader.managed_pool(TEAMS_CLUSTER, it)).collect();
            pools.dedup();
            let [Some(pool)] = pools[..] else { return false };
            let node_group = reader.aws.clusters[TEAMS_CLUSTER].node_groups.get(pool);
            let is_named_for_it = |it: &crate::sim::Group| {
                it.tags.get("nodegate/node-group").is_some_and(|it| it == pool)
                    || node_group.is_some_and(|of| of.remote_access_group.as_ref() == Some(&it.id))
            };
            node_group.is_some_and(|it| it.status == "ACTIVE")
                && reader.aws.groups.get(group).is_some_and(is_named_for_it)
                && self.node_groups.iter().any(|it| matches(it, pool))
        };
        let is_listed = |id: &str| self.security_groups.iter().any(|it| it == id);
        let peer = &*permission.peer;
        self.has_ports_of(permission)
            && ((is_a_pools(group)
                && (is_a_pools(peer) || is_listed(peer) || self.has_network(peer)))
                || (is_listed(group) && is_a_pools(peer)))
    }
}

/// The team that a claim's key names, if the claim is this owner's.
fn team_claiming(declared: &Declared, key: &str) -> Option<String> {
    if let Source::Team(team) = declared.source_claiming(key)? { Some(team) } else { None }
}

/// Whether the team has a claim on the live rule, which only its own edit may end: the rule is within its bounds, and
/// no limit on their number is in the way.
pub fn is_entitled(reader: &Reader, team: &str, group: &str, live: &Rule) -> bool {
    let Reader { declared, now, .. } = *reader;
    let mut standing = claims::standing(live, now);
    standing.any(|(key, _)| team_claiming(declared, key).as_deref() == Some(team))
        && declared.bounds().any(|(name, bounds)| {
            name == team
                && bounds.max_rules.is_none()
                && bounds.surely_cover(reader, group, &live.permission)
        })
}

/// A team that cannot be read keeps its rules. `only` is the one claim that ends, unless the rule is revoked.
pub fn end_of_claims(pass: &Pass, world: &World, id: &str, only: Option<&str>) -> Verdict {
    let Ok((group, rule)) = claims::find_rule(world.aws, id) else { return Ok(Vec::new()) };
    let declared = &*pass.declared;
    let reader = Reader { aws: world.aws, declared, now: world.now };
    let keys = claims::standing(rule, world.now)
        .map(|(key, _)| key)
        .filter(|key| only.is_none_or(|only| only == *key));
    let teams = keys.filter_map(|key| team_claiming(declared, key));
    each(teams.filter(|_| pass.command == Command::Converge), |team| {
        require!(
            !is_unread(declared, world.aws, &team) || !is_entitled(&reader, &team, &group.id, rule),
            "teams: {team} cannot be read, and loses `{}` on {}",
            rule.permission,
            group.id
        );
        let is_allowed = declared
            .bounds()
            .any(|(name, bounds)| name == team && bounds.has_ports_of(&rule.permission));
        Ok(vec![if is_allowed {
            "a team's rule is closed"
        } else {
            "tighter bounds close a team's rule"
        }])
    })
}

fn is_unread(declared: &Declared, aws: &Region, team: &str) -> bool {
    let is_defined = aws
        .clusters
        .get(TEAMS_CLUSTER)
        .is_some_and(|it| it.kubernetes.all(DEFINITIONS).next().is_some());
    declared.teams.get(team).is_some_and(|it| it.is_broken)
        || (declared.has_namespaces() && !is_defined)
}

/// A team's new rules keep it within `max_rules`. They leave the reserve free, unless the platform claims them too.
/// `key` is one of their `all_claims`.
pub fn add(
    pass: &Pass,
    world: &World,
    group: &str,
    new: &[&Permission],
    key: &str,
    all_claims: &Tags,
) -> Verdict {
    let Some(team) = team_claiming(&pass.declared, key) else { return Ok(Vec::new()) };
    let bounds = pass.declared.bounds().find(|(name, _)| *name == team);
    let (_, bounds) = bounds.ok_or(format!("teams: there is no team {team}"))?;
    let live = world.aws.groups.get(group).into_iter().flat_map(|it| &it.rules);
    let live: Vec<_> = live.filter(|it| !new.contains(&&it.permission)).collect();
    let is_the_teams = |rule: &&&Rule| claims::standing(rule, world.now).any(|(it, _)| it == key);
    let count = live.iter().filter(is_the_teams).count() + new.len();
    require!(
        count <= bounds.max_rules.unwrap_or(MAX_RULES),
        "teams: {team} would have {count} rules on {group}"
    );
    if all_claims.keys().any(|key| team_claiming(&pass.declared, key).is_none()) {
        return Ok(Vec::new());
    }
    let known =
        live.iter().filter(|it| !allowances::came_from_another_cluster(pass, it, TEAMS_CLUSTER));
    let all = known.map(|it| &it.permission).chain(new.iter().copied());
    let same_way: Vec<_> = all.filter(|it| it.egress == new[0].egress).collect();
    for family in (0..2).filter(|family| new.iter().any(|it| world.aws.weights(it)[*family] > 0)) {
        let used: usize = same_way.iter().map(|it| world.aws.weights(it)[family]).sum();
        require!(
            used + pass.declared.settings.reserve.unwrap_or(0) <= RULES_PER_GROUP,
            "teams: {team} takes slot {used} of {group}, which is in the reserve"
        );
    }
    Ok(vec!["a team's rule is added"])
}

/// At the end, a connection that is called ready passes, and nothing out of bounds is kept for a team's sake.
/// `reader` has the connections' rules.
pub fn the_end(reader: &Reader, report: &Report) -> Verdict {
    let states = report
        .clusters()
        .filter(|it| it.name.as_str() == TEAMS_CLUSTER)
        .filter_map(|it| it.state.as_ref());
    let ready =
        states.flat_map(|it| it.connections.iter()).filter(|it| it.state == ConnectionState::Ready);
    let cases = each(ready, |connection| {
        let source = connection.team.map_or(Source::Connections, |it| Source::Team(it.to_string()));
        let mut declared = reader.declared.clone();
        let prefix = format!("{source:?} {} ", connection.name);
        declared.rules.retain(|name, _| name.starts_with(&prefix));
        require!(
            !declared.rules.is_empty(),
            "teams: {prefix}is out of bounds, and is called ready"
        );
        declared.settings.with_staging = false;
        settled::each_blocked(&Reader { declared: &declared, ..*reader }, |blocked, _| {
            Err(format!("teams: {prefix}is called ready, and {blocked} does not pass"))
        })?;
        Ok(vec!["a connection is ready at the end"])
    })?;
    for finding in &report.findings.held {
        let mut bounds = reader.declared.bounds();
        let bounds = bounds.find(|(name, _)| finding.team == TeamName::new(name));
        let kept = finding.permissions.iter().filter(|_| {
            finding.message.starts_with("keeping") && finding.message.contains(" of team `")
        });
        for permission in kept.map(|it| super::super::cloud::plain_permission(&it.permission)) {
            require!(
                bounds.is_some_and(|(_, it)| it.has_ports_of(&permission)),
                "teams: `{permission}` is out of bounds, and is kept"
            );
        }
    }
    Ok(cases)
}
