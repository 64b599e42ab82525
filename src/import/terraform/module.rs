//! Indexes the files of one Terraform module, and resolves references such as `var.x` in them.

use std::collections::BTreeMap;

use hcl_edit::expr::{Expression, ObjectKey};
use hcl_edit::structure::{Block, BlockLabel};

use super::eval::{Evaluator, Scope};
use super::{File, functions, maps};
use crate::import::value::{Evaluated, Kind, Map, Problem, Value};
use crate::model::Origin;

#[derive(Default)]
pub struct Module<'m> {
    /// The expression behind `local.x`, a variable's default, or `aws_vpc.x.cidr_block`.
    declared: BTreeMap<String, (&'m File, &'m Expression)>,
    /// The variables that `.tfvars.json` files set. As in Terraform, the last file to set one wins.
    from_json: BTreeMap<String, Value>,
    /// The variables that `.tfvars` files set.
    from_tfvars: BTreeMap<String, (&'m File, &'m Expression)>,
    types: BTreeMap<String, (&'m File, &'m Expression)>,
    /// Resources, data sources and module calls, by address.
    pub blocks: BTreeMap<String, (&'m File, &'m Block)>,
}

/// A file of a module: HCL, or the variables of a `.tfvars.json`.
pub enum Part {
    Hcl(File),
    Variables(Value),
}

impl<'m> Module<'m> {
    pub fn new(parts: &'m [Part]) -> Evaluated<Self> {
        let mut module = Self::default();
        for part in parts {
            match part {
                Part::Hcl(file) => module.add(file)?,
                Part::Variables(values) => {
                    for (name, value) in values.map()? {
                        module.from_tfvars.remove(&format!("var.{name}"));
                        module.from_json.insert(format!("var.{name}"), value.clone());
                    }
                }
            }
        }
        Ok(module)
    }

    fn add(&mut self, file: &'m File) -> Evaluated<()> {
        for attribute in file.body.attributes() {
            let path = format!("var.{}", attribute.key.as_str());
            self.from_json.remove(&path);
            self.from_tfvars.insert(path, (file, &attribute.value));
        }
        for block in file.body.blocks() {
            let twice = |name: &str| {
                Problem::invalid(&file.origin(block), format!("`{name}` is declared twice"))
            };
            let labels: Vec<&str> = block.labels.iter().map(BlockLabel::as_str).collect();
            let address = match (block.ident.as_str(), &labels[..]) {
                ("locals", []) => "local".to_owned(),
                ("variable", [name]) => format!("var.{name}"),
                ("resource", [kind, name]) => format!("{kind}.{name}"),
                ("data", [kind, name]) => format!("data.{kind}.{name}"),
                ("module", [name]) => format!("module.{name}"),
                _ => continue,
            };
            for attribute in block.body.attributes() {
                let (table, path) = match (block.ident.as_str(), attribute.key.as_str()) {
                    ("variable", "default") => (&mut self.declared, address.clone()),
                    ("variable", "type") => (&mut self.types, address.clone()),
                    // A module's outputs are not its arguments.
                    ("variable" | "module", _) => continue,
                    (_, key) => (&mut self.declared, format!("{address}.{key}")),
                };
                if table.insert(path.clone(), (file, &attribute.value)).is_some() {
                    return Err(twice(&path));
                }
            }
            if !block.has_ident("locals")
                && !block.has_ident("variable")
                && self.blocks.insert(address.clone(), (file, block)).is_some()
            {
                return Err(twice(&address));
            }
        }
        Ok(())
    }

    /// Where a local or a variable gets its value.
    pub fn origin(&self, path: &str) -> Option<Origin> {
        let declared = self.from_tfvars.get(path).or_else(|| self.declared.get(path));
        let from_json = self.from_json.get(path).map(|value| value.at.clone());
        from_json.or_else(|| declared.map(|(file, expression)| file.origin(*expression)))
    }
}

