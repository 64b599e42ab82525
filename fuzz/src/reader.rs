//! Feeds the configuration's reader arbitrary bytes. `README.md` says how to run it.

#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../../src/config/mod.rs"]
mod config;
#[path = "../../src/model/mod.rs"]
mod model;

use std::collections::BTreeSet;

use config::{Config, Diagnostics, Source, Sources, yaml};
use serde::de::IgnoredAny;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let source = Source::decode("fuzz.yaml", bytes);
    let diagnostics = match Sources::from_bytes("fuzz.yaml", bytes).parse() {
        Ok((config, warnings)) => {
            keeps_its_promises(&config);
            let crlf = format!("\u{feff}{}", source.text().replace('\n', "\r\n"));
            let (again, _) = Sources::from_text("fuzz.yaml", &crlf).parse().expect("CRLF");
            assert_eq!(config.describe(), again.describe());
            warnings
        }
        Err(errors) => {
            assert!(errors.error_count() > 0, "refused without a reason");
            errors
        }
    };
    let shown = format!("{diagnostics:?}");
    assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{shown:?}");
    sees_anchors_as_the_parser_does(source.text(), &diagnostics);
});

/// What the types' comments promise to the rest of the program.
fn keeps_its_promises(config: &Config) {
    assert!(!config.clusters.is_empty() && !config.interval.is_zero());
    assert!(config.limits.api_rate > 0.0);
    assert!(config.rules.is_sorted_by(|a, b| a.name < b.name));
    for rule in &config.rules {
        assert!((1..=5000).contains(&rule.permission_count()));
        assert!(rule.traffic.is_sorted_by(|a, b| a < b));
        assert!(rule.description.as_deref().is_none_or(|it| !it.is_empty() && it.is_ascii()));
    }
    for policy in &config.policies {
        assert!(policy.deny || policy.allow_only.is_some() || policy.require_description);
        assert!(policy.traffic.traffic.as_ref().is_none_or(|it| !it.is_empty()));
    }
}

/// The reader finds anchors with a walk of its own. The parser can be asked instead: `@` may stand
/// in a comment or a scalar but cannot start a token, so a `&` is an anchor if `@` there is refused.
fn sees_anchors_as_the_parser_does(text: &str, diagnostics: &Diagnostics) {
    let parses = |text: &str| serde_yaml::from_str::<IgnoredAny>(text).is_ok();
    if !(2..=8).contains(&text.matches('&').count()) || !parses(text) {
        return;
    }
    let mut names = BTreeSet::new();
    let repeated = text
        .match_indices('&')
        .map(|(at, _)| (&text[..at], &text[at + 1..]))
        .filter(|(before, after)| !parses(&format!("{before}@{after}")))
        .map(|(_, after)| after.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)))
        .any(|mut words| !names.insert(words.next()));
    if repeated {
        let source = Source::decode("fuzz.yaml", text.as_bytes());
        let tree = yaml::parse(&source, &mut yaml::Budget::default(), &mut Diagnostics::default());
        assert!(tree.is_none(), "a repeated anchor was missed");
    } else {
        let errors = diagnostics.findings().errors;
        let blames_anchor = errors.iter().any(|it| it.message.contains("(first defined here: "));
        assert!(!blames_anchor, "an anchor was seen where there is none");
    }
}
