//! Finds rules in Ansible variables, for input that has no task that uses them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::groups::RuleList;
use super::{RULE_LISTS, Reader};
use crate::import::messages::{Topic, finding};
use crate::import::rule;
use crate::import::value::{Evaluated, Kind, Map, Value};
use crate::model::{Direction, Origin};

/// The words in a variable's name that show the direction of its rules.
const INGRESS_WORDS: [&str; 2] = ["ingress", "inbound"];
const EGRESS_WORDS: [&str; 3] = ["egress", "outbound", "out"];

impl Reader<'_> {
    /// Looks for rules in the variables. A variable that other variables use is read last, and only
    /// if it has a rule that was not already found through them.
    pub(super) fn variables(&mut self, variables: &Map) -> Evaluated<()> {
        let rendered =
            variables.iter().map(|(name, value)| Ok((name.clone(), self.jinja.render(value)?)));
        let rendered = rendered.collect::<Evaluated<Map>>()?;
        let Some(at) = variables.values().next().map(|value| &value.at) else { return Ok(()) };
        let file = Value::of_map(at, rendered.clone());
        let mut order: Vec<_> = rendered.iter().collect();
        order.sort_by_key(|(name, value)| {
            // The larger of two used variables may contain the smaller, so it goes first.
            let is_used = self.jinja.used.contains(&***name);
            (is_used.then(|| Reverse(value.size())), &variables[*name].at)
        });
        let mut already_found = BTreeSet::new();
        for (name, value) in order {
            already_found.append(&mut self.seen);
            let already_found = self.jinja.used.contains(&**name).then_some(&already_found);
            // A file with `rules` may be one group, with its `name` and `tags` beside them.
            let group =
                if RULE_LISTS.iter().any(|(key, _)| *key == &**name) { &file } else { value };
            self.variable(name, value, group, already_found);
        }
        Ok(())
    }

    fn variable(
        &mut self,
        name: &str,
        value: &Value,
        group: &Value,
        already_found: Option<&BTreeSet<Origin>>,
    ) {
        let has_rules =
            |value: &Value| value.items().is_ok() && value.leaves().into_iter().any(rule::is_rule);
        let may_have_rules =
            |value: &Value| has_rules(value) || matches!(value.kind, Kind::Unknown(_));
        let lists: Vec<_> = RULE_LISTS.iter().filter_map(|(key, _)| value.get(key)).collect();
        let is_group = lists.iter().any(|list| may_have_rules(list));
        let is_named_like_rules = RULE_LISTS.iter().any(|(key, _)| name.ends_with(key));
        if !(is_group || has_rules(value) || is_named_like_rules && may_have_rules(value)) {
            for (key, inner) in value.entries().unwrap_or_default() {
                // The items of a list go by the name of the list.
                let key = if value.map().is_ok() { key.text().ok() } else { None };
                self.variable(key.as_deref().unwrap_or(name), &inner, &inner, already_found);
            }
            return;
        }
        let lists = if is_group { lists } else { vec![value] };
        let mut rules = lists.iter().flat_map(|list| list.leaves());
        if already_found
            .is_some_and(|already_found| rules.all(|rule| already_found.contains(&rule.at)))
        {
            return;
        }
        let label = format!("`{name}`");
        if self.has_tasks {
            let message = format!(
                "{}: the rules in {label} are not imported, because no imported task uses them",
                value.at
            );
            self.collector.report(Topic::Skipped, finding(message));
        } else if is_group {
            let key = value.get_text("name").unwrap_or_else(|| format!("{name} at {}", value.at));
            self.group(&key, value, name);
        } else {
            let words: Vec<_> = name.split(['_', '-']).map(str::to_ascii_lowercase).collect();
            let name_has = |any: &[&str]| words.iter().any(|word| any.contains(&word.as_str()));
            let is_egress = name_has(&EGRESS_WORDS);
            let direction = if is_egress { Direction::Egress } else { Direction::Ingress };
            let note = (!is_egress && name != "rules" && !name_has(&INGRESS_WORDS)).then(|| {
                format!("Assumed `type: ingress`, because no task shows how {label} is used.")
            });
            // `web_ingress_rules` and `web_egress_rules` belong to one group.
            let stem = words.iter().map(String::as_str).filter(|word| {
                *word != "rules" && !EGRESS_WORDS.contains(word) && !INGRESS_WORDS.contains(word)
            });
            let key = group.get_text("name").unwrap_or_else(|| stem.collect::<Vec<_>>().join("_"));
            self.groups.add(&key, group, name);
            self.rules(&key, RuleList { rules: value.clone(), direction, note });
        }
    }
}
