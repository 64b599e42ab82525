//! What nodegate assumes of EC2. Each assumption is one sentence, and a function that tests it.

use std::collections::BTreeSet;
use std::slice::from_ref;

use futures::future::LocalBoxFuture;

use super::Observation;
use super::fixture::{Fixture, MAIN, NETWORK, claim_key};
use super::lag::{read_until, retry_until};
use super::scratch::TAG;
use crate::aws::{Api, Cloud, DRY_RUN_IGNORED, DryRun, GroupFilter, Reply, all_pages};
use crate::model::text::list;
use crate::model::{
    Claim, ClaimKey, Direction, Failure, FailureKind, LiveRule, NewRule, Peer, Permission, RuleId,
    Source,
};

/// `Ok` if the assumption holds.
type TestResult = Result<(), Observation>;

pub struct Assumption {
    pub name: &'static str,
    pub text: &'static str,
    pub test: for<'a> fn(&'a Fixture<'a>) -> LocalBoxFuture<'a, TestResult>,
}

macro_rules! assumptions {
    ($($test:ident: $text:literal,)*) => {
        pub const ASSUMPTIONS: &[Assumption] = &[
            $(Assumption { name: stringify!($test), text: $text, test: |fixture| Box::pin($test(fixture)) },)*
        ];
    };
}

// The order matters. The first test needs `main` as EC2 created it, and the last two fill `other` and try to delete
// it.
assumptions! {
    default_egress: "A new group allows all egress, and nothing else",
    revoke_by_value: "The default egress can be revoked without its id, once",
    group_tags: "A group has the tags that it was created with",
    unique_names: "A second group of the same name is refused",
    rule_tags: "A rule has the tags that it was created with",
    duplicate: "A rule that differs only in its description is a duplicate",
    authorize_whole: "A batch that holds a duplicate adds nothing",
    repeated: "A batch that holds one rule twice is invalid",
    unknown_peer: "A rule that names no existing group is refused",
    revoke_whole: "A batch that holds an unknown id revokes nothing",
    new_id: "A rule that is made again has a new id",
    description: "A description is set and cleared by id, and the tags stay",
    claims: "A tag is overwritten or deleted by its key, and the others stay",
    canonical_network: "A network is stored without its host bits",
    canonical_protocol: "Protocol 6 reads as tcp, and protocol 50 has no ports",
    paging: "Pages of five list every rule once",
    listings_agree: "The listings of groups and of rules show the same rules",
    unknown_id: "A filter on an id that does not exist matches nothing",
    dry_run: "DryRun says that a write is allowed, and does not make it",
    quota: "A full group refuses with RulesPerSecurityGroupLimitExceeded",
    referenced: "A group that another one refers to cannot be deleted",
}

fn expect(holds: bool, otherwise: impl Into<String>) -> TestResult {
    if holds { Ok(()) } else { Err(Observation::Differs(otherwise.into())) }
}

/// A refusal contradicts the assumption. A timeout, a denial, or a refusal of a retry whose first attempt may
/// have succeeded, says nothing about it.
fn unexpected(failure: Failure) -> Observation {
    if failure.kind.is_refusal() && !failure.maybe_applied {
        Observation::Differs(format!("EC2 refused the call with {}", failure.code))
    } else {
        failure.into()
    }
}

/// nodegate acts on the kind of a failure, so any error code of that kind will do.
fn expect_refusal<T>(reply: Reply<T>, kind: FailureKind) -> TestResult {
    match reply {
        Ok(_) => Err(Observation::Differs("EC2 accepted the call".into())),
        Err(failure) if failure.kind == kind => Ok(()),
        Err(failure) => Err(unexpected(failure)),
    }
}

