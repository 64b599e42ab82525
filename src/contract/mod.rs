//! `contract`: tests each thing that nodegate assumes of EC2, on scratch groups that it creates and deletes.
//!
//! `assumptions` has the tests, and `fixture` the helpers that they share. `scratch` records every group that
//! may exist, so that each is deleted or else reported, wherever the run is interrupted.

mod assumptions;
mod fixture;
mod lag;
mod scratch;

use serde::Serialize;

pub use scratch::Scratch;

use crate::model::{Failure, FailureKind, Finding, Findings};
use assumptions::{ASSUMPTIONS, Assumption};
use fixture::Fixture;

#[derive(Serialize)]
pub struct Results {
    pub ok: bool,
    pub version: &'static str,
    pub assumptions: Vec<AssumptionResult>,
    #[serde(flatten)]
    pub findings: Findings,
}

#[derive(Serialize)]
pub struct AssumptionResult {
    pub name: &'static str,
    pub assumption: &'static str,
    #[serde(flatten)]
    pub observation: Observation,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "snake_case", tag = "result", content = "seen")]
pub enum Observation {
    Holds,
    /// The text says what EC2 did instead.
    Differs(String),
    /// The text gives the cause. It is empty if the run ended before this assumption.
    NotTried(String),
}

/// A call that fails while a test is being set up says nothing about the assumption.
impl From<Failure> for Observation {
    fn from(failure: Failure) -> Self {
        Self::NotTried(failure.to_string())
    }
}

impl Results {
    pub fn untried() -> Self {
        let untried = |assumption: &Assumption| AssumptionResult {
            name: assumption.name,
            assumption: assumption.text,
            observation: Observation::NotTried(String::new()),
        };
        Self {
            ok: false,
            version: env!("CARGO_PKG_VERSION"),
            assumptions: ASSUMPTIONS.iter().map(untried).collect(),
            findings: Findings::default(),
        }
    }

    /// Creates the scratch groups and tests each assumption. If the future is dropped, the results so far stay.
    pub async fn test_assumptions(&mut self, scratch: &Scratch<'_>) {
        let fixture = match Fixture::create(scratch).await {
            Ok(fixture) => fixture,
            Err(failure) => return self.findings.errors.push(setup_error(&failure)),
        };
        for (result, assumption) in self.assumptions.iter_mut().zip(ASSUMPTIONS) {
            result.observation =
                (assumption.test)(&fixture).await.err().unwrap_or(Observation::Holds);
        }
    }

    /// Adds an error for each scratch group that may still exist, and sets `ok`.
    pub fn finish(mut self, scratch: &Scratch<'_>) -> Self {
        self.findings.errors.extend(scratch.leftover_errors());
        let holds = |result: &AssumptionResult| matches!(result.observation, Observation::Holds);
        self.ok = self.findings.errors.is_empty() && self.assumptions.iter().all(holds);
        self
    }
}

fn setup_error(failure: &Failure) -> Finding {
    let finding = failure.finding("could not set up the scratch groups");
    match failure.kind {
        FailureKind::Denied => finding.fix(
            "sign in as someone who may create, edit, tag and delete security groups in this VPC",
        ),
        FailureKind::NotFound => finding.fix("check the VPC's id, and AWS_REGION"),
        _ => finding,
    }
}
