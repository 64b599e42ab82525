//! `nodegate rbac`: prints the smallest `ClusterRole` that the configuration needs, and its
//! binding.

use std::process::ExitCode;

use serde_json::json;

use super::args::{Global, Output};
use super::{output, session};
use crate::kubernetes::rbac;
use crate::model::{Code, Finding, Findings};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {}

pub fn run(global: &Global, _args: &Args) -> ExitCode {
    let config = match session::load(global) {
        Ok((config, _)) => config,
        Err(code) => return code,
    };
    if config.kubernetes.is_none() {
        let finding = Finding::new(
            Code::Usage,
            "this configuration does not read Kubernetes, so it needs no role",
        )
        .fix("add `kubernetes: {}` to it");
        return session::fail(global, Findings::error(finding));
    }
    let objects = rbac::objects(&config);
    if global.output == Output::Json {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        return output::print_json(&list, ExitCode::SUCCESS);
    }
    let documents =
        objects.map(|object| serde_yaml::to_string(&object).expect("JSON is valid YAML"));
    output::print(&documents.join("---\n"), ExitCode::SUCCESS)
}
