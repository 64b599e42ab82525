//! What nodegate says when it cannot reach AWS at all.

use super::{SHOP, SSH, cluster, nodegate};
use crate::sim::{ACCOUNT, Fault, Sim};

#[test]
fn without_a_region_it_says_where_to_set_one() {
    let sim = Sim::start();
    nodegate(&sim, "").without_env("AWS_REGION").run(&["plan"]).exits(1).says("set AWS_REGION");
    assert!(sim.calls().is_empty());
}

#[test]
fn the_configurations_regions_are_enough() {
    let sim = Sim::start();
    let group = cluster(&sim, SHOP, "eu-west-1");
    let more = format!("regions: eu-west-1\naccounts: {{role: nodegate, ids: {SHOP}}}");
    nodegate(&sim, &more).without_env("AWS_REGION").run(&["--once"]).success();
    assert!(sim.has(&group, SSH));
}

#[test]
fn without_credentials_it_says_where_it_looked() {
    let sim = Sim::start();
    let nodegate = nodegate(&sim, "").without_env("AWS_ACCESS_KEY_ID");
    nodegate.run(&["plan"]).exits(1).says("no AWS credentials: found none");
    assert!(sim.calls().is_empty());
}

#[test]
fn a_profile_that_does_not_exist_is_named() {
    let sim = Sim::start();
    let nodegate = nodegate(&sim, "").without_env("AWS_ACCESS_KEY_ID").env("AWS_PROFILE", "typo");
    let profiles = nodegate.write("profiles", "[profile real]\nregion = us-east-1\n");
    nodegate.env("AWS_CONFIG_FILE", profiles).run(&["plan"]).exits(1).says("`typo`");
}

#[test]
fn a_bad_limit_on_attempts_is_refused() {
    let sim = Sim::start();
    for value in ["0", "many"] {
        let nodegate = nodegate(&sim, "").env("AWS_MAX_ATTEMPTS", value);
        nodegate.run(&["plan"]).exits(1).says(&format!("AWS_MAX_ATTEMPTS is `{value}`"));
    }
}

#[test]
fn the_daemon_signs_in_once_aws_lets_it() {
    let sim = Sim::start();
    let group = cluster(&sim, ACCOUNT, crate::sim::REGION);
    sim.inject(Fault::on("sts:GetCallerIdentity").times(1).error("InvalidClientTokenId"));
    let nodegate = nodegate(&sim, "interval: 1s");
    let daemon = nodegate.spawn(&[]);
    daemon.wait_for_log("could not sign in to AWS");
    daemon.wait_until("the rule is there", || sim.has(&group, SSH));
}

#[test]
fn the_daemon_takes_up_a_renewed_file_of_credentials_but_not_one_for_another_account() {
    let sim = Sim::start();
    let group = cluster(&sim, ACCOUNT, crate::sim::REGION);
    let nodegate = nodegate(&sim, "interval: 24h").without_env("AWS_ACCESS_KEY_ID");
    let file = |key: &str| {
        format!("[default]\naws_access_key_id = {key}\naws_secret_access_key = dummy\n")
    };
    let path = nodegate.write("credentials", file("OLD"));
    let nodegate = nodegate.env("AWS_SHARED_CREDENTIALS_FILE", path);
    let daemon = crate::daemon::Daemon::start(&nodegate, &[]);
    daemon.wait_for_log("first pass done");

    nodegate.write("credentials", file(&Sim::access_key(SHOP)));
    daemon.wait_for_log("the old ones stay in use: the new credentials are for");
    sim.inject(Fault::on("*").when(|call| call.key == "OLD").error("AuthFailure"));
    sim.with(|aws| aws.remove_rule(&group, SSH));
    nodegate.write("credentials", file("NEW"));
    daemon.wait_until("the rule is back", || sim.has(&group, SSH));
    assert!(sim.calls().iter().all(|call| call.account == ACCOUNT || call.service() == "sts"));
}
