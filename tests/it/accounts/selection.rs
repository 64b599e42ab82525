//! Which accounts and regions a pass reaches, and what becomes of the rest when one fails.

use super::{LAB, SANDBOX, SHOP, SSH, cluster, config, have, nodegate, organization};
use crate::sim::{ACCOUNT, Fault, REGION, ROOT, Sim, Trust};

const EVERY_UNIT: &str = "accounts: {role: nodegate, organizational_units: [Root/Prod, Root/Test]}";
const DEBUG: &str = "ingress tcp 9229 10.0.0.0/8";

fn debug_rule(selector: &str) -> String {
    format!(
        "  debug: {{node_group: all, type: ingress, protocol: tcp, ports: 9229, \
         cidr_blocks: 10.0.0.0/8, {selector}}}\n"
    )
}

#[test]
fn units_select_all_below_them_less_the_exclusions() {
    for (keys, expected) in [
        ("organizational_units: Root/Prod", [true, true, false]),
        ("organizational_units: Root, exclude: Root/Prod/Sandbox", [true, false, true]),
        ("organizational_units: '*/Sandbox', ids: 044444444444", [false, true, true]),
        ("organizational_units: r-ab12, exclude: 222222222222", [false, true, true]),
        ("ids: [333333333333, 044444444444], exclude: Root/Prod", [false, false, true]),
    ] {
        let sim = Sim::start();
        let groups = organization(&sim);
        nodegate(&sim, &format!("accounts: {{role: nodegate, {keys}}}")).run(&["--once"]).success();
        assert_eq!(have(&sim, &groups, SSH), expected, "{keys}");
    }
}

#[test]
fn an_exclusion_that_is_a_digit_off_stops_all_writes_and_a_departed_account_only_warns() {
    let sim = Sim::start();
    organization(&sim);
    let excluding = |id| {
        let more =
            format!("accounts: {{role: nodegate, organizational_units: Root, exclude: {id}}}");
        nodegate(&sim, &more).run_json(&["--once"])
    };
    excluding("333333333334").exits(1).says("did you mean 333333333333?");
    assert_eq!((sim.count("eks:*"), sim.count("ec2:*")), (0, 0));
    assert_eq!(excluding("987698769876").success().codes("warnings"), ["no_match"]);
}

#[test]
fn a_role_is_assumed_once_for_all_regions_and_never_in_the_callers_own_account() {
    let sim = Sim::start();
    let places = [(ACCOUNT, REGION), (SHOP, REGION), (SHOP, "eu-west-1"), (SHOP, "us-west-2")];
    let groups = places.map(|(account, region)| cluster(&sim, account, region));
    let trust = Trust::Role { name: "ops/nodegate".into(), external_id: Some("example".into()) };
    sim.with_world(|world| world.account(SHOP).trust = trust);
    let more = format!(
        "regions: [{REGION}, eu-west-1]\n\
         accounts: {{role: ops/nodegate, external_id: example, ids: ['{ACCOUNT}', '{SHOP}']}}"
    );
    nodegate(&sim, &more).run(&["--once"]).success();
    assert_eq!(have(&sim, &groups, SSH), [true, true, true, false]);
    assert_eq!((sim.count("sts:AssumeRole"), sim.count("organizations:*")), (1, 0));
}

#[test]
fn a_rule_can_be_limited_to_a_unit_an_account_or_a_region() {
    for (selector, expected) in [
        ("organizational_unit: Root/Prod", [true, true, false, true]),
        ("account: 044444444444", [false, false, true, false]),
        ("region: eu-*", [false, false, false, true]),
    ] {
        let sim = Sim::start();
        let [shop, sandbox, lab] = organization(&sim);
        let groups = [shop, sandbox, lab, cluster(&sim, SHOP, "eu-west-1")];
        let more = format!("{}regions: [{REGION}, eu-west-1]\n{EVERY_UNIT}", debug_rule(selector));
        nodegate(&sim, &more).run(&["--once"]).success();
        assert_eq!(have(&sim, &groups, DEBUG), expected, "{selector}");
    }
}

#[test]
fn a_rule_can_name_a_unit_without_accounts() {
    let sim = Sim::start();
    organization(&sim);
    let group = cluster(&sim, ACCOUNT, REGION);
    for (unit, expected) in [("Root/Test", false), ("Root", true)] {
        let rule = debug_rule(&format!("organizational_unit: {unit}"));
        nodegate(&sim, &rule).run(&["--once"]).success();
        assert_eq!(sim.has(&group, DEBUG), expected, "{unit}");
    }
}

#[test]
fn a_unit_cannot_pass_for_another_by_its_name() {
    for (path, expected) in [
        ("Root/Prod/Sandbox", [false, true, false, false]),
        ("Root/Prod/*", [false, true, false, false]),
        ("Root/Prod%2FSandbox", [false, false, true, false]),
        ("Root/Prod%2A", [false, false, false, true]),
    ] {
        let sim = Sim::start();
        let [shop, sandbox, lab] = organization(&sim);
        sim.with_world(|world| {
            let [slashed, starred] = ["Prod/Sandbox", "Prod*"].map(|it| world.add_unit(ROOT, it));
            world.add_member(&slashed, LAB, "lab");
            world.add_member(&starred, ACCOUNT, "management");
        });
        let groups = [shop, sandbox, lab, cluster(&sim, ACCOUNT, REGION)];
        let accounts = format!("accounts: {{role: nodegate, organizational_units: '{path}'}}");
        nodegate(&sim, &accounts).run(&["--once"]).success();
        assert_eq!(have(&sim, &groups, SSH), expected, "{path}");
    }
}

