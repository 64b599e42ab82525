//! The schema and the reader say the same.

use nodegate::config::Sources;
use serde_json::{Value, json};

use super::{examples, with_rule};
use crate::harness::Nodegate;

fn schema() -> Value {
    Nodegate::offline().run(&["schema"]).success().json()
}

/// Compiling also checks the schema itself against the draft that it names.
fn validator(schema: Value) -> impl Fn(&Value) -> Result<(), String> {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:nodegate", schema).unwrap();
    let index = compiler.compile("urn:nodegate", &mut schemas).unwrap();
    move |value| schemas.validate(value, index).map_err(|error| format!("{error:#}"))
}

/// As an editor sees it.
fn as_json(yaml: &str) -> Value {
    let mut value: serde_yaml::Value = serde_yaml::from_str(yaml).unwrap();
    value.apply_merge().unwrap();
    serde_json::to_value(value).unwrap()
}

/// Each key's section and name.
fn keys(schema: &Value) -> Vec<(&str, &str)> {
    let sections = schema["definitions"].as_object().unwrap().iter();
    let sections = sections.map(|(name, it)| (name.as_str(), it)).chain([("top", schema)]);
    sections
        .flat_map(|(section, it)| {
            let keys = it["properties"].as_object().unwrap().keys();
            keys.map(move |key| (section, key.as_str()))
        })
        .collect()
}

#[test]
fn the_schema_accepts_every_example() {
    let validate = validator(schema());
    for (name, text) in examples::all() {
        assert_eq!(validate(&as_json(&text)), Ok(()), "{name}");
    }
}

#[test]
fn the_schema_and_the_reader_agree_on_spellings() {
    let validate = validator(schema());
    for (changes, valid) in [
        ("type: ' Egress'\nprotocol: [TCP, '17']\nports: ['22', 1-2, ALL]", true),
        ("self: 'yes'\ncluster: null\nprefix_list_ids: []\naccount: 111111111111", true),
        ("labels: {version: 1.20, spot: true}", true),
        ("type: inbound", false),
        ("type: null", false),
        ("protocol: esp", false),
        ("ports: 65536", false),
        ("self: 1", false),
        ("cluster: []", false),
        ("labels: {}", false),
        ("cidr: 10.0.0.0/8", false),
    ] {
        let yaml = with_rule(changes);
        assert_eq!(validate(&as_json(&yaml)).is_ok(), valid, "{changes}");
        assert_eq!(Sources::from_text("a", &yaml).parse().is_ok(), valid, "{changes}");
    }
}

/// A key that the reader knew but never looked at would take any value.
#[test]
fn the_reader_looks_at_every_key_in_the_schema() {
    let schema = schema();
    let validate = validator(schema.clone());
    for (section, key) in keys(&schema) {
        let nonsense = json!({key: [{"nonsense": {"a": "b"}}]});
        let (path, file) = match section {
            "top" => (key.into(), nonsense),
            "rule" => (format!("rules.a.{key}"), json!({"rules": {"a": nonsense}})),
            "policy" => (format!("policies.a.{key}"), json!({"policies": {"a": nonsense}})),
            "team" => (format!("teams.a.{key}"), json!({"teams": {"a": nonsense}})),
            "connection" => {
                (format!("connections.a.{key}"), json!({"connections": {"a": nonsense}}))
            }
            "end" => {
                (format!("connections.a.to.{key}"), json!({"connections": {"a": {"to": nonsense}}}))
            }
            "keep" => (format!("exclusive.keep.{key}"), json!({"exclusive": {"keep": nonsense}})),
            _ => (format!("{section}.{key}"), json!({section: nonsense})),
        };
        assert!(validate(&file).is_err(), "{file}");
        let errors = Sources::from_text("a", &file.to_string()).parse().unwrap_err();
        let shown = format!("{errors:?}");
        let blamed =
            ["expected", "unknown key `nonsense`"].map(|it| format!("error: {path}: {it}"));
        assert!(blamed.iter().any(|it| shown.contains(it)), "{file}{shown}");
    }
}
