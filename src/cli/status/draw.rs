//! The result of `status` as text.

use anstyle::Style;
use jiff::{SignedDuration, Timestamp};

use crate::cli::render::table::{self, Row, Table, paragraph};
use crate::cli::render::{self, BOLD, DIM, GREEN, RED, Tense, YELLOW};
use crate::model::text::{count, list};
use crate::model::{Code, ConnectionReport, ConnectionState};
use crate::report::status::{
    Cluster, Expiry, Group, NamedGroup, NodeGroup, NotChecked, Overview, State,
};
use crate::report::webhooks::{Webhook, WebhookState};
use crate::report::{Grant, Report};
use crate::topology::Found;

const PLAIN: Style = Style::new();
/// A rule that expires within this time is highlighted, because it may expire before anyone runs
/// `status` again.
const SOON: SignedDuration = SignedDuration::from_hours(24);

pub fn overview(overview: &Overview, report: &Report, now: Timestamp) -> String {
    let mut out = String::new();
    for cluster in &overview.clusters {
        if overview.team.is_some() && cluster.node_groups.is_some() {
            heading(&mut out, cluster);
            paragraph(&mut out, DIM, 2, &count(cluster.connections.len(), "connection"));
            connections(&mut out, &cluster.connections);
        } else {
            self::cluster(&mut out, cluster);
        }
    }
    if !overview.expiring.is_empty() {
        paragraph(&mut out, BOLD, 0, "Rules that expire");
        let rows: Vec<_> = overview.expiring.iter().map(|rule| expiry(rule, now)).collect();
        table::all(&mut out, &rows);
    }
    if !overview.grants.is_empty() {
        paragraph(&mut out, BOLD, 0, "Grants");
        let rows: Vec<_> =
            overview.grants.iter().map(|grant| grant_row(overview, grant, now)).collect();
        table::all(&mut out, &rows);
    }
    out += &render::findings(&overview.findings, None);

    let all = overview.node_groups().count();
    let has_warning = |code| overview.findings.warnings.iter().any(|warning| warning.code == code);
    let verdict =
        match overview.node_groups().filter(|node_group| !node_group.is_as_declared()).count() {
            _ if overview.as_declared && has_warning(Code::WebhookBlocked) => {
                "The rules are in place, but a webhook is blocked.".into()
            }
            _ if overview.as_declared && has_warning(Code::OtherEndBlocks) => {
                "The rules are in place, but the other end blocks some.".into()
            }
            _ if overview.as_declared
                && overview.clusters.iter().any(|cluster| !cluster.not_checked.is_empty()) =>
            {
                "All that could be checked is as declared.".into()
            }
            _ if overview.as_declared => "All is as declared.".into(),
            0 if !report.changed() && report.findings.held.is_empty() => {
                "Not known to be as declared.".into()
            }
            0 => "Not as declared.".into(),
            differing => format!("Not as declared: {differing} of {}.", count(all, "node group")),
        };
    paragraph(&mut out, BOLD, 0, &format!("{verdict} {}", render::summary(report, Tense::Planned)));
    if report.changed() {
        paragraph(&mut out, DIM, 0, "`nodegate plan` shows each change.");
    }
    out
}

fn heading(out: &mut String, cluster: &Cluster) {
    let group = cluster.group.as_ref().map(|id| format!(", cluster group {id}"));
    let heading = vec![
        (BOLD, cluster.name.to_string()),
        (DIM, format!("{} {}{}", cluster.account, cluster.region, group.unwrap_or_default())),
        (YELLOW, if cluster.paused { "paused".into() } else { String::new() }),
    ];
    Table::fitting(0, [&heading]).draw(out, &heading);
}

pub fn cluster(out: &mut String, cluster: &Cluster) {
    heading(out, cluster);
    let rows = match cluster.node_groups.as_deref() {
        None => vec![vec![(RED, "could not be read".into())]],
        Some([]) if !cluster.selected => {
            vec![vec![(YELLOW, "not in `clusters`, so its node groups were not read".into())]]
        }
        Some([]) => vec![vec![(DIM, "no node groups".into())]],
        Some(node_groups) => {
            let titles = ["NODE GROUP", "STATE", "RULES", "ROOM", "RULES ON EACH GROUP"];
            let titles = titles.map(|title| (DIM, title.into())).into();
            std::iter::once(titles).chain(node_groups.iter().map(node_group)).collect()
        }
    };
    table::all(out, &rows);
    for NotChecked { rule, lacks } in &cluster.not_checked {
        paragraph(
            out,
            YELLOW,
            2,
            &format!(
                "not checked: rule `{rule}` is for {lacks}, which matches no node group that gets rules here"
            ),
        );
    }
    if !cluster.not_checked.is_empty() {
        out.push('\n');
    }
    if !cluster.security_groups.is_empty() {
        let titles = ["SECURITY GROUP", "KIND", "RULES", "ROOM", "ID"]
            .map(|title| (DIM, title.into()))
            .into();
        table::all(
            out,
            &std::iter::once(titles)
                .chain(cluster.security_groups.iter().map(named_group))
                .collect::<Vec<_>>(),
        );
    }
    if let Some(webhooks @ [_, ..]) = cluster.webhooks.as_deref() {
        let titles = ["WEBHOOK SERVICE", "STATE", "PORTS", "CALLED FOR"]
            .map(|title| (DIM, title.into()))
            .into();
        table::all(
            out,
            &std::iter::once(titles).chain(webhooks.iter().map(webhook)).collect::<Vec<_>>(),
        );
    }
    connections(out, &cluster.connections);
}

