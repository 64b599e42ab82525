//! Makes the reference's tables from the code. A page asks for one with `<!-- generated: WHAT -->`, and the
//! table follows up to `<!-- end -->`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::{env, fs};

use serde_json::{Map, Value};

use super::pages;
use crate::harness::Nodegate;

const START: &str = "<!-- generated: ";
const END: &str = "<!-- end -->";

#[test]
fn the_generated_tables_are_current() {
    let schema = Nodegate::offline().run(&["schema"]).success().json();
    let (mut stale, mut listed_keys) = (Vec::new(), BTreeSet::new());
    for (page, text) in pages() {
        let mut parts = text.split(&format!("\n{START}")).map(String::from).collect::<Vec<_>>();
        for part in &mut parts[1..] {
            let (request, rest) = part.split_once(" -->\n").unwrap();
            let table = match request.split(' ').collect::<Vec<_>>()[..] {
                ["keys", section, ref only @ ..] => keys(&schema, section, only, &mut listed_keys),
                ["global", "flags"] => flags(&nodegate::cli::definition(), true),
                ["commands"] => commands(),
                ["findings"] => findings(),
                _ => panic!("{} asks for `{request}`", page.display()),
            };
            let after = rest.split_once(END).unwrap().1;
            *part = format!("{request} -->\n\n{}\n\n{END}{after}", table.trim());
        }
        let current = parts.join(&format!("\n{START}"));
        if current != text && env::var_os("NODEGATE_UPDATE_DOCS").is_some() {
            fs::write(&page, current).unwrap();
        } else if current != text {
            stale.push(page);
        }
    }
    assert!(stale.is_empty(), "run `NODEGATE_UPDATE_DOCS=1 cargo test manual` for {stale:#?}");

    let sections = schema["definitions"].as_object().unwrap().keys().map(String::as_str);
    for section in sections.chain(["top"]) {
        for key in properties(&schema, section).keys() {
            assert!(
                listed_keys.contains(&format!("{section}.{key}")),
                "no row for {section}.{key}"
            );
        }
    }
}

fn properties<'a>(schema: &'a Value, section: &str) -> &'a Map<String, Value> {
    let section = if section == "top" { schema } else { &schema["definitions"][section] };
    section["properties"].as_object().unwrap()
}

/// The keys of a section, or only some of them. Those that mean the same as in a rule are just named.
fn keys(schema: &Value, section: &str, only: &[&str], listed: &mut BTreeSet<String>) -> String {
    let all = properties(schema, section);
    let names =
        if only.is_empty() { all.keys().map(String::as_str).collect() } else { only.to_vec() };
    let (mut table, mut as_in_a_rule) =
        ("| Key | Type | Meaning |\n|---|---|---|\n".to_owned(), Vec::new());
    for name in names {
        listed.insert(format!("{section}.{name}"));
        let about = &all[name]["description"];
        let in_a_rule = properties(schema, "rule").get(name).map(|it| &it["description"]);
        if !["rule", "end"].contains(&section) && in_a_rule == Some(about) {
            as_in_a_rule.push(format!("`{name}`"));
        } else {
            let (kind, about) = (type_of(&all[name]), about.as_str().unwrap());
            writeln!(table, "| `{name}` | {kind} | {about} |").unwrap();
        }
    }
    if !as_in_a_rule.is_empty() {
        let names = as_in_a_rule.join(", ");
        writeln!(table, "\nIt also takes these keys of [a rule](#rules): {names}.").unwrap();
    }
    table
}

fn type_of(key: &Value) -> &'static str {
    let forms = key["anyOf"].as_array().unwrap();
    let can_be = |kind: &str| forms.iter().any(|form| form["type"] == kind);
    if can_be("array") {
        "list"
    } else if can_be("object") || forms[0].get("$ref").is_some() {
        "map"
    } else {
        "value"
    }
}

fn commands() -> String {
    let top = nodegate::cli::definition();
    let section = |name: &str, command: &clap::Command| {
        let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
        format!("## `{name}`\n\n{}\n\n{}\n", sentence(&about), flags(command, false))
    };
    let others =
        top.get_subcommands().map(|it| section(&format!("nodegate {}", it.get_name()), it));
    let sections: Vec<_> = [section("nodegate", &top)].into_iter().chain(others).collect();
    sections.iter().map(|it| it.trim()).collect::<Vec<_>>().join("\n\n")
}

fn flags(command: &clap::Command, global: bool) -> String {
    let mut rows = String::new();
    for flag in command.get_arguments().filter(|it| it.is_global_set() == global) {
        let takes_a_value = flag.get_action().takes_values();
        let value = flag
            .get_value_names()
            .map_or_else(|| flag.get_id().as_str().to_uppercase(), |it| it[0].to_string());
        let name = match (flag.get_long(), takes_a_value) {
            (Some(long), true) => format!("`--{long} {value}`"),
            (Some(long), false) => format!("`--{long}`"),
            (None, _) => format!("`{value}`"),
        };
        let short = flag.get_short().map(|it| format!("`-{it}`, ")).unwrap_or_default();
        let variable = flag.get_env().map(|it| format!("`{}`", it.display())).unwrap_or_default();

        let mut about = sentence(&flag.get_long_help().or(flag.get_help()).unwrap().to_string())
            .replace("\n\n", " ");
        if let Some((text, default)) = about.clone().split_once(" [default: ") {
            about = format!("{text}. Default: {}.", default.trim_end_matches("]."));
        }
        let choices: Vec<_> =
            flag.get_possible_values().iter().map(|it| format!("`{}`", it.get_name())).collect();
        if takes_a_value && !choices.is_empty() {
            write!(about, " One of {}.", choices.join(", ")).unwrap();
        }
        if let [default] = flag.get_default_values() {
            write!(about, " Default: `{}`.", default.display()).unwrap();
        }
        writeln!(rows, "| {short}{name} | {variable} | {about} |").unwrap();
    }
    if rows.is_empty() {
        rows
    } else {
        format!("| Flag | Variable | Meaning |\n|---|---|---|\n{rows}")
    }
}

/// clap takes the full stop off a help text.
fn sentence(help: &str) -> String {
    format!("{}.", help.trim_end_matches('.'))
}

/// In the list of codes, a `//` comment starts a section, and `///` comments explain the next code.
fn findings() -> String {
    let source = include_str!("../../../src/model/code.rs");
    let list = source.split_once("\ncodes! {\n").unwrap().1.split_once("\n}").unwrap().0;
    let mut out = String::new();
    for section in list.split("\n\n") {
        let mut lines = section.lines().map(str::trim);
        let title = lines.next().unwrap().strip_prefix("// ").unwrap();
        let head = if section.contains("Next step: ") {
            "| Code | Meaning | Next step |\n|---|---|---|"
        } else {
            "| Code | Meaning |\n|---|---|"
        };
        writeln!(out, "\n## {title}\n\n{head}").unwrap();
        let mut about = Vec::new();
        for line in lines {
            if let Some(words) = line.strip_prefix("/// ") {
                about.push(words);
                continue;
            }
            let code = line.split('"').nth(1).unwrap();
            assert!(!about.is_empty(), "{code} has no comment");
            writeln!(out, "| `{code}` | {} |", about.join(" ").replace("Next step: ", "| "))
                .unwrap();
            about.clear();
        }
    }
    out
}
