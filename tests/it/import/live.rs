use std::collections::BTreeSet;

use fastrand::Rng;

use super::{assert_reports, rules};
use crate::harness::Nodegate;
use crate::sim::{ACCOUNT, Call, Fault, REGION, Region, Sim};

const SSH: &str = "ingress tcp 22 10.60.192.0/28";

#[test]
fn rules_of_eks_and_controllers_stay_out_and_a_rule_of_every_node_group_is_one_rule() {
    let sim = Sim::start();
    sim.with(|aws| {
        let shared = aws.add_cluster("prod");
        let [db, web] = ["db", "web"].map(|name| aws.add_remote_access_node_group("prod", name));
        for group in [&db, &web] {
            aws.add_rule(group, SSH).describe("SSH");
            aws.add_rule(group, &format!("ingress udp 8125 {web}"));
        }
        aws.add_rule(&db, &format!("ingress tcp 5432 {shared}"));
        aws.add_rule(&db, &format!("ingress all {db}"));
        aws.add_rule(&web, "ingress tcp 80 10.0.0.0/8")
            .describe("elbv2.k8s.aws/targetGroupBinding=shared");
        aws.add_rule(&shared, "ingress tcp 443 192.0.2.0/24");
    });
    let output = Nodegate::new(&sim).run(&["import", "--live", "--cluster", "pr*"]).success();
    assert_eq!(
        rules(&output),
        [
            "ingress-all-traffic: ingress all traffic <> self @ db",
            "ingress-tcp-443: ingress tcp 443 <> 192.0.2.0/24 @ group:cluster",
            "ingress-tcp-5432: ingress tcp 5432 <> cluster @ db",
            "ingress-udp-8125: ingress udp 8125 <> nodes:web @ all",
            "ssh: ingress tcp 22 <> 10.60.192.0/28 @ all",
        ]
    );
    output.says("clusters: [prod]");
    assert!(sim.writes().is_empty());
}

#[test]
fn a_configuration_gives_the_regions_and_tags_and_namesakes_keep_their_own_rules() {
    let sim = Sim::start();
    for (region, rule) in [(REGION, SSH), ("eu-west-1", "egress 50 ::/0")] {
        sim.with_at(ACCOUNT, region, |aws| {
            aws.add_cluster("prod");
            let group = aws.add_group("nodes");
            aws.group(&group).tag("pool", "db");
            aws.add_template_node_group("prod", "db", &[&group]);
            aws.add_rule(&group, rule);
        });
    }
    let config = "{owner: net, clusters: prod, regions: [us-east-1, eu-west-1], discovery: {tags: [pool]}, rules: {}}";
    let nodegate = Nodegate::new(&sim).config(config);
    let output =
        nodegate.run(&["import", "--live", "-c", "nodegate.yaml"]).success().says("owner: net\n");
    assert_eq!(
        rules(&output),
        [
            "egress-protocol-50: egress protocol 50 <> ::/0 @ all in prod in eu-west-1",
            "ingress-tcp-22: ingress tcp 22 <> 10.60.192.0/28 @ all in prod in us-east-1",
        ]
    );
}

#[test]
fn a_cluster_that_cannot_be_read_or_found_is_an_error_and_no_empty_configuration() {
    let sim = Sim::start();
    sim.with(|aws| {
        aws.add_cluster("prod");
        aws.add_remote_access_node_group("prod", "db");
    });
    let nodegate = Nodegate::new(&sim);
    let run = |cluster| nodegate.run(&["import", "--live", "--cluster", cluster]);
    assert!(rules(&run("prod").success()).is_empty());
    assert_eq!(run("prd").exits(1).stdout, "");
    assert_eq!(run("test-*").exits(1).says("clusters exist: prod").stdout, "");
    sim.inject(Fault::on("ec2:DescribeSecurityGroupRules").error("UnauthorizedOperation"));
    assert_eq!(run("prod").exits(1).says("DescribeSecurityGroupRules").stdout, "");
}

/// A cluster's name, and for each node group the groups on which nodegate keeps its rules.
type Seats = (String, Vec<Vec<String>>);

