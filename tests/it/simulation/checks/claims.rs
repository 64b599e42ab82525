//! The tags on a rule, as the manual describes them.

use jiff::Timestamp;

use crate::sim::{Group, Region, Rule};

/// Each key and value.
pub fn of(rule: &Rule) -> impl Iterator<Item = (&str, &str)> {
    rule.tags
        .iter()
        .map(|(key, value)| (&**key, &**value))
        .filter(|(key, _)| key.starts_with("nodegate/"))
}

/// When a claim stops keeping its rule open.
pub fn end(value: &str) -> Timestamp {
    match value.split_once(':') {
        Some((_, time)) => time.parse().unwrap(),
        None if value == "0" => Timestamp::MIN,
        None => Timestamp::MAX,
    }
}

pub fn standing(rule: &Rule, now: Timestamp) -> impl Iterator<Item = (&str, &str)> {
    of(rule).filter(move |(_, value)| end(value) > now)
}

/// No claim stands, and at least one ran out.
pub fn has_expired(rule: &Rule, now: Timestamp) -> bool {
    standing(rule, now).next().is_none() && of(rule).any(|(_, value)| value.contains(':'))
}

pub fn is_grant(value: &str) -> bool {
    value.starts_with("grant:")
}

pub fn find_rule<'a>(aws: &'a Region, id: &str) -> Result<(&'a Group, &'a Rule), String> {
    let found = aws
        .groups
        .values()
        .find_map(|group| Some((group, group.rules.iter().find(|it| it.id == id)?)));
    found.ok_or_else(|| format!("only its own: there is no rule {id}"))
}
