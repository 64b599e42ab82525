//! Quotes values and wraps comments, so that text from the input cannot change the YAML around it.

use std::fmt::Write;

use ipnet::Ipv4Net;

use super::value::{Evaluated, Kind, Value};
use crate::model::text::printable;

pub const WIDTH: usize = 100;

/// Quotes `text`, unless every version of YAML reads it unquoted as the same string.
pub fn quote(text: &str) -> String {
    const KEYWORDS: [&str; 9] = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && !text.ends_with(' ')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " -_./()".contains(c))
        && !KEYWORDS.iter().any(|keyword| text.eq_ignore_ascii_case(keyword));
    if is_plain || text.parse::<Ipv4Net>().is_ok() {
        return text.into();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        let _ = match c {
            '"' | '\\' => write!(quoted, "\\{c}"),
            ' '..='~' => write!(quoted, "{c}"),
            _ => write!(quoted, "\\U{:08x}", u32::from(c)),
        };
    }
    quoted + "\""
}

/// Writes a value on one line, in YAML's flow style.
pub fn flow(value: &Value) -> Evaluated<String> {
    Ok(match &value.kind {
        Kind::Null => "null".into(),
        Kind::Bool(_) | Kind::Number(_) => value.text()?,
        Kind::List(items) | Kind::Set(items) => {
            format!("[{}]", items.iter().map(flow).collect::<Evaluated<Vec<_>>>()?.join(", "))
        }
        Kind::Map(map) => {
            let pairs =
                map.iter().map(|(key, item)| Ok(format!("{}: {}", quote(key), flow(item)?)));
            format!("{{{}}}", pairs.collect::<Evaluated<Vec<_>>>()?.join(", "))
        }
        _ => quote(&value.text()?),
    })
}

/// Writes a wrapped comment. Line breaks in `text` are escaped, so they cannot end the comment.
pub fn comment(indent: &str, text: &str) -> String {
    let lead = format!("{indent}# ");
    wrap(text, &lead, &lead)
}

/// Writes one item of a list in a comment.
pub fn bullet(text: &str) -> String {
    wrap(text, "# - ", "#   ")
}

fn wrap(text: &str, first_lead: &str, later_lead: &str) -> String {
    // YAML allows these nowhere, not even in a comment.
    let text = printable(text).replace(['\u{feff}', '\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(first_lead)
        .subsequent_indent(later_lead)
        .break_words(false)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit);
    textwrap::fill(&text, options) + "\n"
}
