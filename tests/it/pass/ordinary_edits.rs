//! A year in the life of a file, on each layout. A guard that holds ordinary edits gets switched off, so
//! the few steps that are held are listed here, each with why that is fair.

use std::collections::BTreeMap;
use std::thread;

use super::layouts::{LAYOUTS, build};
use super::{Scene, approval, rule};
use crate::sim::Region;

/// Held only where some nodes share no group with the others, or have no rule for each other. There the wide
/// rule has become the one way from node to kubelet, which a metrics server may have come to rely on.
const KUBELETS: (&str, &str, [&str; 4]) = (
    "narrow that to its subnet",
    "lifeline_loss",
    ["templates", "module", "karpenter", "custom-networking"],
);

/// Each step that is stopped on every layout, the codes of its holds, and why.
const HELD: [(&str, &str, &str); 4] = [
    (
        "drop 12 of 15 partners at once",
        "mass_removal",
        "Twelve addresses lose their access, as they would if the list had been cut off by mistake.",
    ),
    ("delete the rule with all 15", "mass_removal", "The same, for a whole rule."),
    (
        "retire blue, while a rule still names it",
        "",
        "The file names a node group that no longer exists. That is an error, and nothing is held.",
    ),
    (
        "point a rule at a glob before its first node group",
        "selects_nothing",
        "It cannot be told from a typo, and the old rule is in use.",
    ),
];

struct Life {
    scene: Scene,
    settings: String,
    /// By name: the selector, the traffic and the other keys.
    rules: BTreeMap<&'static str, [String; 3]>,
    steps: usize,
    stopped: Vec<(&'static str, String)>,
}

impl Life {
    fn set(
        &mut self,
        name: &'static str,
        node_group: &str,
        traffic: &str,
        rest: &str,
    ) -> &mut Self {
        self.rules.insert(name, [node_group, traffic, rest].map(Into::into));
        self
    }

    /// A rule for all nodes, on networks.
    fn allow(&mut self, name: &'static str, traffic: &str, networks: &str) -> &mut Self {
        self.set(name, "all", traffic, &format!("cidr_blocks: {networks}"))
    }

    fn drop(&mut self, name: &str) -> &mut Self {
        self.rules.remove(name).unwrap();
        self
    }

    fn rename(&mut self, old: &str, new: &'static str) -> &mut Self {
        let rule = self.rules.remove(old).unwrap();
        self.rules.insert(new, rule);
        self
    }

    fn settings(&mut self, settings: &str) -> &mut Self {
        self.settings = settings.into();
        self
    }

    fn aws<T>(&mut self, change: impl FnOnce(&mut Region) -> T) -> &mut Self {
        self.scene.aws(change);
        self
    }

