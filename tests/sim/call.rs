//! One request, as the log keeps it. A retry is a call of its own.

use std::collections::BTreeMap;
use std::time::Instant;

#[derive(Clone, Debug)]
pub struct Call {
    /// The account of the credentials.
    pub account: String,
    /// Their access key.
    pub key: String,
    /// The region that the request was signed for.
    pub region: String,
    /// As IAM names it: `ec2:DescribeSecurityGroups`.
    pub action: String,
    /// By their names on the wire: `GroupId`, `Filter.1.Value.2`. For EKS: `cluster`, `nodegroup`.
    pub params: BTreeMap<String, String>,
    pub agent: String,
    /// The simulator's address, as the client has it.
    pub host: String,
    pub outcome: Outcome,
    pub at: Instant,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It hangs, or its client went away before it took effect.
    Pending,
    /// It took effect, whether or not the reply arrived.
    Done,
    /// With this error code.
    Refused(String),
}

impl Call {
    pub fn service(&self) -> &str {
        self.action.split_once(':').map_or("", |(service, _)| service)
    }

    pub fn operation(&self) -> &str {
        self.action.split_once(':').map_or("", |(_, operation)| operation)
    }

    pub fn param(&self, name: &str) -> Option<&str> {
        self.params.get(name).map(String::as_str)
    }

    /// Whether some parameter has exactly this value.
    pub fn mentions(&self, value: &str) -> bool {
        self.params.values().any(|it| it == value)
    }

    pub fn is_write(&self) -> bool {
        let reads = ["Describe", "Get"].iter().any(|verb| self.operation().starts_with(verb));
        self.service() == "ec2" && !reads
    }

    pub fn was_throttled(&self) -> bool {
        self.outcome == Outcome::Refused(self.throttling_code().into())
    }

    pub(super) fn throttling_code(&self) -> &'static str {
        match self.service() {
            "ec2" => "RequestLimitExceeded",
            "sts" => "Throttling",
            _ => "TooManyRequestsException",
        }
    }
}