fn connections(out: &mut String, connections: &[ConnectionReport]) {
    let row = |connection: &ConnectionReport| {
        let style = match connection.state {
            ConnectionState::Ready => GREEN,
            ConnectionState::Pending | ConnectionState::Expired => YELLOW,
            ConnectionState::Held => RED,
        };
        vec![
            (PLAIN, connection.name.to_string()),
            (PLAIN, connection.team.map_or("-".into(), |team| team.to_string())),
            (style, connection.state.as_str().into()),
            (PLAIN, connection.traffic.clone().unwrap_or("-".into())),
        ]
    };
    if !connections.is_empty() {
        let titles =
            ["CONNECTION", "TEAM", "STATE", "TRAFFIC"].map(|title| (DIM, title.into())).into();
        table::all(
            out,
            &std::iter::once(titles).chain(connections.iter().map(row)).collect::<Vec<_>>(),
        );
    }
}

fn webhook(Webhook { service, objects, ports, state }: &Webhook) -> Row {
    let (style, state) = match state {
        WebhookState::Open => (GREEN, "open"),
        WebhookState::Blocked => (RED, "blocked"),
        WebhookState::Unknown => (YELLOW, "unknown"),
    };
    let ports = if ports.is_empty() { "-".into() } else { list(ports, 4) };
    vec![(PLAIN, service.clone()), (style, state.into()), (PLAIN, ports), (DIM, list(objects, 2))]
}

fn named_group(NamedGroup { id, name, kind, in_place, missing, room }: &NamedGroup) -> Row {
    vec![
        (PLAIN, name.clone()),
        (PLAIN, kind.to_string()),
        (if *missing > 0 { YELLOW } else { PLAIN }, format!("{in_place}/{}", in_place + missing)),
        (if *room == 0 { RED } else { PLAIN }, room.to_string()),
        (PLAIN, id.to_string()),
    ]
}

fn node_group(node_group: &NodeGroup) -> Row {
    let NodeGroup { name, state, in_place, missing, room, security_groups, .. } = node_group;
    let (style, state) = match state {
        State::Ok => (GREEN, "ok"),
        State::Pending => (YELLOW, "pending"),
        State::Partial => (YELLOW, "partial"),
        State::Creating => (YELLOW, "creating"),
        State::Deleting => (DIM, "deleting"),
        State::Paused => (YELLOW, "paused"),
        State::Held => (RED, "held"),
        State::Error => (RED, "error"),
    };
    vec![
        (PLAIN, name.to_string()),
        (style, state.into()),
        (if *missing > 0 { YELLOW } else { PLAIN }, format!("{in_place}/{}", in_place + missing)),
        (
            if *room == Some(0) { RED } else { PLAIN },
            room.map_or("-".into(), |room| room.to_string()),
        ),
        (PLAIN, groups(security_groups)),
    ]
}

/// Lists a node group's security groups. The cluster security group's id is left out, because the
/// cluster's heading already has it.
fn groups(groups: &[Group]) -> String {
    let each = groups.iter().map(|Group { carried, declared }| match carried.found {
        Some(Found::ClusterSecurityGroup) => format!("cluster: {declared}"),
        _ => format!("{} ({}): {declared}", carried.id, carried.how()),
    });
    if groups.is_empty() { "no group is known".into() } else { each.collect::<Vec<_>>().join(", ") }
}

fn expiry(expiry: &Expiry, now: Timestamp) -> Row {
    vec![
        (PLAIN, expiry.rule.to_string()),
        time_left(expiry.expires, now),
        (PLAIN, expiry.expires.strftime("%F %R UTC").to_string()),
        (DIM, expiry.origin.to_string()),
    ]
}

fn grant_row(overview: &Overview, grant: &Grant, now: Timestamp) -> Row {
    let who =
        if overview.clusters.iter().any(|cluster| cluster.group.as_ref() == Some(&grant.group)) {
            "cluster group".into()
        } else if grant.node_groups.is_empty() {
            grant.group.to_string()
        } else {
            list(&grant.node_groups, 3)
        };
    let reason = grant.reason.as_deref().unwrap_or("no reason recorded");
    let by = grant.caller.as_ref().map(|caller| format!(", by {caller}")).unwrap_or_default();
    let same_name = overview.clusters.iter().filter(|cluster| cluster.name == grant.cluster);
    let cluster = if same_name.count() > 1 {
        format!("{} ({} {})", grant.cluster, grant.account, grant.region)
    } else {
        grant.cluster.to_string()
    };
    vec![
        (PLAIN, format!("{cluster}: {who}")),
        (PLAIN, grant.permission.to_string()),
        time_left(grant.expires, now),
        (DIM, format!("{}: {reason}{by}", grant.owner)),
    ]
}

fn time_left(end: Timestamp, now: Timestamp) -> (Style, String) {
    match end.duration_since(now) {
        left if !left.is_positive() => (RED, "expired, still in place".into()),
        left => (if left <= SOON { YELLOW } else { PLAIN }, format!("in {}", roughly(left))),
    }
}

/// Rounded down, so that it never promises more time than is left.
fn roughly(time: SignedDuration) -> String {
    let minutes = usize::try_from(time.as_mins()).unwrap_or_default();
    match (minutes, minutes / 60) {
        (0, _) => "under a minute".into(),
        (_, 0..2) => count(minutes, "minute"),
        (_, hours @ ..48) => count(hours, "hour"),
        (_, hours) => count(hours / 24, "day"),
    }
}
