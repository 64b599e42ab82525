//! `plan --flows`.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::harness::{Nodegate, Output};
use crate::sim::flow_logs::{self, gzip};
use crate::sim::{Sim, VPC};

const LOCKDOWN: &str = include_str!("../../../config/egress-lockdown.yaml");
pub const FIELDS: &str = "interface-id srcaddr dstaddr srcport dstport protocol action";

/// The lockdown is planned on `web` and `db`, which have a node each.
pub struct Site {
    pub sim: Sim,
    pub nodegate: Nodegate,
    nodes: [String; 2],
    pub web: String,
}

impl Site {
    pub fn new() -> Self {
        let sim = Sim::start();
        let (web, nodes) = sim.with(|aws| {
            aws.ipv6_vpcs.insert(VPC.into());
            aws.add_cluster("prod");
            let [web, _] = ["web", "db"].map(|name| aws.add_own_group_node_group("prod", name));
            (web, ["web", "db"].map(|name| aws.add_node("prod", name)))
        });
        let both = LOCKDOWN
            .replace("cidr_blocks: $apis", "cidr_blocks: $apis\n    ipv6_cidr_blocks: '::/0'");
        Self { nodegate: Nodegate::new(&sim).config(&both), sim, nodes, web }
    }

    /// `ENI`, `I` and `WEB` stand for the interface, instance and address of `web`'s node; `WEB6` for its
    /// IPv6 address; `DB` and `DBENI` for `db`'s.
    pub fn spell(&self, log: &str) -> String {
        let [web, db] =
            self.sim.with(|aws| self.nodes.each_ref().map(|it| aws.primary(it).clone()));
        let word = |word| match word {
            "ENI" => &web.id,
            "I" => &self.nodes[0],
            "WEB" => &web.addresses[0],
            "WEB6" => &web.addresses[1],
            "DBENI" => &db.id,
            "DB" => &db.addresses[0],
            other => other,
        };
        log.lines()
            .map(|line| line.split_whitespace().map(word).collect::<Vec<_>>().join(" ") + "\n")
            .collect()
    }

    pub fn config(&self) -> String {
        std::fs::read_to_string(self.nodegate.folder().join("nodegate.yaml")).unwrap()
    }

    pub fn replay_bytes(&self, log: impl AsRef<[u8]>) -> Output {
        self.nodegate.write("flows.log", log);
        self.nodegate.run_json(&["plan", "--flows", "flows.log"])
    }

    pub fn replay(&self, log: &str) -> Output {
        self.replay_bytes(self.spell(log))
    }
}

pub fn blocked(output: &Output) -> Vec<String> {
    let line = |it: &Value| {
        ["node_groups", "type", "protocol", "port", "peer", "connections", "certainty"]
            .map(|key| it[key].to_string())
            .join(" ")
            .replace(['"', '[', ']'], "")
    };
    let mut all: Vec<_> =
        output.json()["flows"]["blocked"].as_array().unwrap().iter().map(line).collect();
    all.sort();
    all
}

#[test]
fn a_lockdown_from_start_to_end() {
    let site = Site::new();
    let (days, connections) =
        site.sim.with(|aws| flow_logs::week(aws, [&site.nodes[0], &site.nodes[1]]));
    for (day, text) in (1..).zip(days) {
        site.nodegate.write(
            &format!("logs/AWSLogs/111111111111/vpcflowlogs/us-east-1/2026/12/{day:02}/a.log.gz"),
            gzip(&text),
        );
    }
    let plan = site.nodegate.run(&["plan", "--flows", "logs"]).exits(1).stdout;
    assert_snapshot!("flows_lockdown", plan[plan.find("Effect on traffic").unwrap()..]);
    site.nodegate
        .run(&["plan", "--flows", "logs", "-o", "markdown"])
        .exits(1)
        .says("#### Flow logs")
        .says("198.51.100.25/32");
    let rules: String =
        plan.split_inclusive('\n').filter(|line| line.starts_with("  keep-")).collect();
    site.nodegate.set_config(&site.config().replace("\nrules:\n", &format!("\nrules:\n{rules}")));
    site.nodegate
        .run(&["plan", "--flows", "logs"])
        .success()
        .says("blocks none of their connections");
    assert_eq!(site.sim.writes().len(), 0);
    site.nodegate.run(&["--once"]).success();
    site.sim.with(|aws| {
        assert!(connections.iter().all(|it| aws.passes(&it.from, &it.to, it.packet)));
        assert!(!aws.passes(&connections[0].from, &connections[0].to, ("tcp", 26)));
    });
}