fn random_cluster(aws: &mut Region, rng: &mut Rng, cluster: &str, outsider: &str) -> Seats {
    let cluster_group = aws.add_cluster(cluster);
    let mut tagged = |name: &str, key: &str, value: &str| {
        let id = aws.add_group(&format!("{cluster}-{name}"));
        aws.group(&id).tag(key, value);
        id
    };
    let shared = tagged("nodes", "nodegate/cluster", cluster);
    let pair = ["one", "two"].map(|name| tagged(name, "nodegate/node-group", "db"));
    let mut seats = Vec::new();
    for name in &["db", "web", "all", "007"][..rng.usize(1..=4)] {
        seats.push(match rng.u8(..5) {
            0 => vec![aws.add_remote_access_node_group(cluster, name)],
            1 => vec![aws.add_own_group_node_group(cluster, name)],
            2 if *name == "db" => {
                aws.add_template_node_group(cluster, name, &[&pair[0], &pair[1]]);
                pair.to_vec()
            }
            2 | 3 => {
                aws.add_template_node_group(cluster, name, &[&shared, outsider]);
                vec![shared.clone()]
            }
            _ => {
                aws.add_node_group(cluster, name);
                vec![cluster_group.clone()]
            }
        });
    }
    let groups: BTreeSet<&String> = seats.iter().flatten().chain([&cluster_group]).collect();
    let mut peers = vec!["10.0.0.0/8", "2001:db8::/32", "self", outsider];
    peers.extend(groups.iter().map(|id| id.as_str()));
    for _ in 0..rng.usize(..12) {
        let direction = rng.choice(["ingress", "egress"]).unwrap();
        let traffic = ["tcp 53", "udp 53", "tcp 8000-8099", "icmp 8/-1", "icmp -1/-1", "50", "all"];
        let (traffic, peer) = (rng.choice(traffic).unwrap(), *rng.choice(&peers).unwrap());
        let (description, everywhere) = (rng.choice(["a", "b: #1"]).unwrap(), rng.bool());
        for group in groups.iter().filter(|_| everywhere || rng.bool()) {
            let rule =
                format!("{direction} {traffic} {}", if peer == "self" { group } else { peer });
            if !aws.rules(group).contains(&rule) {
                aws.add_rule(group, &rule).describe(description);
            }
        }
    }
    (cluster.into(), seats)
}

#[test]
fn whatever_is_live_the_result_adds_and_removes_nothing_and_adopts_it_all() {
    let seeds = std::env::var("IMPORT_SEEDS").map_or(8, |seeds| seeds.parse().unwrap());
    let mut checked = 0;
    for seed in 0..seeds {
        println!("seed {seed}");
        let (sim, mut rng) = (Sim::start(), Rng::with_seed(seed));
        let clusters = sim.with(|aws| {
            let outsider = aws.add_group("company");
            aws.add_rule(&outsider, SSH);
            ["a", "b", "c"].map(|name| random_cluster(aws, &mut rng, name, &outsider))
        });
        let nodegate = Nodegate::new(&sim);
        let output =
            nodegate.run(&["import", "--live", "--cluster", "*", "--owner", "team"]).success();
        nodegate.set_config(&output.stdout);
        nodegate.run(&["--once"]).success();
        let writes = sim.writes();
        // On the cluster security group, an `all` rule and one for that group can be the same
        // permission, which has one description.
        let cluster_groups: Vec<_> = sim.with(|aws| {
            aws.groups
                .values()
                .filter(|it| it.name.starts_with("eks-cluster-sg"))
                .map(|it| it.id.clone())
                .collect()
        });
        let is_upkeep = |call: &Call| {
            call.action == "ec2:CreateTags"
                || call.action.contains("Descriptions")
                    && cluster_groups.iter().any(|it| call.mentions(it))
        };
        assert!(writes.iter().all(is_upkeep), "{writes:?}\n{output}");

        for (cluster, seats) in clusters {
            let claims = ["", "group/"].map(|source| format!("nodegate/team/{source}{cluster}"));
            for seat in seats {
                let held: Vec<_> = sim
                    .with(|aws| seat.iter().flat_map(|id| aws.group(id).rules.clone()).collect());
                let is_planted = |text: &String| text == "a" || text == "b: #1";
                for rule in
                    held.iter().filter(|rule| rule.description.as_ref().is_some_and(is_planted))
                {
                    let mut copies = held.iter().filter(|it| it.permission == rule.permission);
                    assert!(
                        copies.any(|it| claims.iter().any(|key| it.tags.contains_key(key))),
                        "{rule:?}\n{output}"
                    );
                    checked += 1;
                }
            }
        }
    }
    assert!(checked > seeds, "only {checked} rules were planted");
}

