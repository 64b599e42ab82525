//! Rules that refer to a group of a cluster that is being deleted.

use super::{Scene, rule};
use crate::sim::VPC;

/// `prod` admits a group that is tagged for the cluster `blue`. Gives the live rule's group and text too.
fn admitting_blues_group() -> (Scene, String, [String; 2]) {
    let (scene, own) = Scene::with_default();
    let peer = scene.aws(|aws| {
        aws.add_cluster("blue");
        let peer = aws.add_group("balancer");
        aws.group(&peer).tag("kubernetes.io/cluster/blue", "owned");
        peer
    });
    scene.declare_with(
        "clusters: [prod, blue]",
        &[rule("web", "default", "ingress tcp 8080", &format!("source_security_group_id: {peer}"))],
    );
    scene.once().success();
    scene.edit(|aws| aws.cluster("blue").status = "DELETING".into());
    let text = format!("ingress tcp 8080 {peer}");
    (scene, peer, [own, text])
}

#[test]
fn a_declared_reference_stays_while_any_machine_carries_its_group() {
    for is_an_instance in [false, true] {
        let (scene, peer, [own, text]) = admitting_blues_group();
        scene.edit(|aws| {
            if is_an_instance {
                aws.add_instance("bastion", &[&peer]);
            } else {
                aws.add_service_interface(VPC, "ELB app/shop", &[&peer]);
            }
        });
        assert_eq!(scene.apply(&[]).success().codes("warnings"), ["group_in_use"]);
        assert!(scene.sim.has(&own, &text));
        scene.edit(|aws| aws.remove_rule(&own, &text));
        scene.once().success();
        assert!(scene.sim.has(&own, &text), "drift is still repaired");

        scene.edit(|aws| {
            aws.instances.clear();
            aws.interfaces.retain(|_, interface| !interface.groups.contains(&peer));
        });
        scene.apply(&[]).success();
        assert!(!scene.sim.has(&own, &text));
        scene.assert_converged();
    }
}

#[test]
fn someone_elses_reference_that_blocks_the_deletion_draws_a_warning() {
    let (scene, peer, [own, text]) = admitting_blues_group();
    let theirs = format!("ingress tcp 9090 {peer}");
    scene.edit(|aws| _ = aws.add_rule(&own, &theirs));
    let pass = scene.apply(&[]).success().says("cluster blue");
    assert_eq!(pass.codes("warnings"), ["group_in_use"; 2], "one in each cluster");
    assert!(
        pass.json()["warnings"].as_array().unwrap().iter().all(|it| it["permissions"]
            .as_array()
            .unwrap()
            .len()
            == 1)
    );
    assert_eq!([text, theirs].map(|rule| scene.sim.has(&own, &rule)), [false, true]);
}
