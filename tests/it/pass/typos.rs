//! A name that matches nothing opens nothing and removes nothing, however many regions there are.

use super::{Scene, actions, rule, tcp};
use crate::sim::{ACCOUNT, Fault};

const NET: &str = "10.1.0.0/16";
const SSH: &str = "ingress tcp 22 10.1.0.0/16";
const REGIONS: [&str; 2] = ["regions: us-east-1", "regions: [us-east-1, eu-west-1]"];

/// `prod` with the pools `pci-eu`, `web_1` and `karpenter/pci`, and a second region. Gives their groups.
fn fleet() -> (Scene, [String; 3]) {
    let scene = Scene::new();
    let groups = scene.aws(|aws| {
        let [pci, web] = ["pci-eu", "web_1"].map(|it| aws.add_own_group_node_group("prod", it));
        aws.node_group("prod", "pci-eu").label("tier", "cards");
        let karpenter = aws.add_pool_group("prod", "karpenter/pci");
        aws.add_karpenter_node("prod", "pci", &[&karpenter, &scene.shared]);
        [pci, web, karpenter]
    });
    scene.sim.with_at(ACCOUNT, "eu-west-1", |aws| aws.add_cluster("prod-far"));
    (scene, groups)
}

fn declare(scene: &Scene, regions: &str, settings: &str, rules: &[String]) {
    let settings = format!("clusters: ['p*']\ndiscovery: {{nodes: all}}\n{regions}\n{settings}");
    scene.declare_with(&settings, rules);
}

#[test]
fn a_misspelt_name_that_was_to_keep_a_port_closed_keeps_it_closed() {
    let policy = |selector| format!("policies: {{no-ssh: {{{selector}, ports: 22, deny: true}}}}");
    // The settings, the rule's `except`, and which of the three pools get the rule.
    let typos = [
        ("paused: [prd]".into(), "[]", [false; 3]),
        ("paused: ['prd*']".into(), "[]", [false; 3]),
        (String::new(), "pcj-eu", [false; 3]),
        (String::new(), "'pic-*'", [false, true, true]),
        (String::new(), "pci", [false; 3]),
        (String::new(), "karpenter/pic", [false, true, false]),
        (policy("cluster: prd"), "[]", [false; 3]),
        (policy("node_group: pcj-eu"), "[]", [false, true, true]),
        (policy("node_group: 'pic-*'"), "[]", [false, true, true]),
        (policy("labels: {tier: crads}"), "[]", [false, true, true]),
    ];
    for regions in REGIONS {
        for (settings, except, expected) in &typos {
            let (scene, groups) = fleet();
            let except =
                if *except == "[]" { String::new() } else { format!(", except: {except}") };
            declare(&scene, regions, settings, &[tcp("ssh", "all", 22, &format!("{NET}{except}"))]);
            let pass = scene.apply(&[]).exits(1);
            let has_it = groups.map(|group| scene.sim.has(&group, SSH));
            assert_eq!(has_it, *expected, "{regions}, {settings}{except}\n{pass}");
            assert!(!scene.sim.has(&scene.shared, SSH));
        }
    }
}

#[test]
fn a_name_that_matches_in_another_region_holds_nothing_unless_that_region_is_unread() {
    let (scene, [pci, ..]) = fleet();
    scene.sim.with_at(ACCOUNT, "eu-west-1", |aws| _ = aws.add_node_group("prod-far", "batch"));
    declare(&scene, REGIONS[1], "", &[tcp("ssh", "all", 22, &format!("{NET}, except: batch"))]);
    let outage =
        scene.sim.inject(Fault::on("eks:*").region("eu-west-1").error("AccessDeniedException"));
    assert_eq!(actions(&scene.once().exits(1)), [""; 0]);
    outage.lift();
    scene.apply(&[]).success();
    assert!(scene.sim.has(&pci, SSH));
}

#[test]
fn a_typo_that_comes_with_another_edit_keeps_the_old_rule() {
    let ssh = |node_group, rest: &str| rule("ssh", node_group, "ingress tcp 22", rest);
    let edits = [
        ssh("'wbe_*'", "cidr_blocks: 10.0.0.0/8"),
        ssh("'web-*'", "cidr_blocks: 10.0.0.0/8"),
        ssh("web-1", "cidr_blocks: 10.2.0.0/16"),
        ssh("[pci-eu, 'web-*']", "cidr_blocks: 10.0.0.0/8"),
        ssh("'web_*'", "cidr_blocks: 10.0.0.0/8, cluster: 'prd*'"),
        ssh("'web_*'", "cidr_blocks: 10.0.0.0/8, labels: {tier: wbe}"),
        ssh("'web_*'", "source_node_group: 'pic-*'"),
    ];
    for regions in REGIONS {
        for edit in &edits {
            let (scene, [_, web, _]) = fleet();
            declare(&scene, regions, "", &[tcp("ssh", "'web_*'", 22, NET)]);
            scene.once().success();
            declare(&scene, regions, "", std::slice::from_ref(edit));
            let pass = scene.apply(&[]).exits(1);
            assert!(scene.sim.has(&web, SSH), "{regions}, {edit}\n{pass}");
        }
    }
}