#[test]
fn replies_and_rejected_flows_are_no_connections_and_a_guess_says_so() {
    let site = Site::new();
    site.sim.with(|aws| {
        ["ingress tcp 30080 0.0.0.0/0", "ingress icmp -1/-1 0.0.0.0/0"]
            .map(|it| _ = aws.add_rule(&site.web, it))
    });
    let output = site.replay(&format!(
        "{FIELDS}
  ENI WEB 198.51.100.1 40001 25 6 ACCEPT
  ENI WEB 198.51.100.1 40001 25 6 ACCEPT
  ENI 198.51.100.1 WEB 25 40001 6 ACCEPT
  ENI 198.51.100.1 WEB 25 40002 6 ACCEPT
  ENI WEB 198.51.100.2 40001 26 6 REJECT
  ENI WEB 198.51.100.3 30080 5000 6 ACCEPT
  ENI WEB 198.51.100.3 0 0 1 ACCEPT
  ENI WEB 198.51.100.4 2000 50051 6 ACCEPT
  ENI WEB 198.51.100.5 700 2049 6 ACCEPT
  ENI WEB 198.51.100.6 40001 123 17 ACCEPT
  ENI WEB 198.51.100.7 0 0 50 ACCEPT
  ENI WEB DB 40001 5432 6 ACCEPT
  ENI WEB6 2001:db8:ffff::9 40001 25 6 ACCEPT"
    ));
    assert_eq!(
        blocked(&output),
        [
            "web egress 50 null 198.51.100.7 1 likely",
            "web egress tcp 2049 198.51.100.5 1 likely",
            "web egress tcp 25 198.51.100.1 2 likely",
            "web egress tcp 25 2001:db8:ffff::9 1 likely",
            "web egress tcp 50051 198.51.100.4 1 likely",
            "web egress udp 123 198.51.100.6 1 likely",
        ]
    );
    // The record of port 30080, and the ICMP one, may also be of what the node began.
    assert_eq!(output.json()["flows"]["unclear"].as_array().unwrap().len(), 2);
    assert_eq!(output.exits(1).codes("errors"), ["traffic_in_use", "flows_unclear"]);
}

#[test]
fn a_syn_settles_who_began_whichever_record_comes_first() {
    let site = Site::new();
    site.sim.with(|aws| _ = aws.add_rule(&site.web, "ingress all 198.51.100.0/24"));
    let mut lines = [
        "ENI WEB 198.51.100.1 9000 2000 6 ACCEPT 0",
        "ENI 198.51.100.1 WEB 2000 9000 6 ACCEPT 2",
        "ENI WEB 198.51.100.2 2000 9000 6 ACCEPT 0",
        "ENI 198.51.100.2 WEB 9000 2000 6 ACCEPT 18",
    ];
    for _ in 0..2 {
        assert_eq!(
            blocked(&site.replay(&format!("{FIELDS} tcp-flags\n{}", lines.join("\n")))),
            ["web egress tcp 9000 198.51.100.2 1 certain"]
        );
        lines.reverse();
    }
}

