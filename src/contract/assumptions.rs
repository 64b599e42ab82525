//! What nodegate assumes of EC2. Each is one sentence, and a test of it.

use std::collections::BTreeSet;
use std::slice::from_ref;

use futures::future::LocalBoxFuture;

use super::Observation;
use super::scratch::{Groups, NETWORK, TAG, claim_key, eventually, listed};
use crate::aws::{Api, Cloud, DryRun, GroupFilter, Reply, all_pages};
use crate::model::text::list;
use crate::model::{
    Claim, ClaimKey, Direction, Failure, FailureKind, GroupId, LiveRule, NewRule, Peer, Permission,
    RuleId, Source,
};

type Test = Result<(), Observation>;

pub struct Assumption {
    pub name: &'static str,
    pub text: &'static str,
    pub test: for<'a> fn(&'a Groups<'a>) -> LocalBoxFuture<'a, Test>,
}

macro_rules! assumptions {
    ($($test:ident: $text:literal,)*) => {
        pub const ASSUMPTIONS: &[Assumption] = &[
            $(Assumption { name: stringify!($test), text: $text, test: |it| Box::pin($test(it)) },)*
        ];
    };
}

// In this order: the first needs a group as EC2 made it, and the last two use up `other`.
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

/// Well formed, and no group's.
const NO_GROUP: &str = "sg-0123456789abcdef0";

fn expect(holds: bool, seen: impl Into<String>) -> Test {
    if holds { Ok(()) } else { Err(Observation::Differs(seen.into())) }
}

/// nodegate acts on the kind of a failure, so any code of that kind will do.
fn refused<T>(reply: Reply<T>, kind: FailureKind) -> Test {
    match reply {
        Ok(_) => expect(false, "it was accepted"),
        Err(failure) if failure.kind == FailureKind::Denied => Err(failure.into()),
        Err(Failure { kind: seen, code, .. }) => {
            expect(seen == kind, format!("refused with {code}"))
        }
    }
}

async fn default_egress(it: &Groups<'_>) -> Test {
    let rules = eventually(
        async || it.rules(&it.main).await,
        |it| it.as_ref().is_ok_and(|it| !it.is_empty()),
    )
    .await?;
    let seen: Vec<_> = rules.iter().map(|it| &it.permission).collect();
    let default = Permission::default_egress();
    expect(
        seen.contains(&&default[0]) && seen.iter().all(|it| default.contains(it)),
        format!("it has: {}", list(&seen, 5)),
    )
}

async fn revoke_by_value(it: &Groups<'_>) -> Test {
    let [ipv4, _] = Permission::default_egress();
    let first = it.cloud.revoke_egress(&it.main, &ipv4).await;
    if let Some(failure) = first.as_ref().err().filter(|it| it.kind.is_refusal()) {
        return expect(false, format!("the first try was refused with {}", failure.code));
    }
    first?;
    refused(it.cloud.revoke_egress(&it.main, &ipv4).await, FailureKind::NotFound)
}

async fn group_tags(it: &Groups<'_>) -> Test {
    let groups = listed(it.cloud, GroupFilter::Ids(from_ref(&it.main))).await?;
    expect(groups.iter().any(|it| it.tags.get(TAG) == Some("1")), "the tag is not listed")
}

async fn unique_names(it: &Groups<'_>) -> Test {
    refused(it.cloud.create_group(&it.made_as).await, FailureKind::Duplicate)
}

fn claim_of<'a>(rule: Option<&'a LiveRule>, key: &ClaimKey) -> Option<&'a str> {
    rule?.tags.get(key.as_str())
}

async fn rule_tags(it: &Groups<'_>) -> Test {
    let rule = it.fresh();
    it.add(&rule).await?;
    // Not waited for: a rule that showed without its claim would be taken for someone else's.
    let seen = it.look_for(&rule, |it| it.is_some()).await?;
    expect(
        claim_of(seen.as_ref(), &claim_key(Source::NodeRules)) == Some("1"),
        "the rule is listed without the tag",
    )
}

async fn duplicate(it: &Groups<'_>) -> Test {
    let rule = it.fresh();
    it.add(&rule).await?;
    let described = NewRule { description: Some("again".into()), ..rule };
    refused(it.authorize(&it.main, &[described]).await, FailureKind::Duplicate)
}

