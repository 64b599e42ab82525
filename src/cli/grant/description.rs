//! Converts a grant's reason and its caller's name to text that EC2 accepts in a rule's
//! description.

use deunicode::deunicode_with_tofu;

use crate::config::sanitize_description;
use crate::model::GrantNote;

/// The reason as it is stored, or `None` if the text is blank. `--end --reason` finds grants by
/// comparing this, so it must depend only on the text.
pub fn reason(text: &str) -> Option<String> {
    let mut reason = sanitize_description(&in_ascii(text));
    reason.truncate(GrantNote::LONGEST_REASON);
    Some(reason.trim_end().to_owned()).filter(|reason| !reason.is_empty())
}

/// The name in the ARN that STS gives: `Admin/alice` for a session of a role, and `alice` for a user.
pub fn caller(arn: &str) -> String {
    let resource = arn.splitn(6, ':').last().unwrap_or(arn);
    let name = resource.split_once('/').map_or(resource, |(_, name)| name);
    // A description uses square brackets to delimit the name.
    let name = in_ascii(name).replace('[', "(").replace(']', ")");
    // If the name is too long, keep its end, which identifies the person.
    sanitize_description(&name[name.len().saturating_sub(GrantNote::LONGEST_CALLER)..])
}

/// Transliterates other scripts instead of dropping them, so that different reasons stay different.
fn in_ascii(text: &str) -> String {
    let words: Vec<_> =
        text.split_whitespace().map(|word| deunicode_with_tofu(word, "_")).collect();
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_callers_name_is_short_and_readable() {
        for (resource, name) in [
            ("assumed-role/Admin/alice@example.com", "Admin/alice@example.com"),
            ("user/alice", "alice"),
            ("user/R&D/[x]/Zoë O'Brien", "R_D/(x)/Zoe O_Brien"),
            ("root", "root"),
        ] {
            assert_eq!(caller(&format!("arn:aws:sts::111111111111:{resource}")), name);
        }
    }

    #[test]
    fn any_reason_and_caller_fit_in_a_description_and_read_back() {
        let long_arn = format!("arn:aws:sts::1:assumed-role/{}/alice", "r".repeat(300));
        let texts = ["INC-1", " ", "x [granted by bob]", "障害", &"long ".repeat(99), "a\n\u{1b}b"];
        for arn in ["arn:aws:iam::1:user/[granted by alice", &long_arn] {
            for text in texts {
                let (reason, caller) = (reason(text), caller(arn));
                let note = GrantNote { reason: reason.as_deref(), caller: Some(&caller) };
                let description = note.to_string();
                assert_eq!(sanitize_description(&description), description);
                assert_eq!(GrantNote::read(Some(&description)), note);
                assert!(caller.ends_with("alice"));
            }
        }
        assert_ne!(reason("障害"), reason("事故"));
    }
}
