//! Finding a webhook that the control plane cannot reach, and opening its port.

use std::fs;
use std::path::Path;

use anstream::println;

use crate::Outcome;
use crate::sim::Sim;
use crate::tour::{check, command_in, step};

const PORT: u16 = 15017;

pub fn run(binary: &Path) -> Outcome {
    let (sim, folder) = (Sim::start(), tempfile::tempdir()?);
    let (control_plane, node) = sim.with(|aws| {
        let layout = aws.add_module_cluster("prod");
        aws.add_template_node_group("prod", "web", &[&layout.nodes]);
        aws.kubernetes("prod").install_webhook("istio", PORT);
        let node = aws.add_node("prod", "web");
        let control_plane =
            aws.interfaces.values().find(|it| it.groups.contains(&layout.control_plane));
        (control_plane.and_then(|it| it.hosts().next()), aws.primary(&node).hosts().next())
    });
    let (control_plane, node) = control_plane.zip(node).ok_or("the cluster has no addresses")?;
    let is_open = || sim.with(|aws| aws.passes(&control_plane, &node, ("tcp", PORT.into())));
    let nodegate = |kubernetes: &str, command: &str| -> Outcome<String> {
        let config =
            format!("owner: platform\nclusters: [prod]\nkubernetes: {kubernetes}\nrules: {{}}\n");
        fs::write(folder.path().join("nodegate.yaml"), config)?;
        let output = command_in(binary, &sim, folder.path(), &[command]).output()?;
        let text = String::from_utf8(output.stdout)?;
        println!("{}", text.trim_end());
        check(output.status.success(), "nodegate succeeds")?;
        Ok(text)
    };

    step(
        "7. A cluster made by Terraform's module gets Istio. With `kubernetes: {}`, nodegate reads its webhooks",
    );
    let plan = nodegate("{}", "plan")?;
    check(plan.contains("webhook_blocked") && !is_open(), "the webhook is blocked")?;

    step("8. With `kubernetes: {webhooks: open}`, it opens the port");
    nodegate("{webhooks: open}", "--once")?;
    check(is_open(), "the control plane reaches the webhook")?;
    println!("\nThe control plane now reaches port {PORT}, until Istio is uninstalled.");
    Ok(())
}