impl Evaluator<'_> {
    /// The value at a path such as `var.vpn`. A path that the files do not define stays a
    /// reference.
    pub fn resolve(&mut self, path: &str, at: &Origin) -> Evaluated {
        self.budget.spend_bytes(at, path.len())?;
        let is_variable_or_local = path.starts_with("var.") || path.starts_with("local.");
        // Every instance of a resource has the same expressions.
        let name = match path.split_once('[').zip(path.rsplit_once(']')) {
            Some(((before, _), (_, after))) => format!("{before}{after}"),
            None => path.into(),
        };
        if !is_variable_or_local && !self.module.declared.contains_key(&name) {
            return Ok(Value::new(at, Kind::Reference(path.into())));
        }
        if self.module.origin(&name).is_none() {
            return Err(Problem::unresolved(at, format!("`{path}` has no value in these files")));
        }
        let (value, maps_read) = match self.cache.get(&name) {
            Some(Some(known)) => known.clone(),
            Some(None) => {
                return Err(Problem::unresolved(at, format!("`{path}` refers to itself")));
            }
            None => {
                self.cache.insert(name.clone(), None);
                let outer = std::mem::take(&mut self.maps_read);
                let value = self.evaluate_path(&name, at).or_else(Problem::defer)?;
                let known = (value, std::mem::replace(&mut self.maps_read, outer));
                self.cache.insert(name.clone(), Some(known.clone()));
                known
            }
        };
        self.maps_read.extend(maps_read);
        if maps::paths().any(|map| map == name) {
            self.maps_read.insert(name);
        }
        Ok(value)
    }

    fn evaluate_path(&mut self, name: &str, at: &Origin) -> Evaluated {
        let module = self.module;
        let value = if let Some(value) = module.from_json.get(name) {
            value.clone()
        } else if let Some((file, expression)) = module.from_tfvars.get(name) {
            self.eval(expression, &Scope::new(file))?
        } else if let Some((file, expression)) = module.declared.get(name) {
            if name.starts_with("var.") {
                self.defaulted.insert(name.into());
            }
            self.eval(expression, &Scope::new(file))?
        } else {
            Value::new(at, Kind::Null)
        };
        match module.types.get(name) {
            Some((file, kind)) => self.convert(&value, kind, &Scope::new(file)),
            None => Ok(value),
        }
    }

    /// Applies a variable's type, which fills in optional attributes and drops undeclared ones.
    fn convert(&mut self, value: &Value, kind: &Expression, scope: &Scope) -> Evaluated {
        let at = &value.at;
        self.budget.spend(at, 1)?;
        let (name, inner) = match kind {
            Expression::FuncCall(call) => (call.name.name.as_str(), call.args.get(0)),
            Expression::Variable(name) => (name.as_str(), None),
            _ => return Ok(value.clone()),
        };
        let kind = match (name, inner, &value.kind) {
            ("optional", Some(inner), _) => return self.convert(value, inner, scope),
            ("string", _, Kind::Number(_) | Kind::Bool(_)) => Kind::Text(value.text()?.into()),
            ("number", _, Kind::Text(_)) => Kind::Number(value.number()?),
            ("bool", _, Kind::Text(_)) => Kind::Bool(value.bool()?),
            ("list" | "set", Some(inner), Kind::List(items)) => {
                let items = items.iter().map(|item| self.convert(item, inner, scope));
                let list = Value::of_list(at, items.collect::<Evaluated<Vec<_>>>()?);
                if name == "set" { functions::set(&list)? } else { list.kind }
            }
            ("map", Some(inner), Kind::Map(map)) => {
                let entries = map
                    .iter()
                    .map(|(key, item)| Ok((key.clone(), self.convert(item, inner, scope)?)));
                Kind::Map(entries.collect::<Evaluated<Map>>()?.into())
            }
            ("object", Some(Expression::Object(attributes)), Kind::Map(_)) => {
                let mut object = Map::new();
                for (key, kind) in attributes {
                    let key = match key {
                        ObjectKey::Ident(name) => name.as_str(),
                        ObjectKey::Expression(name) => name.as_str().unwrap_or_default(),
                    };
                    let default = kind.expr().as_func_call().and_then(|call| call.args.get(1));
                    let item = match (value.get(key), default) {
                        (Some(item), _) => item.clone(),
                        (None, Some(default)) => self.eval(default, scope)?,
                        (None, None) => Value::new(at, Kind::Null),
                    };
                    object.insert(key.into(), self.convert(&item, kind.expr(), scope)?);
                }
                Kind::Map(object.into())
            }
            _ => return Ok(value.clone()),
        };
        Ok(Value::new(at, kind))
    }
}
