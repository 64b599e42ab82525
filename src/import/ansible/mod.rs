//! Ansible's playbooks, task files and variable files, to the rules that they leave on each group.

mod groups;
mod jinja;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use self::groups::{Groups, List};
use self::jinja::Jinja;
use super::Assumed;
use super::draft::Harvest;
use super::rule;
use super::value::{Evaluated, Kind, Map, Problem, Value};
use crate::model::{Direction, Origin};

const MODULES: [&str; 2] = ["ec2_group", "ec2_security_group"];
const NODE_MODULES: [&str; 2] = ["eks_nodegroup", "aws_eks_nodegroup"];
const COMMANDS: [&str; 2] = ["command", "shell"];
const LISTS: [(&str, Direction); 3] = [
    ("rules", Direction::Ingress),
    ("rules_egress", Direction::Egress),
    ("egress_rules", Direction::Egress),
];
/// The keys of a play or a block under which there are tasks, and when those run, if not always.
const SECTIONS: [(&str, Option<&str>); 7] = [
    ("pre_tasks", None),
    ("tasks", None),
    ("post_tasks", None),
    ("handlers", Some("it runs only if it is notified")),
    ("block", None),
    ("rescue", Some("it runs only if its block fails")),
    ("always", None),
];
/// The words by which a variable's name gives a direction.
const IN: [&str; 2] = ["ingress", "inbound"];
const OUT: [&str; 3] = ["egress", "outbound", "out"];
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
    let mut reader = Reader {
        jinja: Jinja::default(),
        harvest,
        groups: Groups::default(),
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
        reader.task(task, Guards::default())?;
    }
    reader.variables(&variables)?;
    reader.groups.into_drafts(assumed, harvest);
    Ok(())
}

struct Reader<'a> {
    jinja: Jinja,
    harvest: &'a mut Harvest,
    groups: Groups,
    /// If there are any, they say which variables count.
    has_tasks: bool,
    /// Where the rules stand that have been read.
    seen: BTreeSet<Origin>,
}

/// What stands between a task and its effect, on itself or on a play or block around it.
#[derive(Clone, Default)]
struct Guards {
    /// Why it never runs.
    off: Option<&'static str>,
    /// Why it may not run.
    doubt: Option<Problem>,
    /// The nearest `check_mode`, which outranks those around it.
    is_check: Option<Evaluated<bool>>,
}

/// `amazon.aws.ec2_group` is `ec2_group`.
fn short(key: &str) -> &str {
    key.rsplit('.').next().unwrap_or(key)
}

/// Ansible has more words for these than Terraform.
fn truth(value: &Value) -> Evaluated<bool> {
    match value.text()?.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "y" | "1" => Ok(true),
        "false" | "no" | "off" | "n" | "0" => Ok(false),
        _ => Err(value.is_not("true or false")),
    }
}

