//! The handles: a [`Brain`], a [`View`] of it, and the [`Reader`] that both are.

use std::{
    ops::Deref,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use brainlake_sql::{Error, ErrorKind, Generation, Result, Stamp, Text, time};
use brainlake_store::{Durability, IoStats, Place, Settings, Snapshot, Store};

/// Gives the time in milliseconds since the epoch.
pub type Clock = Arc<dyn Fn() -> Result<Stamp> + Send + Sync>;

/// How to open a brain.
#[derive(Clone, Default)]
pub struct Options {
    /// Refuses every write, and never starts a brain.
    pub read_only: bool,
    /// When a write is safe from a power cut.
    pub durability: Durability,
    /// Bytes, for the cache and queries together. By default, half of the machine's memory.
    pub memory_limit: Option<usize>,
    /// Stamps commits, in place of the system clock.
    pub clock: Option<Clock>,
    /// How long replaced files are kept for readers that still use them. By default, a minute.
    pub grace: Option<Duration>,
}

/// What a brain and its views share. The last of them to go closes the store.
struct Shared {
    store: Arc<Store>,
    url: String,
}

impl Drop for Shared {
    fn drop(&mut self) {
        drop(self.store.close());
    }
}

/// The reads, as of the newest generation on a [`Brain`] and as of its own on a [`View`].
pub struct Reader {
    shared: Arc<Shared>,
    pin: Option<Generation>,
    released: AtomicBool,
}

impl Reader {
    pub(crate) fn store(&self) -> &Arc<Store> {
        &self.shared.store
    }

    pub(crate) fn pin(&self) -> Result<Option<Generation>> {
        if self.released.load(Relaxed) {
            return Err(Error::new(
                ErrorKind::Closed,
                "the view was released",
                "take a new one with now or as_of",
            ));
        }
        Ok(self.pin)
    }

    #[inline]
    pub(crate) fn read<T>(&self, question: impl FnMut(&Snapshot) -> Result<T>) -> Result<T> {
        self.store().read(self.pin()?, question)
    }

    pub(crate) fn view(&self, generation: Generation) -> View {
        let reader = Self { shared: Arc::clone(&self.shared), pin: Some(generation), released: false.into() };
        View { reader, timestamp: OnceLock::new(), receipt: None }
    }

    /// Where the brain is.
    pub fn url(&self) -> &str {
        &self.shared.url
    }

    /// A view of what this reader sees now, which later writes do not change.
    pub fn now(&self) -> Result<View> {
        self.read(|snapshot| Ok(self.view(snapshot.generation())))
    }
}

/// An open brain. Any number of threads may share it, and any number of processes may open it.
pub struct Brain {
    reader: Reader,
    clock: Option<Clock>,
}

impl Brain {
    /// Opens the brain in a folder or at `memory://`. An empty place becomes a brain.
    pub fn open(url: &str, options: Options) -> Result<Self> {
        Self::open_at(&Place::parse(url)?, options)
    }

    /// The same, for a place that no URL names.
    pub fn open_at(place: &Place, options: Options) -> Result<Self> {
        let Options { read_only, durability, memory_limit, clock, grace } = options;
        if memory_limit == Some(0) {
            return Err(Error::argument("memory_limit cannot be 0", "give a number of bytes, such as 2**30"));
        }
        let settings = Settings {
            read_only,
            durability,
            memory_limit,
            grace: grace.unwrap_or(Settings::default().grace),
        };
        let shared = Arc::new(Shared { store: Store::open(place, settings)?, url: place.to_string() });
        Ok(Self { reader: Reader { shared, pin: None, released: false.into() }, clock })
    }

    pub(crate) fn stamp(&self) -> Result<Stamp> {
        let stamp =
            self.clock.as_ref().map_or_else(|| Ok(chrono::Utc::now().timestamp_millis()), |clock| clock())?;
        match stamp.checked_mul(1000) {
            Some(micros) if time::RANGE.contains(&micros) => Ok(stamp),
            _ => Err(Error::argument(
                format!("the clock gave {stamp}"),
                "make it give milliseconds since the epoch",
            )),
        }
    }

    /// The newest generation, which is 0 in a new brain.
    pub fn generation(&self) -> Result<Generation> {
        self.store().generation()
    }

    /// Puts every write so far on stable storage.
    pub fn flush(&self) -> Result<()> {
        self.store().flush()
    }

    /// Flushes, finishes the upkeep in hand and lets go of every file. The brain's views close too.
    pub fn close(&self) -> Result<()> {
        self.store().close()
    }

    /// Whether [`Brain::close`] has been called.
    pub fn is_closed(&self) -> bool {
        self.store().is_closed()
    }

    /// Folds the log into Parquet files now. Writers do this by themselves.
    pub fn checkpoint(&self) -> Result<()> {
        self.store().checkpoint()
    }

    /// Merges files now, which changes no answer. Writers do this by themselves.
    pub fn compact(&self) -> Result<()> {
        self.store().compact()
    }

    /// The Parquet files in use, relative to the brain's folder.
    pub fn files(&self) -> Result<Vec<String>> {
        self.store().paths()
    }

    /// What this handle has asked of storage.
    pub fn io_stats(&self) -> IoStats {
        self.store().io_stats()
    }
}

/// A brain as of one generation.
pub struct View {
    reader: Reader,
    timestamp: OnceLock<Option<Stamp>>,
    pub(crate) receipt: Option<Vec<Text>>,
}

impl View {
    /// The generation that the view is pinned at.
    pub fn generation(&self) -> Generation {
        self.reader.pin.unwrap_or_default()
    }

    /// The stamp of that generation. Generation 0 has none.
    pub fn timestamp(&self) -> Result<Option<Stamp>> {
        if let Some(stamp) = self.timestamp.get() {
            return Ok(*stamp);
        }
        let commit = |snapshot: &Snapshot| {
            (self.generation() > 0).then(|| snapshot.commit(self.generation())).transpose()
        };
        let stamp = self.store().read(None, commit)?.map(|commit| commit.timestamp);
        Ok(*self.timestamp.get_or_init(|| stamp))
    }

    pub(crate) fn stamped(self, stamp: Stamp) -> Self {
        Self { timestamp: Some(stamp).into(), ..self }
    }

    /// For the view that a transaction gave, the id of each of its ops.
    pub fn receipt(&self) -> Option<&[Text]> {
        self.receipt.as_deref()
    }

    /// Ends the view's use. Reads on it are refused from then on.
    pub fn release(&self) {
        self.reader.released.store(true, Relaxed);
    }
}

impl Deref for Brain {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.reader
    }
}

impl Deref for View {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.reader
    }
}
