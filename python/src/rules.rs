//! Write rules.

use brainlake::Value;
use pyo3::prelude::*;

use crate::{
    brain::{Brain, items},
    errors::Outcome,
    gil::Release,
    python_side,
    reader::Reader,
    values::{DATA, Given, Object, from_python, name_of, to_dict},
};

fn values_of(values: &Object<'_>) -> Outcome<Vec<Value>> {
    items(values, "values")?.iter().map(|value| from_python(value, DATA)).collect()
}

#[pymethods]
impl Reader {
    /// The rules that a write through this handle must satisfy, the durable ones first.
    fn write_rules<'py>(&self, py: Python<'py>) -> Outcome<Vec<Object<'py>>> {
        let (rules, class) =
            (self.run(py, brainlake::Reader::write_rules)?, python_side(py, "_types", "WriteRule")?);
        rules.iter().map(|rule| Ok(class.call((), Some(&to_dict(py, rule.to_dict().iter())?))?)).collect()
    }
}

#[pymethods]
impl Brain {
    /// Makes every writer give the entities and relations of a type a subtype, if that is
    /// `required`, and keep it among `values`. It makes no generation.
    #[pyo3(signature = (r#type, values = None, required = true))]
    fn declare_subtype_rule(&self, r#type: &Object<'_>, values: Given, required: bool) -> Outcome<()> {
        let (name, values) = (name_of(r#type)?, values.map(values_of).transpose()?);
        Ok(r#type.py().released(|| self.0.declare_subtype_rule(&name, values, required))?)
    }

    /// The same as `declare_subtype_rule`, for this handle only.
    #[pyo3(signature = (r#type, values = None, required = true))]
    fn require_subtype(&self, r#type: &Object<'_>, values: Given, required: bool) -> Outcome<()> {
        let (name, values) = (name_of(r#type)?, values.map(values_of).transpose()?);
        Ok(r#type.py().released(|| self.0.require_subtype(&name, values, required))?)
    }

    /// Makes every writer keep a metadata field among `values`, or null or absent. It makes no
    /// generation, and questions may name the field from then on.
    fn declare_field_values(&self, field: &Object<'_>, values: &Object<'_>) -> Outcome<()> {
        let (name, values) = (name_of(field)?, values_of(values)?);
        Ok(field.py().released(|| self.0.declare_field_values(&name, values))?)
    }

    /// The same as `declare_field_values`, for this handle only. Without `values`, it just lets
    /// questions name the field.
    #[pyo3(signature = (field, values = None))]
    fn track_field(&self, field: &Object<'_>, values: Given) -> Outcome<()> {
        let (name, values) = (name_of(field)?, values.map(values_of).transpose()?);
        Ok(field.py().released(|| self.0.track_field(&name, values))?)
    }

    /// Drops a type's rule, which must exist. With `durable=False`, it is this handle's.
    #[pyo3(signature = (r#type, *, durable = true))]
    fn withdraw_subtype_rule(&self, r#type: &Object<'_>, durable: bool) -> Outcome<()> {
        let name = name_of(r#type)?;
        Ok(r#type.py().released(|| self.0.withdraw_subtype_rule(&name, durable))?)
    }

    /// Drops a field's rule, which must exist. With `durable=False`, it is this handle's.
    #[pyo3(signature = (field, *, durable = true))]
    fn withdraw_field_values(&self, field: &Object<'_>, durable: bool) -> Outcome<()> {
        let name = name_of(field)?;
        Ok(field.py().released(|| self.0.withdraw_field_values(&name, durable))?)
    }
}
