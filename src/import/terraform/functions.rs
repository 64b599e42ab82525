//! The functions of Terraform that rules are commonly built with.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use hcl_edit::expr::FuncCall;
use ipnet::Ipv4Net;

use super::eval::{Evaluator, Scope};
use crate::import::value::{Budget, Cause, Evaluated, Kind, Map, Problem, Value};
use crate::model::Origin;

/// Terraform's own limit on `range`.
const MAX_RANGE: i64 = 1024;

impl Evaluator<'_> {
    pub(super) fn call(&mut self, call: &FuncCall, scope: &Scope, at: &Origin) -> Evaluated {
        let name = if call.name.is_namespaced() { "provider::" } else { call.name.name.as_str() };
        if matches!(name, "try" | "can") {
            return self.try_or_can(name, call, scope, at);
        }
        let args = call.args.iter().map(|arg| self.part(arg, scope));
        let mut args = args.collect::<Evaluated<Vec<_>>>()?;
        if call.args.expand_final()
            && let Some(last) = args.pop()
        {
            self.budget.spend(at, last.items()?.len())?;
            args.extend_from_slice(last.items()?);
        }
        if let Some(value) = selecting_function(name, &args, at)? {
            return Ok(value);
        }
        args.iter().try_for_each(|arg| self.budget.spend_on(arg))?;
        let kind = match collection_function(name, &args, at, &mut self.budget)? {
            Some(kind) => Some(kind),
            None => text_function(name, &args, at, &mut self.budget)?,
        };
        kind.map(|kind| Value::new(at, kind)).ok_or_else(|| {
            Problem::unresolved(at, format!("this call of `{name}` is not evaluated"))
        })
    }

    /// An argument is skipped only if it would fail in Terraform too, not if it is just unknown
    /// here.
    fn try_or_can(&mut self, name: &str, call: &FuncCall, scope: &Scope, at: &Origin) -> Evaluated {
        let mut outcome = Err(Problem::invalid(at, format!("`{name}` has no arguments")));
        for arg in &call.args {
            outcome = self.eval(arg, scope);
            if !matches!(&outcome, Err(problem) if problem.cause == Cause::Invalid) {
                break;
            }
        }
        match outcome {
            _ if name == "try" => outcome,
            Ok(value) => {
                self.budget.spend_on(&value)?;
                value.known().map(|_| Value::new(at, Kind::Bool(true)))
            }
            Err(problem) if problem.cause == Cause::Invalid => {
                Ok(Value::new(at, Kind::Bool(false)))
            }
            Err(problem) => Err(problem),
        }
    }
}

/// The functions that return a part of an argument without copying it, so they cost no budget.
fn selecting_function(name: &str, args: &[Value], at: &Origin) -> Evaluated<Option<Value>> {
    let nothing = || Problem::invalid(at, format!("`{name}` finds no value to return"));
    Ok(Some(match (name, args) {
        ("lookup", [map, key, default @ ..]) => {
            map.map()?.get(key.text()?.as_str()).or(default.first()).ok_or_else(nothing)?.clone()
        }
        ("element", [list, index]) => {
            let items = list.items()?;
            let index = usize::try_from(index.number()?).ok();
            items[index.and_then(|n| n.checked_rem(items.len())).ok_or_else(nothing)?].clone()
        }
        ("one", [list]) => match list.items()? {
            [] => Value::new(at, Kind::Null),
            [only] => only.clone(),
            _ => return Err(nothing()),
        },
        ("coalesce", _) => args.iter().find(|item| !item.is_blank()).ok_or_else(nothing)?.clone(),
        ("coalescelist", _) => {
            let is_empty = |list: &&Value| list.items().is_ok_and(<[_]>::is_empty);
            args.iter().find(|item| !is_empty(item)).ok_or_else(nothing)?.clone()
        }
        ("tomap" | "tostring" | "tonumber" | "tolist", [value]) if value.is_null() => value.clone(),
        ("tomap", [map]) => map.clone(),
        ("length", [value]) if !matches!(value.kind, Kind::Text(_)) => {
            let length = value.map().map(Map::len).or_else(|_| value.items().map(<[_]>::len))?;
            Value::new(at, Kind::Number(length.try_into().unwrap_or(i64::MAX)))
        }
        _ => return Ok(None),
    }))
}

