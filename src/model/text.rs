//! Small helpers for text that people read.

use std::borrow::Cow;
use std::error::Error;
use std::fmt::{Display, Write};

use sha2::{Digest, Sha256};

/// It could start a line, move a cursor or reorder the text around it.
fn is_risky(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes what is risky.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_risky) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if is_risky(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// The same JSON, safe for a terminal. An encoder escapes only the controls below U+0020.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    let needs_escaping = |c: char| is_risky(c) && c != '\n';
    // A fleet's report can be a hundred megabytes, so it is copied only if it must be.
    if !json.contains(needs_escaping) {
        return json.into();
    }
    let mut text = String::with_capacity(json.len());
    for c in json.chars() {
        if needs_escaping(c) {
            let _ = write!(text, "\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    text.into()
}

/// Whether Kubernetes could have a namespace or a Service of this name.
pub fn is_a_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// "1 rule", "2 rules".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "a, b, c and 7 more": the first `most` items.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    match (items.next(), items.count()) {
        (None, _) => shown.join(", "),
        (Some(last), 0) => format!("{}, {last}", shown.join(", ")),
        (Some(_), rest) => format!("{} and {} more", shown.join(", "), rest + 1),
    }
}

/// "a, b and c".
pub fn series<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut words: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last } else { format!("{} and {last}", words.join(", ")) }
}

/// An error, and each that led to it.
pub fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

/// The last two causes. Those before them only name the layers of an HTTP client.
pub fn root_causes(error: &(dyn Error + 'static)) -> String {
    let mut causes: Vec<String> = causes(error).map(ToString::to_string).collect();
    causes.dedup();
    causes[causes.len().saturating_sub(2)..].join(": ")
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|name| (strsim::damerau_levenshtein(&word, &name.to_lowercase()), name))
        .filter(|(distance, _)| *distance <= (word.len() / 3).max(2))
        .min()
        .map(|(_, name)| name)
}

/// The cluster or node group that `word` most likely stands for. Terraform's EKS module adds a
/// timestamp to the name that it is given, so a longer name counts too.
pub fn meant<'a>(word: &str, names: impl IntoIterator<Item = &'a str> + Clone) -> Option<&'a str> {
    let prefix = format!("{word}-");
    names
        .clone()
        .into_iter()
        .find(|name| name.starts_with(&prefix))
        .or_else(|| nearest(word, names))
}

/// The first 12 hex digits of the SHA-256 of `text`. Stored in AWS, so it must never change.
pub fn fingerprint(text: &str) -> String {
    Sha256::digest(text).iter().take(6).fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}
