//! A failed or short read skips no guard and proves nothing. An approval covers only the reasons that
//! were shown.

use super::{CLAIM, PAST, Scene, approval, many, rule, tcp};
use crate::sim::Fault;

#[test]
fn an_expired_lifeline_waits_whichever_read_fails() {
    let (scene, layout) = Scene::module();
    let kubelet = format!("ingress tcp 10250 {}", layout.control_plane);
    let group = scene.aws(|aws| {
        let group = aws.add_pool_group("prod", "karpenter/spot");
        aws.add_karpenter_node("prod", "spot", &[&group]);
        aws.open_egress(&layout.control_plane);
        aws.add_rule(&group, &kubelet).tag(CLAIM, PAST);
        group
    });
    scene.declare_with("discovery: {nodes: all}", &[]);
    assert_eq!(scene.once().exits(1).codes("held"), ["lifeline_loss"]);
    let reads: std::collections::BTreeSet<_> =
        scene.sim.take_calls().into_iter().map(|call| call.action).collect();
    assert!(
        reads.contains("ec2:DescribeInstances") && reads.contains("ec2:DescribeNetworkInterfaces")
    );
    for read in &reads {
        for fault in
            [Fault::on(read).error("UnauthorizedOperation"), Fault::on(read).error("Unsupported")]
        {
            scene.sim.inject(fault);
            let pass = scene.once().exits(1);
            assert!(scene.sim.has(&group, &kubelet), "{read}\n{pass}");
            scene.sim.lift_faults();
        }
    }
}

#[test]
fn an_approval_does_not_cover_a_reason_that_arose_after_it_was_shown() {
    let (scene, layout) = Scene::module();
    let modules_rule = format!("ingress tcp 10250 {}", layout.control_plane);
    let ours = format!("ingress tcp 10250-10251 {}", layout.control_plane);
    let kubelet = rule("kubelet", "all", "ingress tcp 10250-10251", "source_control_plane: true");
    scene.declare(&[many(10), vec![kubelet]].concat());
    scene.once().success();
    scene.declare(&[]);
    let shown = scene.once().exits(1);
    assert_eq!(shown.codes("held"), ["mass_removal"]);

    scene.edit(|aws| aws.remove_rule(&layout.nodes, &modules_rule));
    let again = scene.apply(&["--approve", &approval(&shown)]).exits(1);
    assert_eq!(again.codes("held"), ["mass_removal", "lifeline_loss"]);
    assert!(scene.sim.has(&layout.nodes, &ours));

    // The same guard, for another pool, is a new reason too.
    scene.edit(|aws| _ = aws.add_template_node_group("prod", "db", &[&layout.nodes]));
    let third = scene.apply(&["--approve", &approval(&again)]).exits(1).says("`db`");
    assert!(scene.sim.has(&layout.nodes, &ours));
    scene.apply(&["--approve", &approval(&third)]).success();
    assert_eq!(scene.ours(&layout.nodes), [""; 0]);
}

#[test]
fn a_rule_that_a_short_listing_hid_is_not_reported_as_added() {
    let (scene, group) = Scene::with_default();
    scene.declare(&[tcp("ssh", "all", 22, "10.0.0.0/8")]);
    scene.once().success();
    let id = scene.aws(|aws| aws.rule(&group, "ingress tcp 22 10.0.0.0/8").id.clone());
    let written = scene.sim.inject(Fault::on("ec2:Authorize*").times(1).lose_reply());
    scene.sim.inject(
        Fault::on("ec2:DescribeSecurityGroupRules").when(move |_| written.hits() == 0).without(&id),
    );
    scene.sim.take_calls();
    let pass = scene.once();
    assert!(scene.sim.count("ec2:Authorize*") > 0);
    assert_eq!(pass.json()["changed"], false, "{pass}");
}

#[test]
fn no_group_is_made_on_the_word_of_a_short_listing() {
    let scene = Scene::new();
    scene.edit(|aws| _ = aws.add_node_group("prod", "db"));
    scene.declare_with("attach: true", &[tcp("ssh", "db", 22, "10.0.0.0/8")]);
    scene.sim.inject(Fault::on("ec2:DescribeSecurityGroupRules").short());
    assert_eq!(scene.once().exits(1).codes("errors"), ["incomplete_read"]);
    assert_eq!(scene.sim.writes().len(), 0);
}
