//! Parsers for single values. Each gets text that is already trimmed.

use std::time::Duration;

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp, civil};

use crate::config::Pattern;
use crate::config::{Diagnostic, Severity, quote};
use crate::model::{AccountId, Direction, Owner, PoolKind, Region};

pub type Parsed<T> = Result<T, Diagnostic>;

pub const TRUE_WORDS: [&str; 3] = ["true", "yes", "on"];
pub const FALSE_WORDS: [&str; 3] = ["false", "no", "off"];
/// EC2's limit on a description or a security group's name. EKS's limits on names are lower.
pub const MAX_NAME_LENGTH: usize = 255;

/// The error "`text` is not `what`". If the text shows a common slip, advice on that replaces
/// `fix`.
pub fn invalid(text: &str, what: &str, fix: impl Into<String>) -> Diagnostic {
    let fix = if text.contains(',') {
        "write several values as a list: `[a, b]`".into()
    } else if text.contains(['‘', '’', '“', '”', '–', '—', '−']) {
        "it has a typographic quote or dash: type a plain one".into()
    } else {
        fix.into()
    };
    Diagnostic::new(format!("{} is not {what}", quote(text))).fix(fix)
}

/// Whether `text` has 1 to `max_length` characters, each an ASCII letter, a digit or in `others`.
pub fn is_made_of(text: &str, others: &str, max_length: usize) -> bool {
    (1..=max_length).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

pub fn is_all(text: &str) -> bool {
    text.eq_ignore_ascii_case("all")
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Accepts only plain digits, because YAML parsers disagree on `022`, `0x16` and `1e3`.
pub fn decimal<T: std::str::FromStr>(text: &str) -> Option<T> {
    let is_plain = is_digits(text) && (text == "0" || !text.starts_with('0'));
    if is_plain { text.parse().ok() } else { None }
}

pub fn flag(text: &str) -> Parsed<bool> {
    let is_among = |words: [&str; 3]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_among(TRUE_WORDS) || is_among(FALSE_WORDS) {
        return Ok(is_among(TRUE_WORDS));
    }
    Err(invalid(text, "true or false", "write `true` or `false`"))
}

pub fn at_least(min: usize) -> impl Fn(&str) -> Parsed<usize> {
    move |text| {
        let number =
            decimal::<u32>(text).map(|number| number as usize).filter(|number| *number >= min);
        let fix = "write it in plain digits, with no zero in front";
        number.ok_or_else(|| invalid(text, &format!("a whole number of {min} or more"), fix))
    }
}

pub fn rate(text: &str) -> Parsed<f64> {
    // Below this range one write would wait for minutes. Above it, rate limiting is effectively
    // off.
    let rate = text.parse().ok().filter(|rate| (0.001..=1e6).contains(rate));
    rate.ok_or_else(|| {
        invalid(text, "a factor from 0.001 to 1000000", "write `0.5` for half the rate")
    })
}

pub fn share(text: &str) -> Parsed<f64> {
    let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or_else(|| invalid(text, "a fraction from 0 to 1", "write `0.5` for half"))
}

pub fn direction(text: &str) -> Parsed<Direction> {
    let named = Direction::BOTH
        .into_iter()
        .find(|direction| text.eq_ignore_ascii_case(&direction.to_string()));
    named.ok_or_else(|| invalid(text, "a direction", "write `ingress` or `egress`"))
}

pub fn severity(text: &str) -> Parsed<Severity> {
    match text.to_ascii_lowercase().as_str() {
        "error" => Ok(Severity::Error),
        "warn" => Ok(Severity::Warn),
        _ => Err(invalid(text, "a severity", "write `error` or `warn`")),
    }
}

pub fn owner(text: &str) -> Parsed<Owner> {
    if is_made_of(text, "-", 32) && text == text.to_ascii_lowercase() {
        return Ok(Owner::new(text));
    }
    Err(invalid(text, "an owner's name", "use up to 32 lower-case letters, digits and `-`"))
}

/// Parses the name of a cluster or a managed node group, or a glob. Characters that no name can
/// contain are refused, because in `except` such a pattern would silently exclude nothing.
pub fn name_or_glob(text: &str) -> Parsed<String> {
    if is_made_of(text, "-_*?", MAX_NAME_LENGTH) {
        return Ok(text.into());
    }
    Err(invalid(
        text,
        "a name or a glob",
        "use letters, digits, `-` and `_`, with `*` and `?` in a glob",
    ))
}

/// Like [`name_or_glob`], but also accepts a kind's prefix, such as `karpenter/`. The name after a
/// prefix comes from a tag, so it may be almost any text.
pub fn pool_or_glob(text: &str) -> Parsed<String> {
    let Some((head, name)) = text.split_once('/') else { return name_or_glob(text) };
    if text.strip_prefix(Pattern::MANAGED).is_some_and(is_all) {
        return Ok(text.into());
    }
    let has_kind = Pattern::new(text, None).kind != PoolKind::ManagedNodeGroup || head == "*";
    if has_kind
        && (1..=MAX_NAME_LENGTH).contains(&name.chars().count())
        && !name.contains(|c: char| c == ',' || c.is_control())
    {
        return Ok(text.into());
    }
    let fix = "write `karpenter/POOL`, `auto/POOL` or `self-managed/NAME`; a managed node group has no prefix";
    Err(invalid(text, "a node group's name or a glob", fix))
}

pub fn region(text: &str) -> Parsed<Region> {
    let parts: Vec<&str> = text.split('-').collect();
    match parts[..] {
        [_, _, .., number] if is_digits(number) && is_made_of(text, "-", 32) => {
            Ok(Region::new(text.to_ascii_lowercase()))
        }
        _ => Err(invalid(text, "a region", "write its code, such as `us-east-1`")),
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
    Err(invalid(
        text,
        "an account id",
        "write all 12 digits, with any zeros in front, and no dashes",
    ))
}

pub fn organizational_unit(text: &str) -> Parsed<String> {
    // AWS allows five levels below the root, with names of up to 128 characters.
    if (1..=700).contains(&text.chars().count()) && !text.contains(char::is_control) {
        return Ok(text.into());
    }
    Err(invalid(
        text,
        "an organizational unit",
        "write a path such as `Root/Prod`, a glob or an id",
    ))
}

pub fn approval(text: &str) -> Parsed<String> {
    if text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(text.to_ascii_lowercase());
    }
    Err(invalid(text, "an approval id", "copy the 12 hex digits that `nodegate plan` prints"))
}

pub fn duration(text: &str) -> Parsed<Duration> {
    // `1:30` is refused, because it could mean hours and minutes, or minutes and seconds.
    if !text.contains(':')
        && let Ok(signed) = text.to_ascii_lowercase().parse::<SignedDuration>()
        && let Ok(duration) = signed.try_into()
    {
        return Ok(duration);
    }
    Err(invalid(text, "a length of time", "write it with a unit, as `30m` or `8h`"))
}

pub fn interval(text: &str) -> Parsed<Duration> {
    let allowed = Duration::from_millis(1)..=Duration::from_hours(24);
    duration(text).ok().filter(|interval| allowed.contains(interval)).ok_or_else(|| {
        invalid(
            text,
            "a duration above zero and at most 24h",
            "write it with a unit, as `30s` or `5m`",
        )
    })
}

pub fn time(text: &str) -> Parsed<Timestamp> {
    let normalised = text.to_ascii_uppercase().replace(" UTC", "Z");
    let normalised = normalised.replace(" +", "+").replace(" -", "-").replace(" Z", "Z");
    let in_utc = || Offset::UTC.to_timestamp(normalised.parse::<civil::DateTime>().ok()?).ok();
    // A zone name such as `[Europe/Paris]` is refused, because its meaning would depend on the
    // machine's time zone database.
    let is_plain = text.get(4..5) == Some("-") && !text.contains('[');
    let time = normalised.parse().ok().or_else(in_utc).filter(|_| is_plain);
    time.ok_or_else(|| {
        invalid(text, "a date or a time", "write `2030-01-31`, or `2030-01-31T18:00:00+01:00`")
    })
}

/// What EC2 allows in a rule's description and a group's name, besides ASCII letters and digits.
const PUNCTUATION: &str = " ._-:/()#,@[]+=&;{}!$*";

/// Converts any text to a description that EC2 accepts. `&` is replaced too, because EC2 refuses it
/// if the peer is a security group.
pub fn sanitize_description(text: &str) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || (PUNCTUATION.contains(c) && c != '&');
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    words.chars().map(|c| if is_allowed(c) { c } else { '_' }).take(MAX_NAME_LENGTH).collect()
}

pub fn ec2_text(text: &str) -> Parsed<String> {
    if let Some(c) = text.chars().find(|c| !c.is_ascii_alphanumeric() && !PUNCTUATION.contains(*c))
    {
        let message = format!("EC2 does not allow `{c}` (U+{:04X}) here", u32::from(c));
        return Err(
            Diagnostic::new(message).fix(format!("use a-z, A-Z, 0-9, spaces and{PUNCTUATION}"))
        );
    }
    if text.len() > MAX_NAME_LENGTH {
        let message =
            format!("this has {} characters, and EC2 allows {MAX_NAME_LENGTH}", text.len());
        return Err(Diagnostic::new(message).fix("shorten it"));
    }
    Ok(text.into())
}