/// The functions on lists and maps.
fn collection_function(
    name: &str,
    args: &[Value],
    at: &Origin,
    budget: &mut Budget,
) -> Evaluated<Option<Kind>> {
    let list = |items: Vec<Value>| Kind::List(items.into());
    Ok(Some(match (name, args) {
        ("merge", _) => {
            let mut merged = Map::new();
            for map in args.iter().filter(|map| !map.is_null()) {
                merged.extend(map.map()?.clone());
            }
            Kind::Map(merged.into())
        }
        ("concat", _) => {
            list(args.iter().map(Value::items).collect::<Evaluated<Vec<_>>>()?.concat())
        }
        ("tolist", [items]) => list(items.items()?.to_vec()),
        ("flatten", [items]) => {
            // An unknown item may be a list of any length, which would shift all after it.
            let leaves = items.leaves();
            if let Some(unknown) = leaves.iter().find(|leaf| matches!(leaf.kind, Kind::Unknown(_)))
            {
                return Err(unknown.expected("known"));
            }
            items.items()?;
            list(leaves.into_iter().cloned().collect())
        }
        ("compact", [items]) => {
            list(items.items()?.iter().filter(|item| !item.is_blank()).cloned().collect())
        }
        ("distinct", [items]) => {
            let (mut seen, mut kept) = (BTreeSet::new(), Vec::new());
            for item in items.items()? {
                if seen.insert(set_key(item)?) {
                    kept.push(item.clone());
                }
            }
            list(kept)
        }
        ("toset", [items]) => set(items)?,
        ("keys", [map]) => list(map.map()?.keys().map(|key| Value::of_text(at, key)).collect()),
        ("values", [map]) => list(map.map()?.values().cloned().collect()),
        ("zipmap", [keys, values]) if keys.items()?.len() == values.items()?.len() => {
            let pairs = keys.items()?.iter().zip(values.items()?);
            let pairs = pairs.map(|(key, value)| Ok((key.text()?.into(), value.clone())));
            Kind::Map(pairs.collect::<Evaluated<Map>>()?.into())
        }
        ("contains", [items, item]) => Kind::Bool(items.known()?.items()?.contains(item.known()?)),
        ("range", [.., end]) if args.len() <= 2 => {
            let start = if let [start, _] = args { start.number()? } else { 0 };
            let end = end.number()?;
            if !(0..=MAX_RANGE).contains(&end.saturating_sub(start)) {
                return Ok(None);
            }
            let items: Vec<_> = (start..end).map(|n| Value::new(at, Kind::Number(n))).collect();
            budget.spend(at, items.len())?;
            list(items)
        }
        ("setproduct", [_, _, ..]) => {
            let mut rows = vec![Vec::new()];
            for arg in args {
                let items = arg.items()?;
                budget
                    .spend(at, rows.len().saturating_mul(items.len()).saturating_mul(args.len()))?;
                let longer = |row: &Vec<Value>| -> Vec<Vec<Value>> {
                    items.iter().map(|item| row.iter().chain([item]).cloned().collect()).collect()
                };
                rows = rows.iter().flat_map(longer).collect();
            }
            list(rows.into_iter().map(|row| Value::of_list(at, row)).collect())
        }
        _ => return Ok(None),
    }))
}

/// A list without repeats, in Terraform's order where its items are numbers or text.
pub fn set(list: &Value) -> Evaluated<Kind> {
    let items = list.items()?.iter().map(|item| Ok((set_key(item)?, item.clone())));
    Ok(Kind::Set(items.collect::<Evaluated<BTreeMap<_, _>>>()?.into_values().collect()))
}

fn set_key(item: &Value) -> Evaluated<(i64, String)> {
    match &item.kind {
        Kind::Number(number) => Ok((*number, String::new())),
        Kind::Text(text) | Kind::Reference(text) => Ok((i64::MAX, text.to_string())),
        _ => Ok((i64::MIN, crate::import::yaml_text::flow(item)?)),
    }
}

/// The functions on text and numbers.
fn text_function(
    name: &str,
    args: &[Value],
    at: &Origin,
    budget: &mut Budget,
) -> Evaluated<Option<Kind>> {
    let text = match (name, args) {
        ("tonumber", [value]) => return Ok(Some(Kind::Number(value.number()?))),
        ("split", [separator, text]) if !separator.is_blank() => {
            let (separator, text) = (separator.text()?, text.text()?);
            budget.spend(at, text.matches(&separator).count())?;
            let parts = text.split(&separator).map(|part| Value::of_text(at, part));
            return Ok(Some(Kind::List(parts.collect())));
        }
        ("tostring", [value]) => value.text()?,
        ("lower", [value]) => value.text()?.to_lowercase(),
        ("upper", [value]) => value.text()?.to_uppercase(),
        ("trimspace", [value]) => value.text()?.trim().into(),
        ("join", [separator, items]) => {
            budget.spend_bytes(at, separator.size().saturating_mul(items.items()?.len()))?;
            let parts = items.items()?.iter().map(Value::text).collect::<Evaluated<Vec<_>>>()?;
            parts.join(&separator.text()?)
        }
        ("format", [template, values @ ..]) => return format(&template.text()?, values),
        ("cidrsubnet", [network, bits, index]) => {
            match subnet(&network.text()?, bits.number()?, index.number()?) {
                Some(subnet) => subnet.to_string(),
                None => return Ok(None),
            }
        }
        _ => return Ok(None),
    };
    Ok(Some(Kind::Text(text.into())))
}

/// Supports only `%s`, `%d` and `%v`.
fn format(template: &str, values: &[Value]) -> Evaluated<Option<Kind>> {
    let mut pieces = template.split('%');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    let mut values = values.iter();
    for piece in pieces {
        let Some((rest, value)) = piece.strip_prefix(['s', 'd', 'v']).zip(values.next()) else {
            return Ok(None);
        };
        text += &value.text()?;
        text += rest;
    }
    Ok(values.next().is_none().then(|| Kind::Text(text.into())))
}

fn subnet(network: &str, bits: i64, index: i64) -> Option<Ipv4Net> {
    let network: Ipv4Net = network.parse().ok()?;
    let bits = u8::try_from(bits).ok()?;
    let length = network.prefix_len().checked_add(bits).filter(|length| *length <= 32)?;
    let index = u64::try_from(index).ok().filter(|index| index >> bits == 0)?;
    let offset = u32::try_from(index << (32 - length)).ok()?;
    Ipv4Net::new(Ipv4Addr::from_bits(network.network().to_bits() | offset), length).ok()
}
