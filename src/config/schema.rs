//! The JSON Schema of one configuration file, for editors.
//!
//! It knows keys and the shapes of values. It accepts whatever the reader does; the reader checks
//! much more.

use serde_json::{Map, Value, json};

use super::keys::{Key, RULE, Scalar, Section, Shape, TOP};
use super::read::{FALSE_WORDS, TRUE_WORDS};

pub fn json_schema() -> Value {
    let mut definitions = Map::new();
    let properties = properties(&TOP, &mut definitions);
    // Draft 7 is the latest that editors' YAML support knows well. Nothing is required at the top,
    // as a file may be one of several.
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "nodegate configuration",
        "type": "object",
        "properties": properties,
        "patternProperties": {"^x-": {"description": "Ignored; a place for YAML anchors."}},
        "additionalProperties": false,
        "definitions": definitions,
    })
}

fn properties(section: &Section, definitions: &mut Map<String, Value>) -> Map<String, Value> {
    let property = |key: &Key| {
        let mut forms = forms(key, definitions);
        if !section.required.contains(&key.name) {
            forms.push(json!({"type": "null"}));
        }
        (key.name.into(), json!({"description": key.about, "anyOf": forms}))
    };
    section.keys().map(property).collect()
}

fn reference(section: &Section, definitions: &mut Map<String, Value>) -> Value {
    let mut definition = json!({
        "type": "object",
        "properties": properties(section, definitions),
        "required": section.required,
        "additionalProperties": false,
    });
    if section.name == RULE.name {
        definition["anyOf"] =
            json!([{"required": ["node_group"]}, {"required": ["security_group"]}]);
    }
    definitions.insert(section.name.into(), definition);
    json!({"$ref": format!("#/definitions/{}", section.name)})
}

fn forms(key: &Key, definitions: &mut Map<String, Value>) -> Vec<Value> {
    let least = usize::from(key.narrows);
    let one_or_many = |one: Value| {
        // An alias of a list, in a list, makes a list within it.
        let item = json!({"anyOf": [one, {"type": "array"}]});
        vec![one, json!({"type": "array", "items": item, "minItems": least})]
    };
    let map_of = |mut forms: Vec<Value>| {
        forms.extend((!key.narrows).then(|| json!({"type": "null"})));
        let value = json!({"anyOf": forms});
        vec![json!({"type": "object", "additionalProperties": value, "minProperties": least})]
    };
    match key.shape {
        Shape::One(kind) => vec![scalar(kind)],
        Shape::Many(kind) => one_or_many(scalar(kind)),
        Shape::Labels => map_of(vec![scalar(Scalar::Text)]),
        Shape::Sets => map_of(one_or_many(scalar(Scalar::Text))),
        Shape::Section(section) => vec![reference(section, definitions)],
        Shape::Sections(section) => one_or_many(reference(section, definitions)),
        Shape::Named(section) => map_of(vec![reference(section, definitions)]),
    }
}

fn scalar(kind: Scalar) -> Value {
    let number =
        |least: i32, most: i32| json!({"type": "integer", "minimum": least, "maximum": most});
    let forms = match kind {
        // An editor's YAML reader takes an account id or `1.20` for a number; nodegate's does not.
        Scalar::Text => return json!({"type": ["string", "number", "boolean"]}),
        Scalar::Flag => {
            [json!({"type": "boolean"}), text(&[TRUE_WORDS, FALSE_WORDS].concat(), &[])]
        }
        Scalar::Number => [json!({"type": "number", "minimum": 0}), text(&[], &["[0-9.eE+-]+"])],
        Scalar::Port => [number(-1, 65535), text(&["all"], &["-1", r"[0-9]+(\s*-\s*[0-9]+)?"])],
        Scalar::Protocol => {
            let names = ["tcp", "udp", "icmp", "icmpv6", "all"];
            let spelled = text(&names, &["-1", "[0-9]+"]);
            return json!({"anyOf": [{"enum": names}, number(-1, 255), spelled]});
        }
        Scalar::Word(words) => [json!({"enum": words}), text(words, &[])],
    };
    json!({"anyOf": forms})
}

/// One of `words` in any letter case, or of `patterns`, with any spaces around it.
fn text(words: &[&str], patterns: &[&str]) -> Value {
    let any_case = |word: &&str| {
        let letters = word.chars().map(|c| format!("[{c}{}]", c.to_ascii_uppercase()));
        letters.collect::<Vec<_>>().concat()
    };
    let choices: Vec<String> =
        words.iter().map(any_case).chain(patterns.iter().map(ToString::to_string)).collect();
    json!({"type": "string", "pattern": format!(r"^\s*({})\s*$", choices.join("|"))})
}
