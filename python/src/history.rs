//! Reads that follow entities through time.

use brainlake::{Lookup, Spans};
use pyo3::prelude::*;

use crate::{
    errors::{Outcome, Relay},
    open,
    reader::Reader,
    source,
    tables::Table,
    values::{Given, Object, named, parse, spelled},
};

#[pymethods]
impl Reader {
    /// The point-in-time join: a source's rows, each with its entity's fields as of the row's time.
    #[pyo3(signature = (source, *, id, time, id_prefix = None, fields = None, exclusive = None, tolerance = None, prefix = None, timezone = None, csv = None, time_format = None, storage_options = None))]
    #[pyo3(
        text_signature = "($self, source, *, id, time, id_prefix='', fields=None, exclusive=False, tolerance=None, prefix='', timezone='UTC', csv=None, time_format=None, storage_options=None)"
    )]
    fn lookup<'py>(
        &self,
        source: &Object<'py>,
        id: Given,
        time: Given,
        id_prefix: Given,
        fields: Given,
        exclusive: Given,
        tolerance: Given,
        prefix: Given,
        timezone: Given,
        csv: Given,
        time_format: Given,
        storage_options: Given,
    ) -> Outcome<Bound<'py, Table>> {
        let (py, relay, tolerance) = (source.py(), Relay::default(), spelled(tolerance)?);
        let tolerance = tolerance.as_ref();
        let given =
            named![id, time, id_prefix, fields, exclusive, tolerance, prefix, timezone, csv, time_format];
        let mut lookup = parse(&given, Lookup::parse)?;
        lookup.source.storage_options = open::storage_options_of(storage_options)?;
        let source = source::source(source, &lookup.reading(), &relay)?;
        let joined = self.run(py, |reader| Ok(reader.lookup(source, &lookup)))?;
        Table::wrap(py, joined.map_err(|error| relay.receive(error))?)
    }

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
