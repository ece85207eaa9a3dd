//! Export and import.

use brainlake::{Export, Import};
use pyo3::prelude::*;

use crate::{
    brain::{Brain, meta_of},
    errors::Outcome,
    gil::Release,
    loads::load_report,
    open::{place, storage_options_of},
    python_side,
    reader::Reader,
    values::{Given, Object, named, parse, to_dict},
};

#[pymethods]
impl Reader {
    /// Writes the entities that match, and the relations among them, to a file of JSON Lines or
    /// Parquet. The file appears only once it is whole, and `Brain.import_` reads it back.
    #[pyo3(signature = (url, *, format = None, ids = None, r#where = None, r#type = None, subtype = None, service = None, connected = None, include_internal = None, include_system = None, fields = None, include_vectors = None, include_content = None, limit = None, storage_options = None))]
    #[pyo3(
        text_signature = "($self, url, *, format=None, ids=None, where=None, type=None, subtype=None, service=None, connected=None, include_internal=False, include_system=False, fields=None, include_vectors=False, include_content=False, limit=None, storage_options=None)"
    )]
    fn export<'py>(
        &self,
        url: &Object<'py>,
        format: Given,
        ids: Given,
        r#where: Given,
        r#type: Given,
        subtype: Given,
        service: Given,
        connected: Given,
        include_internal: Given,
        include_system: Given,
        fields: Given,
        include_vectors: Given,
        include_content: Given,
        limit: Given,
        storage_options: Given,
    ) -> Outcome<Object<'py>> {
        let given = named![
            format,
            ids,
            r#where,
            r#type,
            subtype,
            service,
            connected,
            include_internal,
            include_system,
            fields,
            include_vectors,
            include_content,
            limit
        ];
        let (py, export) = (url.py(), parse(&given, Export::parse)?);
        let (url, options) = (place(url)?, storage_options_of(storage_options)?);
        let report = self.run(py, |reader| reader.export(&url, options.as_ref(), &export))?;
        Ok(python_side(py, "_types", "ExportReport")?
            .call((), Some(&to_dict(py, report.to_dict().iter())?))?)
    }
}

#[pymethods]
impl Brain {
    /// Reads back what `export` wrote, as one generation. Records keep their ids and content, and
    /// are stamped now.
    #[pyo3(signature = (url, *, if_exists = None, meta = None, dry_run = None, storage_options = None))]
    #[pyo3(
        text_signature = "($self, url, *, if_exists='error', meta=None, dry_run=False, storage_options=None)"
    )]
    fn import_<'py>(
        &self,
        url: &Object<'py>,
        if_exists: Given,
        meta: Given,
        dry_run: Given,
        storage_options: Given,
    ) -> Outcome<Object<'py>> {
        let import = Import { meta: meta_of(meta)?, ..parse(&named![if_exists, dry_run], Import::parse)? };
        let (py, url, options) = (url.py(), place(url)?, storage_options_of(storage_options)?);
        load_report(py, py.released(|| self.0.import(&url, options.as_ref(), import))?)
    }
}
