//! A call to AWS or to Kubernetes that did not succeed.

use super::{Code, Finding, Findings};

/// What a failure means for the pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// It exists already: the world moved.
    Duplicate,
    /// It, or something that it names, is gone or not yet visible: the world moved.
    NotFound,
    /// Something still depends on it.
    InUse,
    /// The group or interface has no room.
    Full,
    /// AWS will never accept this request.
    Invalid,
    /// IAM, or the credentials, do not allow it.
    Denied,
    /// A listing that may lack something.
    Incomplete,
    /// nodegate itself stopped the write: it is not the leader, or it is shutting down.
    Fenced,
    /// A timeout, a fault at AWS, throttling that outlasted the retries, or anything unknown.
    Unavailable,
}

impl FailureKind {
    /// A fresh read may show why, and lead to another plan.
    pub fn means_moved(self) -> bool {
        matches!(self, Self::Duplicate | Self::NotFound | Self::InUse)
    }

    /// AWS is working, and said no to this very request.
    pub fn is_refusal(self) -> bool {
        self.means_moved() || matches!(self, Self::Full | Self::Invalid)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{action}: {code}: {message}")]
pub struct Failure {
    /// The IAM action, such as `ec2:DescribeSecurityGroups`; or Kubernetes' verb and resource, such as `get services`.
    pub action: &'static str,
    pub kind: FailureKind,
    /// AWS's error code, or a word of nodegate's where there was no reply.
    pub code: String,
    pub message: String,
    /// Some attempt got no definite reply, so the write may have happened after all.
    pub maybe_applied: bool,
}

/// Why a pass could not start, in the whole fleet or in one region.
#[derive(Clone, Debug, Default)]
pub struct Stopped {
    pub findings: Findings,
    /// The call that failed, if that is the cause.
    pub failure: Option<Box<Failure>>,
}

impl Stopped {
    /// `context` says what could not be done.
    pub fn by(failure: Failure, context: &str) -> Self {
        Self { findings: Findings::error(failure.finding(context)), failure: Some(failure.into()) }
    }
}

impl From<Findings> for Stopped {
    fn from(findings: Findings) -> Self {
        Self { findings, failure: None }
    }
}

impl From<Stopped> for Findings {
    fn from(stopped: Stopped) -> Self {
        stopped.findings
    }
}

impl Failure {
    /// EC2's code for a revoke by value that matches no rule.
    pub const NO_SUCH_PERMISSION: &str = "InvalidPermission.NotFound";

    /// Sorts an error reply by its code. EC2 models no error types.
    pub fn from_reply(action: &'static str, code: &str, message: &str) -> Self {
        let lower = code.to_ascii_lowercase();
        let ends = |suffixes: &[&str]| suffixes.iter().any(|suffix| lower.ends_with(suffix));
        let kind = match code {
            "RulesPerSecurityGroupLimitExceeded"
            | "SecurityGroupsPerInterfaceLimitExceeded"
            | "SecurityGroupsPerInstanceLimitExceeded"
            | "RulesPerNetworkInterfaceLimitExceeded" => FailureKind::Full,
            "DependencyViolation" | "InvalidGroup.InUse" => FailureKind::InUse,
            "InvalidParameterValue"
            | "InvalidParameterCombination"
            | "MissingParameter"
            | "TagLimitExceeded" => FailureKind::Invalid,
            "UnauthorizedOperation" | "AccessDenied" | "AccessDeniedException" => {
                FailureKind::Denied
            }
            // An instance that is ending.
            "IncorrectInstanceState" | "IncorrectState" => FailureKind::NotFound,
            _ if ends(&[".duplicate"]) => FailureKind::Duplicate,
            _ if ends(&["notfound", "notfoundexception"]) => FailureKind::NotFound,
            _ if ends(&[".malformed"]) => FailureKind::Invalid,
            _ => FailureKind::Unavailable,
        };
        Self { action, kind, code: code.into(), message: message.into(), maybe_applied: false }
    }

    /// A call that got no usable answer, and may get one later.
    pub fn unavailable(action: &'static str, code: &str, message: &str) -> Self {
        Self { kind: FailureKind::Unavailable, ..Self::from_reply(action, code, message) }
    }

    pub fn incomplete(action: &'static str, message: impl Into<String>) -> Self {
        Self {
            action,
            kind: FailureKind::Incomplete,
            code: "IncompleteRead".into(),
            message: message.into(),
            maybe_applied: false,
        }
    }

    /// The error to report. `context` says what could not be done.
    pub fn finding(&self, context: &str) -> Finding {
        let message = format!("{context}: {self}");
        match self.kind {
            FailureKind::Denied => {
                let fix =
                    format!("allow {}; `nodegate iam-policy` prints the whole policy", self.action);
                Finding {
                    denied_action: Some(self.action),
                    ..Finding::new(Code::AccessDenied, message).fix(fix)
                }
            }
            FailureKind::Incomplete => Finding::new(Code::IncompleteRead, message)
                .fix("run again: EC2's reads can lag behind its writes"),
            FailureKind::Fenced => Finding::new(Code::WriteFenced, message),
            _ => Finding::new(Code::AwsError, message).fix(
                "run again; if it keeps failing, check the credentials, the region and the network",
            ),
        }
    }
}
