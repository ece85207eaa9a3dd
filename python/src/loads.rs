//! A Brain's bulk writes: loads and `revert`.

use brainlake::{Arguments, Error, Load, LoadReport, Loading, RecordKind, Source};
use pyo3::{exceptions::PyTypeError, prelude::*, types::PyDict};

use crate::{
    brain::{Brain, items, meta_of},
    errors::{Outcome, Relay},
    gil::Release,
    open::storage_options_of,
    python_side, source,
    values::{Given, Object, Use, gather},
    view::View,
};

type Options<'py> = Bound<'py, PyDict>;

/// A call's keyword arguments. Three calls share most of them, so they are read by name.
struct Keywords<'py> {
    call: &'static str,
    plain: Arguments,
    /// These two are not converted as the others are.
    meta: Option<Object<'py>>,
    storage_options: Option<Object<'py>>,
}

impl<'py> Keywords<'py> {
    fn new(call: &'static str, options: Option<&Options<'py>>) -> Outcome<Self> {
        let named = options.into_iter().flatten().map(|(name, value)| Ok((name.extract::<String>()?, value)));
        let mut named = named.collect::<PyResult<Vec<_>>>()?;
        let [meta, storage_options] = ["meta", "storage_options"]
            .map(|wanted| named.extract_if(.., |(name, _)| name == wanted).next().map(|(_, value)| value))
            .map(|value| value.filter(|value| !value.is_none()));
        let plain: Vec<_> = named.iter().map(|(name, value)| (name.as_str(), Some(value))).collect();
        Ok(Self { call, plain: gather(&plain, Use::Argument)?.into(), meta, storage_options })
    }

    fn load(&mut self, kind: RecordKind) -> Outcome<Load> {
        let mut load = Load::parse(kind, &mut self.plain)?;
        load.source.storage_options = storage_options_of(self.storage_options.take().as_ref())?;
        Ok(load)
    }

    fn loading(&mut self) -> Outcome<Loading> {
        Ok(Loading { meta: meta_of(self.meta.take().as_ref())?, ..Loading::parse(&mut self.plain)? })
    }

    /// Refuses what is left as Python does.
    fn finish(self) -> PyResult<()> {
        let unused = [("meta", &self.meta), ("storage_options", &self.storage_options)];
        let unused = unused.into_iter().find_map(|(name, value)| value.as_ref().map(|_| name));
        self.plain.unused().or(unused).map_or(Ok(()), |name| {
            Err(PyTypeError::new_err(format!("{}() got an unexpected keyword argument '{name}'", self.call)))
        })
    }
}

/// A source, and how its rows are loaded.
struct Feed {
    source: Py<PyAny>,
    load: Load,
}

impl Feed {
    fn new(
        call: &'static str,
        kind: RecordKind,
        source: Py<PyAny>,
        options: Option<&Options<'_>>,
    ) -> Outcome<Self> {
        let mut given = Keywords::new(call, options)?;
        let load = given.load(kind)?;
        Ok(given.finish().map(|()| Self { source, load })?)
    }

    fn open(&self, py: Python<'_>, relay: &Relay) -> Outcome<(Source, Load)> {
        Ok((source::source(self.source.bind(py), &self.load.reading(), relay)?, self.load.clone()))
    }
}

/// A source of entities for `Brain.load_many`, with the arguments of `Brain.load` that say how to
/// read it.
#[pyclass(frozen, module = "brainlake")]
pub(crate) struct Entities(Feed);

#[pymethods]
impl Entities {
    #[new]
    #[pyo3(
        signature = (source, **options),
        text_signature = "(source, *, id=None, id_prefix='', type='thing', type_column=None, subtype_column=None, columns=None, text=None, vector=None, time=None, timezone='UTC', removed=None, at=None, snapshot=False, allow_empty=False, csv=None, time_format=None, storage_options=None, nulls='clear', duplicates='error')"
    )]
    fn new(source: Py<PyAny>, options: Option<&Options<'_>>) -> Outcome<Self> {
        Feed::new("Entities", RecordKind::Entity, source, options).map(Self)
    }
}

/// A source of relations for `Brain.load_many`, with the arguments of `Brain.load_relations` that
/// say how to read it.
#[pyclass(frozen, module = "brainlake")]
pub(crate) struct Relations(Feed);

#[pymethods]
impl Relations {
    #[new]
    #[pyo3(
        signature = (source, **options),
        text_signature = "(source, *, from_id, to_id, from_prefix='', to_prefix='', type='relatedTo', subtype_column=None, missing='error', type_column=None, columns=None, text=None, time=None, timezone='UTC', removed=None, at=None, snapshot=False, allow_empty=False, csv=None, time_format=None, storage_options=None, nulls='clear', duplicates='error')"
    )]
    fn new(source: Py<PyAny>, options: Option<&Options<'_>>) -> Outcome<Self> {
        Feed::new("Relations", RecordKind::Relation, source, options).map(Self)
    }
}

