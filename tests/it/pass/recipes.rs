//! Each recipe does what its page says.

use super::Scene;
use crate::sim::Host;

const PAGE: &str = concat!(
    include_str!("../../../docs/guides/common-rules.md"),
    include_str!("../../../docs/guides/close-ssh.md"),
    include_str!("../../../docs/guides/emergency-access.md")
);

#[test]
fn each_recipe_is_on_its_page_and_changes_the_traffic_that_it_is_for() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/config/recipes");
    for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (name, text) = (
            entry.file_name().into_string().unwrap(),
            std::fs::read_to_string(entry.path()).unwrap(),
        );
        assert!(PAGE.contains(text.split_once("[prod]\n").unwrap().1), "{name}");

        let scene = Scene::new();
        let ((database, _), (prometheus, monitoring)) =
            (scene.service("orders-db"), scene.service("monitoring-nodes"));
        let control_plane = scene.aws(|aws| {
            let layout = aws.add_control_plane_group("prod", "control-plane");
            aws.open_egress(&monitoring);
            let nodes = aws.add_group("nodes");
            aws.group(&nodes).tag("kubernetes.io/cluster/prod", "owned");
            aws.open_egress(&nodes);
            if name == "no-public-ssh.yaml" {
                aws.add_rule(&nodes, super::OPEN_SSH);
            }
            aws.add_template_node_group("prod", "web-blue", &[&nodes]);
            aws.add_node("prod", "web-blue");
            aws.add_prefix_list("com.amazonaws.us-east-1.s3", 1, &["52.216.0.0/15"]);
            aws.interfaces
                .values()
                .find(|it| it.groups.contains(&layout))
                .unwrap()
                .hosts()
                .next()
                .unwrap()
        });
        let (vpn, far) = (Host::outside("10.60.192.7"), Host::outside("198.51.100.7"));
        let works = || {
            let web = scene.node("web-blue");
            match name.trim_end_matches(".yaml") {
                "database" => scene.passes(&web, &database, 5432),
                "webhook" => scene.passes(&control_plane, &web, 15017),
                "kubectl" => scene.passes(&vpn, &control_plane, 443),
                "prometheus" => scene.passes(&prometheus, &web, 9100),
                "s3-only" => {
                    scene.passes(&web, &Host::outside("52.216.0.1"), 443)
                        && !scene.passes(&web, &far, 443)
                }
                "vendor" => scene.passes(&far, &web, 8443),
                "no-public-ssh" => scene.passes(&vpn, &web, 22) && !scene.passes(&far, &web, 22),
                "emergency" => {
                    scene.passes(&vpn, &web, 22) && scene.passes(&vpn, &control_plane, 443)
                }
                _ => panic!("{name} has no test"),
            }
        };
        assert!(!works(), "{name}");
        scene.nodegate.set_config(&text);
        scene.once().success();
        if name == "emergency.yaml" {
            let commands = PAGE.lines().filter_map(|line| line.strip_prefix("nodegate grant "));
            let (ending, opening): (Vec<_>, Vec<_>) = commands.partition(|it| it.contains("--end"));
            let run = |flags: &&str| {
                let line = format!("grant --yes {}", flags.replace('\'', ""));
                scene.nodegate.run(&line.split(' ').collect::<Vec<_>>()).success();
            };
            opening.iter().for_each(run);
            assert!(works());
            ending.iter().for_each(run);
            assert!(
                !scene.passes(&vpn, &scene.node("web-blue"), 22)
                    && !scene.passes(&vpn, &control_plane, 443)
            );
            continue;
        }
        assert!(works(), "{name}");
    }
}
