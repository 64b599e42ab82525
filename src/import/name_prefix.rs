//! Globs for node groups that Terraform names with a prefix and a timestamp.

/// The start of a name that Terraform ended with a timestamp and a counter: 26 digits in all.
pub fn generated_name_prefix(name: &str) -> Option<&str> {
    let (prefix, suffix) = name.split_at_checked(name.len().checked_sub(26)?)?;
    let is_generated = suffix.starts_with("20") && suffix.bytes().all(|it| it.is_ascii_hexdigit());
    (is_generated && !prefix.is_empty() && !prefix.contains(['*', '?'])).then_some(prefix)
}

/// A glob for the node groups that Terraform names `prefix` and a timestamp. Where another one's
/// name begins the same, it takes in the first digits of the year.
pub fn glob_for_prefix<'a>(prefix: &str, mut others: impl Iterator<Item = &'a str>) -> String {
    if others.any(|name| name.starts_with(prefix)) {
        format!("{prefix}20*")
    } else {
        format!("{prefix}*")
    }
}
