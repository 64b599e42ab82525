//! Ansible's playbooks, task files and variable files.

mod jinja;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use self::jinja::Jinja;
use super::Assumed;
use super::draft::{self, Harvest, Peer};
use super::rule::{self, Context};
use super::value::{Evaluated, Kind, Map, Problem, Value};
use crate::model::{Direction, Origin, Protocol};

const MODULES: [&str; 2] = ["ec2_group", "ec2_security_group"];
const LISTS: [(&str, Direction); 3] = [
    ("rules", Direction::Ingress),
    ("rules_egress", Direction::Egress),
    ("egress_rules", Direction::Egress),
];
/// The keys of a play or a block under which there are tasks.
const SECTIONS: [&str; 7] =
    ["pre_tasks", "tasks", "post_tasks", "handlers", "block", "rescue", "always"];
/// Keys that bring in other files.
const INCLUDES: [&str; 9] = [
    "roles",
    "vars_files",
    "include",
    "include_vars",
    "include_tasks",
    "include_role",
    "import_tasks",
    "import_role",
    "import_playbook",
];

/// A document that is a map holds variables, and one that is a list holds plays or tasks.
pub fn read(documents: &[Value], assumed: &Assumed, harvest: &mut Harvest) -> Evaluated<()> {
    let before = harvest.drafts.len();
    let mut reader = Reader {
        jinja: Jinja::default(),
        assumed,
        harvest,
        has_tasks: false,
        seen: BTreeSet::new(),
    };
    let mut variables = Map::new();
    for (name, value) in documents.iter().filter_map(|document| document.map().ok()).flatten() {
        if let Some(old) = variables.insert(name.clone(), value.clone()).filter(|old| old != value)
        {
            reader.overridden(name, &old, value);
        }
    }
    reader.jinja.scopes.push(variables.clone());
    for task in documents.iter().filter_map(|document| document.items().ok()).flatten() {
        reader.task(task, None)?;
    }

    reader.variables(&variables)?;
    let drafts = harvest.drafts.split_off(before);
    harvest.drafts.extend(draft::join_node_groups(drafts));
    Ok(())
}

struct Reader<'a> {
    jinja: Jinja,
    assumed: &'a Assumed<'a>,
    harvest: &'a mut Harvest,
    /// If there are any, they say which variables count.
    has_tasks: bool,
    /// Where the rules stand that have been read.
    seen: BTreeSet<Origin>,
}

/// `amazon.aws.ec2_group` is `ec2_group`.
fn short(key: &str) -> &str {
    key.rsplit('.').next().unwrap_or(key)
}