async fn default_egress(fixture: &Fixture<'_>) -> TestResult {
    let read = async || fixture.rules(&fixture.main).await;
    let rules = read_until(read, |rules| !rules.is_empty()).await?;
    let listed: Vec<_> = rules.iter().map(|rule| &rule.permission).collect();
    let default = Permission::default_egress();
    expect(
        listed.contains(&&default[0]) && listed.iter().all(|rule| default.contains(rule)),
        format!("the new group has: {}", list(&listed, 5)),
    )
}

async fn revoke_by_value(fixture: &Fixture<'_>) -> TestResult {
    let [ipv4, _] = Permission::default_egress();
    let revoke = async || fixture.cloud.revoke_egress(&fixture.main, &ipv4).await;
    revoke().await.map_err(unexpected)?;
    expect_refusal(revoke().await, FailureKind::NotFound)
}

async fn group_tags(fixture: &Fixture<'_>) -> TestResult {
    let read = async || fixture.scratch.list(GroupFilter::Ids(from_ref(&fixture.main))).await;
    let groups = read_until(read, |groups| !groups.is_empty()).await?;
    expect(groups.iter().any(|group| group.tags.get(TAG) == Some("1")), "the tag is not listed")
}

async fn unique_names(fixture: &Fixture<'_>) -> TestResult {
    expect_refusal(fixture.scratch.create(MAIN).await, FailureKind::Duplicate)
}

fn claim_of<'a>(rule: Option<&'a LiveRule>, key: &ClaimKey) -> Option<&'a str> {
    rule?.tags.get(key.as_str())
}

async fn rule_tags(fixture: &Fixture<'_>) -> TestResult {
    let rule = fixture.new_rule();
    fixture.add(&rule).await?;
    // This does not wait for the tag: nodegate would take a rule that is listed without it for someone else's.
    let listed = fixture.wait_for_rule(&rule, |listed| listed.is_some()).await?;
    expect(
        claim_of(listed.as_ref(), &claim_key(Source::NodeRules)) == Some("1"),
        "the rule is listed without the tag",
    )
}

async fn duplicate(fixture: &Fixture<'_>) -> TestResult {
    let rule = fixture.new_rule();
    fixture.add(&rule).await?;
    let described = NewRule { description: Some("again".into()), ..rule };
    expect_refusal(fixture.authorize(&fixture.main, &[described]).await, FailureKind::Duplicate)
}

async fn authorize_whole(fixture: &Fixture<'_>) -> TestResult {
    let (old, new) = (fixture.new_rule(), fixture.new_rule());
    fixture.add(&old).await?;
    let reply = fixture.authorize(&fixture.main, &[new.clone(), old]).await;
    expect_refusal(reply, FailureKind::Duplicate)?;
    expect(!fixture.has(&new).await?, "the rest of the batch was added")
}

async fn repeated(fixture: &Fixture<'_>) -> TestResult {
    let rule = fixture.new_rule();
    let reply = fixture.authorize(&fixture.main, &[rule.clone(), rule]).await;
    expect_refusal(reply, FailureKind::Invalid)
}

async fn unknown_peer(fixture: &Fixture<'_>) -> TestResult {
    let peer = Peer::Group(fixture.deleted_group().await?.clone());
    let authorize =
        async || fixture.authorize(&fixture.main, &[fixture.new_rule_from(peer.clone())]).await;
    // EC2 may accept the peer for a moment after its deletion.
    expect_refusal(retry_until(authorize, Result::is_err).await, FailureKind::NotFound)
}

/// Returns the id that the rule had, once it is no longer listed.
async fn add_and_revoke(fixture: &Fixture<'_>, rule: &NewRule) -> Result<RuleId, Observation> {
    let id = fixture.add(rule).await?;
    fixture.cloud.revoke(&fixture.main, Direction::Ingress, from_ref(&id)).await?;
    let listed = fixture.wait_for_rule(rule, |listed| listed.is_none()).await?;
    expect(listed.is_none(), "a revoked rule is still listed")?;
    Ok(id)
}

