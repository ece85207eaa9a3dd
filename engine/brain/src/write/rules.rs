//! Declaring, listing and withdrawing write rules. A durable rule binds every writer of the brain,
//! and any other only its handle. A write must satisfy both.

use std::sync::Arc;

use brainlake_sql::{Error, Map, Result, Text, Value, limits, system};
use brainlake_store::{Declaration, Rule, Rules, Subject};

use crate::{
    Brain, Reader,
    time::{check_label, unknown},
};

/// A rule that is in force.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WriteRule {
    /// Whether it is about the subtypes of a type, or the values of a field.
    pub kind: Subject,
    /// That type or field.
    pub name: Text,
    /// What is allowed, unless anything is.
    pub values: Option<Vec<Value>>,
    /// Whether a record of the type must have a subtype.
    pub required: bool,
    /// Whether it is stored in the brain, or else binds only this handle.
    pub durable: bool,
}

impl WriteRule {
    /// The rule as plain data.
    pub fn to_dict(&self) -> Map {
        Map::from_iter([
            ("kind", Value::from(["subtype", "field"][self.kind as usize])),
            ("name", Text::clone(&self.name).into()),
            ("values", self.values.clone().into()),
            ("required", self.required.into()),
            ("durable", self.durable.into()),
        ])
    }
}

fn rule(subject: Subject, name: &str, mut values: Option<Vec<Value>>, required: bool) -> Result<Rule> {
    check_label(["a type", "a field"][subject as usize], name)?;
    if subject == Subject::Field && system::is_reserved(name) {
        let help = "name a metadata field; subtypes have declare_subtype_rule";
        return Err(Error::argument(format!("{name:?} is one of the engine's fields"), help));
    }
    if let Some(values) = &mut values {
        if values.is_empty() {
            return Err(Error::argument("values is empty", "list at least one value that is allowed"));
        }
        limits::OPERANDS.check(values.len())?;
        limits::RECORD.check(values.iter().map(Value::size).sum())?;
        for value in values {
            let wanted = match subject {
                Subject::Subtype if value.as_str().is_none_or(str::is_empty) => "strings that are not empty",
                Subject::Field if value.kind().is_nested() => "scalars; a list passes if all its items do",
                _ => {
                    value.settle(0)?;
                    continue;
                }
            };
            return Err(Error::argument(
                format!("values cannot hold {}", value.brief()),
                format!("give {wanted}"),
            ));
        }
    }
    Ok(Rule { values: values.map(|values| Arc::new(values.into())), required })
}

impl Reader {
    /// The rules that a write through this handle must satisfy, the durable ones first.
    pub fn write_rules(&self) -> Result<Vec<WriteRule>> {
        self.read_declared(|snapshot| {
            let (declared, mut all) = (snapshot.declared(), Vec::new());
            for (rules, durable) in [(&declared.rules, true), (&declared.own_rules, false)] {
                for kind in [Subject::Subtype, Subject::Field] {
                    all.extend(rules.about(kind).iter().map(|(name, rule)| WriteRule {
                        kind,
                        name: Text::clone(name),
                        values: rule.values.as_ref().map(|all| all.values().to_vec()),
                        required: rule.required,
                        durable,
                    }));
                }
            }
            Ok(all)
        })
    }
}

impl Brain {
    /// Replaces a rule or, with none, withdraws one that must exist.
    fn set_rule(&self, subject: Subject, name: &str, rule: Option<Rule>, durable: bool) -> Result<()> {
        let changes = |rules: &Rules| match (rules.about(subject).get(name), &rule) {
            (None, None) => {
                let about = ["subtype", "field"][subject as usize];
                let what = format!("{} {about} rule", if durable { "durable" } else { "per-handle" });
                Err(unknown(&what, name, rules.about(subject).keys()))
            }
            (old, new) => Ok(old != new.as_ref()),
        };
        if !durable {
            return self.store().change_own_rules(|rules| {
                changes(rules).map(|_| rules.set(subject, name.into(), rule.clone()))
            });
        }
        self.store().declare(|snapshot| {
            let declaration = || Declaration::Rule { subject, name: name.into(), rule: rule.clone() };
            Ok((changes(&snapshot.declared().rules)?.then(declaration), ()))
        })
    }

    fn set_subtype_rule(
        &self,
        type_: &str,
        values: Option<Vec<Value>>,
        required: bool,
        durable: bool,
    ) -> Result<()> {
        self.set_rule(
            Subject::Subtype,
            type_,
            Some(rule(Subject::Subtype, type_, values, required)?),
            durable,
        )
    }

    /// Makes every writer give entities and relations of a type a subtype, if that is `required`, and
    /// keep it among `values`. It replaces the type's earlier rule, and makes no generation.
    pub fn declare_subtype_rule(
        &self,
        type_: &str,
        values: Option<Vec<Value>>,
        required: bool,
    ) -> Result<()> {
        self.set_subtype_rule(type_, values, required, true)
    }

    /// The same for this handle only.
    pub fn require_subtype(&self, type_: &str, values: Option<Vec<Value>>, required: bool) -> Result<()> {
        self.set_subtype_rule(type_, values, required, false)
    }

    /// Makes every writer keep a metadata field among `values`, or null or absent. A list passes if
    /// all its items do. Questions may name the field from then on.
    pub fn declare_field_values(&self, field: &str, values: Vec<Value>) -> Result<()> {
        self.set_rule(Subject::Field, field, Some(rule(Subject::Field, field, Some(values), false)?), true)
    }

    /// The same for this handle only. Without `values`, it just lets questions name the field.
    pub fn track_field(&self, field: &str, values: Option<Vec<Value>>) -> Result<()> {
        self.set_rule(Subject::Field, field, Some(rule(Subject::Field, field, values, false)?), false)
    }

    /// Drops a type's `durable` rule, or else this handle's. It must exist.
    pub fn withdraw_subtype_rule(&self, type_: &str, durable: bool) -> Result<()> {
        self.set_rule(Subject::Subtype, type_, None, durable)
    }

    /// Drops a field's `durable` rule, or else this handle's. It must exist.
    pub fn withdraw_field_values(&self, field: &str, durable: bool) -> Result<()> {
        self.set_rule(Subject::Field, field, None, durable)
    }
}
