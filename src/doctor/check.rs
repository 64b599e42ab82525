//! The result of one call that was tried, and the errors for the calls that failed.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::Serialize;

use crate::aws::iam::Statement;
use crate::aws::{Api, Reply};
use crate::model::text::list;
use crate::model::{
    AccountId, ApiServer, Cluster, Code, Failure, FailureKind, Finding, Region, Target,
};

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<AccountId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<Region>,
    pub action: &'static str,
    /// The resource that the call was tried on. For a call that was not tried, the reason.
    pub resource: String,
    pub result: CheckResult,
    /// For a denial: the statements of the printed policy that the call needs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub statements: Vec<Statement>,
    #[serde(skip)]
    failure: Option<Failure>,
    /// The call was denied, and the policy that `iam-policy` prints would not allow it either.
    #[serde(skip)]
    is_outside_policy: bool,
    /// The error of a failed request to Kubernetes, which no IAM statement would fix.
    #[serde(skip)]
    kubernetes_error: Option<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckResult {
    Ok,
    NotTried,
    Failed,
}

impl Check {
    /// `needs` has the statement that allows the call on each resource that IAM checks it against, or `None` where
    /// the printed policy has no such statement.
    pub(super) fn new<'a>(
        api: Api,
        resource: impl Display,
        reply: Reply<()>,
        needs: impl IntoIterator<Item = Option<&'a Statement>>,
    ) -> Self {
        let failure = reply.err();
        let is_denied = failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Denied);
        let needs: Vec<_> = if is_denied { needs.into_iter().collect() } else { Vec::new() };
        Self {
            result: if failure.is_some() { CheckResult::Failed } else { CheckResult::Ok },
            is_outside_policy: needs.iter().any(Option::is_none),
            statements: needs.into_iter().flatten().cloned().collect(),
            failure,
            ..Self::passed(api.action(), resource)
        }
    }

    fn passed(action: &'static str, resource: impl Display) -> Self {
        Self {
            account: None,
            region: None,
            action,
            resource: resource.to_string(),
            result: CheckResult::Ok,
            statements: Vec::new(),
            failure: None,
            is_outside_policy: false,
            kubernetes_error: None,
        }
    }

    pub(super) fn in_kubernetes(
        action: &'static str,
        cluster: &Cluster,
        failure: Option<Failure>,
    ) -> Self {
        let passed = Self::passed(action, &cluster.name);
        let Some(failure) = failure else { return passed };
        let error =
            ApiServer::finding(cluster.api_server.as_ref(), &failure, "could not read the cluster");
        Self {
            result: CheckResult::Failed,
            kubernetes_error: Some(error.in_cluster(&cluster.name)),
            ..passed
        }
    }

    pub(super) fn not_tried(action: &'static str, cause: impl Display) -> Self {
        Self { result: CheckResult::NotTried, ..Self::passed(action, cause) }
    }

    /// Whether this failed check reports the same problem as an error of the survey.
    pub(super) fn repeats(&self, error: &Finding) -> bool {
        let has_the_same_fix = |ours: &Finding| {
            (&ours.cluster, &ours.fix, &self.account, &self.region)
                == (&error.cluster, &error.fix, &error.account, &error.region)
        };
        Some(self.action) == error.denied_action
            || self.kubernetes_error.as_ref().is_some_and(has_the_same_fix)
    }

    pub(super) fn at(self, target: &Target) -> Self {
        Self { account: Some(target.account.clone()), region: Some(target.region.clone()), ..self }
    }

    pub fn has_failed(&self) -> bool {
        self.result == CheckResult::Failed
    }

    fn fix(&self) -> String {
        if self.is_outside_policy {
            return "allow the action on this resource yourself: the policy that `nodegate iam-policy` prints does not, because the resource lacks the tags that the policy requires".into();
        }
        let names = self.statements.iter().map(|statement| format!("`{}`", statement.sid));
        format!(
            "the call needs {} of the policy that `nodegate iam-policy` prints. If the role has all of that, look for a deny in a service control policy or a permissions boundary",
            list(names, 5)
        )
    }
}

/// One error for all the resources on which an action fails in the same way.
pub(super) fn findings(checks: &[Check]) -> Vec<Finding> {
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for check in checks {
        let Some(failure) = &check.failure else { continue };
        let key = (&check.account, &check.region, check.action, &failure.code, check.fix());
        by_cause.entry(key).or_default().push((check, failure));
    }
    let finding = |group: Vec<(&Check, &Failure)>| {
        let (check, failure) = group[0];
        let resources = list(group.iter().map(|(check, _)| &check.resource), 5);
        let message =
            format!("{} on {resources}: {}: {}", check.action, failure.code, failure.message);
        let finding = Finding {
            message,
            account: check.account.clone(),
            region: check.region.clone(),
            ..failure.finding("")
        };
        if finding.code == Code::AccessDenied { finding.fix(check.fix()) } else { finding }
    };
    by_cause.into_values().map(finding).chain(kubernetes_errors(checks)).collect()
}

/// One error for each cluster and fix. The table of checks has every request that failed.
fn kubernetes_errors(checks: &[Check]) -> impl Iterator<Item = Finding> {
    let mut first = BTreeMap::new();
    for check in checks {
        let Some(error) = &check.kubernetes_error else { continue };
        let (account, region) = (check.account.clone(), check.region.clone());
        let key = (&check.account, &check.region, &error.cluster, &error.fix);
        first.entry(key).or_insert_with(|| Finding { account, region, ..error.clone() });
    }
    first.into_values()
}
