//! Every account and region that a configuration selects.

mod elsewhere;
mod selection;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;

use super::{Closes, Context, Options, Run};
use crate::aws::{Aws, MemberRole, Queue, QueueUrl, Regional, Session, SharedHooks};
use crate::config::Config;
use crate::kubernetes::{ApiClient, Clients};
use crate::model::{AccountId, Detail, Findings, Organization, Region, Stopped, Target};
use crate::observe::Cache;
use crate::report::{RegionReport, Report};
use elsewhere::{LastCensus, OtherTargets};

/// Lives as long as the process, and with it each target's clients, retry budget and pacer.
pub struct Fleet {
    aws: Aws,
    hooks: Option<SharedHooks>,
    api_servers: RefCell<BTreeMap<(AccountId, Region), Rc<Clients>>>,
    censuses: RefCell<BTreeMap<(Target, Detail), Rc<LastCensus>>>,
}

/// The accounts could not be selected.
pub struct SelectionFailure {
    pub stopped: Stopped,
    /// The targets that are selected all the same. Without their units, nobody can tell which rules apply
    /// there, so only their expired grants may be closed.
    pub for_grants: Vec<Target>,
}

impl Fleet {
    /// Makes no call: signing in waits for the first pass, and is tried again if it fails.
    pub fn new(hooks: Option<SharedHooks>) -> Self {
        Self {
            aws: Aws::new(hooks.clone()),
            hooks,
            api_servers: RefCell::default(),
            censuses: RefCell::default(),
        }
    }

    /// The targets, sorted, with any warnings. An error here stops the whole pass.
    pub async fn targets(
        &self,
        config: &Config,
        options: &Options,
    ) -> Result<(Vec<Target>, Findings), SelectionFailure> {
        let session = match self.session(config).await {
            Ok(session) => session,
            Err(stopped) => return Err(SelectionFailure { stopped, for_grants: Vec::new() }),
        };
        let (only, own) = (&options.accounts, session.account());
        let failure = |stopped, tree| {
            // If the configuration names no unit, the error is in `exclude` or `--account`, and then
            // any account could be the one that was meant.
            let mut accounts = selection::Placed::new();
            if config.uses_units() {
                accounts = selection::surely_selected(config, only, own, tree);
            }
            SelectionFailure { stopped, for_grants: in_each_region(config, &session, &accounts) }
        };
        let tree = if config.uses_units() {
            Some(tree(&session).await.map_err(|stopped| failure(stopped, None))?)
        } else {
            None
        };
        let (accounts, findings) = selection::select(config, only, own, tree.as_deref());
        if !findings.is_ok() {
            // The unit may be newer than the tree that is kept.
            session.forget_organization().await;
            return Err(failure(findings.into(), tree.as_deref()));
        }
        Ok((in_each_region(config, &session, &accounts), findings))
    }

    /// The tree and the selected accounts. A path that matches nothing is among the findings
    /// here, so that a person can see what there is to match.
    pub async fn organization(
        &self,
        config: Option<&Config>,
        only: &[AccountId],
    ) -> Result<(Arc<Organization>, BTreeSet<AccountId>, Findings), Findings> {
        let Some(config) = config else {
            let session = self.aws.session(None, None).await?;
            return Ok((tree(&session).await?, BTreeSet::new(), Findings::default()));
        };
        let session = self.session(config).await?;
        let tree = tree(&session).await?;
        let (accounts, findings) = selection::select(config, only, session.account(), Some(&tree));
        Ok((tree, accounts.into_keys().collect(), findings))
    }

