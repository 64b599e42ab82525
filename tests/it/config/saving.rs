//! The example configuration with other encodings, line endings and ways of quoting.

use serde_json::Value;

use super::{repository_file, understood};
use crate::harness::Nodegate;

fn example() -> String {
    format!("# Règles de l’équipe\n{}", repository_file("config/nodegate.yaml"))
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

fn windows_1252(text: &str) -> Vec<u8> {
    encoding_rs::WINDOWS_1252.encode(text).0.into()
}

#[test]
fn other_line_ends_encodings_case_and_quoting_mean_the_same() {
    let text = example();
    let crlf = text.replace('\n', "\r\n");
    let edited = |edits: &[(&str, &str)]| {
        let edit = |text: String, (from, to): &(&str, &str)| {
            assert!(text.contains(from), "{from}");
            text.replace(from, to)
        };
        edits.iter().fold(text.clone(), edit).into_bytes()
    };
    let json = serde_json::to_vec(&serde_yaml::from_str::<Value>(&text).unwrap()).unwrap();
    let variants = [
        ("CRLF", crlf.clone().into_bytes()),
        ("CR", edited(&[("\n", "\r")])),
        ("no last line end", text.trim_end().into()),
        ("trailing blanks", edited(&[("\n", "  \n")])),
        ("UTF-8 with a mark", format!("\u{feff}{crlf}").into_bytes()),
        ("UTF-16LE", utf16(&format!("\u{feff}{crlf}"), u16::to_le_bytes)),
        ("UTF-16BE", utf16(&format!("\u{feff}{text}"), u16::to_be_bytes)),
        ("Windows-1252 in a comment", windows_1252(&crlf)),
        ("document markers", format!("%YAML 1.1\n---\n{text}...\n").into_bytes()),
        ("case", edited(&[(": tcp", ": TCP"), (": ingress", ": Ingress"), (": all", ": ALL")])),
        ("quotes", edited(&[(": 22", ": \"22\""), ("[5432]", "'5432'"), ("type:", "\"type\":")])),
        ("padding", edited(&[(": tcp", ": ' tcp '"), ("sg-12345", "\"sg-12345\u{a0}\"")])),
        ("block lists", edited(&[("[10.60.192.0/28]", "\n    - 10.60.192.0/28")])),
        ("folded text", edited(&[("app database", ">\n      app\n      database")])),
        ("JSON", json),
    ];
    let (nodegate, expected) = (Nodegate::offline(), understood(&text));
    for (name, bytes) in variants {
        nodegate.write("nodegate.yaml", bytes);
        let result = nodegate.run_json(&["validate"]).json();
        assert_eq!(result["configuration"], expected, "{name}: {result}");
    }
}

#[test]
fn a_mangled_file_is_refused_with_the_cause() {
    let text = example();
    let nodegate = Nodegate::offline();
    for (bytes, cause) in [
        (utf16(&text, u16::to_le_bytes), "UTF-16 is read only with a byte order mark"),
        (windows_1252(&text.replace("  ssh:", "  accès:")), "not valid UTF-8"),
        (format!("{text}\u{feff}attach: true").into_bytes(), "byte order mark"),
        (format!("{text}\x1a").into_bytes(), "U+001A"),
        (text.replace("    type", "\ttype").into_bytes(), "not tabs"),
        (text.replace("    type", "\u{a0}\u{a0}\u{a0}\u{a0}type").into_bytes(), "no-break space"),
        (text.replace(": all", ": “all”").into_bytes(), "typographic quote"),
        (format!("```yaml\n{text}```\n").into_bytes(), "Markdown fence"),
        (format!(r#"{text}x-note: "\ud83d\udd27""#).into_bytes(), "the character itself"),
        (text.replace("# ", "// ").into_bytes(), "not `//`"),
        (text.replace(": default", ": default.").into_bytes(), "not a name or a glob"),
        (text.replace("type:", "Type:").into_bytes(), "did you mean `type`?"),
    ] {
        nodegate.write("nodegate.yaml", bytes);
        nodegate.run(&["validate"]).exits(1).says(cause);
    }
}

#[test]
fn an_error_is_on_the_same_line_whatever_the_line_ends() {
    let nodegate = Nodegate::offline();
    for end in ["\n", "\r\n", "\r"] {
        let text = "\u{feff}# é\nowner: a\nclusters: a\nrules: {}\nattach: 1\n".replace('\n', end);
        nodegate.write("nodegate.yaml", utf16(&text, u16::to_le_bytes));
        nodegate.run(&["validate"]).exits(1).says("nodegate.yaml:5:9");
    }
}