impl Reader<'_> {
    fn overridden(&mut self, name: &str, old: &Value, new: &Value) {
        self.harvest.warn(&new.at, format!("took this `{name}`, not the one at {}", old.at));
    }

    fn guards(&mut self, task: &Value, mut guards: Guards) -> Evaluated<Guards> {
        match task.get("when").map(|when| (truth(when), when)) {
            None | Some((Ok(true), _)) => {}
            Some((Ok(false), _)) => guards.off = Some("its `when` is false"),
            Some((Err(_), when)) => {
                guards.doubt = Some(Problem::invalid(
                    &when.at,
                    "it runs only under this `when`, which is not evaluated",
                ));
            }
        }
        let tags = task.get("tags").map(Value::leaves).unwrap_or_default();
        if let Some(never) = tags.iter().find(|tag| tag.text().is_ok_and(|it| it == "never")) {
            guards.doubt =
                Some(Problem::invalid(&never.at, "it runs only if one of its tags is asked for"));
        }
        if let Some(is_check) = task.get("check_mode") {
            guards.is_check = Some(truth(&self.jinja.render(is_check)?));
        }
        Ok(guards)
    }

    /// A play, a block or a task.
    fn task(&mut self, task: &Value, outer: Guards) -> Evaluated<()> {
        let Ok(keys) = task.map() else { return Ok(()) };
        let variables = task.get("vars").and_then(|it| it.map().ok()).cloned().unwrap_or_default();
        for (name, value) in &variables {
            if let Some(old) = self.jinja.scopes[0].get(name).filter(|old| *old != value).cloned() {
                self.overridden(name, &old, value);
            }
        }
        self.jinja.scopes.push(variables);
        let guards = self.guards(task, outer)?;
        for (section, condition) in SECTIONS {
            for inner in task.get_items(section) {
                let doubt = condition.map(|why| Problem::invalid(&inner.at, why));
                self.task(
                    inner,
                    Guards { doubt: doubt.or_else(|| guards.doubt.clone()), ..guards.clone() },
                )?;
            }
        }
        let local = task.get("local_action").or_else(|| task.get("action"));
        let local = local.and_then(|action| {
            let module = action.get_text("module").or_else(|| action.text().ok())?;
            Some((module.split_whitespace().next()?.to_owned(), action))
        });
        let entries = keys.iter().map(|(key, value)| (key.to_string(), value)).chain(local);
        for (key, value) in entries {
            let command =
                || value.get_text("cmd").or_else(|| value.text().ok()).unwrap_or_default();
            match short(&key) {
                key if MODULES.contains(&key) => {
                    self.has_tasks = true;
                    let arguments = task.get("args").filter(|_| value.is_null()).unwrap_or(value);
                    self.run(task, arguments, &guards)?;
                }
                key if INCLUDES.contains(&key) => {
                    let message = format!("`{key}` is not followed; name those files too");
                    self.harvest.warn(&value.at, message);
                }
                key if key == "cloudformation"
                    || COMMANDS.contains(&key) && command().contains("-security-group") =>
                {
                    self.harvest.warn(
                        &value.at,
                        format!("this `{key}` is not read; `--live` has any rules that it makes"),
                    );
                }
                key if NODE_MODULES.contains(&key) => self.groups.describes_nodes = true,
                "set_fact" if guards.off.is_none() => {
                    self.set_facts(task, value, guards.doubt.is_some())?;
                }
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

    fn run(&mut self, task: &Value, arguments: &Value, guards: &Guards) -> Evaluated<()> {
        let what = task.get_text("name").map_or("a task".into(), |name| format!("task `{name}`"));
        let in_check_mode =
            matches!(guards.is_check, Some(Ok(true))).then_some("it runs in `check_mode`");
        if let Some(why) = guards.off.or(in_check_mode) {
            self.harvest.warn(&task.at, format!("{what} makes no rule, as {why}"));
            return Ok(());
        }
        let doubt = guards.doubt.clone().or_else(|| guards.is_check.clone()?.err());
        let steps = match loop_of(task) {
            Some((key, collection)) => steps(key, &self.jinja.render(collection)?),
            None => Ok(vec![Value::new(&task.at, Kind::Null)]),
        };
        if let Some(problem) = doubt.as_ref().or(steps.as_ref().err()) {
            self.harvest.leave_out(&what, problem);
        }
        // A loop that cannot be read may still name one group, and purge it.
        let is_certain = doubt.is_none() && steps.is_ok();
        let steps = steps.or_else(|problem| problem.defer().map(|unknown| vec![unknown]))?;
        let item = task.get("loop_control").and_then(|control| control.get_text("loop_var"));
        let item = item.as_deref().unwrap_or("item");
        for (number, step) in steps.into_iter().enumerate() {
            self.jinja.scopes.push([(item.into(), step)].into());
            let group = self.jinja.render(arguments)?;
            self.jinja.scopes.pop();
            self.jinja.budget.spend_bytes(&group.at, group.size())?;
            let state = group.map().and_then(|_| group.get("state").map(Value::text).transpose());
            if let Some(problem) = state.as_ref().err().filter(|_| is_certain) {
                self.harvest.leave_out(&what, problem);
            }
            let is_absent = matches!(&state, Ok(Some(state)) if state == "absent");
            let is_certain = is_certain && state.is_ok();
            let key = identity(arguments, &group, number);
            for (direction, switch) in
                Direction::BOTH.into_iter().zip(["purge_rules", "purge_rules_egress"])
            {
                match group.get(switch).filter(|_| !is_absent).map_or(Ok(true), truth) {
                    Ok(false) => {}
                    purges => self.groups.purge(
                        &key,
                        direction,
                        &task.at,
                        is_certain && purges.is_ok(),
                        self.harvest,
                    ),
                }
            }
            if is_certain && is_absent {
                self.harvest
                    .warn(&task.at, format!("{what} deletes its group, so it is not imported"));
            } else if is_certain {
                self.group(&key, &group, &format!("the group at {}", task.at));
            } else {
                self.groups.note_unread(&key);
            }
        }
        Ok(())
    }

    /// The arguments of a task, or a variable of the same shape.
    fn group(&mut self, key: &str, group: &Value, label: &str) {
        self.groups.add(key, group, label);
        for (list, direction) in LISTS {
            if let Some(rules) = group.get(list) {
                self.rules(key, List { rules: rules.clone(), direction, note: None });
            }
        }
    }

    fn rules(&mut self, key: &str, list: List) {
        self.seen.extend(list.rules.leaves().into_iter().map(|rule| rule.at.clone()));
        self.groups.add_rules(key, list);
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
            let key = value.get_text("name").unwrap_or_else(|| format!("{name} at {}", value.at));
            self.group(&key, value, name);
        } else {
            let words: Vec<_> = name.split(['_', '-']).map(str::to_ascii_lowercase).collect();
            let says = |any: &[&str]| words.iter().any(|word| any.contains(&word.as_str()));
            let is_egress = says(&OUT);
            let direction = if is_egress { Direction::Egress } else { Direction::Ingress };
            let note = (!is_egress && name != "rules" && !says(&IN))
                .then(|| format!("Assumed `type: ingress`: no task shows how {label} is used."));
            // `web_ingress_rules` and `web_egress_rules` are of one group.
            let stem = words
                .iter()
                .map(String::as_str)
                .filter(|word| *word != "rules" && !OUT.contains(word) && !IN.contains(word));
            let key = group.get_text("name").unwrap_or_else(|| stem.collect::<Vec<_>>().join("_"));
            self.groups.add(&key, group, name);
            self.rules(&key, List { rules: value.clone(), direction, note });
        }
    }
}

/// What tells one task's group from another's. A part that is not known counts as it is written.
fn identity(written: &Value, rendered: &Value, step: usize) -> String {
    let part =
        |key| rendered.get_text(key).or_else(|| Some(format!("{} {step}", written.get_text(key)?)));
    let Some(group) = part("name").or_else(|| part("group_id")) else {
        return format!("{} {step}", written.at);
    };
    [Some(group), part("region"), part("vpc_id")]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ")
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
