//! Evaluates HCL as far as the source allows.
//!
//! A general evaluator stops at the first unknown value, and in Terraform every resource has some.
//! This one keeps the unknown value with its line, carries on, and limits its work.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use hcl_edit::expr::{BinaryOp, BinaryOperator, Expression, ForExpr, Object, ObjectKey};
use hcl_edit::expr::{Traversal, TraversalOperator, UnaryOperator};
use hcl_edit::template::{Element, Strip};
use hcl_edit::{Decorated, Span};

use super::file::File;
use super::module::Module;
use crate::import::value::{Budget, Cause, Evaluated, Kind, Map, Problem, Value};
use crate::model::Origin;

/// The file that an expression stands in, and the loop variables around it.
#[derive(Clone, Copy)]
pub struct Scope<'s> {
    pub file: &'s File,
    binding: Option<(&'s str, &'s Value, &'s Scope<'s>)>,
}

impl<'s> Scope<'s> {
    pub fn new(file: &'s File) -> Self {
        Self { file, binding: None }
    }

    pub fn with(&'s self, name: &'s str, value: &'s Value) -> Self {
        Self { file: self.file, binding: Some((name, value, self)) }
    }

    fn get(&self, name: &str) -> Option<&Value> {
        let (bound, value, outer) = self.binding?;
        if bound == name { Some(value) } else { outer.get(name) }
    }

    pub fn at(&self, node: &impl Span) -> Origin {
        self.file.origin(node)
    }
}

pub struct Evaluator<'m> {
    pub module: &'m Module<'m>,
    pub budget: Budget,
    /// The paths of the rule maps that evaluation has used since this set was last cleared.
    pub maps_read: BTreeSet<String>,
    /// The variables that were given no value, and so took their default.
    pub defaulted: BTreeSet<String>,
    /// Each path's value, and the rule maps that it used. `None` while it is being evaluated.
    pub(super) cache: BTreeMap<String, Option<(Value, BTreeSet<String>)>>,
}

impl<'m> Evaluator<'m> {
    pub fn new(module: &'m Module<'m>) -> Self {
        let (maps_read, defaulted, cache) = Default::default();
        Self { module, budget: Budget::default(), maps_read, defaulted, cache }
    }

    pub fn eval(&mut self, expression: &Expression, scope: &Scope) -> Evaluated {
        let at = scope.at(expression);
        self.budget.enter(&at)?;
        let outcome = self.compute(expression, scope, &at);
        self.budget.leave(outcome)
    }

    /// Evaluates a part of a larger value, which is still of use if this part is unknown.
    pub fn part(&mut self, expression: &Expression, scope: &Scope) -> Evaluated {
        match self.eval(expression, scope) {
            Err(problem) if problem.cause == Cause::Unresolved => problem.defer(),
            outcome => outcome,
        }
    }

    fn compute(&mut self, expression: &Expression, scope: &Scope, at: &Origin) -> Evaluated {
        let kind = match expression {
            Expression::Null(_) => Kind::Null,
            Expression::Bool(flag) => Kind::Bool(*flag.value()),
            Expression::Number(number) => Kind::Number(integer(number.value().as_i64(), at)?),
            Expression::String(text) => {
                self.budget.spend_bytes(at, text.len())?;
                Kind::Text(text.as_str().into())
            }
            Expression::Array(items) => Kind::List(
                items.iter().map(|item| self.part(item, scope)).collect::<Evaluated<_>>()?,
            ),
            Expression::Object(object) => Kind::Map(self.object(object, scope, at)?.into()),
            Expression::StringTemplate(parts) => return self.template(parts.iter(), scope, at),
            Expression::HeredocTemplate(text) => {
                return self.template(text.template.iter(), scope, at);
            }
            Expression::Parenthesis(inner) => return self.eval(inner.inner(), scope),
            Expression::Variable(name) => match scope.get(name.as_str()) {
                Some(value) => return Ok(value.clone()),
                None => Kind::Reference(name.as_str().into()),
            },
            Expression::Conditional(choice) => {
                let flag = self.eval(&choice.cond_expr, scope)?.bool()?;
                return self.eval(if flag { &choice.true_expr } else { &choice.false_expr }, scope);
            }
            Expression::FuncCall(call) => return self.call(call, scope, at),
            Expression::Traversal(traversal) => return self.traversal(traversal, scope, at),
            Expression::UnaryOp(unary) => {
                let value = self.eval(&unary.expr, scope)?;
                match unary.operator.value() {
                    UnaryOperator::Not => Kind::Bool(!value.bool()?),
                    UnaryOperator::Neg => Kind::Number(integer(value.number()?.checked_neg(), at)?),
                }
            }
            Expression::BinaryOp(binary) => self.binary(binary, scope, at)?,
            Expression::ForExpr(for_expr) => self.for_expr(for_expr, scope, at)?,
        };
        Ok(Value::new(at, kind))
    }

