//! Evaluates a small part of Jinja: variables, attributes, `+` on lists, and a few filters.

use std::collections::BTreeSet;

use crate::config::quote;
use crate::import::value::{Budget, Cause, Evaluated, Kind, Map, Problem, Value};
use crate::model::Origin;

#[derive(Default)]
pub struct Jinja {
    /// The variables in scope, with the innermost scope last.
    pub scopes: Vec<Map>,
    pub budget: Budget,
    /// The variables that some template has used.
    pub used: BTreeSet<String>,
    /// The variables that are being rendered now, to detect a cycle.
    in_progress: Vec<String>,
}

impl Jinja {
    /// Renders every template in a value. A template that fails becomes an unknown value.
    pub fn render(&mut self, value: &Value) -> Evaluated {
        self.budget.enter(&value.at)?;
        let outcome = self.fill(value);
        self.budget.leave(outcome).or_else(Problem::defer)
    }

    fn fill(&mut self, value: &Value) -> Evaluated {
        let at = &value.at;
        Ok(match &value.kind {
            Kind::Text(text) => return self.template(text, value),
            Kind::List(items) => Value::of_list(
                at,
                items.iter().map(|item| self.render(item)).collect::<Evaluated<Vec<_>>>()?,
            ),
            Kind::Map(map) => {
                self.budget.spend(at, 4)?;
                let entries = map.iter().map(|(key, item)| Ok((key.clone(), self.render(item)?)));
                Value::of_map(at, entries.collect::<Evaluated<Map>>()?)
            }
            _ => value.clone(),
        })
    }

