//! The connections that teams ask for in one cluster.

use std::sync::Arc;

use crate::config::{self, Connection, OutOfBounds, Pattern, Rule, Team};
use crate::model::{Code, ConnectionResource, Origin, TeamName, Traffic};
use crate::place::Situation;

/// One connection, from a team's file or from a resource.
pub struct Request {
    /// `None` for a resource in a namespace that no team has.
    pub team: Option<TeamName>,
    pub name: Arc<str>,
    pub origin: Origin,
    /// Its position among the cluster's resources, if it is one.
    pub resource: Option<usize>,
    /// `None` if it is not valid.
    pub connection: Option<Connection>,
    /// Its ports, if at least those can be read.
    pub traffic: Option<Vec<Traffic>>,
    /// Empty if it has expired.
    pub rules: Result<Vec<Rule>, Refusal>,
}

/// Why nothing is opened for a connection.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub code: Code,
    pub because: String,
    pub fix: String,
}

/// Those from files come first, and then the resources, the oldest first.
pub fn gather(situation: Situation<'_>) -> Vec<Request> {
    let Situation { config, snapshot, .. } = situation;
    if !snapshot.cluster.is_described() {
        return Vec::new();
    }
    let teams: Vec<_> = config.teams_in(&snapshot.cluster.name).collect();
    let mut requests = Vec::new();
    for team in &teams {
        // One that names a cluster beyond the team's may apply nowhere, and must still be refused somewhere.
        let is_for_here = |it: &&Connection| {
            situation.applies_here(&it.scope)
                || !it.scope.clusters.iter().all(|cluster| team.clusters.covers(cluster))
        };
        let connections = team.files.connections.iter().filter(is_for_here);
        requests.extend(connections.map(|it| Request::of(situation, team, it.clone())));
    }
    let mut counts = vec![0; teams.len()];
    let resources = situation.connection_resources().into_iter().flat_map(|it| &it.list);
    for (position, resource) in resources.enumerate() {
        let team = teams.iter().position(|it| it.namespaces.contains(&resource.name.namespace));
        let request = match team {
            Some(index) => {
                counts[index] += 1;
                from_resource(situation, teams[index], resource, counts[index])
            }
            None if is_another_owners(situation, resource) => continue,
            None => Request::refused(None, resource, no_team(resource)),
        };
        requests.push(Request { resource: Some(position), ..request });
    }
    requests
}

/// A resource without a team is left to the owner that wrote its status, or two owners would overwrite each other on
/// every pass. One without a status is this owner's to refuse only if some team here has namespaces.
fn is_another_owners(situation: Situation<'_>, resource: &ConnectionResource) -> bool {
    let owner = &resource.status.owner;
    owner != situation.config.owner.as_str()
        && !(owner.is_empty() && situation.config.has_namespaces())
}

fn no_team(resource: &ConnectionResource) -> Refusal {
    Refusal {
        code: Code::OutOfBounds,
        because: format!("no team has the namespace `{}` in this cluster", resource.name.namespace),
        fix: "ask the platform team to add it to a team's `namespaces`".into(),
    }
}

/// `number` counts the team's resources up to this one.
fn from_resource(
    situation: Situation<'_>,
    team: &Team,
    resource: &ConnectionResource,
    number: usize,
) -> Request {
    let refused = |code, because, fix: &str| {
        Request::refused(Some(team.name), resource, Refusal { code, because, fix: fix.into() })
    };
    let spec = match &resource.spec {
        Ok(spec) => spec,
        Err(error) => {
            let fix = "correct it; `kubectl explain connection.spec` lists the fields";
            return refused(Code::ConfigInvalid, format!("it is not valid: {error}"), fix);
        }
    };
    let refused_on_its_ports = |code, because, fix: &str| Request {
        traffic: config::traffic_of_resource(spec).ok(),
        ..refused(code, because, fix)
    };
    if number > Team::MAX_CONNECTIONS {
        let because = format!("the team has more than {} resources", Team::MAX_CONNECTIONS);
        return refused_on_its_ports(Code::OutOfBounds, because, "delete some");
    }
    let (name, sets) = (resource.name.to_string(), &situation.config.sets);
    match config::connection_from_resource(&name, &origin_of(resource), spec, sets) {
        Ok(connection) => Request::of(situation, team, connection),
        Err(error) => {
            let error = error.finding(Code::ConfigInvalid);
            let because = format!("it is not valid: {}", error.message);
            refused_on_its_ports(error.code, because, error.fix.as_deref().unwrap_or("correct it"))
        }
    }
}

fn origin_of(resource: &ConnectionResource) -> Origin {
    Origin { file: format!("Connection {}", resource.name).into(), line: 0 }
}

impl Request {
    fn of(situation: Situation<'_>, team: &Team, connection: Connection) -> Self {
        let rules = if connection.has_expired(situation.now) {
            Ok(Vec::new())
        } else {
            team.rules_of(&connection).map_err(Refusal::from)
        };
        Self {
            team: Some(team.name),
            name: connection.name.clone(),
            origin: connection.origin.clone(),
            resource: None,
            traffic: Some(connection.traffic.clone()),
            connection: Some(connection),
            rules,
        }
    }

    fn refused(team: Option<TeamName>, resource: &ConnectionResource, refusal: Refusal) -> Self {
        Self {
            team,
            name: resource.name.to_string().into(),
            origin: origin_of(resource),
            resource: None,
            connection: None,
            traffic: None,
            rules: Err(refusal),
        }
    }

    /// The names and globs in its rules that match no pool here.
    pub fn unmatched<'r>(&'r self, situation: Situation<'_>) -> Vec<&'r Pattern> {
        let entries = self.rules.iter().flatten().flat_map(|rule| rule.scope.node_groups.iter());
        entries.filter(|entry| !situation.has_a_pool_for(entry)).collect()
    }
}

impl From<OutOfBounds> for Refusal {
    fn from(OutOfBounds { because, fix }: OutOfBounds) -> Self {
        Self { code: Code::OutOfBounds, because, fix }
    }
}