async fn revoke_whole(fixture: &Fixture<'_>) -> TestResult {
    let rule = fixture.new_rule();
    let ids = [fixture.add(&rule).await?, add_and_revoke(fixture, &fixture.new_rule()).await?];
    let reply = fixture.cloud.revoke(&fixture.main, Direction::Ingress, &ids).await;
    expect_refusal(reply, FailureKind::NotFound)?;
    expect(fixture.has(&rule).await?, "the rest of the batch was revoked")
}

async fn new_id(fixture: &Fixture<'_>) -> TestResult {
    let rule = fixture.new_rule();
    let first_id = add_and_revoke(fixture, &rule).await?;
    expect(fixture.add(&rule).await? != first_id, "the rule has the same id as before")
}

async fn description(fixture: &Fixture<'_>) -> TestResult {
    let rule = fixture.new_rule();
    let id = fixture.add(&rule).await?;
    for (description, verb) in [(Some("set by id".into()), "set"), (None, "cleared")] {
        let described = NewRule { description, ..rule.clone() };
        fixture.cloud.set_descriptions(&fixture.main, &[(id.clone(), described.clone())]).await?;
        let is_updated = |listed: Option<&LiveRule>| {
            listed.is_some_and(|listed| listed.description == described.description)
        };
        let listed = fixture.wait_for_rule(&rule, is_updated).await?;
        expect(is_updated(listed.as_ref()), format!("the description was not {verb}"))?;
        let claim = claim_of(listed.as_ref(), &claim_key(Source::NodeRules));
        expect(claim.is_some(), "the tag was lost")?;
        expect(listed.and_then(|listed| listed.id).as_ref() == Some(&id), "the id changed")?;
    }
    Ok(())
}

async fn claims(fixture: &Fixture<'_>) -> TestResult {
    let rule = fixture.new_rule();
    let ids = [fixture.add(&rule).await?];
    let (overwritten, deleted) = (claim_key(Source::NodeRules), claim_key(Source::Grants));
    fixture.cloud.set_claim(&ids, &deleted, Claim::Permanent).await?;
    fixture.cloud.set_claim(&ids, &overwritten, Claim::Released).await?;
    fixture.cloud.delete_claim(&ids, &deleted).await?;
    let is_updated = |listed: Option<&LiveRule>| {
        claim_of(listed, &overwritten) == Some("0") && claim_of(listed, &deleted).is_none()
    };
    let listed = fixture.wait_for_rule(&rule, is_updated).await?;
    let tags = listed.iter().flat_map(|listed| listed.tags.iter());
    let tags = tags.map(|(key, value)| format!("{key}={value}"));
    expect(is_updated(listed.as_ref()), format!("the tags are: {}", list(tags, 5)))
}

/// The rules of `main` exactly as EC2 returns them, read in pages of five.
struct RawListing {
    /// Each is `ID PROTOCOL PORT NETWORK`.
    rules: Vec<String>,
    longest_page: usize,
}

async fn raw_listing(fixture: &Fixture<'_>) -> Result<RawListing, Observation> {
    fixture.let_reads_catch_up().await?;
    let mut longest_page = 0;
    let page = async |token| {
        let page = fixture.cloud.raw_rules(&fixture.main, token).await?;
        longest_page = page.items.len().max(longest_page);
        Ok(page)
    };
    let rules = all_pages(Api::DescribeSecurityGroupRules.action(), page).await?;
    Ok(RawListing { rules, longest_page })
}

/// Adds a rule without putting it in canonical form, and expects to read it back as `stored`.
async fn expect_stored_as(
    fixture: &Fixture<'_>,
    (protocol, port, network): (&str, i32, &str),
    stored: &str,
) -> TestResult {
    let before = raw_listing(fixture).await?.rules;
    fixture.cloud.authorize_raw(&fixture.main, protocol, port, network).await?;
    let after = raw_listing(fixture).await?.rules;
    let added = after.iter().filter(|rule| !before.contains(rule));
    let without_ids: Vec<_> = added.filter_map(|rule| Some(rule.split_once(' ')?.1)).collect();
    expect(
        without_ids.contains(&stored),
        format!("`{stored}` is not among the new rules: {}", list(&without_ids, 5)),
    )
}