#[test]
fn a_path_that_matches_nothing_stops_the_pass_wherever_it_stands() {
    for more in [
        "accounts: {role: nodegate, organizational_units: [Root/Test, Root/Prd]}".into(),
        "accounts: {role: nodegate, organizational_units: Root, exclude: Root/Prd}".into(),
        format!("{}{EVERY_UNIT}", debug_rule("organizational_unit: Root/Prd")),
        format!("{EVERY_UNIT}\nexclusive: {{ingress: true, organizational_unit: Root/Prd}}"),
        format!(
            "{EVERY_UNIT}\npolicies: {{a: {{ports: 23, deny: true, organizational_unit: Root/Prd}}}}"
        ),
    ] {
        let sim = Sim::start();
        organization(&sim);
        let output = nodegate(&sim, &more).run_json(&["--once"]).exits(1);
        assert_eq!(output.codes("errors"), ["unknown_organizational_unit"], "{more}");
        output.says("nodegate.yaml:").says("did you mean `Root/Prod`?");
        assert_only_looked_for_expired_grants(&sim);
        // With a misspelt exclusion, no account is surely selected.
        assert_eq!(sim.count("ec2:*") == 0, more.contains("exclude:"), "{more}");
    }
}

#[test]
fn a_tree_that_cannot_be_read_whole_stops_the_pass() {
    let accounts = || Fault::on("organizations:ListAccountsForParent");
    for fault in [
        accounts().nth(3).error("ParentNotFoundException"),
        accounts().repeat_token(),
        Fault::on("organizations:ListRoots").empty(),
        // Moved during the walk, it shows under both parents.
        accounts().mentioning(ROOT).after(|world, _| {
            let unit = world.organization().units[0].id.clone();
            world.add_member(&unit, ACCOUNT, "management");
        }),
    ] {
        let sim = Sim::start();
        organization(&sim);
        sim.inject(fault);
        nodegate(&sim, EVERY_UNIT).run(&["--once"]).exits(1).says("organization's tree");
        assert_only_looked_for_expired_grants(&sim);
    }
}

#[test]
fn an_account_that_the_tree_leaves_out_does_not_lose_the_rules_of_its_unit() {
    let sim = Sim::start();
    let groups = organization(&sim);
    let rule = debug_rule("organizational_unit: Root/Prod");
    let nodegate = nodegate(&sim, &format!("{rule}accounts: {{role: nodegate, ids: {SHOP}}}"));
    nodegate.run(&["--once"]).success();
    sim.inject(Fault::on("organizations:ListAccountsForParent").without(SHOP));
    assert_eq!(nodegate.run_json(&["--once"]).exits(1).codes("errors"), ["unknown_account"]);
    assert!(sim.has(&groups[0], DEBUG));
}

#[test]
fn an_account_that_drops_out_or_is_suspended_keeps_its_rules_and_gets_no_call() {
    let sim = Sim::start();
    let groups = organization(&sim);
    let nodegate = nodegate(&sim, EVERY_UNIT);
    nodegate.run(&["--once"]).success();
    sim.with_world(|world| {
        let prod = world.organization().units[0].id.clone();
        world.add_member(&prod, SANDBOX, "sandbox").state = "SUSPENDED".into();
        world.add_member(ROOT, LAB, "lab");
    });
    sim.take_calls();
    nodegate.run(&["--once"]).success();
    assert_eq!(have(&sim, &groups, SSH), [true; 3]);
    assert_eq!(sim.count("sts:AssumeRole"), 1);
}

#[test]
fn the_account_flag_narrows_and_never_widens() {
    let sim = Sim::start();
    let groups = organization(&sim);
    let nodegate = nodegate(&sim, "accounts: {role: nodegate, organizational_units: Root/Prod}");
    let refused = nodegate.run_json(&["--once", "--account", LAB]).exits(1);
    assert_eq!(refused.codes("errors"), ["unknown_account"]);
    nodegate.run(&["--once", "--account", SANDBOX]).success();
    assert_eq!(have(&sim, &groups, SSH), [false, true, false]);
}

#[test]
fn a_denied_role_and_a_disabled_region_are_named_and_spare_the_rest() {
    let sim = Sim::start();
    let groups = organization(&sim);
    sim.with_world(|world| world.account(SANDBOX).trust = Trust::Denied);
    sim.inject(Fault::on("eks:*").account(LAB).error("UnrecognizedClientException"));
    let report = nodegate(&sim, EVERY_UNIT).run_json(&["--once"]).exits(1).json();
    assert_eq!(have(&sim, &groups, SSH), [true, false, false]);

    let errors = report["errors"].as_array().unwrap();
    assert_eq!(errors.len(), 2, "{errors:?}");
    for (account, code, words) in [
        (SANDBOX, "access_denied", "arn:aws:iam::333333333333:role/nodegate"),
        (LAB, "aws_error", "has not enabled this region"),
    ] {
        let error = errors.iter().find(|error| error["account"] == account).unwrap();
        assert_eq!((&error["code"], &error["region"]), (&code.into(), &REGION.into()));
        assert!(error["message"].as_str().unwrap().contains(words), "{error}");
    }
}

