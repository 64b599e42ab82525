//! The second parse, which builds the tree from the kinds that `shape` recorded.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::{self, DeserializeSeed, VariantAccess};

use super::shape::Kind;
use super::{Entry, Node, Value, syntax_error};
use crate::config::{Diagnostic, Diagnostics, Source, Span, quote};

const MERGE_KEY: &str = "<<";

pub fn read(
    source: &Arc<Source>,
    kinds: Vec<Kind>,
    diagnostics: &mut Diagnostics,
) -> Result<Vec<Node>, Diagnostic> {
    let last_span = source.span(0..0);
    let mut builder = Builder { source, kinds: kinds.into_iter(), last_span, diagnostics };
    let mut documents = Vec::new();
    for document in serde_yaml::Deserializer::from_str(source.text()) {
        let root = builder.deserialize(document).map_err(|error| syntax_error(source, &error))?;
        documents.extend((!root.is_null()).then_some(root));
    }
    Ok(documents)
}

struct Builder<'a> {
    source: &'a Arc<Source>,
    kinds: std::vec::IntoIter<Kind>,
    /// The span of the most recent scalar that had a known location.
    last_span: Span,
    diagnostics: &'a mut Diagnostics,
}

impl Builder<'_> {
    fn node(&self, value: Value, first: Option<Span>) -> Node {
        Node { value, tag: None, span: first.unwrap_or_else(|| self.last_span.clone()) }
    }

    fn refuse(&mut self, span: &Span, message: impl Into<String>, fix: &str) {
        self.diagnostics.error(Diagnostic::new(message).fix(fix).at(span));
    }

    /// A map's own keys win over merged ones, and an earlier merged map over a later one.
    fn resolve_merges(&mut self, pairs: Vec<(Node, Node)>) -> Vec<Entry> {
        let mut seen = BTreeMap::new();
        let (mut entries, mut merged) = (Vec::with_capacity(pairs.len()), Vec::new());
        for (key, value) in pairs {
            let Node { value: Value::Text(key), tag: None, span: key_span } = key else {
                let fix = "quote the key, or the whole value if it starts with `{{`";
                self.refuse(&key.span, "a key must be plain text", fix);
                continue;
            };
            if let Some(first) = seen.insert(key.clone(), key_span.clone()) {
                let fix = match key.as_str() {
                    MERGE_KEY => "merge several maps as `<<: [*a, *b]`",
                    _ => "keep one of the two, or rename it",
                };
                let error = Diagnostic::new(format!("the key {} is given twice", quote(&key)));
                self.diagnostics.error(error.at(&key_span).also(&first, "also here").fix(fix));
            } else if key == MERGE_KEY {
                self.collect_merged(value, &key_span, &mut merged);
            } else {
                entries.push(Entry { key, key_span, value });
            }
        }
        merged.retain(|entry| seen.insert(entry.key.clone(), entry.key_span.clone()).is_none());
        entries.append(&mut merged);
        entries
    }

    fn collect_merged(&mut self, node: Node, at: &Span, merged: &mut Vec<Entry>) {
        match (node.value, node.tag) {
            (Value::Map(entries), None) => merged.extend(entries),
            (Value::List(maps), None) => {
                for map in maps {
                    self.collect_merged(map, at, merged);
                }
            }
            _ => self.refuse(at, "only maps can be merged", "write `<<: *anchor`"),
        }
    }
}

impl<'de> DeserializeSeed<'de> for &mut Builder<'_> {
    type Value = Node;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        match self.kinds.next() {
            Some(Kind::Scalar) => deserializer.deserialize_str(self),
            Some(Kind::Null) => deserializer.deserialize_str(self).map(|node| {
                let blank = node.as_str() == Some("");
                Node { value: Value::Null { blank }, ..node }
            }),
            Some(Kind::Other) | None => deserializer.deserialize_any(self),
        }
    }
}

impl<'de> de::Visitor<'de> for &mut Builder<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    /// Borrowed text is a slice of the source, so its address gives its offset in the file.
    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Node, E> {
        let start = text.as_ptr().addr().checked_sub(self.source.text().as_ptr().addr());
        if let Some(start) = start.filter(|_| !text.is_empty()) {
            self.last_span = self.source.span(start..start + text.len());
        }
        self.visit_str(text)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        let node = self.node(Value::Text(text.into()), None);
        if text.contains(char::REPLACEMENT_CHARACTER) {
            self.refuse(&node.span, "this text is not valid UTF-8", "save the file as UTF-8");
        }
        Ok(node)
    }

    fn visit_none<E: de::Error>(self) -> Result<Node, E> {
        Ok(self.node(Value::Null { blank: true }, None))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(&mut *self)? {
            items.push(item);
        }
        items.shrink_to_fit();
        let first = items.first().map(|item| item.span.clone());
        Ok(self.node(Value::List(items), first))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let mut pairs = Vec::new();
        while let Some(key) = access.next_key_seed(&mut *self)? {
            pairs.push((key, access.next_value_seed(&mut *self)?));
        }
        let first = pairs.first().map(|(key, _)| key.span.clone());
        let entries = self.resolve_merges(pairs);
        Ok(self.node(Value::Map(entries), first))
    }

    fn visit_enum<A: de::EnumAccess<'de>>(self, tagged: A) -> Result<Node, A::Error> {
        let (tag, value) = tagged.variant::<String>()?;
        Ok(Node { tag: Some(tag.into()), ..value.newtype_variant_seed(self)? })
    }
}