    fn object(&mut self, object: &Object, scope: &Scope, at: &Origin) -> Evaluated<Map> {
        // Even a small map takes the memory of several values.
        self.budget.spend(at, 4)?;
        let mut map = Map::new();
        for (key, value) in object {
            let key = match key {
                ObjectKey::Ident(name) => name.as_str().to_owned(),
                ObjectKey::Expression(Expression::Null(_)) => "null".to_owned(),
                ObjectKey::Expression(key) => self.eval(key, scope)?.text()?,
            };
            self.budget.spend_bytes(at, key.len())?;
            if map.insert(key.as_str().into(), self.part(value.expr(), scope)?).is_some() {
                return Err(Problem::unresolved(at, format!("the key `{key}` is given twice")));
            }
        }
        Ok(map)
    }

    fn template<'e>(
        &mut self,
        parts: impl Iterator<Item = &'e Element>,
        scope: &Scope,
        at: &Origin,
    ) -> Evaluated {
        let parts: Vec<&Element> = parts.collect();
        // `"${x}"` is x itself, whatever its type.
        if let [Element::Interpolation(only)] = parts[..] {
            return self.eval(&only.expr, scope);
        }
        let mut text = String::new();
        for part in parts {
            let piece = match part {
                Element::Literal(literal) => literal.value().clone(),
                Element::Interpolation(inner) if inner.strip == Strip::None => {
                    self.eval(&inner.expr, scope)?.text()?
                }
                _ => return Err(Problem::unresolved(at, "template directives are not evaluated")),
            };
            self.budget.spend_bytes(at, piece.len())?;
            text += &piece;
        }
        Ok(Value::of_text(at, &text))
    }

    fn traversal(&mut self, traversal: &Traversal, scope: &Scope, at: &Origin) -> Evaluated {
        let start = self.eval(&traversal.expr, scope)?;
        self.follow(start, &traversal.operators, scope, at)
    }

    fn follow(
        &mut self,
        mut value: Value,
        steps: &[Decorated<TraversalOperator>],
        scope: &Scope,
        at: &Origin,
    ) -> Evaluated {
        for (done, step) in steps.iter().enumerate() {
            self.budget.spend(at, 1)?;
            let key = match step.value() {
                TraversalOperator::GetAttr(name) => Value::of_text(at, name.as_str()),
                TraversalOperator::Index(key) => self.eval(key, scope)?,
                TraversalOperator::LegacyIndex(index) => {
                    Value::new(at, Kind::Number(integer(i64::try_from(*index.value()).ok(), at)?))
                }
                splat => {
                    // `.*` takes only the attributes after it to each item; `[*]` takes all steps.
                    let rest = &steps[done + 1..];
                    let is_inner = |step: &&Decorated<TraversalOperator>| {
                        matches!(splat, TraversalOperator::FullSplat(_))
                            || !matches!(step.value(), TraversalOperator::Index(_))
                    };
                    let (inner, outer) = rest.split_at(rest.iter().take_while(is_inner).count());
                    self.budget.enter(at)?;
                    let outcome = self
                        .splat(&value, inner, scope, at)
                        .and_then(|list| self.follow(list, outer, scope, at));
                    return self.budget.leave(outcome);
                }
            };
            self.budget.spend_bytes(at, key.size())?;
            value = match &value.kind {
                Kind::Reference(path) => {
                    let is_attribute = matches!(step.value(), TraversalOperator::GetAttr(_));
                    let step =
                        if is_attribute { format!(".{}", key.text()?) } else { subscript(&key)? };
                    self.resolve(&format!("{path}{step}"), at)?
                }
                _ => value.index(&key, at)?,
            };
        }
        Ok(value)
    }

    fn splat(
        &mut self,
        value: &Value,
        steps: &[Decorated<TraversalOperator>],
        scope: &Scope,
        at: &Origin,
    ) -> Evaluated {
        let items = match &value.kind {
            Kind::Null => &[],
            Kind::Reference(_) | Kind::Unknown(_) => return Err(value.expected("a list")),
            _ => value.items().unwrap_or(std::slice::from_ref(value)),
        };
        self.budget.spend(at, items.len())?;
        let items = items.iter().map(|item| self.follow(item.clone(), steps, scope, at));
        Ok(Value::of_list(at, items.collect::<Evaluated<Vec<_>>>()?))
    }

    fn binary(&mut self, binary: &BinaryOp, scope: &Scope, at: &Origin) -> Evaluated<Kind> {
        use BinaryOperator as Op;
        let operator = *binary.operator.value();
        let left = self.eval(&binary.lhs_expr, scope)?;
        if matches!(operator, Op::And | Op::Or) && left.bool()? == (operator == Op::Or) {
            return Ok(Kind::Bool(operator == Op::Or));
        }
        let right = self.eval(&binary.rhs_expr, scope)?;
        let numbers = || Ok::<_, Problem>((left.number()?, right.number()?));
        let compare =
            |test: fn(&i64, &i64) -> bool| numbers().map(|(a, b)| Kind::Bool(test(&a, &b)));
        let compute = |with: fn(i64, i64) -> Option<i64>| {
            numbers().and_then(|(a, b)| integer(with(a, b), at)).map(Kind::Number)
        };
        match operator {
            Op::And | Op::Or => right.bool().map(Kind::Bool),
            Op::Eq | Op::NotEq => {
                self.budget.spend_bytes(at, left.size() + right.size())?;
                // The result depends on the types, and values from a `.tfvars.json` have lost
                // theirs.
                if left != right && left.text().is_ok_and(|text| right.text().ok() == Some(text)) {
                    return Err(Problem::unresolved(at, "this compares values of different types"));
                }
                // In Terraform a list never equals a tuple, and `Value` does not tell them apart.
                if left == right && (left.items().is_ok() || left.map().is_ok()) {
                    let why = "whether two collections are equal depends on their types";
                    return Err(Problem::unresolved(at, why));
                }
                Ok(Kind::Bool((left.known()? == right.known()?) == (operator == Op::Eq)))
            }
            Op::Less => compare(i64::lt),
            Op::LessEq => compare(i64::le),
            Op::Greater => compare(i64::gt),
            Op::GreaterEq => compare(i64::ge),
            Op::Plus => compute(i64::checked_add),
            Op::Minus => compute(i64::checked_sub),
            Op::Mul => compute(i64::checked_mul),
            Op::Mod => compute(i64::checked_rem),
            Op::Div => compute(|a, b| a.checked_div(b).filter(|_| a % b == 0)),
        }
    }

    fn for_expr(&mut self, for_expr: &ForExpr, scope: &Scope, at: &Origin) -> Evaluated<Kind> {
        let intro = &for_expr.intro;
        let entries = self.eval(&intro.collection_expr, scope)?.entries()?;
        self.budget.spend(at, entries.len())?;
        let mut list = Vec::new();
        let mut groups: BTreeMap<Rc<str>, Vec<Value>> = BTreeMap::new();
        for (key, item) in &entries {
            let keyed = scope.with(intro.key_var.as_ref().map_or("", |name| name.as_str()), key);
            let scope = keyed.with(intro.value_var.as_str(), item);
            if let Some(condition) = &for_expr.cond
                && !self.eval(&condition.expr, &scope)?.bool()?
            {
                continue;
            }
            let value = self.part(&for_expr.value_expr, &scope)?;
            match &for_expr.key_expr {
                Some(key) => {
                    let key = self.eval(key, &scope)?.text()?;
                    self.budget.spend_bytes(at, key.len())?;
                    groups.entry(key.into()).or_default().push(value);
                }
                None => list.push(value),
            }
        }
        if for_expr.key_expr.is_none() {
            return Ok(Kind::List(list.into()));
        }
        let entries = groups.into_iter().map(|(key, values)| match &values[..] {
            _ if for_expr.grouping => Ok((key, Value::of_list(at, values))),
            [value] => Ok((key, value.clone())),
            _ => Err(Problem::invalid(at, format!("this `for` produces the key `{key}` twice"))),
        });
        Ok(Kind::Map(entries.collect::<Evaluated<Map>>()?.into()))
    }
}

/// An index as it stands in an address: `[0]` or `["name"]`.
pub fn subscript(key: &Value) -> Evaluated<String> {
    Ok(match key.kind {
        Kind::Number(index) => format!("[{index}]"),
        _ => format!("[{:?}]", key.text()?),
    })
}

fn integer(number: Option<i64>, at: &Origin) -> Evaluated<i64> {
    number.ok_or_else(|| Problem::unresolved(at, "only whole numbers are evaluated"))
}