async fn authorize_whole(it: &Groups<'_>) -> Test {
    let (old, new) = (it.fresh(), it.fresh());
    it.add(&old).await?;
    refused(it.authorize(&it.main, &[new.clone(), old]).await, FailureKind::Duplicate)?;
    expect(!it.has(&new).await?, "the rest of the batch was added")
}

async fn repeated(it: &Groups<'_>) -> Test {
    let rule = it.fresh();
    refused(it.authorize(&it.main, &[rule.clone(), rule]).await, FailureKind::Invalid)
}

fn from_group(it: &Groups<'_>, group: GroupId) -> NewRule {
    let mut rule = it.fresh();
    rule.permission.peer = Peer::Group(group);
    rule
}

async fn unknown_peer(it: &Groups<'_>) -> Test {
    refused(
        it.authorize(&it.main, &[from_group(it, GroupId::new(NO_GROUP))]).await,
        FailureKind::NotFound,
    )
}

/// The id that a rule had, once it is gone again.
async fn added_and_revoked(it: &Groups<'_>, rule: &NewRule) -> Result<RuleId, Observation> {
    let id = it.add(rule).await?;
    it.cloud.revoke(&it.main, Direction::Ingress, from_ref(&id)).await?;
    expect(
        it.look_for(rule, |it| it.is_none()).await?.is_none(),
        "a revoked rule is still listed",
    )?;
    Ok(id)
}

async fn revoke_whole(it: &Groups<'_>) -> Test {
    let rule = it.fresh();
    let ids = [it.add(&rule).await?, added_and_revoked(it, &it.fresh()).await?];
    refused(it.cloud.revoke(&it.main, Direction::Ingress, &ids).await, FailureKind::NotFound)?;
    expect(it.has(&rule).await?, "the rest of the batch was revoked")
}

async fn new_id(it: &Groups<'_>) -> Test {
    let rule = it.fresh();
    expect(added_and_revoked(it, &rule).await? != it.add(&rule).await?, "it has the same id")
}

async fn description(it: &Groups<'_>) -> Test {
    let rule = it.fresh();
    let id = it.add(&rule).await?;
    for description in [Some("set by id".into()), None] {
        let described = NewRule { description, ..rule.clone() };
        it.cloud.set_descriptions(&it.main, &[(id.clone(), described.clone())]).await?;
        let is_done = |seen: Option<&LiveRule>| {
            seen.is_some_and(|it| it.description == described.description)
        };
        let seen = it.look_for(&rule, is_done).await?;
        let what = if described.description.is_some() { "set" } else { "cleared" };
        expect(is_done(seen.as_ref()), format!("the description was not {what}"))?;
        expect(
            claim_of(seen.as_ref(), &claim_key(Source::NodeRules)).is_some(),
            "the tag was lost",
        )?;
        expect(seen.and_then(|it| it.id).as_ref() == Some(&id), "the id changed")?;
    }
    Ok(())
}

async fn claims(it: &Groups<'_>) -> Test {
    let rule = it.fresh();
    let ids = [it.add(&rule).await?];
    let (first, second) = (claim_key(Source::NodeRules), claim_key(Source::Grants));
    it.cloud.set_claim(&ids, &second, Claim::Permanent).await?;
    it.cloud.set_claim(&ids, &first, Claim::Released).await?;
    it.cloud.delete_claim(&ids, &second).await?;
    let is_done = |seen: Option<&LiveRule>| {
        (claim_of(seen, &first), claim_of(seen, &second)) == (Some("0"), None)
    };
    let seen = it.look_for(&rule, is_done).await?;
    let tags =
        seen.iter().flat_map(|it| it.tags.iter()).map(|(key, value)| format!("{key}={value}"));
    expect(is_done(seen.as_ref()), format!("the tags are: {}", list(tags, 5)))
}

/// `ID PROTOCOL PORT NETWORK`, and the length of the longest page.
async fn as_spelt(it: &Groups<'_>) -> Result<(Vec<String>, usize), Observation> {
    it.add(&it.fresh()).await?;
    let mut longest = 0;
    let page = async |token| {
        let page = it.cloud.rules_as_spelt(&it.main, token).await?;
        longest = page.items.len().max(longest);
        Ok(page)
    };
    let rules = all_pages(Api::DescribeSecurityGroupRules.action(), page).await?;
    Ok((rules, longest))
}

