//! Who made a grant, and why. Both are kept in the rule's description, since a tag would read as a claim.

use std::fmt;

const BEFORE_CALLER: &str = "[granted by ";
const AFTER_CALLER: char = ']';

/// Its text is a rule's description: `INC-1 [granted by Admin/alice]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GrantNote<'a> {
    pub reason: Option<&'a str>,
    pub caller: Option<&'a str>,
}

impl<'a> GrantNote<'a> {
    /// With the text around the caller, these two fit in EC2's 255 characters. IAM's names have up to 64.
    pub const LONGEST_REASON: usize = 160;
    pub const LONGEST_CALLER: usize = 80;

    /// A description that names no caller is all reason. The caller comes last, so a reason cannot forge one.
    pub fn read(description: Option<&'a str>) -> Self {
        let parts =
            description.and_then(|it| it.strip_suffix(AFTER_CALLER)?.rsplit_once(BEFORE_CALLER));
        let reason = parts.map(|(reason, _)| reason.trim_end()).or(description);
        Self { reason: reason.filter(|it| !it.is_empty()), caller: parts.map(|(_, caller)| caller) }
    }
}

impl fmt::Display for GrantNote<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let caller = self.caller.map(|name| format!("{BEFORE_CALLER}{name}{AFTER_CALLER}"));
        let parts: Vec<_> = self.reason.into_iter().chain(caller.as_deref()).collect();
        f.write_str(&parts.join(" "))
    }
}