    /// Makes a pass, and notes it if it does not succeed. What is held is then approved.
    fn step(&mut self, step: &'static str) {
        let line = |(name, [node_group, traffic, rest]): (&&str, &[String; 3])| {
            rule(name, node_group, traffic, rest)
        };
        let rules: Vec<_> = self.rules.iter().map(line).collect();
        let settings = format!("clusters: ['*']\ndiscovery: {{nodes: all}}\n{}", self.settings);
        self.scene.declare_with(&settings, &rules);
        self.steps += 1;
        let pass = self.scene.once();
        if pass.code != Some(0) {
            let mut codes = pass.codes("held");
            codes.dedup();
            let is_expected = step == KUBELETS.0 || HELD.iter().any(|(name, ..)| *name == step);
            assert!(is_expected, "{step}\n{pass}");
            if !codes.is_empty() {
                self.scene.nodegate.run(&["--once", "--approve", &approval(&pass)]).success();
            }
            self.stopped.push((step, codes.join(" ")));
        }
    }
}

fn addresses(count: u8) -> String {
    format!("{:?}", (1..=count).map(|n| format!("192.0.2.{n}")).collect::<Vec<_>>())
}

fn add_pool(aws: &mut Region, name: &str) {
    aws.add_remote_access_node_group("prod", name);
    aws.add_node("prod", name);
}

fn delete_pool(aws: &mut Region, name: &str) {
    for node in aws.nodes("prod", name) {
        aws.end_node(&node);
    }
    aws.delete_node_group("prod", name).unwrap();
}

fn networks_and_ports(life: &mut Life) {
    life.allow("https", "ingress tcp 443", "10.60.0.0/16").step("open HTTPS");
    life.allow("https", "ingress tcp 443", "10.0.0.0/8").step("widen it to take in the VPC");
    life.allow("https", "ingress tcp 443", "10.0.0.0/16").step("narrow it to the VPC");
    life.allow("https", "ingress tcp 443", "[10.0.0.0/16, 10.61.0.0/16]").step("add a network");
    life.allow("https", "ingress tcp 443", "10.61.0.0/16").step("take the VPC out");
    life.allow("https", "ingress tcp 443", "10.62.0.0/16").step("swap the network");
    life.rename("https", "web").step("rename the rule");
    life.allow("web", "ingress tcp 443", "10.62.0.0/16, description: shop").step("describe it");
    life.allow("web", "ingress tcp 80,443", "10.62.0.0/16").step("add a port");
    life.allow("web", "ingress tcp 80-443", "10.62.0.0/16").step("make the ports a range");
    life.allow("web", "ingress tcp 80", "10.62.0.0/16")
        .allow("tls", "ingress tcp 443", "10.62.0.0/16")
        .step("split the rule");
    life.drop("tls").allow("web", "ingress tcp 80,443", "10.62.0.0/16").step("merge the rules");
    life.allow("dns", "ingress tcp 53", "10.70.0.0/24").step("let an office resolve names");
    life.allow("dns", "ingress udp 53", "10.70.0.0/24").step("change the protocol");
    life.drop("dns").step("drop DNS for the office");
    life.allow("scrape", "ingress tcp 10250", "10.0.0.0/8").step("open the kubelets to monitoring");
    life.allow("scrape", "ingress tcp 10250", "10.80.0.0/24").step(KUBELETS.0);
    life.drop("scrape").step("retire the monitoring");
    life.set("six", "all", "ingress tcp 8080", "ipv6_cidr_blocks: 2001:db8::/48").step("add IPv6");
    life.set("six", "all", "ingress tcp 8080", "ipv6_cidr_blocks: 2001:db8::/32").step("widen it");
    life.drop("six").step("drop IPv6");
}

fn long_lists(life: &mut Life) {
    let list = life.scene.aws(|aws| aws.add_prefix_list("partners", 3, &["192.0.2.0/27"]));
    let (port, fifteen) = ("ingress tcp 8443", addresses(15));
    life.allow("partners", port, &fifteen).step("admit 15 partners");
    life.rename("partners", "vendors").step("rename that rule");
    life.allow("vendors", port, "192.0.2.0/24").step("replace them with their network");
    life.allow("vendors", port, &fifteen).step("go back to the addresses");
    life.set("vendors", "all", port, &format!("prefix_list_ids: {list}"))
        .step("move them to a prefix list");
    life.allow("vendors", port, &fifteen).step("leave the prefix list");
    life.allow("vendors", "ingress tcp 8400-8500", &fifteen).step("widen the ports of all 15");
    life.allow("vendors", "ingress tcp 8400-8500", &addresses(3)).step(HELD[0].0);
    life.allow("vendors", "ingress tcp 8400-8500", &addresses(2)).step("drop one more");
    life.allow("vendors", port, &fifteen).step("admit all again on one port");
    life.drop("vendors").step(HELD[1].0);
    let ports = (9000..9012).map(|port| port.to_string()).collect::<Vec<_>>().join(",");
    life.allow("apps", &format!("ingress tcp {ports}"), "10.90.0.0/16").step("open 12 ports");
    life.allow("apps", "ingress tcp 9000-9011", "10.90.0.0/16").step("merge them into a range");
    life.drop("apps").step("close the range");
}

fn egress_and_dates(life: &mut Life) {
    life.allow("mail", "egress tcp 587", "10.0.0.0/8").step("allow mail out");
    life.allow("mail", "egress tcp 587", "10.25.0.0/16").step("narrow it");
    life.drop("mail").step("drop the only declared egress");
    life.allow("ntp", "egress udp 123", "10.0.0.0/8, expires: 2099-01-01")
        .step("allow NTP for a time");
    life.allow("ntp", "egress udp 123", "10.0.0.0/8, expires: 2020-01-01").step("end it early");
    life.drop("ntp").step("tidy it away");
    let audit = |end| format!("192.0.2.7{end}");
    life.allow("audit", "ingress tcp 10250", &audit(", expires: 2098-01-01"))
        .step("let an auditor in");
    life.allow("audit", "ingress tcp 10250", &audit(", expires: 2099-01-01")).step("extend that");
    life.allow("audit", "ingress tcp 10250", &audit("")).step("make it permanent");
    life.allow("audit", "ingress tcp 10250", &audit(", expires: 2020-01-01")).step("end it");
    life.drop("audit").step("tidy that away");
}

fn node_groups(life: &mut Life) {
    let (app, from) = ("ingress tcp 7000", format!("cidr_blocks: {}", addresses(12)));
    life.aws(|aws| add_pool(aws, "app-blue")).step("add blue");
    life.set("app", "app-blue", app, &from).step("give it 12 rules");
    life.aws(|aws| add_pool(aws, "app-green"))
        .set("app", "[app-blue, app-green]", app, &from)
        .step("add green");
    life.aws(|aws| delete_pool(aws, "app-blue")).step(HELD[2].0);
    life.set("app", "app-green", app, &from).step("take blue out of the file");
    life.set("app", "'app-*'", app, &from).step("select by a glob");
    life.aws(|aws| add_pool(aws, "app-20260101")).step("add a node group with a generated name");
    life.aws(|aws| delete_pool(aws, "app-green")).step("retire green");
    life.aws(|aws| aws.add_node("prod", "app-20260101")).step("scale up");
    life.aws(|aws| _ = aws.node_group("prod", "app-20260101").label("tier", "app"))
        .set("app", "all", app, &format!("{from}, labels: {{tier: app}}"))
        .step("select by a label");
    life.aws(|aws| delete_pool(aws, "app-20260101"))
        .step("delete the last node group with that label");
    life.drop("app").step("drop its rule");

    life.set("ssh", "admin", "ingress tcp 22", "cidr_blocks: 10.9.0.0/16")
        .step("open SSH on one node group");
    life.settings("exclusive: {ingress: true, node_group: admin}")
        .step("close SSH from the internet");
    life.aws(|aws| {
        let admin = aws.node_group("prod", "admin").remote_access_group.clone().unwrap();
        aws.add_rule(&admin, "ingress tcp 10250 0.0.0.0/0");
    })
    .step("someone opens the kubelets to the internet");
    life.settings("").step("leave exclusive mode");
    life.set("ssh", "'ops-*'", "ingress tcp 22", "cidr_blocks: 10.9.0.0/16").step(HELD[3].0);
    life.aws(|aws| add_pool(aws, "ops-1")).step("add that node group");
    life.set("ssh", "'ops-*'", "ingress tcp 22", "source_node_group: admin")
        .step("admit a node group in place of a network");
    life.drop("ssh").step("close SSH");
}

fn clusters(life: &mut Life) {
    life.aws(|aws| (aws.add_cluster("old"), aws.add_remote_access_node_group("old", "web")))
        .step("add a cluster");
    life.allow("legacy", "ingress tcp 7100", &format!("{}, cluster: old", addresses(12)))
        .step("give it 12 rules");
    life.aws(|aws| aws.delete_node_group("old", "web").unwrap()).step("delete its node group");
    life.aws(|aws| aws.cluster("old").status = "DELETING".into()).drop("legacy").step("retire it");
    life.aws(|aws| aws.clusters.remove("old")).step("it is gone");
    life.drop("web").step("drop the last rule");
}

#[test]
fn of_over_seventy_ordinary_steps_on_each_layout_only_those_listed_are_stopped() {
    let live = |layout| {
        let (scene, settings) = (build(layout), String::new());
        let mut life =
            Life { scene, settings, rules: BTreeMap::new(), steps: 0, stopped: Vec::new() };
        for part in [networks_and_ports, long_lists, egress_and_dates, node_groups, clusters] {
            part(&mut life);
        }
        let here = KUBELETS.2.contains(&layout).then_some((KUBELETS.0, KUBELETS.1));
        let expected = here.into_iter().chain(HELD.map(|(step, codes, _)| (step, codes)));
        assert_eq!(
            life.stopped,
            expected.map(|(step, codes)| (step, codes.into())).collect::<Vec<_>>()
        );
        assert!(life.steps > 70, "{}", life.steps);
    };
    thread::scope(|scope| {
        for layout in LAYOUTS {
            thread::Builder::new()
                .name(layout.into())
                .spawn_scoped(scope, move || live(layout))
                .unwrap();
        }
    });
}