#[test]
fn a_misspelt_exception_to_exclusive_mode_strips_no_similar_pool() {
    for regions in REGIONS {
        for except in ["pcj-eu", "'pic-*'"] {
            let (scene, [pci, web, _]) = fleet();
            for group in [&pci, &web] {
                scene.edit(|aws| _ = aws.add_rule(group, SSH));
            }
            declare(
                &scene,
                regions,
                &format!("exclusive: {{ingress: true, except: {except}}}"),
                &[],
            );
            scene.apply(&[]).exits(1);
            assert_eq!([pci, web].map(|it| scene.sim.has(&it, SSH)), [true, false], "{except}");
        }
    }
}

#[test]
fn a_network_stays_while_its_replacement_misspells_a_pool_that_is_inside_it() {
    let scene = Scene::new();
    let web = scene.aws(|aws| {
        aws.add_self_managed_node("prod", "batch", &[&scene.shared]);
        aws.add_own_group_node_group("prod", "web")
    });
    let settings = "discovery: {nodes: all}";
    let rules = [tcp("api", "web", 8080, "10.0.0.0/8"), tcp("far", "web", 8080, "192.0.2.0/24")];
    scene.declare_with(settings, &rules);
    scene.apply(&[]).success();

    let peer = "source_node_group: self-managed/bacth";
    scene.declare_with(settings, &[rule("api", "web", "ingress tcp 8080", peer)]);
    assert_eq!(scene.apply(&[]).codes("held"), ["selects_nothing"]);
    assert_eq!(scene.ours(&web), ["ingress tcp 8080 10.0.0.0/8"]);
}

#[test]
fn a_webhooks_port_stays_while_the_rule_that_takes_it_over_is_misspelt() {
    let (scene, _) = Scene::with_istio_opened();
    scene.declare(&[rule("istio", "wbe", "ingress tcp 15017", "source_control_plane: true")]);
    let pass = scene.apply(&[]).exits(1);
    assert!(scene.control_plane_reaches(15017));
    assert_eq!(pass.codes("held"), ["lifeline_loss"]);
}

#[test]
fn paused_all_pauses_every_cluster() {
    let (scene, _) = Scene::with_default();
    scene.declare_with("paused: all", &[super::tcp("ssh", "all", 22, "10.0.0.0/8")]);
    assert_eq!(scene.once().exits(1).codes("held"), ["paused"]);
    assert_eq!(scene.sim.writes().len(), 0);
}

#[test]
fn a_selector_that_can_select_nothing_draws_a_warning_on_every_pass() {
    let (scene, _) = Scene::with_default();
    scene.edit(|aws| {
        aws.add_cluster("staging");
        aws.add_karpenter_node("prod", "gpu", &[&scene.shared]);
    });
    let warnings = |settings: &str, keys: &str| {
        let ssh =
            rule("ssh", "default", "ingress tcp 22", &format!("cidr_blocks: 10.0.0.0/8, {keys}"));
        scene.declare_with(&format!("discovery: {{nodes: managed}}\n{settings}"), &[ssh]);
        scene.nodegate.run_json(&["plan"]).success().codes("warnings")
    };
    for (settings, keys) in [
        ("", "region: us-esat-1"),
        ("regions: us-east-1", "region: eu-west-1"),
        ("", "account: '111111111112'"),
        ("", "cluster: staging"),
        ("", "source_node_group: '*gpu*'"),
        ("policies: {p: {region: us-esat-1, ports: 23, deny: true}}", ""),
    ] {
        assert_eq!(warnings(settings, keys), ["no_match"], "{settings}{keys}");
    }
    // The same file may be run in each region and account in turn.
    for keys in ["region: us-east-2", "account: '222222222222'"] {
        assert_eq!(warnings("", keys), [""; 0], "{keys}");
    }
}

#[test]
fn a_copy_that_stays_on_a_group_of_an_excepted_node_group_draws_a_warning() {
    let (scene, _) = Scene::with_default();
    scene.edit(|aws| {
        aws.add_node_group("prod", "web");
        aws.add_karpenter_node("prod", "spot", &[&scene.shared]);
    });
    let ssh = |keys| {
        rule(
            "ssh",
            "all",
            "ingress tcp 22",
            &format!("cidr_blocks: 10.0.0.0/8, allow_shared: true, {keys}"),
        )
    };
    scene.declare(&[ssh("")]);
    scene.once().success();
    scene.declare(&[ssh("except: web")]);
    assert!(scene.once().success().codes("warnings").contains(&"reaches_more".into()));
}