/// Adds a rule as it is spelt, and expects to read it back as `stored`.
async fn is_stored_as(
    it: &Groups<'_>,
    (protocol, port, network): (&str, i32, &str),
    stored: &str,
) -> Test {
    let (before, _) = as_spelt(it).await?;
    it.cloud.authorize_as_spelt(&it.main, protocol, port, network).await?;
    let (after, _) = as_spelt(it).await?;
    let new =
        after.iter().filter(|it| !before.contains(it)).filter_map(|it| Some(it.split_once(' ')?.1));
    let new: Vec<_> = new.collect();
    expect(new.contains(&stored), format!("`{stored}` is not among: {}", list(new, 5)))
}

async fn canonical_network(it: &Groups<'_>) -> Test {
    is_stored_as(it, ("tcp", 7, "192.0.2.77/24"), &format!("tcp 7 {NETWORK}")).await
}

async fn canonical_protocol(it: &Groups<'_>) -> Test {
    is_stored_as(it, ("6", 8, NETWORK), &format!("tcp 8 {NETWORK}")).await?;
    is_stored_as(it, ("50", -1, NETWORK), &format!("50 -1 {NETWORK}")).await
}

async fn paging(it: &Groups<'_>) -> Test {
    it.authorize(&it.main, &[(); 6].map(|()| it.fresh())).await?;
    let (paged, longest) = as_spelt(it).await?;
    expect(longest <= 5, "a page held more than five")?;
    let (distinct, all) =
        (paged.iter().collect::<BTreeSet<_>>().len(), it.rules(&it.main).await?.len());
    expect(
        paged.len() == all && distinct == all,
        format!("the pages held {}, of which {distinct} differ, of {all}", paged.len()),
    )
}

async fn listings_agree(it: &Groups<'_>) -> Test {
    let both = async || {
        let groups = listed(it.cloud, GroupFilter::Ids(from_ref(&it.main))).await?;
        Ok((groups.iter().map(|it| it.rule_count).sum::<usize>(), it.rules(&it.main).await?.len()))
    };
    let (of_groups, of_rules) =
        eventually(both, |it| it.as_ref().is_ok_and(|(a, b)| a == b)).await?;
    expect(of_groups == of_rules, format!("they show {of_groups} and {of_rules}"))
}

async fn unknown_id(it: &Groups<'_>) -> Test {
    let id = GroupId::new(NO_GROUP);
    let both = async {
        Ok(listed(it.cloud, GroupFilter::Ids(from_ref(&id))).await?.len()
            + it.rules(&id).await?.len())
    };
    let reply: Reply<usize> = both.await;
    match reply {
        Err(failure) if failure.kind.is_refusal() => {
            expect(false, format!("refused with {}", failure.code))
        }
        reply => expect(reply? == 0, "something was listed"),
    }
}

async fn dry_run(it: &Groups<'_>) -> Test {
    let before = it.rules(&it.other).await?.len();
    match it
        .cloud
        .dry_run(&DryRun::Authorize(
            it.other.clone(),
            Direction::Ingress,
            claim_key(Source::NodeRules),
        ))
        .await
    {
        Err(failure) if failure.kind != FailureKind::Denied => {
            return expect(false, failure.to_string());
        }
        reply => reply?,
    }
    it.add(&it.fresh()).await?;
    expect(it.rules(&it.other).await?.len() == before, "the rule was added")
}

async fn quota(it: &Groups<'_>) -> Test {
    // No quota can be raised past 1,000.
    for _ in 0..11 {
        let reply = it.authorize(&it.other, &[(); 100].map(|()| it.fresh())).await;
        if reply.is_err() {
            return refused(reply, FailureKind::Full);
        }
    }
    expect(false, "1,100 rules were accepted")
}

async fn referenced(it: &Groups<'_>) -> Test {
    it.add(&from_group(it, it.other.clone())).await?;
    refused(it.cloud.delete_group(&it.other).await, FailureKind::InUse)
}
