//! Locking down egress, tried against a week of flow logs first.

use std::fs;
use std::path::Path;

use anstream::println;

use crate::Outcome;
use crate::sim::{Sim, flow_logs};
use crate::tour::{check, command_in, step};

const CONFIG: &str = include_str!("../../config/egress-lockdown.yaml");

pub fn run(binary: &Path) -> Outcome {
    let (sim, folder) = (Sim::start(), tempfile::tempdir()?);
    let (days, connections) = sim.with(|aws| {
        aws.add_cluster("prod");
        let [web, db] = ["web", "db"].map(|name| {
            aws.add_own_group_node_group("prod", name);
            aws.add_node("prod", name)
        });
        flow_logs::week(aws, [&web, &db])
    });
    fs::create_dir(folder.path().join("logs"))?;
    for (day, text) in (1..).zip(days) {
        fs::write(folder.path().join(format!("logs/{day}.log.gz")), flow_logs::gzip(&text))?;
    }
    // Shows its output from a line on, as the diff before it is long.
    let nodegate = |config: &str, args: &[&str], from: &str, succeeds: bool| -> Outcome<String> {
        fs::write(folder.path().join("nodegate.yaml"), config)?;
        let output =
            command_in(binary, &sim, folder.path(), args).env_remove("CLICOLOR_FORCE").output()?;
        let text = String::from_utf8(output.stdout)?;
        println!("…\n{}", text[text.find(from).unwrap_or(0)..].trim_end());
        check(output.status.success() == succeeds, "only the first replay fails")?;
        Ok(text)
    };

    step("5. On another cluster, try config/egress-lockdown.yaml against a week of flow logs");
    let plan = nodegate(CONFIG, &["plan", "--flows", "logs"], "Effect on traffic", false)?;

    step("6. Paste those rules into the file, plan again, and apply");
    let rules: String =
        plan.split_inclusive('\n').filter(|line| line.starts_with("  keep-")).collect();
    check(rules.lines().count() == 2, "mail and the partner's API would be cut")?;
    let config = CONFIG.replace("\nrules:\n", &format!("\nrules:\n{rules}"));
    nodegate(&config, &["plan", "--flows", "logs"], "Flow logs", true)?;
    nodegate(&config, &["--once"], "Done:", true)?;
    let passing =
        sim.with(|aws| connections.iter().all(|it| aws.passes(&it.from, &it.to, it.packet)));
    check(passing, "every connection in the logs still passes")?;
    println!("\nEgress is locked down, and every connection in those logs still passes.");
    Ok(())
}
