//! The parameters of EC2's query protocol, and its filters.

use std::collections::{BTreeMap, BTreeSet};

use crate::sim::{Answer, Call, Refusal, Tags};

const MAX_FILTER_VALUES: usize = 200;

/// The parameters under one prefix, such as `IpPermissions.2.`.
pub struct Query<'a> {
    params: &'a BTreeMap<String, String>,
    prefix: String,
}

impl<'a> Query<'a> {
    pub fn of(call: &'a Call) -> Self {
        Self { params: &call.params, prefix: String::new() }
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.params.get(&[&self.prefix, name].concat()).map(String::as_str)
    }

    pub fn require(&self, name: &str) -> Answer<&'a str> {
        self.get(name).ok_or_else(|| Refusal::missing(name))
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Answer<Option<T>> {
        let bad = |_| Refusal::invalid(format!("{name} is not a number."));
        self.get(name).map(|text| text.parse().map_err(bad)).transpose()
    }

    pub fn texts(&self, name: &str) -> Vec<String> {
        let items = (1..=self.params.len()).map_while(|index| self.get(&format!("{name}.{index}")));
        items.map(Into::into).collect()
    }

    pub fn under(&self, name: &str) -> Self {
        Self { params: self.params, prefix: format!("{}{name}.", self.prefix) }
    }

    pub fn list(&self, name: &str) -> Vec<Self> {
        let items = (1..=self.params.len()).map(|index| self.under(&format!("{name}.{index}")));
        items.take_while(Self::is_present).collect()
    }

    pub fn tags(&self) -> Answer<Tags> {
        let pair = |tag: &Self| {
            Ok((tag.require("Key")?.into(), tag.get("Value").unwrap_or_default().into()))
        };
        self.list("Tag").iter().map(pair).collect()
    }

    /// The tags for a resource that the call makes.
    pub fn tag_specification(&self, resource: &str) -> Answer<Tags> {
        match &self.list("TagSpecification")[..] {
            [] => Ok(Tags::new()),
            [only] if only.get("ResourceType") == Some(resource) => only.tags(),
            _ => Err(Refusal::invalid(format!("This call can tag only a {resource}."))),
        }
    }

    fn is_present(&self) -> bool {
        let first = self.params.range::<String, _>(&self.prefix..).next();
        first.is_some_and(|(name, _)| name.starts_with(&self.prefix))
    }
}

/// Every filter must match, each by any of its values.
pub struct Filters(Vec<Filter>);

struct Filter {
    name: String,
    exact: BTreeSet<String>,
    patterns: Vec<String>,
}

impl Filters {
    /// `known` lists the names that the call takes, with `tag:` for any tag's.
    pub fn read(query: &Query, known: &[&str]) -> Answer<Self> {
        let (mut filters, mut count) = (Vec::new(), 0);
        for filter in query.list("Filter") {
            let (name, values) = (filter.require("Name")?, filter.texts("Value"));
            let kind = if name.starts_with("tag:") { "tag:" } else { name };
            if !known.contains(&kind) || values.is_empty() {
                return Err(Refusal::invalid(format!("The filter '{name}' is invalid")));
            }
            count += values.len();
            let (patterns, exact): (Vec<_>, _) =
                values.into_iter().partition(|it| it.contains(['*', '?', '\\']));
            filters.push(Filter {
                name: name.into(),
                exact: exact.into_iter().collect(),
                patterns,
            });
        }
        if count > MAX_FILTER_VALUES {
            let message = format!(
                "The maximum number of filter values specified on a single call is {MAX_FILTER_VALUES}"
            );
            return Err(Refusal::new("FilterLimitExceeded", message));
        }
        Ok(Self(filters))
    }

    /// `field` gives an item's values for a filter's name, or `None` to leave that filter out.
    pub fn pass<'a>(&self, field: impl Fn(&str) -> Option<Vec<&'a str>>) -> bool {
        self.0.iter().all(|filter| {
            let matches = |value: &&str| {
                filter.exact.contains(*value) || filter.patterns.iter().any(|it| glob(it, value))
            };
            field(&filter.name).is_none_or(|values| values.iter().any(matches))
        })
    }
}

/// The values for the filters `tag-key` and `tag:KEY`.
pub fn tag_field<'a>(tags: &'a Tags, filter: &str) -> Vec<&'a str> {
    match filter.strip_prefix("tag:") {
        Some(key) => tags.get(key).map(String::as_str).into_iter().collect(),
        None => tags.keys().map(String::as_str).collect(),
    }
}

/// `*` and `?` are wildcards, unless a backslash comes first.
fn glob(pattern: &str, text: &str) -> bool {
    let (mut rest, mut tail) = (pattern.chars(), text.chars());
    match rest.next() {
        None => text.is_empty(),
        Some('*') => {
            glob(rest.as_str(), text) || (tail.next().is_some() && glob(pattern, tail.as_str()))
        }
        Some('?') => tail.next().is_some() && glob(rest.as_str(), tail.as_str()),
        Some('\\') => rest.next() == tail.next() && glob(rest.as_str(), tail.as_str()),
        literal => literal == tail.next() && glob(rest.as_str(), tail.as_str()),
    }
}