impl Reader<'_> {
    fn overridden(&mut self, name: &str, old: &Value, new: &Value) {
        self.harvest.warn(&new.at, format!("took this `{name}`, not the one at {}", old.at));
    }

    /// A play, a block or a task. `condition` is a `when` around it.
    fn task(&mut self, task: &Value, condition: Option<&Value>) -> Evaluated<()> {
        let Ok(keys) = task.map() else { return Ok(()) };
        let condition = task.get("when").filter(|when| !when.bool().unwrap_or(false)).or(condition);
        let variables = task.get("vars").and_then(|it| it.map().ok()).cloned().unwrap_or_default();
        for (name, value) in &variables {
            if let Some(old) = self.jinja.scopes[0].get(name).filter(|old| *old != value).cloned() {
                self.overridden(name, &old, value);
            }
        }
        self.jinja.scopes.push(variables);
        for section in SECTIONS {
            for inner in task.get_items(section) {
                self.task(inner, condition)?;
            }
        }
        let local = task.get("local_action").or_else(|| task.get("action"));
        let local = local.and_then(|action| {
            let module = action.get_text("module").or_else(|| action.text().ok())?;
            Some((module.split_whitespace().next()?.to_owned(), action))
        });
        let entries = keys.iter().map(|(key, value)| (key.to_string(), value)).chain(local);
        for (key, value) in entries {
            match short(&key) {
                key if MODULES.contains(&key) => {
                    self.has_tasks = true;
                    let arguments = task.get("args").filter(|_| value.is_null()).unwrap_or(value);
                    self.run(task, arguments, condition)?;
                }
                key if INCLUDES.contains(&key) => {
                    let message = format!("`{key}` is not followed; name those files too");
                    self.harvest.warn(&value.at, message);
                }
                "set_fact" => self.set_facts(task, value, condition.is_some())?,
                _ => {}
            }
        }
        self.jinja.scopes.pop();
        Ok(())
    }

    /// A fact outranks every variable, and lasts.
    fn set_facts(&mut self, task: &Value, facts: &Value, is_conditional: bool) -> Evaluated<()> {
        for (name, value) in facts.map().into_iter().flatten() {
            let value = if is_conditional || loop_of(task).is_some() {
                Problem::unresolved(
                    &value.at,
                    format!("`{name}` is set under a condition or in a loop"),
                )
                .defer()?
            } else {
                self.jinja.render(value)?
            };
            for scope in &mut self.jinja.scopes {
                scope.insert(name.clone(), value.clone());
            }
        }
        Ok(())
    }

    fn run(&mut self, task: &Value, arguments: &Value, condition: Option<&Value>) -> Evaluated<()> {
        let what = task.get_text("name").map_or("a task".into(), |name| format!("task `{name}`"));
        if let Some(condition) = condition {
            let why = "it runs only under this `when`, which is not evaluated";
            self.harvest.leave_out(what, &Problem::invalid(&condition.at, why));
            return Ok(());
        }
        let steps = match loop_of(task) {
            Some((key, collection)) => steps(key, &self.jinja.render(collection)?),
            None => Ok(vec![Value::new(&task.at, Kind::Null)]),
        };
        let item = task.get("loop_control").and_then(|control| control.get_text("loop_var"));
        let item = item.as_deref().unwrap_or("item");
        for step in
            steps.map_err(|problem| self.harvest.leave_out(&what, &problem)).unwrap_or_default()
        {
            self.jinja.scopes.push([(item.into(), step)].into());
            let group = self.jinja.render(arguments)?;
            self.jinja.scopes.pop();
            self.jinja.budget.spend_bytes(&group.at, group.size())?;
            let state = group.map().and_then(|_| group.get("state").map(Value::text).transpose());
            match state {
                Err(problem) => self.harvest.leave_out(&what, &problem),
                Ok(Some(state)) if state == "absent" => {
                    self.harvest
                        .warn(&task.at, format!("{what} deletes its group, so it is not imported"));
                }
                Ok(_) => self.group(&group, "the task's group"),
            }
        }
        Ok(())
    }

    /// The arguments of a task, or a variable of the same shape.
    fn group(&mut self, group: &Value, label: &str) {
        for (key, direction) in LISTS {
            if let Some(rules) = group.get(key) {
                self.rules(rules, direction, group, label, None);
            }
        }
    }

    /// Looks for rules in the variables. Those that others are made from come last, and count
    /// only for the rules that have not come up by then.
    fn variables(&mut self, variables: &Map) -> Evaluated<()> {
        let rendered =
            variables.iter().map(|(name, it)| Ok((name.clone(), self.jinja.render(it)?)));
        let rendered = rendered.collect::<Evaluated<Map>>()?;
        let Some(at) = variables.values().next().map(|value| &value.at) else { return Ok(()) };
        let file = Value::of_map(at, rendered.clone());
        let mut order: Vec<_> = rendered.iter().collect();
        // A whole is larger than its parts.
        order.sort_by_key(|(name, value)| {
            (
                self.jinja.read.contains(&***name).then(|| Reverse(value.size())),
                &variables[*name].at,
            )
        });
        let mut covered = BTreeSet::new();
        for (name, value) in order {
            covered.append(&mut self.seen);
            let covered = self.jinja.read.contains(&**name).then_some(&covered);
            // A file with `rules` may be one group, with its `name` and `tags` beside them.
            let group = if LISTS.iter().any(|(key, _)| *key == &**name) { &file } else { value };
            self.variable(name, value, group, covered);
        }
        Ok(())
    }

    fn variable(
        &mut self,
        name: &str,
        value: &Value,
        group: &Value,
        covered: Option<&BTreeSet<Origin>>,
    ) {
        let has_rules =
            |value: &Value| value.items().is_ok() && value.leaves().into_iter().any(rule::is_rule);
        let may_have_rules =
            |value: &Value| has_rules(value) || matches!(value.kind, Kind::Unknown(_));
        let lists: Vec<_> = LISTS.iter().filter_map(|(key, _)| value.get(key)).collect();
        let is_group = lists.iter().any(|list| may_have_rules(list));
        let is_named = LISTS.iter().any(|(key, _)| name.ends_with(key));
        if !(is_group || has_rules(value) || is_named && may_have_rules(value)) {
            for (key, inner) in value.entries().unwrap_or_default() {
                let key = key.text().ok().filter(|_| value.map().is_ok());
                self.variable(key.as_deref().unwrap_or(name), &inner, &inner, covered);
            }
            return;
        }
        let lists = if is_group { lists } else { vec![value] };
        let mut rules = lists.iter().flat_map(|list| list.leaves());
        if covered.is_some_and(|covered| rules.all(|rule| covered.contains(&rule.at))) {
            return;
        }
        let label = format!("`{name}`");
        if self.has_tasks {
            self.harvest
                .warn(&value.at, format!("the rules in {label} are in no task that is imported"));
        } else if is_group {
            self.group(value, &label);
        } else {
            let words: Vec<_> = name.split(['_', '-']).map(str::to_ascii_lowercase).collect();
            let says = |any: &[&str]| words.iter().any(|word| any.contains(&word.as_str()));
            let is_egress = says(&["egress", "outbound", "out"]);
            let direction = if is_egress { Direction::Egress } else { Direction::Ingress };
            let note = (!is_egress && name != "rules" && !says(&["ingress", "inbound"]))
                .then(|| format!("Assumed `type: ingress`: no task shows how {label} is used."));
            self.rules(value, direction, group, &label, note.as_ref());
        }
    }

    fn rules(
        &mut self,
        rules: &Value,
        direction: Direction,
        group: &Value,
        label: &str,
        note: Option<&String>,
    ) {
        let name = group.get_text("name");
        let label = name.as_ref().map_or(label.into(), |name| format!("`{name}`"));
        let tags = group.tags().collect();
        let context = Context {
            what: &format!("an {direction} rule of {label}"),
            direction: Some(direction),
            protocol: Some(Protocol::TCP),
            is_resource: false,
            // Another account's group is `ACCOUNT/ID/NAME`.
            group: &|id| {
                Ok(Peer::GroupId(
                    id.text()?.trim().split('/').take(2).collect::<Vec<_>>().join("/"),
                ))
            },
        };
        for value in rules.leaves() {
            if self.harvest.is_full() {
                return;
            }
            self.seen.insert(value.at.clone());
            let Some(mut draft) = rule::read(&split_lists(value), &context, self.harvest) else {
                continue;
            };
            if name
                .as_ref()
                .is_some_and(|name| draft.body.peers.remove(&Peer::GroupName(name.clone())))
            {
                draft.body.peers.insert(Peer::Holder);
            }
            match self.assumed.tagged_node_group(&tags) {
                _ if !draft.body.node_groups.is_empty() => {}
                Some(node_group) => draft.add_node_group(node_group),
                None => self.assumed.apply(&mut draft, &label),
            }
            draft.notes.extend(note.cloned());
            self.harvest.weigh(&draft);
            self.harvest.drafts.push(draft);
        }
    }
}