    fn template(&mut self, text: &str, value: &Value) -> Evaluated {
        let at = &value.at;
        self.budget.spend_bytes(at, text.len())?;
        if text.contains("{%") || text.contains("{#") {
            return Err(not_evaluated(text, at));
        }
        let mut pieces = text.split("{{");
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (source, after) = piece.split_once("}}").ok_or_else(|| not_evaluated(text, at))?;
            let mut cursor = Cursor { rest: source, source, at };
            let inner = self.sum(&mut cursor)?;
            if !cursor.rest.trim().is_empty() {
                return Err(not_evaluated(source, at));
            }
            // A lone expression keeps its type.
            if text.trim().len() == source.len() + "{{}}".len() {
                return Ok(inner);
            }
            self.budget.spend_bytes(at, inner.size())?;
            filled += &inner.text()?;
            filled += after;
        }
        Ok(Value::of_text(at, &filled))
    }

    fn sum(&mut self, cursor: &mut Cursor) -> Evaluated {
        self.budget.enter(cursor.at)?;
        let outcome = self.add(cursor);
        self.budget.leave(outcome)
    }

    fn add(&mut self, cursor: &mut Cursor) -> Evaluated {
        let mut sum = self.filtered(cursor)?;
        while cursor.eat("+") {
            let next = self.filtered(cursor)?;
            self.budget.spend_on(&sum)?;
            self.budget.spend_on(&next)?;
            let (Kind::List(left), Kind::List(right)) = (&sum.kind, &next.kind) else {
                sum.known()?;
                next.known()?;
                return Err(cursor.unsupported());
            };
            sum = Value::of_list(cursor.at, [&**left, &**right].concat());
        }
        Ok(sum)
    }

    fn filtered(&mut self, cursor: &mut Cursor) -> Evaluated {
        let mut outcome = Ok(self.term(cursor)?);
        loop {
            let key = if cursor.eat(".") {
                Value::of_text(cursor.at, cursor.word()?)
            } else if cursor.eat("[") {
                self.enclosed(cursor, "]")?
            } else {
                break;
            };
            outcome = outcome.and_then(|value| value.index(&key, cursor.at));
        }
        while cursor.eat("|") {
            outcome = match cursor.word()? {
                // This covers only a missing attribute. An inventory may set a missing variable.
                "default" | "d" if cursor.eat("(") => {
                    let default = self.enclosed(cursor, ")")?;
                    outcome.or_else(|problem| {
                        if problem.cause == Cause::Invalid { Ok(default) } else { Err(problem) }
                    })
                }
                // Neither changes what a rule allows.
                "string" | "trim" => outcome,
                name @ ("sort" | "unique") => {
                    let list = outcome?;
                    self.budget.spend_on(&list)?;
                    sort_or_dedup(&list, name == "sort")
                }
                "int" => {
                    outcome.and_then(|item| Ok(Value::new(&item.at, Kind::Number(item.number()?))))
                }
                "list" => outcome.and_then(|list| list.items().map(drop).and(Ok(list))),
                "flatten" => {
                    let list = outcome?;
                    self.budget.spend_on(&list)?;
                    Ok(Value::of_list(&list.at, list.leaves().into_iter().cloned()))
                }
                _ => return Err(cursor.unsupported()),
            };
        }
        outcome
    }

    fn enclosed(&mut self, cursor: &mut Cursor, end: &str) -> Evaluated {
        let value = self.sum(cursor)?;
        if cursor.eat(end) { Ok(value) } else { Err(cursor.unsupported()) }
    }

    fn term(&mut self, cursor: &mut Cursor) -> Evaluated {
        let at = cursor.at;
        if cursor.eat("(") {
            return self.enclosed(cursor, ")");
        }
        if cursor.eat("[") {
            let mut items = Vec::new();
            while !cursor.eat("]") {
                items.push(self.sum(cursor)?);
                cursor.eat(",");
            }
            return Ok(Value::of_list(at, items));
        }
        if let Some(quote) = ["'", "\""].into_iter().find(|quote| cursor.eat(quote)) {
            let (text, rest) = cursor.rest.split_once(quote).ok_or_else(|| cursor.unsupported())?;
            cursor.rest = rest;
            return Ok(Value::of_text(at, text));
        }
        match cursor.word()? {
            "omit" => Ok(Value::new(at, Kind::Null)),
            word => match word.parse() {
                Ok(number) => Ok(Value::new(at, Kind::Number(number))),
                Err(_) => self.variable(word, at),
            },
        }
    }

    fn variable(&mut self, name: &str, at: &Origin) -> Evaluated {
        let Some(value) = self.scopes.iter().rev().find_map(|scope| scope.get(name)).cloned()
        else {
            return Err(Problem::unresolved(at, format!("`{name}` has no value in these files")));
        };
        if self.in_progress.iter().any(|in_progress| in_progress == name) {
            return Err(Problem::unresolved(at, format!("`{name}` refers to itself")));
        }
        self.used.insert(name.into());
        self.in_progress.push(name.into());
        let outcome = self.render(&value);
        self.in_progress.pop();
        outcome
    }
}

/// The position of the parser in the expression between `{{` and `}}`.
struct Cursor<'t> {
    rest: &'t str,
    source: &'t str,
    at: &'t Origin,
}

impl<'t> Cursor<'t> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self) -> Evaluated<&'t str> {
        let rest = self.rest.trim_start();
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
        self.rest = &rest[end..];
        if end == 0 || self.rest.starts_with('(') && !matches!(&rest[..end], "default" | "d") {
            return Err(self.unsupported());
        }
        Ok(&rest[..end])
    }

    fn unsupported(&self) -> Problem {
        not_evaluated(self.source, self.at)
    }
}

fn not_evaluated(source: &str, at: &Origin) -> Problem {
    Problem::unresolved(at, format!("import cannot evaluate the Jinja in {}", quote(source.trim())))
}

/// Jinja's `sort` or `unique`, on numbers or on text. Both ignore letter case.
fn sort_or_dedup(list: &Value, sort: bool) -> Evaluated {
    let mut keyed = Vec::new();
    for item in list.items()? {
        let text = item.text()?.to_lowercase();
        keyed.push(((text.parse::<i64>().ok(), text), item.clone()));
    }
    if sort {
        keyed.sort_by(|a, b| a.0.cmp(&b.0));
    } else {
        let mut seen = BTreeSet::new();
        keyed.retain(|(key, _)| seen.insert(key.clone()));
    }
    Ok(Value::of_list(&list.at, keyed.into_iter().map(|(_, item)| item)))
}
