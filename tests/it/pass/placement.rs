//! Which group a rule goes on.

use super::{Scene, actions, many, rule, tcp};
use crate::sim::Fault;

const WEB: &str = "ingress tcp 80 10.0.0.0/8";
const NONE: [&str; 0] = [];

fn web(node_group: &str) -> String {
    tcp("web", node_group, 80, "10.0.0.0/8")
}

#[test]
fn a_shared_group_takes_rules_for_all_and_others_only_when_allowed() {
    let scene = Scene::new();
    scene.edit(|aws| _ = aws.add_node_group("prod", "db").label("a", "b"));
    scene.edit(|aws| _ = aws.add_node_group("prod", "web"));
    for narrow in ["db", "all, except: web", "all, labels: {a: b}", "'*'"] {
        scene.declare(&[web(narrow)]);
        let pass = scene
            .apply(&[])
            .exits(1)
            .says("allow_shared")
            .says("attach: true")
            .says("nodegate/node-group=");
        assert_eq!(pass.codes("held"), ["no_group"], "{narrow}");
        assert_eq!(scene.ours(&scene.shared), NONE);
    }
    scene.declare(&[web("db, allow_shared: true"), tcp("ssh", "all", 22, "10.0.0.0/8")]);
    scene.apply(&[]).success().says("the control plane");
    assert_eq!(scene.ours(&scene.shared), ["ingress tcp 22 10.0.0.0/8", WEB]);
}

#[test]
fn the_pinned_version_of_a_launch_template_counts_on_the_instance_or_its_interfaces() {
    let scene = Scene::new();
    let [pinned, latest, on_interface] = scene.aws(|aws| {
        let groups = [("old", "a"), ("new", "a"), ("eni", "b")].map(|(name, node_group)| {
            let id = aws.add_group(name);
            aws.group(&id).tag("alpha.eksctl.io/nodegroup-name", node_group);
            id
        });
        let template = aws.add_template_node_group("prod", "a", &[&groups[0]]);
        aws.add_template_version(&template, &[&groups[1]]);
        let template = aws.add_template_node_group("prod", "b", &[]);
        let version = aws.templates.get_mut(&template).unwrap().versions.get_mut(&1).unwrap();
        version.interfaces = vec![vec![groups[2].clone()]];
        aws.add_template_node_group("prod", "bare", &[]);
        groups
    });
    scene.declare(&[web("all")]);
    scene.apply(&[]).success();
    for group in [&pinned, &on_interface, &scene.shared] {
        assert_eq!(scene.ours(group), [WEB]);
    }
    assert_eq!(scene.ours(&latest), NONE);
}

#[test]
fn a_tagged_shared_group_comes_before_the_clusters_and_an_untagged_one_takes_nothing() {
    let scene = Scene::new();
    let (nodes, base) = scene.aws(|aws| {
        let (nodes, base) = (aws.add_group("nodes"), aws.add_group("company-base"));
        aws.group(&nodes).tag("kubernetes.io/cluster/prod", "owned");
        aws.add_template_node_group("prod", "a", &[&nodes, &base, &scene.shared]);
        aws.add_template_node_group("prod", "b", &[&base]);
        (nodes, base)
    });
    scene.declare(&[web("all")]);
    let pass = scene.apply(&[]).exits(1).says("nodegate/cluster=prod");
    assert_eq!(pass.json()["held"][0]["node_groups"][0], "b");
    assert_eq!(scene.ours(&nodes), [WEB]);
    assert_eq!([scene.ours(&base), scene.ours(&scene.shared)], [NONE; 2]);
}

#[test]
fn a_group_is_not_own_if_anything_else_is_known_to_carry_it() {
    type Sharer = fn(&mut crate::sim::Region, &str);
    let sharers: [Sharer; 3] = [
        |aws, group| _ = aws.add_template_node_group("prod", "web", &[group]),
        |aws, group| aws.cluster("prod").control_plane_groups.push(group.into()),
        |aws, group| {
            _ = (
                aws.add_cluster("staging"),
                aws.add_template_node_group("staging", "db", &[group]),
            );
        },
    ];
    for share in sharers {
        let scene = Scene::new();
        let group = scene.aws(|aws| aws.add_own_group_node_group("prod", "db"));
        scene.edit(|aws| share(aws, &group));
        scene.declare_with("clusters: ['*']", &[web("db, cluster: prod")]);
        for narrowing in [&[][..], &["--cluster", "prod"]] {
            assert_eq!(scene.apply(narrowing).exits(1).codes("held"), ["no_group"]);
        }
        assert_eq!(scene.ours(&group), NONE);
    }
}

#[test]
fn a_group_that_is_not_carried_needs_both_of_nodegates_tags_and_the_clusters_vpc() {
    let scene = Scene::new();
    let [one_tag, elsewhere] = scene.aws(|aws| {
        aws.add_node_group("prod", "db");
        let groups = [aws.add_group("one-tag"), aws.add_group_in("vpc-0fff", "elsewhere")];
        aws.group(&groups[0]).tag("nodegate/node-group", "db").tag("eks", "db");
        aws.group(&groups[1]).tag("nodegate/node-group", "db").tag("nodegate/cluster", "prod");
        groups
    });
    scene.declare(&[web("db")]);
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["no_group"]);
    scene.edit(|aws| _ = aws.group(&one_tag).tag("nodegate/cluster", "prod"));
    scene.apply(&[]).success();
    assert_eq!((scene.ours(&one_tag).len(), scene.ours(&elsewhere).len()), (1, 0));
}