fn loop_of(task: &Value) -> Option<(&str, &Value)> {
    let mut keys = task.map().ok()?.iter().map(|(key, value)| (&**key, value));
    keys.find(|(key, _)| *key == "loop" || key.starts_with("with_"))
}

fn steps(key: &str, collection: &Value) -> Evaluated<Vec<Value>> {
    let at = &collection.at;
    match key {
        "loop" | "with_list" => Ok(collection.items()?.to_vec()),
        "with_items" => {
            let opened =
                |item: &Value| item.items().map_or_else(|_| vec![item.clone()], <[_]>::to_vec);
            Ok(collection.items()?.iter().flat_map(opened).collect())
        }
        "with_dict" => {
            let pair = |(key, value)| {
                Value::of_map(at, [("key".into(), key), ("value".into(), value)].into())
            };
            Ok(collection.map().and(collection.entries())?.into_iter().map(pair).collect())
        }
        _ => Err(Problem::unresolved(at, format!("`{key}` is not evaluated"))),
    }
}

/// Where Ansible expects a list, it also takes text with commas.
fn split_lists(rule: &Value) -> Value {
    let Ok(map) = rule.map() else { return rule.clone() };
    let split = |key: &str, value: &Value| match &value.kind {
        Kind::Text(text) if text.contains(',') && !key.ends_with("desc") => {
            Value::of_list(&value.at, text.split(',').map(|part| Value::of_text(&value.at, part)))
        }
        _ => value.clone(),
    };
    Value::of_map(
        &rule.at,
        map.iter().map(|(key, value)| (key.clone(), split(key, value))).collect(),
    )
}
