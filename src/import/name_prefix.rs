//! Globs for node groups that Terraform names with a prefix and a timestamp.

/// The prefix of a name that Terraform generated, by adding a timestamp and a counter of 26 digits
/// in all.
pub fn generated_name_prefix(name: &str) -> Option<&str> {
    let (prefix, suffix) = name.split_at_checked(name.len().checked_sub(26)?)?;
    let is_generated =
        suffix.starts_with("20") && suffix.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_generated && !prefix.is_empty() && !prefix.contains(['*', '?'])).then_some(prefix)
}

/// A glob for the node groups that Terraform names with `prefix` and a timestamp. If another name
/// starts with the same prefix, the glob includes the first digits of the year to exclude it.
pub fn glob_for_prefix<'a>(prefix: &str, mut others: impl Iterator<Item = &'a str>) -> String {
    if others.any(|name| name.starts_with(prefix)) {
        format!("{prefix}20*")
    } else {
        format!("{prefix}*")
    }
}
