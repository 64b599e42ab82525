//! One value type for HCL, JSON and YAML. A value knows its file and line, and may be partly
//! unknown.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::config::quote;
use crate::config::yaml::{MAX_BYTES, MAX_DEPTH};
use crate::model::Origin;

pub type Map = BTreeMap<Rc<str>, Value>;
pub type Evaluated<T = Value> = Result<T, Problem>;

#[derive(Clone, Debug)]
pub struct Value {
    pub at: Origin,
    pub kind: Kind,
    /// Its approximate size if it were written out. Parts are shared, so this can be far more than
    /// the memory that it uses.
    size: usize,
    depth: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Null,
    Bool(bool),
    Number(i64),
    Text(Rc<str>),
    List(Rc<[Value]>),
    /// A Terraform set. In a loop, each item is its own key.
    Set(Rc<[Value]>),
    Map(Rc<Map>),
    /// A value that Terraform only knows after an apply, by its path: `aws_security_group.db.id`.
    Reference(Rc<str>),
    /// A value that could not be evaluated, with the reason. It is an error only if a rule needs
    /// it.
    Unknown(Rc<str>),
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub at: Origin,
    pub why: String,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// nodegate cannot evaluate it, but Terraform or Ansible might.
    Unresolved,
    /// Terraform or Ansible would fail too, so `try` and `default` use their fallback.
    Invalid,
    TooLarge,
}

impl Problem {
    pub fn unresolved(at: &Origin, why: impl Into<String>) -> Self {
        Self { at: at.clone(), why: why.into(), cause: Cause::Unresolved }
    }

    pub fn invalid(at: &Origin, why: impl Into<String>) -> Self {
        Self { cause: Cause::Invalid, ..Self::unresolved(at, why) }
    }

    pub fn too_large(at: &Origin, why: impl Into<String>) -> Self {
        Self { cause: Cause::TooLarge, ..Self::unresolved(at, why) }
    }

    /// Turns the problem into an unknown value, so that the values around it can still be read. A
    /// size limit stays an error.
    pub fn defer(self) -> Evaluated {
        match self.cause {
            Cause::TooLarge => Err(self),
            _ => Ok(Value::new(&self.at, Kind::Unknown(self.why.into()))),
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
    }
}

impl Value {
    pub fn new(at: &Origin, kind: Kind) -> Self {
        let add = |(size, depth): (usize, usize), (key, item): (usize, &Self)| {
            (size.saturating_add(key).saturating_add(item.size), depth.max(item.depth + 1))
        };
        let (size, depth) = match &kind {
            Kind::Text(text) | Kind::Reference(text) => (text.len() + 2, 0),
            Kind::List(items) | Kind::Set(items) => {
                items.iter().map(|item| (0, item)).fold((2, 0), add)
            }
            Kind::Map(map) => map.iter().map(|(key, item)| (key.len(), item)).fold((2, 0), add),
            _ => (2, 0),
        };
        Self { at: at.clone(), kind, size, depth }
    }

    pub fn of_text(at: &Origin, text: &str) -> Self {
        Self::new(at, Kind::Text(text.into()))
    }

    pub fn of_list(at: &Origin, items: impl IntoIterator<Item = Self>) -> Self {
        Self::new(at, Kind::List(items.into_iter().collect()))
    }

    pub fn of_map(at: &Origin, map: Map) -> Self {
        Self::new(at, Kind::Map(map.into()))
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether it is null or empty text. A Terraform state has empty text for many unset
    /// attributes.
    pub fn is_blank(&self) -> bool {
        self.is_null() || matches!(&self.kind, Kind::Text(text) if text.is_empty())
    }

    pub fn is_null(&self) -> bool {
        self.kind == Kind::Null
    }

    /// The entry of a map, unless it is absent or null.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.map().ok()?.get(key).filter(|value| !value.is_null())
    }

    /// The entry of a map as text, if it is known and not empty.
    pub fn get_text(&self, key: &str) -> Option<String> {
        self.get(key)?.text().ok().filter(|text| !text.is_empty())
    }

    /// The items of a map's entry, if that is a list.
    pub fn get_items(&self, key: &str) -> &[Self] {
        self.get(key).and_then(|value| value.items().ok()).unwrap_or_default()
    }

    /// The known entries of a resource's or a task's `tags`.
    pub fn tags(&self) -> impl Iterator<Item = (String, String)> {
        let tags = self.get("tags").and_then(|tags| tags.map().ok()).into_iter().flatten();
        tags.filter_map(|(key, value)| Some((key.to_string(), value.text().ok()?)))
    }

    pub fn text(&self) -> Evaluated<String> {
        match &self.kind {
            Kind::Text(text) => Ok(text.to_string()),
            Kind::Number(number) => Ok(number.to_string()),
            Kind::Bool(flag) => Ok(flag.to_string()),
            _ => Err(self.expected("text")),
        }
    }

    pub fn number(&self) -> Evaluated<i64> {
        self.text()?.trim().parse().map_err(|_| self.expected("a whole number"))
    }

    pub fn bool(&self) -> Evaluated<bool> {
        let text = self.text()?.trim().to_ascii_lowercase();
        text.parse().map_err(|_| self.expected("true or false"))
    }

