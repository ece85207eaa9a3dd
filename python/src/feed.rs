//! The feed of commits: `scan_facts`, `changes` and `on_change`.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use brainlake::{Control, Error, Following, RecordKind, ScanFacts};
use pyo3::{
    prelude::*,
    types::{PyDict, PyIterator, PyList, PyTuple},
};

use crate::{
    brain::Brain,
    errors::Outcome,
    gil::Release,
    python_side,
    reader::Reader,
    records::wrap,
    tables::Table,
    values::{Given, Object, datetime, named, parse, to_dict, to_python},
};

/// How many ops are made at a time, between two takings of the GIL.
const CHUNK: usize = 1024;

static HAS_SUBSCRIBED: AtomicBool = AtomicBool::new(false);

/// An iterator of the engine's, which one thread at a time runs without the GIL.
struct Stream<T>(Mutex<Box<dyn Iterator<Item = brainlake::Result<T>> + Send>>);

impl<T: Send> Stream<T> {
    fn new(items: impl Iterator<Item = brainlake::Result<T>> + Send + 'static) -> Self {
        Self(Mutex::new(Box::new(items)))
    }

    fn next(&self, py: Python<'_>) -> Outcome<Option<T>> {
        let busy = |_| Error::argument("another thread is reading this feed", "give each thread its own");
        Ok(py.released(|| self.0.try_lock().map_err(busy)?.next().transpose())?)
    }
}

/// What one generation did to one id.
#[pyclass(frozen, eq, module = "brainlake")]
#[derive(PartialEq)]
pub(crate) struct FactOp(brainlake::FactOp);

#[pymethods]
impl FactOp {
    /// "noun" for an entity, and "verb" for a relation.
    #[getter]
    fn kind(&self) -> &str {
        self.0.kind_name()
    }

    /// The entity's or relation's id.
    #[getter]
    fn id(&self) -> &str {
        self.0.image.id()
    }

    /// Its type or verb, which a removal has too.
    #[getter]
    fn r#type(&self) -> Option<&str> {
        self.0.image.type_()
    }

    /// "added", "updated" or "removed".
    #[getter]
    fn change(&self) -> &str {
        self.0.change.name()
    }

    /// The entity or relation afterwards, or None if it was removed.
    #[getter]
    fn record<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        self.0.record().map(|record| wrap(py, record.clone())).transpose()
    }

    /// The op under the contract's names.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        to_dict(py, self.0.to_dict().iter())
    }

    fn __repr__(&self) -> String {
        format!("FactOp({} {} {:?})", self.change(), self.kind(), self.id())
    }
}

/// One generation, with the after-image of each id that it wrote.
#[pyclass(frozen, module = "brainlake")]
pub(crate) struct Fact(brainlake::Fact);

#[pymethods]
impl Fact {
    /// Its number.
    #[getter]
    fn generation(&self) -> i64 {
        self.0.commit.generation
    }

    /// Its stamp.
    #[getter]
    fn timestamp<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        datetime(py, Some(self.0.commit.timestamp))
    }

    /// What its writer gave as `meta`.
    #[getter]
    fn meta<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_python(py, &self.0.commit.meta.clone().into())
    }

    /// If it begins a rewrite for late rows, the generation whose state it restores.
    #[getter]
    fn steps_back_to(&self) -> Option<i64> {
        self.0.steps_back_to
    }

    /// How many ops it has.
    #[getter]
    fn op_count(&self) -> usize {
        self.0.op_count()
    }

    /// A new list of its ops: the entities, then the relations.
    #[getter]
    fn ops(&self, py: Python<'_>) -> Outcome<Vec<FactOp>> {
        let mut ops = Vec::new();
        while ops.len() < self.0.op_count() {
            py.check_signals()?;
            ops.extend(self._ops_from(py, ops.len())?);
        }
        Ok(ops)
    }

    /// The same ops, a few at a time, for a generation such as a large load.
    fn iter_ops<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        python_side(this.py(), "_feed", "iter_ops")?.call1((this,))
    }

    fn _ops_from(&self, py: Python<'_>, first: usize) -> Outcome<Vec<FactOp>> {
        let read = || self.0.ops_from(first).take(CHUNK).map(|op| op.map(FactOp)).collect::<Result<_, _>>();
        // Only a generation of many ops can be one that is still on storage.
        Ok(if self.0.op_count() > 64 { py.released(read) } else { read() }?)
    }

    /// The generation and its ops under the contract's names, with times in epoch milliseconds.
    fn to_dict<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyDict>> {
        Ok(to_dict(py, py.released(|| self.0.to_dict())?.iter())?)
    }

    fn __repr__(&self) -> String {
        let stamp = brainlake::instants::iso(self.0.commit.timestamp * 1000);
        format!("Fact(generation={}, timestamp={stamp}, op_count={})", self.generation(), self.op_count())
    }
}

