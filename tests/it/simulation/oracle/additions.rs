//! No silent widening: whatever is added, claimed or rewritten is declared for that very group.

use super::super::time;
use super::evidence::{Basis, Case};
use super::model::{Kind, Model, Need, claims};
use super::{Verdict, each, require};
use crate::sim::{Group, Permission, Rule, RuleRequest};

pub fn authorize(
    case: &Case,
    group: &str,
    rules: &[RuleRequest],
    (claim, value): (&str, &str),
) -> Verdict {
    case.in_cluster(case.claimed_cluster(claim)?, Basis::OneRead, |model| {
        each(rules, |request| is_declared(model, group, request, true))?;
        each(rules, |request| ends_as_declared(model, group, &request.permission, value))?;
        Ok(vec![match model.kind(group) {
            _ if value.starts_with("grant:") => "a grant is made",
            Kind::Outside => "a rule goes on an outside group",
            Kind::Own => "a rule goes on an own group",
            Kind::Attached => "a rule goes on an attached group",
            _ => "a rule goes on a shared group",
        }])
    })
}

pub fn describe(case: &Case, group: &str, rules: &[(String, RuleRequest)]) -> Verdict {
    each(rules, |(id, request)| {
        case.in_some_cluster(Basis::OneRead, |model| {
            let (_, rule) = find(model, id)?;
            require!(rule.permission == request.permission, "no widening: {id} is rewritten");
            let is_sole = model.claim(rule).is_some() && !model.others_want(rule);
            require!(is_sole, "only its own: it is not the sole claimant of {id}");
            is_declared(model, group, request, false)?;
            Ok(vec!["a description is changed"])
        })
    })
}

pub fn claim(case: &Case, id: &str, (key, value): (&str, &str)) -> Verdict {
    case.in_cluster(case.claimed_cluster(key)?, Basis::OneRead, |model| {
        let (group, rule) = find(model, id)?;
        let needs: Vec<_> = model.needs_for(group, &rule.permission).collect();
        require!(!needs.is_empty(), "only its own: it claims {id}, which it does not want");
        require!(
            // The second key is another tag, so a claim of an unknown format stays as it is.
            key != model.claim_key || matches!(model.claim(rule), None | Some("0" | "1")),
            "only its own: the claim on {id} is of an unknown format"
        );
        let mut after = rule.clone();
        after.tags.insert(key.into(), value.into());
        require!(
            model.granted_until(&after) >= model.granted_until(rule),
            "grants: it shortens that on {id}"
        );
        if key != model.claim_key {
            let is_moved = rule.tags.get(&model.claim_key).is_some_and(|it| it == value);
            require!(value.starts_with("grant:"), "grants: the second key is given {value}");
            if !is_moved {
                ends_as_declared(model, &group.id, &rule.permission, value)?;
            }
            return Ok(vec!["a grant stands beside a declared rule"]);
        }
        ends_as_declared(model, &group.id, &rule.permission, value)?;
        let is_declared = model.claim(rule) == Some("1") && !rule.tags[key].starts_with("grant:");
        require!(
            !is_declared || !value.starts_with("grant:"),
            "grants: it puts one in place of the claim on {id}"
        );
        if model.claim(rule).is_some() {
            return Ok(vec!["a claim is renewed, or its time changed"]);
        }
        if claims(rule).next().is_some() {
            return Ok(vec!["a second owner claims a rule"]);
        }
        require!(
            needs
                .iter()
                .any(|it| it.rule.adopt || (it.rule.is_grant && model.is_excluded(group, rule))),
            "only its own: it claims {id} without `adopt`"
        );
        let is_ekss = model.cluster.security_group.as_ref() == Some(&group.id)
            && rule.permission.peer == group.id
            && rule.permission.protocol == "-1";
        require!(
            !is_ekss && !model.is_controllers(rule),
            "only its own: it adopts {id} from EKS or a controller"
        );
        Ok(vec!["a rule is adopted"])
    })
}

fn ends_as_declared(model: &Model, group: &str, permission: &Permission, claim: &str) -> Verdict {
    let mut needs = model.needs.iter().filter(|it| it.is_met_by(group, permission));
    let value = |need: &Need| {
        need.rule.expires.map_or("1".into(), |at| {
            format!("{}:{}", if need.rule.is_grant { "grant" } else { "until" }, time(at))
        })
    };
    require!(
        needs.any(|it| value(it) == claim),
        "no widening: no rule wants `{permission}` with the claim {claim}"
    );
    Ok(Vec::new())
}

fn is_declared(model: &Model, group: &str, request: &RuleRequest, is_new: bool) -> Verdict {
    let permission = &request.permission;
    let needs = model.needs.iter().filter(|it| it.is_met_by(group, permission));
    let needs: Vec<_> = needs.filter(|it| !is_new || it.allows_adding(group, permission)).collect();
    require!(!needs.is_empty(), "no widening: nothing declares `{permission}` for this group");
    let description = request.description.as_deref();
    require!(
        needs.iter().any(|it| it.rule.description == description),
        "no rule describes `{permission}` as {description:?}"
    );
    Ok(Vec::new())
}

pub fn find<'a>(model: &Model<'a>, id: &str) -> Result<(&'a Group, &'a Rule), String> {
    let mut groups = model.aws.groups.values();
    let found = groups.find_map(|group| Some((group, group.rules.iter().find(|it| it.id == id)?)));
    found.ok_or_else(|| format!("there is no rule {id}"))
}