    /// Does some work on one target. It fails only if nodegate cannot sign in.
    pub async fn run<T>(
        &self,
        (config, options, target): (&Config, &Options, &Target),
        context: Context<'_>,
        work: impl AsyncFnOnce(&Run<'_, Regional>) -> T,
    ) -> Result<T, Stopped> {
        let cloud = &*self.cloud(config, target).await?;
        let (for_expiries, elsewhere) =
            (&cloud.for_expiries(), &OtherTargets { fleet: self, config, here: target });
        let kubernetes = &self.kubernetes(cloud, target);
        Ok(work(&Run {
            cloud,
            for_expiries,
            kubernetes,
            config,
            target,
            options,
            context,
            elsewhere,
        })
        .await)
    }

    pub async fn cloud(&self, config: &Config, target: &Target) -> Result<Arc<Regional>, Stopped> {
        let role = config.accounts.as_ref().map(|accounts| MemberRole {
            name: accounts.role.clone(),
            external_id: accounts.external_id.clone(),
        });
        Ok(self.session(config).await?.regional(target, role).await)
    }

    /// The target's API servers, which are signed in to with the credentials of its `cloud`.
    pub fn kubernetes(&self, cloud: &Regional, target: &Target) -> ApiClient {
        let place = (target.account.clone(), target.region.clone());
        let clients = self.api_servers.borrow_mut().entry(place).or_default().clone();
        ApiClient { clients, tokens: Arc::clone(&cloud.eks_tokens), hooks: self.hooks.clone() }
    }

    pub async fn queue(&self, config: &Config, url: &QueueUrl) -> Result<Queue, Stopped> {
        Ok(self.session(config).await?.queue(url))
    }

    /// A pass over every target, side by side. `progress` hears how many are done, of how many.
    pub async fn pass(
        &self,
        config: &Config,
        options: &Options,
        progress: impl Fn(usize, usize),
    ) -> Report {
        let (targets, findings) = match self.targets(config, options).await {
            Ok(found) => found,
            Err(failure) => return self.close_grants_despite(failure, config, options).await,
        };
        let pass = async |target| {
            let context =
                Context { cache: &Cache::default(), memory: &Arc::default(), follower: &() };
            let work = async |run: &Run<'_, Regional>| Box::pin(run.once()).await;
            let report = self.run((config, options, target), context, work).await;
            report.unwrap_or_else(|stopped| RegionReport::failed(target, stopped))
        };
        let mut running: FuturesUnordered<_> = targets.iter().map(pass).collect();
        let mut regions = Vec::with_capacity(targets.len());
        progress(0, targets.len());
        while let Some(region) = running.next().await {
            regions.push(region);
            progress(regions.len(), targets.len());
        }
        let mut report = super::assemble(config, options, regions, options.accounts.is_empty());
        report.findings.extend(findings);
        report.findings.tidy();
        report
    }

    /// The report of a pass that could not start.
    async fn close_grants_despite(
        &self,
        SelectionFailure { stopped, for_grants }: SelectionFailure,
        config: &Config,
        options: &Options,
    ) -> Report {
        if options.dry_run || !options.intent.planner.closes_expired_rules() {
            return Report::failed(stopped);
        }
        let options = &Options { closes: Closes::OnlyGrants, ..options.clone() };
        let close = async |target: Target| {
            let context =
                Context { cache: &Cache::default(), memory: &Arc::default(), follower: &() };
            let work = async |run: &Run<'_, Regional>| Box::pin(run.close_without_a_pass()).await;
            self.run((config, options, &target), context, work).await.ok()
        };
        let regions = join_all(for_grants.into_iter().map(close)).await.into_iter().flatten();
        let mut report = Report::join(regions.collect());
        report.findings.extend(stopped.findings);
        report.failures.extend(stopped.failure.map(|it| *it));
        report
    }

    /// See [`Aws::renew`].
    pub async fn renew_credentials(&self, config: &Config) -> Result<bool, Findings> {
        self.aws.renew(&config.owner).await
    }

    pub async fn session(&self, config: &Config) -> Result<Arc<Session>, Stopped> {
        self.aws.set_rate(config.limits.api_rate);
        self.aws.session(config.regions.first(), Some(&config.owner)).await
    }
}

fn in_each_region(config: &Config, session: &Session, accounts: &selection::Placed) -> Vec<Target> {
    let mut regions: BTreeSet<_> = config.regions.iter().collect();
    if regions.is_empty() {
        regions.insert(session.region());
    }
    let targets = accounts.iter().flat_map(|(account, units)| {
        regions.iter().map(|region| Target {
            account: account.clone(),
            region: (*region).clone(),
            units: units.clone(),
        })
    });
    targets.collect()
}

async fn tree(session: &Session) -> Result<Arc<Organization>, Stopped> {
    let tree = session.organization().await;
    tree.map_err(|it| Stopped::by(it, "could not read the organization's tree"))
}