/// The facts of some consecutive generations. Iterate over it, or read its ops as tables.
#[pyclass(frozen, module = "brainlake")]
pub(crate) struct FactBatch(brainlake::FactBatch);

impl FactBatch {
    fn table<'py>(&self, py: Python<'py>, kind: RecordKind) -> Outcome<Bound<'py, Table>> {
        Table::wrap(py, py.released(|| self.0.to_table(kind))?)
    }
}

#[pymethods]
impl FactBatch {
    /// A new list of its facts, in order.
    #[getter]
    fn facts(&self) -> Vec<Fact> {
        self.0.facts.iter().cloned().map(Fact).collect()
    }

    /// A row for each op on an entity, in order.
    #[getter]
    fn entities<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, Table>> {
        self.table(py, RecordKind::Entity)
    }

    /// A row for each op on a relation, in order.
    #[getter]
    fn relations<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, Table>> {
        self.table(py, RecordKind::Relation)
    }

    fn __len__(&self) -> usize {
        self.0.facts.len()
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        PyList::new(py, self.facts())?.try_iter()
    }

    fn __repr__(&self) -> String {
        let first = self.0.facts.first().map_or(0, |fact| fact.commit.generation);
        format!("FactBatch(generations {first} to {})", first + self.0.facts.len() as i64 - 1)
    }
}

/// The batches of `scan_facts`. After an error it stays where it was, and never skips a generation.
#[pyclass(frozen, module = "brainlake")]
pub(crate) struct FactScan {
    batches: Stream<brainlake::FactBatch>,
    /// The last generation that it will give.
    #[pyo3(get)]
    to_generation: i64,
}

#[pymethods]
impl FactScan {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> Outcome<Option<FactBatch>> {
        Ok(self.batches.next(py)?.map(FactBatch))
    }
}

/// Commits, each once and in order. After an error or a timeout it stays where it was, and can go on.
#[pyclass(frozen, module = "brainlake")]
pub(crate) struct Changes(Stream<brainlake::Fact>, Control);

#[pymethods]
impl Changes {
    /// The last generation that it has given or passed over, which is the `since` to resume from.
    #[getter]
    fn generation(&self) -> i64 {
        self.1.generation()
    }

    /// Ends it, from any thread, even while it waits.
    fn close(&self) {
        self.1.cancel();
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> Outcome<Option<Fact>> {
        Ok(self.0.next(py)?.map(Fact))
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) {
        self.close();
    }

    fn __repr__(&self) -> String {
        format!("Changes(generation={})", self.generation())
    }
}

/// The engine's side of a `Subscription`. Python brings the thread, which can then be a daemon.
#[pyclass(frozen, module = "brainlake._brainlake")]
pub(crate) struct Delivery(Stream<brainlake::Fact>, brainlake::Subscription);

#[pymethods]
impl Delivery {
    fn next(&self, py: Python<'_>) -> Outcome<Option<Fact>> {
        Ok(self.0.next(py)?.map(Fact))
    }

    fn generation(&self) -> i64 {
        self.1.generation()
    }

    fn is_active(&self) -> bool {
        self.1.is_active()
    }

    fn close(&self, py: Python<'_>, timeout: Given) -> Outcome<()> {
        let timeout = parse(&named![timeout], |given| given.seconds("timeout"))?;
        Ok(py.released(|| self.1.close(timeout))?)
    }