#[test]
fn where_eks_names_no_group_tags_count_unless_another_cluster_could_claim_them() {
    let scene = Scene::new();
    let group = scene.aws(|aws| {
        for name in ["prod", "staging"] {
            aws.add_cluster(name);
            aws.cluster(name).security_group = None;
            aws.add_node_group(name, "default");
        }
        let group = aws.add_group("by-tag");
        aws.group(&group).tag("eks", "default");
        group
    });
    scene.declare_with("clusters: [prod, staging]", &[web("default")]);
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["group_missing"; 2]);
    assert_eq!(scene.ours(&group), NONE);
    scene.declare(&[web("default")]);
    scene.apply(&[]).success();
    assert_eq!(scene.ours(&group), [WEB]);
}

#[test]
fn when_ec2_hides_a_named_group_nothing_goes_on_a_shared_one_or_a_namesake() {
    let (scene, group) = Scene::with_default();
    scene.aws(|aws| {
        (aws.add_cluster("other"), aws.add_remote_access_node_group("other", "default"))
    });
    scene.sim.inject(Fault::on("ec2:DescribeSecurityGroups").without(&group));
    scene.declare(&[web("all")]);
    assert_eq!(scene.apply(&[]).exits(1).says(&group).codes("held"), ["group_missing"]);
    assert_eq!(scene.sim.writes().len(), 0);
}

#[test]
fn among_several_own_groups_a_new_rule_takes_the_least_filled_and_stays() {
    let scene = Scene::new();
    let [first, second] = scene.aws(|aws| {
        let groups = ["first", "second"].map(|name| aws.add_group(name));
        for group in &groups {
            aws.group(group).tag("nodegate/node-group", "db");
        }
        aws.add_rule(&groups[0], "ingress tcp 1 10.0.0.0/8");
        aws.add_rule(&groups[0], "ingress tcp 2 10.0.0.0/8");
        aws.add_template_node_group("prod", "db", &[&groups[0], &groups[1]]);
        groups
    });
    scene.declare(&many(6));
    scene.apply(&[]).success();
    assert_eq!((scene.ours(&first).len(), scene.ours(&second).len()), (2, 4));
    scene.edit(|aws| {
        (1..20)
            .for_each(|port| _ = aws.add_rule(&second, &format!("ingress udp {port} 10.0.0.0/8")));
    });
    scene.assert_converged();
}

#[test]
fn a_rule_for_all_stays_on_the_shared_group_when_its_node_group_gains_an_own() {
    let scene = Scene::new();
    scene.edit(|aws| _ = aws.add_node_group("prod", "db"));
    scene.declare(&[rule("web", "all", "ingress tcp 80", "cidr_blocks: 10.0.0.0/8")]);
    scene.apply(&[]).success();
    let own = scene.aws(|aws| aws.add_own_group_node_group("prod", "db"));
    assert_eq!(actions(&scene.apply(&[]).success()), ["authorize"]);
    assert_eq!((scene.ours(&own).len(), scene.ours(&scene.shared).len()), (1, 1));
}

#[test]
fn a_misspelt_exception_neither_opens_nor_strips_the_node_group_that_it_was_meant_for() {
    let (scene, other) = Scene::with_default();
    let meant = scene.aws(|aws| aws.add_remote_access_node_group("prod", "gpu-20260101"));
    let before = scene.sim.rules(&meant);
    scene.declare_with("exclusive: {ingress: true, except: gpu}", &[web("all, except: gpu")]);
    let pass = scene.apply(&[]).exits(1).says("did you mean `gpu-*`?");
    assert_eq!(pass.codes("held"), ["removal_in_doubt", "not_written"]);
    assert_eq!((scene.sim.rules(&meant), scene.ours(&other)), (before, Vec::new()));

    // The name is right after all, in another cluster.
    scene.aws(|aws| (aws.add_cluster("ml"), aws.add_remote_access_node_group("ml", "gpu")));
    scene.declare_with("clusters: [prod, ml]", &[web("all, except: gpu")]);
    scene.apply(&["--cluster", "prod"]).success();
    assert_eq!(scene.ours(&meant), [WEB]);
}

#[test]
fn a_cluster_that_exists_and_is_not_selected_is_no_misspelling() {
    let (scene, group) = Scene::with_default();
    scene.aws(|aws| (aws.add_cluster("other"), aws.add_remote_access_node_group("prod", "web")));
    scene.declare(&[web("all, cluster: [prod, other]")]);
    scene.apply(&[]).success();
    scene.declare(&[web("web, cluster: [prod, other]")]);
    scene.apply(&[]).success();
    assert_eq!(scene.ours(&group), NONE);
}

#[test]
fn a_launch_template_that_cannot_be_read_does_not_make_a_shared_group_own() {
    let scene = Scene::new();
    let (group, template) = scene.aws(|aws| {
        let group = aws.add_own_group_node_group("prod", "a");
        let template = aws.add_template_node_group("prod", "b", &[&group]);
        (group, template)
    });
    scene.declare(&[web("b, allow_shared: true"), tcp("ssh", "a", 22, "10.0.0.0/8")]);
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["no_group"]);
    scene.edit(|aws| _ = aws.templates.remove(&template));
    scene.apply(&[]).exits(1).says("may carry");
    assert_eq!(scene.ours(&group), [WEB]);
}

#[test]
fn an_expired_twin_does_not_hurry_the_removal_of_a_permission_that_is_still_wanted() {
    let scene = Scene::new();
    scene.edit(|aws| _ = aws.add_node_group("prod", "db"));
    scene.declare(&[web("db, allow_shared: true")]);
    scene.apply(&[]).success();
    scene.declare(&[web("db"), tcp("old", "db, expires: 2020-01-01", 80, "10.0.0.0/8")]);
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["replacement_missing", "no_group"]);
    assert_eq!(scene.ours(&scene.shared), [WEB]);
}
