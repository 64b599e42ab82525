//! Reads Ansible playbooks, task files and variable files, and follows what their tasks do to each
//! security group.

mod groups;
mod jinja;
mod variables;

use std::collections::BTreeSet;

use self::groups::{Groups, RuleList};
use self::jinja::Jinja;
use super::FileOptions;
use super::collector::Collector;
use super::messages::{Topic, finding};
use super::value::{Evaluated, Kind, Map, Problem, Value};
use crate::model::{Direction, Origin};

const GROUP_MODULES: [&str; 2] = ["ec2_group", "ec2_security_group"];
const NODE_GROUP_MODULES: [&str; 2] = ["eks_nodegroup", "aws_eks_nodegroup"];
const COMMANDS: [&str; 2] = ["command", "shell"];
const RULE_LISTS: [(&str, Direction); 3] = [
    ("rules", Direction::Ingress),
    ("rules_egress", Direction::Egress),
    ("egress_rules", Direction::Egress),
];
/// The keys of a play or a block that hold tasks. Where those tasks do not always run, the second
/// value says why.
const SECTIONS: [(&str, Option<&str>); 7] = [
    ("pre_tasks", None),
    ("tasks", None),
    ("post_tasks", None),
    ("handlers", Some("it runs only if it is notified")),
    ("block", None),
    ("rescue", Some("it runs only if its block fails")),
    ("always", None),
];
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
pub fn read(
    documents: &[Value],
    options: &FileOptions,
    collector: &mut Collector,
) -> Evaluated<()> {
    let mut reader = Reader {
        jinja: Jinja::default(),
        collector,
        groups: Groups::default(),
        has_tasks: false,
        seen: BTreeSet::new(),
    };
    let mut variables = Map::new();
    for (name, value) in documents.iter().filter_map(|document| document.map().ok()).flatten() {
        if let Some(old) = variables.insert(name.clone(), value.clone()).filter(|old| old != value)
        {
            reader.warn_overridden(name, &old, value);
        }
    }
    reader.jinja.scopes.push(variables.clone());
    for task in documents.iter().filter_map(|document| document.items().ok()).flatten() {
        reader.task(task, Conditions::default())?;
    }
    reader.variables(&variables)?;
    reader.groups.into_drafts(options, collector);
    Ok(())
}

struct Reader<'a> {
    jinja: Jinja,
    collector: &'a mut Collector,
    groups: Groups,
    /// Whether the input has a security group task. If so, only the rules that tasks use are
    /// imported.
    has_tasks: bool,
    /// The file and line of each rule that has been read.
    seen: BTreeSet<Origin>,
}

/// What may keep a task from running. It can be set on the task, or on a play or block around it.
#[derive(Clone, Default)]
struct Conditions {
    /// Why the task never runs.
    never_runs: Option<&'static str>,
    /// Why the task may not run.
    may_not_run: Option<Problem>,
    /// The innermost `check_mode`, which overrides those further out.
    check_mode: Option<Evaluated<bool>>,
}

/// Turns `amazon.aws.ec2_group` into `ec2_group`.
fn without_collection(key: &str) -> &str {
    key.rsplit('.').next().unwrap_or(key)
}

/// Ansible accepts more spellings of true and false than Terraform does.
fn parse_bool(value: &Value) -> Evaluated<bool> {
    match value.text()?.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "y" | "1" => Ok(true),
        "false" | "no" | "off" | "n" | "0" => Ok(false),
        _ => Err(value.expected("true or false")),
    }
}

