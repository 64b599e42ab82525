use insta::assert_snapshot;

use super::{Prod, rule};
use crate::harness::Output;

const PLAN: &str = "plan --output markdown";
const GITHUB_LIMIT: usize = 65_536;

/// The lines outside code fences, found as `CommonMark` finds them.
#[track_caller]
fn prose(markdown: &str) -> String {
    let (mut prose, mut fenced) = (String::new(), false);
    for line in markdown.split(['\n', '\r']) {
        let text = line.trim_start_matches(' ');
        if line.len() - text.len() < 4 && text.starts_with("```") {
            fenced = !fenced;
        } else if !fenced && !line.is_empty() {
            prose = prose + line + "\n";
        }
    }
    assert!(!fenced, "a fence is left open\n{markdown}");
    prose
}

fn comment(prod: &Prod) -> Output {
    let output = prod.nodegate.run(&["plan", "--output", "markdown"]);
    assert!(output.stdout.len() < GITHUB_LIMIT, "{} bytes", output.stdout.len());
    output
}

/// Gives a group rules that `platform` has claimed and no longer declares.
fn add_stale_rules(prod: &Prod, group: &str, count: usize, salt: usize) {
    prod.sim.with(|aws| {
        for port in 0..count {
            let text = format!("ingress tcp {} 172.16.{salt}.0/24", 3000 + port);
            aws.add_rule(group, &text).tag("nodegate/platform/prod", "1");
        }
    });
}

#[test]
fn a_plan_shows_its_holds_first_and_then_the_diff() {
    let prod = Prod::new();
    prod.configure(&rule("spot", "'spot-*'", 80, ""));
    add_stale_rules(&prod, &prod.default, 11, 0);
    add_stale_rules(&prod, &prod.db, 1, 0);
    assert_snapshot!("markdown_plan", prod.show(PLAN).exits(1).stdout);
}

#[test]
fn no_changes_take_one_line_and_exit_codes_are_those_of_plan() {
    let prod = Prod::new();
    prod.show(&format!("{PLAN} --detailed-exitcode")).exits(2);
    prod.nodegate.run(&["--once"]).success();
    let expected = "### nodegate plan\n\n**No changes: checked 3 node groups in 1 cluster.**\n";
    assert_eq!(prod.show(PLAN).success().stdout, expected);
}

#[test]
fn a_bad_configuration_gives_a_comment_that_says_so() {
    let prod = Prod::new();
    prod.configure("intervall: 30s\n");
    assert_snapshot!("markdown_failure", prod.show(PLAN).exits(1).stdout);
}

#[test]
fn a_diff_that_is_too_long_loses_additions_first_and_says_so() {
    let prod = Prod::new();
    let mut rules = rule("http", "web", 8080, "") + &rule("typo", "dbb", 80, "");
    for n in 0..30 {
        let name = format!("pool-{n:02}");
        let group = prod.sim.with(|aws| aws.add_own_group_node_group("prod", &name));
        add_stale_rules(&prod, &group, 1, n);
        let ports: Vec<_> = (0..50).map(|port| (n * 100 + port + 100).to_string()).collect();
        rules += &rule(&name, &name, 1, "").replace("[1]", &format!("[{}]", ports.join(",")));
    }
    prod.configure(&rules);

    let output = comment(&prod).exits(1).says("held[no_group]").says("error[unknown_node_group]");
    let count = |sign| output.stdout.lines().filter(|line| line.starts_with(sign)).count();
    assert_eq!(count("- "), 30);
    // The rule for every node group folds into one line.
    let lost = 30 * 50 + 2 - count("+ ");
    let prose = prose(&output.stdout);
    assert!(prose.contains("Plan: 1534 to add, 0 to change, 30 to remove."), "{prose}");
    let cut = format!("{lost} of the diff's 1532 lines, in 1 cluster, with 0 removals among them");
    assert!(lost > 0 && prose.contains(&cut), "{prose}");
}

#[test]
fn holds_too_long_for_a_comment_lose_their_lists_and_keep_their_approval() {
    let prod = Prod::new();
    for n in 0..30 {
        let group = prod.sim.with(|aws| aws.add_own_group_node_group("prod", &format!("pool-{n}")));
        add_stale_rules(&prod, &group, 55, n);
    }
    let output = comment(&prod).exits(1).says("Left out: the rules that holds and errors list.");
    assert_eq!(output.stdout.matches("held[mass_removal]").count(), 30);
    assert_eq!(output.stdout.matches("go ahead: nodegate --once --approve ").count(), 30);
}

#[test]
fn holds_beyond_any_room_are_still_counted() {
    let prod = Prod::new();
    let rules = (0..1000).map(|n| rule(&format!("r{n}"), "web", 1000 + n, ""));
    prod.configure(&rules.collect::<String>());
    let output = comment(&prod).exits(1);
    let shown = output.stdout.matches("held[no_group]").count();
    assert!(shown > 500, "{shown}");
    output
        .says("1000 holds")
        .says(&format!("of the holds and errors, {} `no_group`", 1000 - shown));
}

#[test]
fn text_from_users_and_aws_stays_inside_the_fences() {
    const MARKUP: &str = "``` </details> <img src=x> @everyone [a](https://example.com) #1";
    let prod = Prod::new();
    prod.sim.with(|aws| {
        let rule = aws.add_rule(&prod.db, "ingress tcp 1 10.0.0.0/8");
        rule.tag("nodegate/platform/prod", "1").describe("\n```\r@everyone");
    });
    // Long enough that wrapping puts the backticks at the start of a line.
    let name = format!("\"\\n```\\n{MARKUP} {}*\"", "``` ".repeat(30));
    let described = rule("link", "db", 80, "description: '@everyone [a](https://example.com) #1'");
    prod.configure(&(described + &rule("odd", &name, 81, "")));
    let good = comment(&prod).says("@everyone");
    prod.nodegate.set_config(&format!("{name}: 1\n"));
    let bad = comment(&prod).says("<img");

    for output in [good, bad] {
        let prose = prose(&output.stdout).replace("[!CAUTION]", "");
        assert!(!prose.contains(['@', '<', '[', '`']), "{output}");
    }
}
