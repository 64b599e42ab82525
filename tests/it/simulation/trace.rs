//! The longer entries of a history's trace.

use nodegate::report::Report;

use super::stage::Stage;

pub fn world(stage: &mut Stage) {
    let Some(trace) = &mut stage.trace else { return };
    let aws = stage.aws.now();
    trace.push(format!(
        "the world, with {} rules a group and {} groups an interface:",
        aws.rules_per_group, aws.groups_per_interface
    ));
    for cluster in aws.clusters.values() {
        for it in cluster.node_groups.values() {
            let groups = aws.launch_groups(cluster, it);
            trace.push(format!(
                "  {}/{} {} {:?} starts nodes with {groups:?}",
                cluster.name, it.name, it.status, it.labels
            ));
            for node in aws.nodes(&cluster.name, &it.name) {
                trace.extend(
                    aws.interfaces_of(&node)
                        .map(|it| format!("    {} (device {}) {:?}", it.id, it.device, it.groups)),
                );
            }
        }
    }
    for it in aws.instances.values().filter(|it| it.node_group().is_none()) {
        trace.extend(
            aws.interfaces_of(&it.id)
                .map(|eni| format!("  {:?} {} {:?}", it.pool(), eni.id, eni.groups)),
        );
    }
    for group in aws.groups.values() {
        trace.push(format!("  {} {} {:?}", group.id, group.name, group.tags));
        for rule in &group.rules {
            let description = rule.description.as_deref().unwrap_or_default();
            trace.push(format!(
                "    {} `{}` {description:?} {:?}",
                rule.id, rule.permission, rule.tags
            ));
        }
    }
}

pub fn report(stage: &mut Stage, owner: &str, report: &Report) {
    stage.log(|| {
        let mut lines = vec![format!("{owner}: ENDS with {} changes", report.changes().count())];
        for (kind, findings) in [
            ("warning", &report.findings.warnings),
            ("held", &report.findings.held),
            ("error", &report.findings.errors),
        ] {
            for it in findings {
                let cluster = it.cluster.as_ref().map_or("-", |it| it.as_str());
                lines.push(format!(
                    "             {kind} in {cluster}: {}: {} {:?}",
                    it.code, it.message, it.details
                ));
            }
        }
        lines.join("\n")
    });
}