impl Reader<'_> {
    fn warn_overridden(&mut self, name: &str, old: &Value, new: &Value) {
        let message = format!(
            "{}: `{name}` is also set at {}, and this value is the one that is used",
            new.at, old.at
        );
        self.collector.report(Topic::Assumed, finding(message));
    }

    fn conditions(&mut self, task: &Value, mut conditions: Conditions) -> Evaluated<Conditions> {
        match task.get("when").map(|when| (parse_bool(when), when)) {
            None | Some((Ok(true), _)) => {}
            Some((Ok(false), _)) => conditions.never_runs = Some("its `when` is false"),
            Some((Err(_), when)) => {
                conditions.may_not_run = Some(Problem::invalid(
                    &when.at,
                    "it runs only if this `when` is true, and import does not evaluate conditions",
                ));
            }
        }
        let tags = task.get("tags").map(Value::leaves).unwrap_or_default();
        if let Some(never) = tags.iter().find(|tag| tag.text().is_ok_and(|tag| tag == "never")) {
            conditions.may_not_run = Some(Problem::invalid(
                &never.at,
                "it has the tag `never`, so it runs only on request",
            ));
        }
        if let Some(check_mode) = task.get("check_mode") {
            conditions.check_mode = Some(parse_bool(&self.jinja.render(check_mode)?));
        }
        Ok(conditions)
    }

    /// Reads a play, a block or a task.
    fn task(&mut self, task: &Value, outer: Conditions) -> Evaluated<()> {
        let Ok(keys) = task.map() else { return Ok(()) };
        let variables =
            task.get("vars").and_then(|vars| vars.map().ok()).cloned().unwrap_or_default();
        for (name, value) in &variables {
            if let Some(old) = self.jinja.scopes[0].get(name).filter(|old| *old != value).cloned() {
                self.warn_overridden(name, &old, value);
            }
        }
        self.jinja.scopes.push(variables);
        let conditions = self.conditions(task, outer)?;
        for (section, condition) in SECTIONS {
            for inner in task.get_items(section) {
                let may_not_run = condition.map(|why| Problem::invalid(&inner.at, why));
                self.task(
                    inner,
                    Conditions {
                        may_not_run: may_not_run.or_else(|| conditions.may_not_run.clone()),
                        ..conditions.clone()
                    },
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
            match without_collection(&key) {
                key if GROUP_MODULES.contains(&key) => {
                    self.has_tasks = true;
                    let arguments = task.get("args").filter(|_| value.is_null()).unwrap_or(value);
                    self.group_task(task, arguments, &conditions)?;
                }
                key if INCLUDES.contains(&key) => {
                    let message =
                        format!("{}: the files that `{key}` refers to are not read", value.at);
                    self.collector.report(
                        Topic::NotRead,
                        finding(message)
                            .fix("if they have rules or variables, pass them to import too"),
                    );
                }
                key if key == "cloudformation"
                    || COMMANDS.contains(&key) && command().contains("-security-group") =>
                {
                    let message = format!(
                        "{}: this `{key}` task may create rules, but it is not read",
                        value.at
                    );
                    self.collector.report(
                        Topic::NotRead,
                        finding(message).fix("`--live` imports any rules that it has made"),
                    );
                }
                key if NODE_GROUP_MODULES.contains(&key) => self.groups.describes_nodes = true,
                "set_fact" if conditions.never_runs.is_none() => {
                    self.set_facts(task, value, conditions.may_not_run.is_some())?;
                }
                _ => {}
            }
        }
        self.jinja.scopes.pop();
        Ok(())
    }

    /// Applies `set_fact`. A fact overrides every variable, for all the tasks that follow.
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

    /// Applies a security group task, once for each step of its loop.
    fn group_task(
        &mut self,
        task: &Value,
        arguments: &Value,
        conditions: &Conditions,
    ) -> Evaluated<()> {
        let what = task.get_text("name").map_or("a task".into(), |name| format!("task `{name}`"));
        let in_check_mode =
            matches!(conditions.check_mode, Some(Ok(true))).then_some("it runs in `check_mode`");
        if let Some(why) = conditions.never_runs.or(in_check_mode) {
            let message = format!("{}: {what} is not imported, because {why}", task.at);
            self.collector.report(Topic::Skipped, finding(message));
            return Ok(());
        }
        let mut uncertainty =
            conditions.may_not_run.clone().or_else(|| conditions.check_mode.clone()?.err());
        let items = match loop_of(task) {
            Some((key, collection)) => loop_items(key, &self.jinja.render(collection)?),
            None => Ok(vec![Value::new(&task.at, Kind::Null)]),
        };
        // A loop that cannot be read may still name one group, and purge it.
        let items = items.or_else(|problem| {
            uncertainty.get_or_insert(problem.clone());
            problem.defer().map(|unknown| vec![unknown])
        })?;
        let loop_var = task.get("loop_control").and_then(|control| control.get_text("loop_var"));
        let loop_var = loop_var.as_deref().unwrap_or("item");
        for (step, item) in items.into_iter().enumerate() {
            self.jinja.scopes.push([(loop_var.into(), item)].into());
            let group = self.jinja.render(arguments)?;
            self.jinja.scopes.pop();
            self.jinja.budget.spend_bytes(&group.at, group.size())?;
            let state = group.map().and_then(|_| group.get("state").map(Value::text).transpose());
            let is_absent = matches!(&state, Ok(Some(state)) if state == "absent");
            let uncertainty = uncertainty.clone().or(state.err());
            let key = group_key(arguments, &group, step);
            for direction in Direction::BOTH {
                let purges = if is_absent { Ok(true) } else { purges(&group, direction) };
                if !matches!(purges, Ok(false)) {
                    let is_certain = uncertainty.is_none() && purges.is_ok();
                    self.groups.purge(&key, direction, &task.at, is_certain, self.collector);
                }
            }
            if let Some(problem) = uncertainty {
                self.groups.add_uncertain_task(&key, &group, &what, problem);
            } else if is_absent {
                let message =
                    format!("{}: {what} is not imported, because it deletes its group", task.at);
                self.collector.report(Topic::Skipped, finding(message));
            } else {
                self.group(&key, &group, &format!("the group at {}", task.at));
            }
        }
        Ok(())
    }

    /// Records a group and its rules, from a task's arguments or from a variable of the same shape.
    fn group(&mut self, key: &str, group: &Value, label: &str) {
        self.groups.add(key, group, label);
        for list in rule_lists(group) {
            self.rules(key, list);
        }
    }

    fn rules(&mut self, key: &str, list: RuleList) {
        self.seen.extend(list.rules.leaves().into_iter().map(|rule| rule.at.clone()));
        self.groups.add_rules(key, list);
    }
}

fn rule_lists(arguments: &Value) -> impl Iterator<Item = RuleList> {
    RULE_LISTS.into_iter().filter_map(|(key, direction)| {
        Some(RuleList { rules: arguments.get(key)?.clone(), direction, note: None })
    })
}

/// Whether a task removes the rules of this direction that it does not list.
fn purges(arguments: &Value, direction: Direction) -> Evaluated<bool> {
    arguments.map()?;
    let switch = match direction {
        Direction::Ingress => arguments.get("purge_rules"),
        // Ansible leaves egress alone unless the task lists some.
        Direction::Egress if !rule_lists(arguments).any(|list| list.direction == direction) => {
            return Ok(false);
        }
        Direction::Egress => {
            arguments.get("purge_rules_egress").or_else(|| arguments.get("purge_egress_rules"))
        }
    };
    switch.map_or(Ok(true), parse_bool)
}

/// A key that is equal for two tasks that manage the same group. If an argument cannot be rendered,
/// its template and the loop step are used instead.
fn group_key(written: &Value, rendered: &Value, step: usize) -> String {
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

fn loop_items(key: &str, collection: &Value) -> Evaluated<Vec<Value>> {
    let at = &collection.at;
    match key {
        "loop" | "with_list" => Ok(collection.items()?.to_vec()),
        "with_items" => {
            // `with_items` flattens one level of lists.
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
        _ => Err(Problem::unresolved(at, format!("import does not evaluate `{key}` loops"))),
    }
}
