//! `iam-policy`: it allows every call that nodegate makes, and nothing that it does not.

mod evaluate;
mod limits;
mod scenarios;
mod template;

use serde_json::Value;

use crate::harness::Nodegate;

fn policy(config: &str, flags: &[&str]) -> Value {
    Nodegate::offline().config(config).run(&[&["iam-policy"], flags].concat()).success().json()
}
