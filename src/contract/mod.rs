//! `contract`: tries each thing that nodegate assumes of EC2, on two scratch groups of its own.

mod assumptions;
mod scratch;

use serde::Serialize;

use crate::aws::Regional;
use crate::model::{Failure, Findings, VpcId};
use assumptions::{ASSUMPTIONS, Assumption};
use scratch::Scratch;

#[derive(Serialize)]
pub struct Results {
    pub ok: bool,
    pub version: &'static str,
    pub assumptions: Vec<Tried>,
    #[serde(flatten)]
    pub findings: Findings,
}

#[derive(Serialize)]
pub struct Tried {
    pub name: &'static str,
    pub assumption: &'static str,
    #[serde(flatten)]
    pub observation: Observation,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "snake_case", tag = "result", content = "seen")]
pub enum Observation {
    Holds,
    /// With what EC2 did instead.
    Differs(String),
    /// With the cause, unless the run never came to it.
    NotTried(String),
}

/// A call that was only to prepare for an assumption has failed.
impl From<Failure> for Observation {
    fn from(failure: Failure) -> Self {
        Self::NotTried(failure.to_string())
    }
}

impl Results {
    pub fn untried() -> Self {
        let untried = |it: &Assumption| Tried {
            name: it.name,
            assumption: it.text,
            observation: Observation::NotTried(String::new()),
        };
        Self {
            ok: false,
            version: env!("CARGO_PKG_VERSION"),
            assumptions: ASSUMPTIONS.iter().map(untried).collect(),
            findings: Findings::default(),
        }
    }
}

/// Runs the suite until it ends or `stop` does, and then removes the scratch groups.
pub async fn run(cloud: &Regional, vpc: &VpcId, stop: impl Future<Output = ()>) -> Results {
    let mut results = Results::untried();
    let Results { assumptions, findings: Findings { errors, .. }, .. } = &mut results;
    let mut scratch = Scratch::new(cloud, vpc);

    // This is never cut short: a group that is made without a reply would be missed.
    match scratch.create().await {
        Err(failure) => errors.push(scratch::finding(&failure, "could not make a scratch group")),
        Ok(groups) => {
            let suite = async {
                for (tried, assumption) in assumptions.iter_mut().zip(ASSUMPTIONS) {
                    tried.observation =
                        (assumption.test)(&groups).await.err().unwrap_or(Observation::Holds);
                }
            };
            tokio::select! {
                () = suite => {}
                () = stop => {}
            }
        }
    }
    errors.extend(scratch.remove().await);
    results.ok = errors.is_empty()
        && assumptions.iter().all(|it| matches!(it.observation, Observation::Holds));
    results
}
