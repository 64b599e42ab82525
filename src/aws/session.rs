//! Signs in to AWS, and caches the clients for each account and region.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_config::sts::AssumeRoleProvider;
use aws_sdk_sts::config::SharedCredentialsProvider;
use tokio::sync::{Mutex, OnceCell};

use super::caller::{Caller, Common};
use super::failure::{NO_CREDENTIALS, required};
use super::settings::{self, Settings, client};
use super::{Api, Queue, QueueUrl, Regional, Reply, SharedHooks, organization};
use crate::model::{
    AccountId, Code, Failure, Finding, Findings, Organization, Owner, Region, Stopped, Target,
};

/// How long the organization's tree is cached. It seldom changes, and a large one takes minutes to
/// read at the low rates that Organizations allows.
const TREE_LIFETIME: Duration = Duration::from_mins(10);

/// The role that nodegate assumes in accounts other than its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberRole {
    /// The role's name, with its IAM path if it has one.
    pub name: String,
    pub external_id: Option<String>,
}

/// The entry point to AWS. It signs in on first use, and tries again on each use until that
/// succeeds.
pub struct Aws {
    common: Arc<Common>,
    /// Replaced when the credentials are renewed.
    session: OnceCell<Mutex<Arc<Session>>>,
}

pub struct Session {
    common: Arc<Common>,
    settings: Settings,
    account: AccountId,
    arn: String,
    partition: String,
    /// For the calls that are not tied to one managed account and region: STS, Organizations and
    /// SQS.
    caller: Caller,
    tree: Mutex<Option<(Instant, Arc<Organization>)>>,
    members: Mutex<BTreeMap<AccountId, Member>>,
}

struct Member {
    role: Option<MemberRole>,
    /// The SDK caches credentials for each provider, so sharing this one assumes the role once for
    /// all regions.
    credentials: Option<SharedCredentialsProvider>,
    regions: BTreeMap<Region, Arc<Regional>>,
}

impl Aws {
    pub fn new(hooks: Option<SharedHooks>) -> Self {
        Self { common: Common::new(hooks), session: OnceCell::new() }
    }

    /// Sets `limits.api_rate` for all later calls.
    pub fn set_rate(&self, factor: f64) {
        self.common.set_rate(factor);
    }

    /// `fallback` is the region to sign in to if the SDK finds none.
    pub async fn session(
        &self,
        fallback: Option<&Region>,
        owner: Option<&Owner>,
    ) -> Result<Arc<Session>, Stopped> {
        let open = async || {
            let session = Box::pin(Session::open(&self.common, fallback, owner)).await?;
            Ok::<_, Stopped>(Mutex::new(Arc::new(session)))
        };
        Ok(self.session.get_or_try_init(open).await?.lock().await.clone())
    }

    /// Signs in again if the AWS config or credentials file has changed, and returns whether it
    /// did. If that fails, the old session stays in use.
    pub async fn renew(&self, owner: &Owner) -> Result<bool, Findings> {
        let Some(current) = self.session.get() else { return Ok(false) };
        let old = current.lock().await.clone();
        if settings::profiles().await == old.settings.profiles {
            return Ok(false);
        }
        let new = Box::pin(Session::open(&self.common, Some(old.region()), Some(owner))).await?;
        // A running pass would otherwise write to an account or region that it has not read.
        if (new.account(), new.region()) != (old.account(), old.region()) {
            let message = format!(
                "the new credentials are for {} in {}, but nodegate started with {} in {}",
                new.account(),
                new.region(),
                old.account(),
                old.region()
            );
            return Err(Findings::error(Finding::new(Code::AwsError, message).fix(
                "restore the old credentials, or restart nodegate to use the new account or region",
            )));
        }
        *current.lock().await = Arc::new(new);
        Ok(true)
    }
}

impl Session {
    async fn open(
        common: &Arc<Common>,
        fallback: Option<&Region>,
        owner: Option<&Owner>,
    ) -> Result<Self, Stopped> {
        let settings = Settings::load(fallback, owner).await.map_err(Findings::error)?;
        let caller = Caller::new(common, settings.max_failures);
        let (account, arn, partition) =
            identity(&settings, &caller).await.map_err(not_signed_in)?;
        Ok(Self {
            common: Arc::clone(common),
            settings,
            account,
            arn,
            partition,
            caller,
            tree: Mutex::default(),
            members: Mutex::default(),
        })
    }

