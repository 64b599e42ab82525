//! What the text of a single value means. Each function gets it without the spaces around it.

use std::time::Duration;

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp, civil};

use crate::config::Pattern;
use crate::config::{Diagnostic, Severity, quote};
use crate::model::{AccountId, Direction, Owner, PoolKind, Region};

pub type Parsed<T> = Result<T, Diagnostic>;

pub const TRUE_WORDS: [&str; 3] = ["true", "yes", "on"];
pub const FALSE_WORDS: [&str; 3] = ["false", "no", "off"];
/// EC2's limit on a description or a group's name; EKS's names are shorter.
pub const LONGEST_NAME: usize = 255;

pub fn not(text: &str, what: &str, fix: impl Into<String>) -> Diagnostic {
    let fix = if text.contains(',') {
        "write several values as a list: `[a, b]`".into()
    } else if text.contains(['‘', '’', '“', '”', '–', '—', '−']) {
        "it has a typographic quote or dash: type a plain one".into()
    } else {
        fix.into()
    };
    Diagnostic::new(format!("{} is not {what}", quote(text))).fix(fix)
}

/// Whether it is 1 to `longest` ASCII letters, digits and `others`.
pub fn is_made_of(text: &str, others: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

pub fn is_all(text: &str) -> bool {
    text.eq_ignore_ascii_case("all")
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Plain digits only: YAML readers disagree on `022`, `0x16` and `1e3`.
pub fn decimal<T: std::str::FromStr>(text: &str) -> Option<T> {
    let plain = is_digits(text) && (text == "0" || !text.starts_with('0'));
    plain.then(|| text.parse().ok())?
}

pub fn flag(text: &str) -> Parsed<bool> {
    let is_among = |words: [&str; 3]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_among(TRUE_WORDS) || is_among(FALSE_WORDS) {
        return Ok(is_among(TRUE_WORDS));
    }
    Err(not(text, "true or false", "write `true` or `false`"))
}

pub fn at_least(least: usize) -> impl Fn(&str) -> Parsed<usize> {
    move |text| {
        let number = decimal::<u32>(text).map(|it| it as usize).filter(|it| *it >= least);
        let fix = "write it in plain digits, with no zero in front";
        number.ok_or_else(|| not(text, &format!("a whole number of {least} or more"), fix))
    }
}

pub fn rate(text: &str) -> Parsed<f64> {
    // Below this, one write would wait for minutes; above it, pacing is as good as off.
    let rate = text.parse().ok().filter(|rate| (0.001..=1e6).contains(rate));
    rate.ok_or_else(|| not(text, "a factor from 0.001 to 1000000", "write `0.5` for half the rate"))
}

pub fn share(text: &str) -> Parsed<f64> {
    let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or_else(|| not(text, "a share from 0 to 1", "write `0.5` for half"))
}

pub fn direction(text: &str) -> Parsed<Direction> {
    let named = Direction::BOTH.into_iter().find(|it| text.eq_ignore_ascii_case(&it.to_string()));
    named.ok_or_else(|| not(text, "a direction", "write `ingress` or `egress`"))
}

pub fn severity(text: &str) -> Parsed<Severity> {
    match text.to_ascii_lowercase().as_str() {
        "error" => Ok(Severity::Error),
        "warn" => Ok(Severity::Warn),
        _ => Err(not(text, "a severity", "write `error` or `warn`")),
    }
}

pub fn owner(text: &str) -> Parsed<Owner> {
    if is_made_of(text, "-", 32) && text == text.to_ascii_lowercase() {
        return Ok(Owner::new(text));
    }
    Err(not(text, "an owner's name", "use up to 32 lower-case letters, digits and `-`"))
}

/// Of a cluster or a managed node group. One that no name could match would, in `except`, spare nothing.
pub fn name_or_glob(text: &str) -> Parsed<String> {
    if is_made_of(text, "-_*?", LONGEST_NAME) {
        return Ok(text.into());
    }
    Err(not(
        text,
        "a name or a glob",
        "use letters, digits, `-` and `_`, with `*` and `?` in a glob",
    ))
}

/// The same, or with a kind's prefix. What follows that comes from a tag, and may be any text.
pub fn pool_or_glob(text: &str) -> Parsed<String> {
    let Some((head, name)) = text.split_once('/') else { return name_or_glob(text) };
    if text.strip_prefix(Pattern::MANAGED).is_some_and(is_all) {
        return Ok(text.into());
    }
    let has_kind = Pattern::new(text, None).kind != PoolKind::ManagedNodeGroup || head == "*";
    if has_kind
        && (1..=LONGEST_NAME).contains(&name.chars().count())
        && !name.contains(|c: char| c == ',' || c.is_control())
    {
        return Ok(text.into());
    }
    let fix = "write `karpenter/POOL`, `auto/POOL` or `self-managed/NAME`; a managed node group has no prefix";
    Err(not(text, "a node group's name or a glob", fix))
}

pub fn region(text: &str) -> Parsed<Region> {
    let parts: Vec<&str> = text.split('-').collect();
    match parts[..] {
        [_, _, .., number] if is_digits(number) && is_made_of(text, "-", 32) => {
            Ok(Region::new(text.to_ascii_lowercase()))
        }
        _ => Err(not(text, "a region", "write its code, such as `us-east-1`")),
    }
}

pub fn region_or_glob(text: &str) -> Parsed<String> {
    if text.contains(['*', '?']) {
        name_or_glob(&text.to_ascii_lowercase())
    } else {
        region(text).map(|region| region.to_string())
    }
}

pub fn account(text: &str) -> Parsed<AccountId> {
    if text.len() == 12 && is_digits(text) {
        return Ok(AccountId::new(text));
    }
    Err(not(text, "an account id", "write all 12 digits, with any zeros in front, and no dashes"))
}

pub fn unit(text: &str) -> Parsed<String> {
    // Five levels of names of 128 characters, below the root.
    if (1..=700).contains(&text.chars().count()) && !text.contains(char::is_control) {
        return Ok(text.into());
    }
    Err(not(text, "an organizational unit", "write a path such as `Root/Prod`, a glob or an id"))
}

pub fn approval(text: &str) -> Parsed<String> {
    if text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(text.to_ascii_lowercase());
    }
    Err(not(text, "an approval id", "copy the 12 hex digits that `nodegate plan` prints"))
}

pub fn duration(text: &str) -> Parsed<Duration> {
    let signed = text.to_ascii_lowercase().parse::<SignedDuration>().ok();
    // `1:30` could be minutes or seconds.
    let duration = signed.filter(|_| !text.contains(':')).and_then(|it| it.try_into().ok());
    duration.ok_or_else(|| not(text, "a length of time", "write it with a unit, as `30m` or `8h`"))
}

pub fn interval(text: &str) -> Parsed<Duration> {
    let allowed = Duration::from_millis(1)..=Duration::from_hours(24);
    duration(text).ok().filter(|it| allowed.contains(it)).ok_or_else(|| {
        not(text, "a time above zero and up to 24h", "write it with a unit, as `30s` or `5m`")
    })
}

pub fn time(text: &str) -> Parsed<Timestamp> {
    let tidy = text.to_ascii_uppercase().replace(" UTC", "Z");
    let tidy = tidy.replace(" +", "+").replace(" -", "-").replace(" Z", "Z");
    let in_utc = || Offset::UTC.to_timestamp(tidy.parse::<civil::DateTime>().ok()?).ok();
    // A zone's name, in brackets, would mean what the machine's zone database says, if it has one.
    let is_plain = text.get(4..5) == Some("-") && !text.contains('[');
    let time = tidy.parse().ok().or_else(in_utc).filter(|_| is_plain);
    time.ok_or_else(|| {
        not(text, "a date or a time", "write `2030-01-31`, or `2030-01-31T18:00:00+01:00`")
    })
}

/// With ASCII's letters and digits, what EC2 allows in a rule's description and a group's name.
const PUNCTUATION: &str = " ._-:/()#,@[]+=&;{}!$*";

/// Any text, as a description that EC2 accepts whatever the rule's peer.
pub fn spelt_as_description(text: &str) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || (PUNCTUATION.contains(c) && c != '&');
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    words.chars().map(|c| if is_allowed(c) { c } else { '_' }).take(LONGEST_NAME).collect()
}

pub fn ec2_text(text: &str) -> Parsed<String> {
    if let Some(c) = text.chars().find(|c| !c.is_ascii_alphanumeric() && !PUNCTUATION.contains(*c))
    {
        let message = format!("EC2 does not allow `{c}` (U+{:04X}) here", u32::from(c));
        return Err(
            Diagnostic::new(message).fix(format!("use a-z, A-Z, 0-9, spaces and{PUNCTUATION}"))
        );
    }
    if text.len() > LONGEST_NAME {
        let message = format!("this has {} characters, and EC2 allows {LONGEST_NAME}", text.len());
        return Err(Diagnostic::new(message).fix("shorten it"));
    }
    Ok(text.into())
}