#[test]
fn every_kind_of_pool_is_covered_the_makers_rules_stay_out_and_the_result_outlasts_a_replacement() {
    const OLD: &str = "web-20260102030405060700000012";
    let sim = Sim::start();
    let (layout, own) = sim.with(|aws| {
        let layout = aws.add_module_cluster("prod");
        for rule in &mut aws.group(&layout.nodes).rules {
            let words = match rule.permission.from {
                _ if rule.permission.egress => "Allow all egress".into(),
                53 => "Node to node CoreDNS".into(),
                443 => "Cluster API to node groups".into(),
                10250 => "Cluster API to node kubelets".into(),
                1025 => "Node to node ingress on ephemeral ports".into(),
                port => format!("Cluster API to node {port}/tcp webhook"),
            };
            rule.description = Some(words);
        }
        let (own, gpu) =
            (aws.add_pool_group("prod", OLD), aws.add_pool_group("prod", "karpenter/gpu"));
        aws.add_template_node_group("prod", OLD, &[&layout.nodes, &own]);
        aws.add_template_node_group("prod", "web-big", &[&layout.nodes]);
        aws.add_karpenter_node("prod", "gpu", &[&layout.nodes, &gpu]);
        for group in [&layout.nodes, &own, &gpu] {
            aws.add_rule(group, &format!("ingress tcp 15017 {}", layout.control_plane));
        }
        aws.add_rule(&own, "ingress tcp 80 10.0.0.0/8");
        aws.add_rule(&gpu, &format!("ingress tcp 9400 {own}"));
        aws.add_rule(&layout.cluster, "ingress tcp 443 192.0.2.0/24");
        (layout, own)
    });
    let nodegate = Nodegate::new(&sim);
    let output = nodegate.run(&["import", "--live", "--cluster", "prod"]).success();
    assert_eq!(
        rules(&output),
        [
            "ingress-tcp-15017: ingress tcp 15017 <> the control plane @ all",
            "ingress-tcp-443: ingress tcp 443 <> 192.0.2.0/24 @ group:cluster",
            "ingress-tcp-80: ingress tcp 80 <> 10.0.0.0/8 @ web-20*",
            "ingress-tcp-9400: ingress tcp 9400 <> nodes:web-20* @ karpenter/gpu",
        ]
    );
    let (_messages, yaml) = output.stdout.split_once("\nowner:").unwrap();
    assert!(!yaml.contains("sg-") && sim.has(&own, "ingress tcp 80 10.0.0.0/8"));
    assert_reports(
        &output,
        &format!(
            "10 rules on {} are not imported, because each is built into Terraform's EKS module",
            layout.nodes
        ),
    );
    nodegate.set_config(&output.stdout);
    let successor = sim.with(|aws| {
        let name = "web-20270102030405060700000001";
        let group = aws.add_pool_group("prod", name);
        aws.add_template_node_group("prod", name, &[&layout.nodes, &group]);
        group
    });
    nodegate.run(&["--once"]).success();
    assert!(sim.has(&successor, "ingress tcp 80 10.0.0.0/8"));
}

#[test]
fn eksctls_rules_stay_out() {
    let sim = Sim::start();
    sim.with(|aws| {
        let layout = aws.add_eksctl_cluster("prod");
        aws.add_self_managed_node("prod", "old", &[&layout.nodes]);
        for (group, peer, words) in [
            (&layout.nodes, &layout.nodes, "nodes to communicate with each other"),
            (
                &layout.nodes,
                &layout.cluster,
                "managed and unmanaged nodes to communicate with each other",
            ),
            (&layout.cluster, &layout.nodes, "unmanaged nodes to communicate with control plane"),
        ] {
            aws.rule(group, &format!("ingress all {peer}"))
                .describe(&format!("Allow {words} (all ports)"));
        }
        aws.add_rule(&layout.nodes, SSH);
    });
    let output = Nodegate::new(&sim).run(&["import", "--live", "--cluster", "prod"]).success();
    assert_eq!(rules(&output), ["ingress-tcp-22: ingress tcp 22 <> 10.60.192.0/28 @ all"]);
    output.says("nodes: all").says("built into eksctl");
}

#[test]
fn what_closes_by_itself_still_does_and_an_outside_group_keeps_the_owners_rules() {
    const CLAIM: &str = "nodegate/platform/prod";
    let sim = Sim::start();
    let orders = sim.with(|aws| {
        aws.add_cluster("prod");
        let (db, orders) =
            (aws.add_remote_access_node_group("prod", "db"), aws.add_group("orders"));
        aws.add_rule(&db, SSH).tag(CLAIM, "until:2099-01-01T00:00:00Z");
        aws.add_rule(&db, "ingress tcp 3389 192.0.2.7/32").tag(CLAIM, "grant:2099-01-01T00:00:00Z");
        aws.group(&orders).tag("nodegate/allow/platform", "true");
        aws.add_rule(&orders, &format!("ingress tcp 5432 {db}")).tag(CLAIM, "1");
        aws.add_rule(&orders, "ingress tcp 5432 192.0.2.0/24");
        orders
    });
    let import = ["import", "--live", "--cluster", "prod", "--owner", "platform"];
    let output = Nodegate::new(&sim)
        .run(&import)
        .success()
        .says("expires: 2099-01-01T00:00:00Z")
        .says("is a grant");
    assert_eq!(
        rules(&output),
        [
            "ingress-tcp-22: ingress tcp 22 <> 10.60.192.0/28 @ all".into(),
            format!("ingress-tcp-5432: ingress tcp 5432 <> nodes:db @ group:{orders}"),
        ]
    );
}