    /// The account that nodegate signed in to.
    pub fn account(&self) -> &AccountId {
        &self.account
    }

    pub fn arn(&self) -> &str {
        &self.arn
    }

    pub fn role_arn(&self, account: &AccountId, role: &str) -> String {
        role_arn(&self.partition, account.as_str(), role)
    }

    pub fn region(&self) -> &Region {
        &self.settings.home
    }

    /// The queue is read with nodegate's own credentials, even if it is in another account.
    pub fn queue(&self, url: &QueueUrl) -> Queue {
        Queue::new(&self.settings, url, self.caller.clone())
    }

    /// The organization's tree, from a cache that is at most [`TREE_LIFETIME`] old.
    pub async fn organization(&self) -> Reply<Arc<Organization>> {
        let mut cached = self.tree.lock().await;
        if let Some((read_at, tree)) = &*cached
            && read_at.elapsed() < TREE_LIFETIME
        {
            return Ok(Arc::clone(tree));
        }
        let client = client!(aws_sdk_organizations, self.settings, &self.settings.sdk);
        let tree = Arc::new(organization::read(&client, &self.caller).await?);
        *cached = Some((Instant::now(), Arc::clone(&tree)));
        Ok(tree)
    }

    /// Makes the next [`Session::organization`] read the tree afresh.
    pub async fn forget_organization(&self) {
        *self.tree.lock().await = None;
    }

    /// The clients for one account and region. This makes no call: the role is assumed on first
    /// use.
    pub async fn regional(&self, target: &Target, role: Option<MemberRole>) -> Arc<Regional> {
        let role = if target.account == self.account { None } else { role };
        let mut members = self.members.lock().await;
        let mut member = match members.remove(&target.account) {
            Some(member) if member.role == role => member,
            _ => self.member(&target.account, role).await,
        };
        let regional = member.regions.entry(target.region.clone()).or_insert_with(|| {
            let mut sdk = self.settings.sdk.to_builder();
            sdk.set_region(aws_config::Region::new(target.region.to_string()));
            sdk.set_credentials_provider(member.credentials.clone());
            let caller = Caller::new(&self.common, self.settings.max_failures);
            Arc::new(Regional::new(&self.settings, &sdk.build(), caller))
        });
        let regional = Arc::clone(regional);
        members.insert(target.account.clone(), member);
        regional
    }

    async fn member(&self, account: &AccountId, role: Option<MemberRole>) -> Member {
        let mut credentials = self.settings.sdk.credentials_provider();
        if let Some(MemberRole { name, external_id }) = &role {
            let arn = self.role_arn(account, name);
            let mut provider = AssumeRoleProvider::builder(arn)
                .session_name("nodegate")
                .configure(&self.settings.sdk);
            if let Some(id) = external_id {
                provider = provider.external_id(id);
            }
            credentials = Some(SharedCredentialsProvider::new(Box::pin(provider.build()).await));
        }
        Member { role, credentials, regions: BTreeMap::new() }
    }
}

fn not_signed_in(failure: Failure) -> Stopped {
    if failure.code != NO_CREDENTIALS {
        return Stopped::by(failure, "could not sign in to AWS");
    }
    let finding = Finding::new(Code::AwsError, format!("no AWS credentials: {}", failure.message))
        .fix("sign in as for the AWS CLI, or give the pod or instance a role");
    Stopped { findings: Findings::error(finding), failure: Some(failure.into()) }
}

pub(super) fn role_arn(partition: &str, account: &str, role: &str) -> String {
    format!("arn:{partition}:iam::{account}:role/{}", role.trim_start_matches('/'))
}

/// The caller's account, its ARN, and the partition that it is in, such as `aws-cn`.
async fn identity(settings: &Settings, caller: &Caller) -> Reply<(AccountId, String, String)> {
    let api = Api::GetCallerIdentity;
    let sts = client!(aws_sdk_sts, settings, &settings.sdk);
    let reply = caller.call(api, sts.get_caller_identity().send()).await?;
    let arn = required(api, "an ARN", reply.arn())?;
    let partition = required(api, "a partition", arn.split(':').nth(1))?;
    Ok((
        AccountId::new(required(api, "an account", reply.account())?),
        arn.into(),
        partition.into(),
    ))
}
