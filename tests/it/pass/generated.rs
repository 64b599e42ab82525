//! Generated configurations against generated live states.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{CLAIM, Scene};

const NODE_GROUPS: [&str; 3] = ["a", "b", "c"];

/// As the simulator writes it, then two ways to declare it.
const TRAFFIC: [[&str; 3]; 6] = [
    ["tcp 22", "protocol: tcp, ports: 22", "protocol: '6', from_port: '22', to_port: 22"],
    ["tcp 20-80", "protocol: tcp, ports: [20-80]", "to_port: 80, from_port: 20, protocol: ' TCP'"],
    ["udp 0-65535", "protocol: udp, ports: all", "protocol: 17, from_port: 0, to_port: 65535"],
    ["all", "protocol: all", "protocol: -1, from_port: 0, to_port: 0"],
    ["50", "protocol: 50", "protocol: ['50'], from_port: all, to_port: all"],
    ["udp 53", "protocol: udp, ports: 53", "protocol: [UDP, 17], ports: ['53', 53-53]"],
];
const PEERS: [[&str; 3]; 4] = [
    ["10.0.0.0/8", "cidr_blocks: 10.0.0.0/8", "cidr_blocks: [$private]"],
    ["192.0.2.7/32", "cidr_blocks: [192.0.2.7/32]", "cidr_blocks: 192.0.2.7, prefix_list_ids: []"],
    [
        "2001:db8::/32",
        "ipv6_cidr_blocks: '2001:db8::/32'",
        "ipv6_cidr_blocks: ['2001:0DB8:0:0::/32']",
    ],
    [
        "sg-12345",
        "source_security_group_id: sg-12345",
        "source_security_group_name: app, self: null",
    ],
];

#[derive(Clone, Debug)]
struct Permission {
    direction: &'static str,
    traffic: [&'static str; 3],
    peer: [&'static str; 3],
}

impl Permission {
    fn live(&self) -> String {
        format!("{} {} {}", self.direction, self.traffic[0], self.peer[0])
    }
}

fn permission() -> impl Strategy<Value = Permission> {
    let parts = (select(&["ingress", "egress"][..]), select(&TRAFFIC[..]), select(&PEERS[..]));
    parts.prop_map(|(direction, traffic, peer)| Permission { direction, traffic, peer })
}

/// A rule's node group, permission and description.
type Declared = (&'static str, Permission, &'static str);

fn yaml(rules: &[Declared], spelling: usize) -> Vec<String> {
    let line = |(n, (node_group, permission, description)): (usize, &Declared)| {
        let Permission { direction, traffic, peer } = permission;
        let (traffic, peer) = (traffic[spelling], peer[spelling]);
        match spelling {
            1 => format!(
                "r{n}: {{node_group: {node_group}, type: {direction}, {traffic}, {peer}, description: {description}}}"
            ),
            _ => format!(
                "'r{n}': {{description: '{description}', {peer}, {traffic}, type: {}, node_group: [{node_group}]}}",
                direction.to_uppercase()
            ),
        }
    };
    let mut lines: Vec<_> = rules.iter().enumerate().map(line).collect();
    if spelling == 2 {
        lines.reverse();
    }
    lines
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 100,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_pass_does_what_was_planned_however_it_is_spelt_and_spares_other_peoples_rules(
        rules in vec((select(&["all", "a", "b", "c"][..]), permission(), select(&["one", "two"][..])), 0..12),
        live in vec((0..3_usize, permission(), select(&["", CLAIM, "nodegate/data/prod"][..])), 0..40),
    ) {
        let scene = Scene::new();
        let groups = NODE_GROUPS.map(|name| scene.aws(|aws| aws.add_remote_access_node_group("prod", name)));
        scene.edit(|aws| {
            aws.add_group_with_id("sg-12345", "app");
            for (n, permission, claim) in &live {
                if !aws.rules(&groups[*n]).contains(&permission.live()) {
                    let rule = aws.add_rule(&groups[*n], &permission.live()).describe("one");
                    rule.tags.extend((!claim.is_empty()).then(|| ((*claim).into(), "1".into())));
                }
            }
        });
        let others = |group: &str| {
            let rules = scene.aws(|aws| aws.group(group).rules.clone());
            let others = rules.into_iter().filter(|it| it.tags.keys().any(|key| key != CLAIM) || it.tags.is_empty());
            others.map(|mut it| (it.tags.remove(CLAIM), (it.permission.to_string(), it.id, it.description, it.tags)).1).collect::<BTreeSet<_>>()
        };
        let before = groups.each_ref().map(|group| others(group));

        let settings = "sets: {private: 10.0.0.0/8}\nlimits: {max_revokes: 60}";
        scene.declare_with(settings, &yaml(&rules, 2));
        let respelt = scene.nodegate.run_json(&["plan"]).success().json();
        scene.declare_with(settings, &yaml(&rules, 1));
        prop_assert_eq!(&scene.apply(&[]).success().json()["changes"], &respelt["changes"]);
        scene.nodegate.run(&["plan", "--detailed-exitcode"]).success();

        for ((name, group), before) in NODE_GROUPS.iter().zip(&groups).zip(before) {
            prop_assert_eq!(&others(group), &before);
            let declared = rules.iter().filter(|rule| ["all", name].contains(&rule.0)).map(|rule| rule.1.live());
            let expected: BTreeSet<_> = declared.chain(before.into_iter().map(|rule| rule.0)).collect();
            prop_assert_eq!(scene.sim.rules(group), expected.into_iter().collect::<Vec<_>>());
        }
    }
}
