//! `doctor`: tries each call that a configuration will need, and changes nothing.

mod check;
mod kubernetes;
mod reads;
mod writes;

use futures::future::join_all;
use serde::Serialize;

pub use check::{Check, CheckResult};

use crate::aws::iam::Document;
use crate::aws::{Api, Cloud, QueueUrl, Session};
use crate::config::Config;
use crate::model::{Findings, Owner, Target};
use crate::reconcile::{Fleet, Options};
use crate::report::status::{Cluster, Overview};
use crate::report::{RegionReport, Report};

/// What a clean result does not prove.
const UNPROVEN: [&str; 3] = [
    "DryRun checks only IAM. Quotas, duplicates, tag policies and peers in other VPCs can still fail the first write.",
    "Groups, nodes and accounts that do not exist yet were not tried. Of a cluster's groups with the same tag keys, only one was tried.",
    "Only the running daemon can show that events reach the queue, and that no other tool undoes the rules.",
];

#[derive(Serialize)]
pub struct Diagnosis {
    pub ok: bool,
    /// The ARN that nodegate is signed in as.
    pub identity: String,
    pub checks: Vec<Check>,
    pub clusters: Vec<Cluster>,
    pub unproven: [&'static str; 3],
    #[serde(flatten)]
    pub findings: Findings,
}

pub struct Doctor<'a> {
    pub fleet: &'a Fleet,
    pub config: &'a Config,
    pub options: &'a Options,
    /// The policy that `iam-policy` prints. A write that it does not allow is not needed, so it is not tried.
    pub policy: &'a Document,
    pub queue: Option<&'a QueueUrl>,
    /// The owner that `release --to` is to hand the rules to.
    pub new_owner: Option<&'a Owner>,
    /// Whether `nodegate grant` will be used. A grant can write to any outside group, whether or not a rule names
    /// it.
    pub makes_grants: bool,
}

impl Doctor<'_> {
    /// `survey` is a pass that only read. The error says why nodegate could not sign in.
    pub async fn examine(&self, survey: &Report) -> Result<Diagnosis, Findings> {
        let session = &*self.fleet.session(self.config).await?;
        let mut checks = self.check_own_account(session).await;
        for found in
            join_all(survey.regions.iter().map(|region| self.check_region(session, region))).await
        {
            checks.extend(found?);
        }

        let overview = Overview::of(self.config, survey, None, jiff::Timestamp::now());
        let mut findings = overview.findings;
        // A failed check repeats the survey's error and adds the resource and the statement, so it replaces that
        // error.
        let failed_checks = || checks.iter().filter(|check| check.has_failed());
        findings.errors.retain(|error| !failed_checks().any(|check| check.repeats(error)));
        findings.errors.extend(check::findings(&checks));
        Ok(Diagnosis {
            ok: findings.is_ok(),
            identity: session.arn().into(),
            checks,
            clusters: overview.clusters,
            unproven: UNPROVEN,
            findings,
        })
    }

    /// Tries the calls that nodegate makes with its own credentials, and not through a role in another account.
    async fn check_own_account(&self, session: &Session) -> Vec<Check> {
        let mut checks = Vec::new();
        if self.config.uses_units() {
            let failure = session.organization().await.err();
            let apis =
                [Api::ListRoots, Api::ListOrganizationalUnitsForParent, Api::ListAccountsForParent];
            // If one of these calls failed, only that one is reported.
            let is_reported =
                |api: &Api| failure.as_ref().is_none_or(|failure| failure.action == api.action());
            for api in apis.into_iter().filter(is_reported) {
                checks.push(self.read_check(
                    api,
                    "the organization",
                    failure.clone().map_or(Ok(()), Err),
                ));
            }
        }
        if let Some(url) = self.queue {
            let replies = session.queue(url).check_permissions().await;
            checks.extend(replies.map(|(api, reply)| self.read_check(api, url, reply)));
        }
        checks
    }

    async fn check_region(
        &self,
        session: &Session,
        region: &RegionReport,
    ) -> Result<Vec<Check>, Findings> {
        let cloud = self.fleet.cloud(self.config, &region.target).await?;
        let mut checks = Vec::from_iter(self.check_role(session, &*cloud, &region.target).await);
        if !checks.iter().any(Check::has_failed) {
            checks.extend(self.check_reads(&*cloud, region).await);
            let states = region.clusters.iter().filter_map(|cluster| cluster.state.as_ref());
            checks.extend(
                join_all(states.clone().map(|state| self.check_writes(&cloud, &state.snapshot)))
                    .await
                    .concat(),
            );
            let connection = self.fleet.kubernetes(&cloud, &region.target);
            let in_clusters =
                states.map(|state| self.check_kubernetes(&connection, &state.snapshot.cluster));
            checks.extend(join_all(in_clusters).await.concat());
        }
        Ok(checks.into_iter().map(|check| check.at(&region.target)).collect())
    }

    /// Tries to assume the role in another account, by making a call that needs it.
    async fn check_role(
        &self,
        session: &Session,
        cloud: &impl Cloud,
        target: &Target,
    ) -> Option<Check> {
        if target.account == *session.account() {
            return None;
        }
        let accounts = self.config.accounts.as_ref()?;
        let failure = cloud
            .clusters(None)
            .await
            .err()
            .filter(|failure| failure.action == Api::AssumeRole.action());
        let sid = if accounts.ids.contains(&target.account) {
            "AssumeInListedAccounts"
        } else {
            "AssumeInOrganization"
        };
        let role = session.role_arn(&target.account, &accounts.role);
        Some(Check::new(
            Api::AssumeRole,
            role,
            failure.map_or(Ok(()), Err),
            [self.policy.named(sid)],
        ))
    }
}