#[test]
fn an_account_that_hangs_delays_no_other() {
    let sim = Sim::start();
    let groups = organization(&sim);
    let role = format!("arn:aws:iam::{LAB}:role/nodegate");
    sim.inject(Fault::on("sts:AssumeRole").mentioning(&role).hang());
    sim.inject(Fault::on("eks:*").account(SHOP).hang());
    let nodegate = nodegate(&sim, EVERY_UNIT);
    let pass = nodegate.spawn(&["--once"]);
    pass.wait_until("the third account has its rule", || sim.has(&groups[1], SSH));
    assert_eq!(have(&sim, &groups, SSH), [false, true, false]);
    sim.lift_faults();
    pass.wait().success();
    assert_eq!(have(&sim, &groups, SSH), [true; 3]);
}

#[test]
fn the_daemon_keeps_the_tree_and_its_roles_until_a_path_matches_nothing() {
    let sim = Sim::start();
    organization(&sim);
    let accounts =
        |units| format!("interval: 1s\naccounts: {{role: a, organizational_units: {units}}}");
    let nodegate = nodegate(&sim, &accounts("Root/Test"));
    let daemon = nodegate.spawn(&[]);
    daemon.wait_until("a third pass starts", || sim.count("eks:ListClusters") >= 3);
    let calls = ["organizations:ListRoots", "sts:AssumeRole", "sts:GetCallerIdentity"];
    assert_eq!(calls.map(|action| sim.count(action)), [1; 3]);

    sim.with_world(|world| {
        let unit = world.add_unit(ROOT, "New");
        world.add_member(&unit, "555555555555", "new");
    });
    let group = cluster(&sim, "555555555555", REGION);
    nodegate.set_config(&config(&accounts("Root/New")));
    daemon.wait_until("the new unit's account has the rule", || sim.has(&group, SSH));
}

#[test]
fn a_grant_closes_though_a_unit_is_misspelt_or_unread_unless_its_account_may_be_excluded() {
    let by_id = "accounts: {role: nodegate, ids: ['222222222222', '333333333333']";
    let misspelt = debug_rule("organizational_unit: Root/Prdo");
    // The configuration, whether the tree can be read, and the accounts in which the grant stays.
    for (more, is_readable, expected) in [
        (format!("{misspelt}{EVERY_UNIT}"), true, [false; 3]),
        (format!("{misspelt}{by_id}}}"), false, [false, false, true]),
        (format!("{by_id}, exclude: Root/Prod/Sandbx}}"), true, [true; 3]),
        (format!("{by_id}, exclude: Root/Prod/Sandbox}}"), false, [true; 3]),
    ] {
        let sim = Sim::start();
        let groups = organization(&sim);
        for (account, group) in [SHOP, SANDBOX, LAB].into_iter().zip(&groups) {
            sim.with_at(account, REGION, |aws| {
                aws.add_rule(group, DEBUG)
                    .tag("nodegate/platform/grant/prod", "grant:2020-01-01T00:00:00Z");
                // The file may have extended this one, for a unit.
                aws.add_rule(group, SSH)
                    .tag("nodegate/platform/prod", "until:2020-01-01T00:00:00Z");
            });
        }
        if !is_readable {
            sim.inject(Fault::on("organizations:*").error("AccessDeniedException"));
        }
        nodegate(&sim, &more).run(&["--once"]).exits(1);
        assert_eq!(have(&sim, &groups, DEBUG), expected, "{more}");
        assert_eq!(have(&sim, &groups, SSH), [true; 3], "{more}");
    }
}

#[test]
fn a_grant_tells_clusters_of_the_same_name_apart_by_their_account() {
    let sim = Sim::start();
    let groups = organization(&sim);
    let nodegate = nodegate(&sim, EVERY_UNIT);
    let grant = "grant --yes --node-group default --port 9229 --peer 10.0.0.0/8 --for 1h";
    let mut grant: Vec<_> = grant.split(' ').collect();
    nodegate.run_json(&grant).exits(1).says("matches 3 clusters").says("--account");
    assert_eq!(have(&sim, &groups, DEBUG), [false; 3]);

    grant.extend(["--account", SANDBOX]);
    nodegate.run_json(&grant).success();
    assert_eq!(have(&sim, &groups, DEBUG), [false, true, false]);
    nodegate.run(&["status"]).says(&format!("prod ({SANDBOX} {REGION}): default"));
}

#[track_caller]
fn assert_only_looked_for_expired_grants(sim: &Sim) {
    assert_eq!(sim.count("eks:*"), 0);
    assert_eq!(sim.count("ec2:*"), sim.count("ec2:DescribeSecurityGroupRules"));
}