pub(crate) fn load_report(py: Python<'_>, report: LoadReport) -> Outcome<Object<'_>> {
    let LoadReport { added, updated, removed, unchanged, skipped, generation } = report;
    Ok(python_side(py, "_types", "LoadReport")?
        .call1((added, updated, removed, unchanged, generation, skipped))?)
}

impl Brain {
    fn load_feeds<'py>(&self, py: Python<'py>, feeds: &[&Feed], loading: Loading) -> Outcome<Object<'py>> {
        let relay = Relay::default();
        let sources = feeds.iter().map(|feed| feed.open(py, &relay)).collect::<Outcome<_>>()?;
        load_report(
            py,
            py.released(|| self.0.load_many(sources, loading)).map_err(|error| relay.receive(error))?,
        )
    }

    fn load_one<'py>(
        &self,
        kind: RecordKind,
        source: &Object<'py>,
        mut given: Keywords<'py>,
    ) -> Outcome<Object<'py>> {
        let (feed, loading) =
            (Feed { source: source.clone().unbind(), load: given.load(kind)? }, given.loading()?);
        given.finish()?;
        self.load_feeds(source.py(), &[&feed], loading)
    }
}

#[pymethods]
impl Brain {
    /// Loads Arrow data, dicts or files as entities, atomically. With `time`, each millisecond of
    /// rows becomes a generation with that stamp, and `late="rewrite"` corrects the past.
    #[pyo3(
        signature = (source, **options),
        text_signature = "($self, source, *, id=None, id_prefix='', type='thing', type_column=None, subtype_column=None, columns=None, text=None, vector=None, time=None, timezone='UTC', removed=None, at=None, snapshot=False, allow_empty=False, csv=None, time_format=None, storage_options=None, nulls='clear', duplicates='error', late='error', meta=None, dry_run=False)"
    )]
    fn load<'py>(&self, source: &Object<'py>, options: Option<&Options<'py>>) -> Outcome<Object<'py>> {
        self.load_one(RecordKind::Entity, source, Keywords::new("load", options)?)
    }

    /// Loads rows as relations, as `load` does entities. A row is about the relation that has its
    /// ends, type and subtype. `missing="skip"` leaves out the rows that lack an end.
    #[pyo3(
        signature = (source, **options),
        text_signature = "($self, source, *, from_id, to_id, from_prefix='', to_prefix='', type='relatedTo', subtype_column=None, missing='error', type_column=None, columns=None, text=None, time=None, timezone='UTC', removed=None, at=None, snapshot=False, allow_empty=False, csv=None, time_format=None, storage_options=None, nulls='clear', duplicates='error', late='error', meta=None, dry_run=False)"
    )]
    fn load_relations<'py>(
        &self,
        source: &Object<'py>,
        options: Option<&Options<'py>>,
    ) -> Outcome<Object<'py>> {
        self.load_one(RecordKind::Relation, source, Keywords::new("load_relations", options)?)
    }

    /// Loads several `Entities` and `Relations` as one, atomically, interleaved by time.
    #[pyo3(
        signature = (sources, **options),
        text_signature = "($self, sources, *, late='error', meta=None, dry_run=False)"
    )]
    fn load_many<'py>(&self, sources: &Object<'py>, options: Option<&Options<'py>>) -> Outcome<Object<'py>> {
        let mut given = Keywords::new("load_many", options)?;
        let (loading, sources, py) = (given.loading()?, items(sources, "sources")?, sources.py());
        given.finish()?;
        let feeds =
            sources.iter().map(|source| match (source.cast::<Entities>(), source.cast::<Relations>()) {
                (Ok(entities), _) => Ok(&entities.get().0),
                (_, Ok(relations)) => Ok(&relations.get().0),
                _ => Err(Error::argument(
                    format!("a {} is not a source for load_many", source.get_type()),
                    "wrap each source in Entities or Relations",
                )),
            });
        self.load_feeds(py, &feeds.collect::<Result<Vec<_>, _>>()?, loading)
    }

    /// Restores the state at a point in one new generation, and gives a View of it. Only the ids
    /// that differ are written, and history is kept.
    #[pyo3(signature = (point, *, meta = None))]
    fn revert<'py>(this: &Bound<'py, Self>, point: &Object<'py>, meta: Given) -> Outcome<Bound<'py, View>> {
        let (brain, meta) = (&this.get().0, meta_of(meta)?);
        let point = this.as_super().get().point(point)?;
        View::wrap(this.py(), this.py().released(|| brain.revert(point, meta))?)
    }
}