    pub fn items(&self) -> Evaluated<&[Self]> {
        match &self.kind {
            Kind::List(items) | Kind::Set(items) => Ok(items),
            _ => Err(self.expected("a list")),
        }
    }

    pub fn map(&self) -> Evaluated<&Map> {
        match &self.kind {
            Kind::Map(map) => Ok(map),
            _ => Err(self.expected("a map")),
        }
    }

    /// Ends an expression, and checks its value against the size and depth limits.
    pub fn leaves(&self) -> Vec<&Self> {
        self.items()
            .map_or_else(|_| vec![self], |items| items.iter().flat_map(Self::leaves).collect())
    }

    /// The keys and values that a loop over it sees.
    pub fn entries(&self) -> Evaluated<Vec<(Self, Self)>> {
        Ok(match &self.kind {
            Kind::Map(map) => {
                let key = |key: &Rc<str>| Self::new(&self.at, Kind::Text(key.clone()));
                map.iter().map(|(name, value)| (key(name), value.clone())).collect()
            }
            Kind::Set(items) => items.iter().map(|item| (item.clone(), item.clone())).collect(),
            _ => {
                let indexes = (0..).map(|index| Self::new(&self.at, Kind::Number(index)));
                indexes.zip(self.items()?.iter().cloned()).collect()
            }
        })
    }

    /// Evaluates `self[key]`. A failure is reported at `at`.
    pub fn index(&self, key: &Self, at: &Origin) -> Evaluated {
        let name = key.text()?;
        let found = match &self.kind {
            Kind::Map(map) => map.get(name.as_str()),
            Kind::Null => None,
            _ => {
                let items = self.items()?;
                name.parse().ok().and_then(|index: usize| items.get(index))
            }
        };
        found.cloned().ok_or_else(|| {
            Problem::invalid(at, format!("the value has no attribute or index `{name}`"))
        })
    }

    /// Fails if any part of it is unknown.
    pub fn known(&self) -> Evaluated<&Self> {
        match &self.kind {
            Kind::List(items) | Kind::Set(items) => {
                items.iter().try_for_each(|item| item.known().map(drop))?;
            }
            Kind::Map(map) => map.values().try_for_each(|item| item.known().map(drop))?,
            Kind::Reference(_) | Kind::Unknown(_) => return Err(self.expected("known")),
            _ => {}
        }
        Ok(self)
    }

    /// The problem to report when this value is not of the `wanted` kind.
    pub fn expected(&self, wanted: &str) -> Problem {
        let found = match &self.kind {
            Kind::Reference(path) => {
                let why = format!("`{path}` is known only from Terraform's state");
                return Problem::unresolved(&self.at, why);
            }
            Kind::Unknown(why) => return Problem::unresolved(&self.at, &**why),
            Kind::Null => "null".into(),
            Kind::List(_) | Kind::Set(_) => "a list".into(),
            Kind::Map(_) => "a map".into(),
            _ => quote(&self.text().unwrap_or_default()),
        };
        Problem::invalid(&self.at, format!("expected {wanted}, found {found}"))
    }
}

/// Limits evaluation, because a few lines of input can ask for any amount of time and memory.
#[derive(Debug, Default)]
pub struct Budget {
    steps: usize,
    depth: usize,
}

impl Budget {
    /// This allows about a hundred steps for each rule of the largest valid configuration.
    const STEPS: usize = 2_000_000;
    /// A step may handle this much data.
    const STEP_BYTES: usize = 16;
    /// Above the deepest single expression that the HCL parser takes, and well within the stack.
    const DEPTH: usize = 256;

    pub fn spend(&mut self, at: &Origin, steps: usize) -> Evaluated<()> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > Self::STEPS {
            let why = format!("evaluating this takes more than {} steps", Self::STEPS);
            return Err(Problem::too_large(at, why));
        }
        Ok(())
    }

    pub fn spend_bytes(&mut self, at: &Origin, bytes: usize) -> Evaluated<()> {
        self.spend(at, bytes / Self::STEP_BYTES)
    }

    /// Charges for walking or copying the whole of a value.
    pub fn spend_on(&mut self, value: &Value) -> Evaluated<()> {
        self.spend(&value.at, value.size / 4)
    }

    /// Starts an expression. If this succeeds, the caller must call [`Budget::leave`].
    pub fn enter(&mut self, at: &Origin) -> Evaluated<()> {
        self.spend(at, 1)?;
        if self.depth == Self::DEPTH {
            let why = format!("a chain of references is more than {} deep", Self::DEPTH);
            return Err(Problem::too_large(at, why));
        }
        self.depth += 1;
        Ok(())
    }

    /// Ends an expression, and holds its value to the limits of a configuration.
    pub fn leave(&mut self, outcome: Evaluated) -> Evaluated {
        self.depth -= 1;
        let value = outcome?;
        let why = if value.size > MAX_BYTES {
            format!("this value expands to more than {} MiB", MAX_BYTES >> 20)
        } else if value.depth > MAX_DEPTH {
            format!("this value is nested more than {MAX_DEPTH} levels deep")
        } else {
            return Ok(value);
        };
        Err(Problem::too_large(&value.at, why))
    }
}
