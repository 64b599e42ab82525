//! Teams' files and resources reach the daemon without its timer, and stop nothing else.

use super::{Daemon, NEVER, SSH, config, world};
use crate::harness::Nodegate;
use crate::sim::Sim;
use crate::sim::kubernetes::{CONNECTIONS, Kubernetes};

const BOUNDS: &str =
    "clusters: prod, node_groups: default, networks: 203.0.113.0/24, ports: 8000-8999";
const FILE: &str = "teams/payments/connections.yaml";

fn in_a_file(port: u16) -> String {
    format!(
        "connections: {{a: {{from: {{cidr_blocks: 203.0.113.9}}, to: {{node_group: default}}, ports: {port}}}}}"
    )
}

fn as_a_resource(port: u16) -> String {
    format!("{{from: {{cidrBlocks: [203.0.113.9]}}, to: {{nodeGroup: default}}, ports: [{port}]}}")
}

fn is_open(sim: &Sim, group: &str, port: u16) -> bool {
    sim.has(group, &format!("ingress tcp {port} 203.0.113.9/32"))
}

fn with_files(sim: &Sim, interval: &str) -> Nodegate {
    let teams = format!("{interval}\nteams: {{payments: {{files: teams/payments, {BOUNDS}}}}}");
    let nodegate = Nodegate::new(sim).config(&config(&teams, &[22]));
    nodegate.write(FILE, in_a_file(8000));
    nodegate
}

#[test]
fn it_follows_a_teams_files_in_that_teams_clusters_only_and_counts_what_is_refused() {
    let (sim, group) = world();
    sim.with(|aws| {
        _ = (aws.add_cluster("prod-2"), aws.add_own_group_node_group("prod-2", "default"));
    });
    let nodegate = with_files(&sim, NEVER);
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_metric("nodegate_connections_ready team=\"payments\"", Some(1));
    daemon.wait_for_log("first pass done");

    sim.take_calls();
    nodegate.write(FILE, in_a_file(8001));
    daemon.wait_until("the edit is made", || {
        is_open(&sim, &group, 8001) && !is_open(&sim, &group, 8000)
    });
    assert!(!sim.calls().iter().any(|call| call.param("cluster") == Some("prod-2")));

    nodegate.write(FILE, "connections:");
    daemon.wait_for_metric("nodegate_team_files_valid team=\"payments\"", Some(0));
    assert_eq!(daemon.metric("nodegate_config_valid"), Some(1));
    daemon.wait_until("it has judged the broken file", || {
        !daemon.history("removal_in_doubt").is_empty()
    });
    assert!(is_open(&sim, &group, 8001));

    nodegate.write(FILE, in_a_file(22));
    daemon.wait_for_metric("nodegate_connections_refused team=\"payments\"", Some(1));
    assert_eq!(daemon.metric("nodegate_passes_total result=\"error\""), Some(0));
    assert_eq!(daemon.events("message", "configuration reloaded").len(), 0);
}

#[test]
fn a_team_that_never_stops_writing_delays_no_edit_of_the_platforms() {
    let (sim, group) = world();
    let nodegate = with_files(&sim, NEVER);
    let daemon = Daemon::start(&nodegate, &[]);
    daemon
        .wait_until("both rules are there", || sim.has(&group, SSH) && is_open(&sim, &group, 8000));
    let text = std::fs::read_to_string(nodegate.folder().join("nodegate.yaml")).unwrap();
    nodegate.set_config(&text.replace("ports: 22", "ports: 23"));
    let mut edits = 0;
    daemon.wait_until("the platform's old rule has gone", || {
        edits += 1;
        nodegate.write(FILE, format!("connections: {{}} # {edits}"));
        !sim.has(&group, SSH)
    });
    assert!(is_open(&sim, &group, 8000), "a file that has not settled is not acted on");
    daemon.wait_until("the team's edit is made", || !is_open(&sim, &group, 8000));
}

#[test]
fn it_follows_resources_and_waits_for_those_that_went_with_their_definition() {
    let (sim, group) = world();
    let edit = |work: &dyn Fn(&mut Kubernetes)| sim.with(|aws| work(aws.kubernetes("prod")));
    let teams = format!(
        "{NEVER}\nkubernetes: {{}}\nteams: {{payments: {{namespaces: payments, {BOUNDS}}}}}"
    );
    let nodegate = Nodegate::new(&sim).config(&config(&teams, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_log("nodegate crd");

    let connect = |key: &str, port| {
        edit(&|cluster| cluster.connect(key, &as_a_resource(port)));
        daemon.wait_until("it is ready", || {
            sim.with(|aws| aws.kubernetes("prod").conditions(key)) == ["Ready=True Ready"]
        });
        assert!(is_open(&sim, &group, port));
    };
    edit(&Kubernetes::define_connections);
    connect("payments/a", 8000);
    connect("payments/b", 8001);

    edit(&Kubernetes::begin_undefining_connections);
    daemon.wait_for_log("is being deleted");
    edit(&Kubernetes::undefine_connections);
    edit(&Kubernetes::define_connections);
    daemon.wait_for_log("payments/a, payments/b may yet be applied again");
    connect("payments/a", 8000);
    assert!(is_open(&sim, &group, 8001));
    connect("payments/b", 8001);
    edit(&|cluster| cluster.delete(CONNECTIONS, "payments/b"));
    daemon.wait_until("it has closed", || !is_open(&sim, &group, 8001));
    assert!(is_open(&sim, &group, 8000));
}
