//! Reads that follow entities through time.

use brainlake::Spans;
use pyo3::prelude::*;

use crate::{
    errors::Outcome,
    reader::Reader,
    tables::Table,
    values::{Given, Object, named, parse},
};

#[pymethods]
impl Reader {
    /// A row for each unbroken run of one value of a field. `where` tests a run's first version.
    #[pyo3(signature = (field, *, r#type = None, subtype = None, r#where = None, start = None, end = None, include_internal = None, include_system = None))]
    #[pyo3(
        text_signature = "($self, field, *, type=None, subtype=None, where=None, start=None, end=None, include_internal=False, include_system=False)"
    )]
    fn spans<'py>(
        &self,
        field: &Object<'py>,
        r#type: Given,
        subtype: Given,
        r#where: Given,
        start: Given,
        end: Given,
        include_internal: Given,
        include_system: Given,
    ) -> Outcome<Bound<'py, Table>> {
        let (py, field) = (field.py(), Some(field));
        let given = named![field, r#type, subtype, r#where, include_internal, include_system];
        let (field, spans) =
            parse(&given, |given| Ok((given.text("field")?.unwrap_or_default(), Spans::parse(given)?)))?;
        let spans = Spans { start: self.maybe_point(start)?, end: self.maybe_point(end)?, ..spans };
        Table::wrap(py, self.run(py, |reader| reader.spans(&field, &spans))?)
    }
}
