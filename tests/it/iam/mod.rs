//! `iam-policy`: it allows every call that nodegate makes, and nothing that it does not.

mod doctor;
mod evaluate;
mod limits;
mod rbac;
mod scenarios;
mod template;

use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::harness::Nodegate;
use crate::sim::{Fault, Sim};

/// Denies each action that the policy lacks. Gives the calls of other actions that IAM would deny
/// for their resource or a condition, as they are made.
pub fn enforce(sim: &Sim, policy: &Value) -> Arc<Mutex<Vec<String>>> {
    let mut actions: Vec<_> = evaluate::grants(policy).into_iter().map(|it| it.1).collect();
    actions.push("sts:GetCallerIdentity".into());
    let lacking = actions.clone();
    let denial = Fault::on("*").when(move |call| {
        !lacking.contains(&call.action) && !call.action.starts_with("kubernetes:")
    });
    sim.inject(denial.error("UnauthorizedOperation"));

    let denied = Arc::<Mutex<Vec<String>>>::default();
    let (noted, policy) = (Arc::clone(&denied), policy.clone());
    let granted = Fault::on("*").when(move |call| actions.contains(&call.action));
    sim.inject(granted.before(move |world, call| {
        let checks = evaluate::checks(world, call).into_iter();
        let refused = checks.filter(|check| evaluate::allowing(&policy, check).is_empty());
        noted.lock().unwrap().extend(refused.map(|it| format!("{} on {}", it.action, it.resource)));
    }));
    denied
}

fn policy(config: &str, flags: &[&str]) -> Value {
    Nodegate::offline().config(config).run(&[&["iam-policy"], flags].concat()).success().json()
}
