//! The first parse, which records each value's kind and charges it to the budget, per alias use.

use std::fmt;
use std::sync::Arc;

use serde::de::{self, DeserializeSeed, VariantAccess};

use super::{Budget, MAX_DEPTH, locate, syntax_error, too_deep, too_large, too_many_values};
use crate::config::{Diagnostic, Source};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Scalar,
    /// A list, a map, a tag before its value, or a file with no document.
    Other,
}

/// The kind of every value in every document, with parents before their children.
pub fn read(source: &Arc<Source>, budget: &mut Budget) -> Result<Vec<Kind>, Diagnostic> {
    let mut shape = Shape { budget, kinds: Vec::new(), depth: 0, exceeded: None };
    // After a syntax error this iterator never ends, so return at the first error.
    for document in serde_yaml::Deserializer::from_str(source.text()) {
        if let Err(error) = shape.deserialize(document) {
            return Err(match shape.exceeded {
                Some(exceeded) => locate(exceeded, source, &error),
                None => syntax_error(source, &error),
            });
        }
    }
    Ok(shape.kinds)
}

struct Shape<'a> {
    budget: &'a mut Budget,
    kinds: Vec<Kind>,
    depth: usize,
    exceeded: Option<Diagnostic>,
}

impl Shape<'_> {
    fn record<E: de::Error>(&mut self, kind: Kind, bytes: usize) -> Result<(), E> {
        self.exceeded = if self.depth > MAX_DEPTH {
            Some(too_deep())
        } else if self.budget.values == 0 {
            Some(too_many_values(self.budget.max_values))
        } else if self.budget.bytes < bytes {
            Some(too_large())
        } else {
            self.budget.values -= 1;
            self.budget.bytes -= bytes;
            self.kinds.push(kind);
            return Ok(());
        };
        Err(E::custom("past a limit"))
    }
}

impl<'de> DeserializeSeed<'de> for &mut Shape<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident($type:ty)),*) => {$(
        fn $visit<E: de::Error>(self, _: $type) -> Result<(), E> {
            self.record(Kind::Scalar, 1)
        }
    )*};
}

impl<'de> de::Visitor<'de> for &mut Shape<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    scalars!(visit_bool(bool), visit_f64(f64), visit_i64(i64), visit_u64(u64));
    scalars!(visit_i128(i128), visit_u128(u128));

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.record(Kind::Scalar, text.len())
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.record(Kind::Null, 0)
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        self.record(Kind::Other, 0)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.depth += 1;
        self.record(Kind::Other, 0)?;
        while items.next_element_seed(&mut *self)?.is_some() {}
        self.depth -= 1;
        Ok(())
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.depth += 1;
        self.record(Kind::Other, 0)?;
        while entries.next_key_seed(&mut *self)?.is_some() {
            entries.next_value_seed(&mut *self)?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn visit_enum<A: de::EnumAccess<'de>>(self, tagged: A) -> Result<(), A::Error> {
        let (tag, value) = tagged.variant::<String>()?;
        self.record(Kind::Other, tag.len())?;
        value.newtype_variant_seed(self)
    }
}