    fn cancel(&self, py: Python<'_>) -> Outcome<()> {
        Ok(py.released(|| self.1.cancel())?)
    }
}

/// Waits for the threads of the subscriptions that have ended.
pub(crate) fn join_ended(py: Python<'_>) -> PyResult<()> {
    if HAS_SUBSCRIBED.load(Relaxed) {
        python_side(py, "_feed", "join_ended")?.call0().map(drop)
    } else {
        Ok(())
    }
}

#[pymethods]
impl Reader {
    /// Every generation of a window, both ends included, with what it wrote: batches of facts, in order.
    #[pyo3(signature = (*, from_generation = None, to_generation = None, kinds = None, batch_size = None, fields = None, include_vectors = None))]
    #[pyo3(
        text_signature = "($self, *, from_generation=None, to_generation=None, kinds=None, batch_size=256, fields=None, include_vectors=False)"
    )]
    fn scan_facts(
        &self,
        py: Python<'_>,
        from_generation: Given,
        to_generation: Given,
        kinds: Given,
        batch_size: Given,
        fields: Given,
        include_vectors: Given,
    ) -> Outcome<FactScan> {
        let scan = parse(
            &named![from_generation, to_generation, kinds, batch_size, fields, include_vectors],
            ScanFacts::parse,
        )?;
        let batches = self.run(py, |reader| reader.scan_facts(&scan))?;
        Ok(FactScan { to_generation: batches.to_generation(), batches: Stream::new(batches) })
    }

    /// The commits after a point, by any process. With `follow` it waits for new ones.
    #[pyo3(signature = (since = None, *, follow = None, timeout = None, kinds = None, fields = None, include_vectors = None, include_internal = None, include_system = None))]
    #[pyo3(
        text_signature = "($self, since=0, *, follow=False, timeout=None, kinds=None, fields=None, include_vectors=False, include_internal=False, include_system=False)"
    )]
    fn changes(
        &self,
        py: Python<'_>,
        since: Given,
        follow: Given,
        timeout: Given,
        kinds: Given,
        fields: Given,
        include_vectors: Given,
        include_internal: Given,
        include_system: Given,
    ) -> Outcome<Changes> {
        let given = named![follow, timeout, kinds, fields, include_vectors, include_internal, include_system];
        let following = Following { since: self.maybe_point(since)?, ..parse(&given, Following::parse)? };
        let changes = self.run(py, |reader| reader.changes(&following))?;
        let control = changes.control().clone();
        Ok(Changes(Stream::new(changes), control))
    }
}

#[pymethods]
impl Brain {
    /// Calls `callback` on a thread of its own with each commit after `since`, by default from now on.
    #[pyo3(signature = (callback, *, since = None, kinds = None, fields = None, include_vectors = None, include_internal = None, include_system = None))]
    #[pyo3(
        text_signature = "($self, callback, *, since=None, kinds=None, fields=None, include_vectors=False, include_internal=False, include_system=False)"
    )]
    fn on_change<'py>(
        this: &Bound<'py, Self>,
        callback: &Object<'py>,
        since: Given,
        kinds: Given,
        fields: Given,
        include_vectors: Given,
        include_internal: Given,
        include_system: Given,
    ) -> Outcome<Object<'py>> {
        let (py, brain) = (this.py(), &this.get().0);
        let is_async = py.import("inspect")?.call_method1("iscoroutinefunction", (callback,))?.is_truthy()?;
        if is_async || !callback.is_callable() {
            let message = format!("the callback cannot be {}", callback.repr()?);
            return Err(Error::argument(message, "give a plain function of one argument, the commit").into());
        }
        let given = named![kinds, fields, include_vectors, include_internal, include_system];
        let since = this.as_super().get().maybe_point(since)?;
        let following = Following { since, ..parse(&given, Following::parse)? };
        let (subscription, delivery) = py.released(|| brain.subscribe(&following))?;
        HAS_SUBSCRIBED.store(true, Relaxed);
        let delivery = Bound::new(py, Delivery(Stream::new(delivery), subscription))?;
        let started =
            python_side(py, "_feed", "Subscription").and_then(|class| class.call1((&delivery, callback)));
        if started.is_err() {
            // With no thread to end it, closing the brain would wait for ever.
            delivery.get().0.0.lock().into_iter().for_each(|mut facts| *facts = Box::new(std::iter::empty()));
        }
        Ok(started?)
    }
}