#[test]
fn logs_are_read_as_they_are_delivered() {
    let site = Site::new();
    let default = site.spell(
        "2 111111111111 ENI WEB 198.51.100.1 40001 25 6 1 40 1796083200 1796083260 ACCEPT OK
  2 111111111111 ENI - - - - - - - 1796083200 1796083260 - NODATA
  2 111111111111 ENI - - - - - - - 1796083200 1796083260 - SKIPDATA
  2 111111111111 eni-0gone WEB 198.51.100.2 40001 25 6 1 40 1796083200 1796083260 ACCEPT OK",
    );
    // A pod's traffic, on an interface that its node has since given back.
    let custom = site.spell("action flow-direction pkt-dstaddr dstport protocol instance-id pkt-srcaddr srcport dstaddr srcaddr interface-id
  ACCEPT egress 198.51.100.1 25 6 I 10.0.77.7 40001 198.51.100.1 10.0.77.1 eni-0old");
    let gateway = "version resource-type tgw-id srcaddr dstaddr srcport dstport protocol log-status\n6 TransitGateway tgw-1 10.9.9.9 10.8.8.8 1 2 6 OK\n";
    let text = [&default, &custom, gateway].concat();
    let utf16: Vec<u8> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for log in [
        [&default, &custom, gateway].map(gzip).concat(),
        format!("\u{feff}{}", text.replace('\n', "\r\n\r\n").replace(' ', "\t")).into(),
        text.trim().into(),
        utf16,
    ] {
        let output = site.replay_bytes(log);
        assert_eq!(blocked(&output), ["web egress tcp 25 198.51.100.1 2 likely"]);
        let flows = &output.json()["flows"];
        assert_eq!(
            json!(["records", "unattributed", "skipped", "unreadable"].map(|key| &flows[key])),
            json!([6, 2, 1, 0])
        );
        assert_eq!(flows["blocked"][0]["last_seen"], "2026-12-01T00:01:00Z");
        assert_eq!(output.codes("warnings"), ["no_flows", "flows_incomplete", "flows_incomplete"]);
    }
}

#[test]
fn what_cannot_be_read_or_attributed_is_never_a_clean_verdict() {
    let site = Site::new();
    let good =
        site.spell(&format!("{FIELDS}\n{}", "ENI WEB 192.0.2.1 40001 443 6 ACCEPT\n".repeat(50)));
    site.replay_bytes(&good).success();
    let packed = gzip(&good);
    for (log, cause) in [
        (packed[..packed.len() - 9].to_vec(), "flows.log is cut off"),
        (
            good[..good.len() - 3].into(),
            "flows.log, line 51: `ACCE` is not a valid action, so the file seems to be cut off",
        ),
        (
            good.replacen("443", "https", 3).into(),
            "flows.log, line 2: `https` is not a valid dstport (and 2 more in that file)",
        ),
        (
            good.replacen(" 6 ", " ", 1).into(),
            "flows.log, line 2: it has 6 fields, and the format has 7",
        ),
        (good.replace("dstport", "bytes").into(), "flows.log: its header lacks dstport"),
        (good.replace(' ', "|").into(), "flows.log: line 1 is neither a header"),
        (b"PAR1\x15\x04".into(), "flows.log: it is Parquet"),
        (Vec::new(), "flows.log: it is empty"),
        (good.replace("eni-", "eni-9").into(), "none of the 50 records shows accepted traffic"),
        (good.replace("ACCEPT", "REJECT").into(), "none of the 50 records shows accepted traffic"),
    ] {
        site.replay_bytes(log).exits(1).says(cause);
    }
    site.nodegate.run(&["plan", "--flows", "flows.log"]).exits(1).says("No verdict");
    site.nodegate.run(&["plan", "--flows", "absent"]).exits(1).says("absent");
}

#[test]
fn a_cut_is_laid_at_the_end_that_makes_it_and_a_crowd_gets_no_rule() {
    let site = Site::new();
    site.sim.with(|aws| {
        let cluster = aws.cluster("prod").security_group.clone().unwrap();
        aws.remove_rule(&cluster, &format!("ingress all {cluster}"));
        aws.add_rule(&site.web, "ingress tcp 80 0.0.0.0/0").tag("nodegate/platform/prod", "1");
    });
    site.nodegate.set_config(
        "owner: platform\nclusters: prod\nrules: {}\nlimits: {protect_lifelines: false}\n",
    );
    let crowd: String = (0..100)
        .map(|n| format!("ENI 198.51.100.{n} WEB 40001 80 6 ACCEPT\n"))
        .collect::<Vec<_>>()
        .concat();
    let output = site.replay(&format!(
        "{FIELDS}\nENI DB WEB 40001 80 6 ACCEPT\nDBENI DB WEB 40001 80 6 ACCEPT\n{crowd}"
    ));
    assert_eq!(
        blocked(&output),
        ["web ingress tcp 80 198.51.100.0/25 100 likely", "web ingress tcp 80 db 1 likely"]
    );
    let rules = output.json()["flows"]["rules"].clone();
    assert_eq!(rules.as_array().unwrap().len(), 1);
    assert!(
        rules[0].as_str().unwrap().ends_with(
            "{node_group: web, cluster: prod, type: ingress, protocol: tcp, ports: 80, source_node_group: db}"
        ),
        "{rules}"
    );
}