async fn canonical_network(fixture: &Fixture<'_>) -> TestResult {
    expect_stored_as(fixture, ("tcp", 7, "192.0.2.77/24"), &format!("tcp 7 {NETWORK}")).await
}

async fn canonical_protocol(fixture: &Fixture<'_>) -> TestResult {
    expect_stored_as(fixture, ("6", 8, NETWORK), &format!("tcp 8 {NETWORK}")).await?;
    expect_stored_as(fixture, ("50", -1, NETWORK), &format!("50 -1 {NETWORK}")).await
}

async fn paging(fixture: &Fixture<'_>) -> TestResult {
    fixture.authorize(&fixture.main, &[(); 6].map(|()| fixture.new_rule())).await?;
    let RawListing { rules, longest_page } = raw_listing(fixture).await?;
    expect(longest_page <= 5, format!("a page held {longest_page} rules"))?;
    let (paged, distinct) = (rules.len(), rules.iter().collect::<BTreeSet<_>>().len());
    let total = fixture.rules(&fixture.main).await?.len();
    expect(
        paged == total && distinct == total,
        format!("the group has {total} rules, and the pages held {paged} ({distinct} distinct)"),
    )
}

async fn listings_agree(fixture: &Fixture<'_>) -> TestResult {
    let count_rules = async || {
        let groups = fixture.scratch.list(GroupFilter::Ids(from_ref(&fixture.main))).await?;
        let in_groups: usize = groups.iter().map(|group| group.rule_count).sum();
        Ok((in_groups, fixture.rules(&fixture.main).await?.len()))
    };
    let (in_groups, in_rules) = read_until(count_rules, |(a, b)| a == b).await?;
    expect(
        in_groups == in_rules,
        format!("the listing of groups shows {in_groups} rules, and that of rules {in_rules}"),
    )
}

async fn unknown_id(fixture: &Fixture<'_>) -> TestResult {
    let id = fixture.deleted_group().await?;
    let count_matches = async || {
        let groups = fixture.scratch.list(GroupFilter::Ids(from_ref(id))).await?;
        Ok(groups.len() + fixture.rules(id).await?.len())
    };
    let matches = read_until(count_matches, |matches| *matches == 0).await.map_err(unexpected)?;
    expect(matches == 0, "the deleted group or its rules were listed")
}

async fn dry_run(fixture: &Fixture<'_>) -> TestResult {
    let before = fixture.rules(&fixture.other).await?.len();
    let write =
        DryRun::Authorize(fixture.other.clone(), Direction::Ingress, claim_key(Source::NodeRules));
    match fixture.cloud.dry_run(&write).await {
        Ok(()) => {}
        Err(failure) if failure.code == DRY_RUN_IGNORED => {
            return Err(Observation::Differs(failure.to_string()));
        }
        Err(failure) => return Err(unexpected(failure)),
    }
    fixture.let_reads_catch_up().await?;
    expect(fixture.rules(&fixture.other).await?.len() == before, "the rule was added")
}

async fn quota(fixture: &Fixture<'_>) -> TestResult {
    // AWS does not raise the quota of rules for a group past 1,000.
    for _ in 0..11 {
        let batch = [(); 100].map(|()| fixture.new_rule());
        let reply = fixture.authorize(&fixture.other, &batch).await;
        if reply.is_err() {
            return expect_refusal(reply, FailureKind::Full);
        }
    }
    Err(Observation::Differs("EC2 accepted 1,100 rules".into()))
}

async fn referenced(fixture: &Fixture<'_>) -> TestResult {
    fixture.add(&fixture.new_rule_from(Peer::Group(fixture.other.clone()))).await?;
    expect_refusal(fixture.scratch.delete_once(&fixture.other).await, FailureKind::InUse)
}
