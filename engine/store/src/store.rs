//! An open brain: following the log, and taking turns to append to it.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use brainlake_sql::{Catalogue, Error, ErrorKind, Generation, Result, Stamp};
use datafusion::execution::{TaskContext, memory_pool::FairSpillPool, runtime_env::RuntimeEnvBuilder};
use parking_lot::{Mutex, MutexGuard, RwLock};

use crate::{
    cache::Cache,
    files::{Files, IoStats},
    layer::{Draft, Staged},
    ledger::Ledger,
    log::{Batch, Durability, Log, Mode, Notice, Position, Record},
    manifest::Manifest,
    place::Place,
    snapshot::Snapshot,
    state::State,
    upkeep::Upkeep,
};

#[derive(Clone, Debug)]
pub struct Settings {
    pub read_only: bool,
    pub durability: Durability,
    /// Bytes, for the cache, queries, loads and compactions together. By default, half of what the
    /// machine or its container has.
    pub memory_limit: Option<usize>,
    /// How long a replaced file is kept for readers that are still using it.
    pub grace: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            read_only: false,
            durability: Durability::Commit,
            memory_limit: None,
            grace: Duration::from_secs(60),
        }
    }
}

fn half_of_memory() -> usize {
    static HALF: OnceLock<usize> = OnceLock::new();
    *HALF.get_or_init(|| {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        (system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) / 2) as usize
    })
}

pub struct Store {
    pub(crate) files: Arc<Files>,
    pub(crate) settings: Settings,
    memory_limit: usize,
    /// None once closed.
    log: RwLock<Option<Arc<dyn Log>>>,
    pub(crate) state: RwLock<State>,
    /// Held to move the state along the log. It is never held while waiting for another process.
    following: Mutex<()>,
    turn: Mutex<()>,
    /// The process that has written through this handle, or zero.
    pub(crate) writer: AtomicU32,
    pub(crate) upkeep: Upkeep,
    context: OnceLock<Arc<TaskContext>>,
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the brain is closed", "open it again")
}

impl Store {
    /// Opens the brain at a place, or starts one there if it is empty.
    pub fn open(place: &Place, settings: Settings) -> Result<Arc<Self>> {
        if settings.durability == Durability::Window && !matches!(place, Place::Folder(_)) {
            return Err(Error::argument(
                format!("durability \"window\" needs a local disk, which {place} is not"),
                "use durability \"commit\"",
            ));
        }
        let memory_limit = settings.memory_limit.unwrap_or_else(half_of_memory);
        let (files, log) = place.open(settings.read_only, Cache::new(memory_limit / 2)?)?;
        let state = State::from_manifest(&files, Manifest::newest(&files)?.unwrap_or_default(), &[]);
        let store = Arc::new(Self {
            files,
            settings,
            memory_limit,
            log: RwLock::new(Some(Arc::clone(&log))),
            state: RwLock::new(state),
            following: Mutex::new(()),
            turn: Mutex::new(()),
            writer: 0.into(),
            upkeep: Upkeep::default(),
            context: OnceLock::new(),
        });
        store.follow(&*log, true)?;
        if store.state.read().position == 0 {
            store.announce(Notice::Create { brain: uuid::Uuid::now_v7().to_string() })?;
        }
        Ok(store)
    }

    pub(crate) fn log(&self) -> Result<Arc<dyn Log>> {
        self.log.read().clone().ok_or_else(closed)
    }

    fn replay(&self, log: &dyn Log, state: &RwLock<State>, exact: bool) -> Result<Option<String>> {
        let from = state.read().position;
        let missing = log.read(from, exact, &mut |_, bytes, file| {
            let record = Record::decode(bytes).map_err(|cause| Error::damage(file, cause))?;
            state.write().apply(&self.files, record).map_err(|cause| Error::damage(file, cause))
        })?;
        Ok(missing.or_else(|| (!state.read().is_whole()).then(|| crate::log::FOLDER.into())))
    }

    /// Reads what others have appended.
    fn follow(&self, log: &dyn Log, exact: bool) -> Result<()> {
        let _following = self.following.lock();
        let Some(mut missing) = self.replay(log, &self.state, exact)? else { return Ok(()) };
        // The log was cut behind a newer manifest. Readers keep the old state until the new is whole.
        let mut tried = None;
        loop {
            let manifest = Manifest::newest(&self.files)?.unwrap_or_default();
            if tried.replace(manifest.position) == Some(manifest.position) {
                return Err(Error::damage(&missing, "committed records are missing"));
            }
            let fresh =
                RwLock::new(State::from_manifest(&self.files, manifest, &self.state.read().shelf.layers));
            match self.replay(log, &fresh, true)? {
                Some(file) => missing = file,
                None if fresh.read().position < self.state.read().position => {}
                None => {
                    *self.state.write() = fresh.into_inner();
                    return Ok(());
                }
            }
        }
    }

    /// Looks at the state once it holds every acknowledged commit.
    #[inline]
    fn current<T>(&self, look: impl FnOnce(&State) -> T) -> Result<T> {
        {
            let state = self.state.read();
            if !self.log.read().as_ref().ok_or_else(closed)?.may_be_past(state.position) {
                return Ok(look(&state));
            }
        }
        self.follow(&*self.log()?, false)?;
        Ok(look(&self.state.read()))
    }

    pub fn generation(&self) -> Result<Generation> {
        self.current(|state| state.generation)
    }

    /// Looks at the counts of the newest generation.
    pub fn counts<T>(&self, look: impl FnOnce(Generation, &Ledger) -> T) -> Result<T> {
        self.current(|state| look(state.generation, &state.counts))
    }

    /// Answers a question as of a generation, or of the newest. If a file that it needs has been
    /// replaced and swept meanwhile, it starts over on the files that took its place.
    #[inline]
    pub fn read<T>(
        &self,
        generation: Option<Generation>,
        mut question: impl FnMut(&Snapshot) -> Result<T>,
    ) -> Result<T> {
        let newest = self.current(State::snapshot)?;
        let mut snapshot = newest.at(generation.unwrap_or(Generation::MAX));
        loop {
            match question(&snapshot) {
                Err(error) if error.kind() == ErrorKind::StoreUnreadable => {
                    let fresh = self.current(State::snapshot)?.at(snapshot.generation);
                    if Arc::ptr_eq(&fresh.shelf, &snapshot.shelf) {
                        return Err(error);
                    }
                    snapshot = fresh;
                }
                answer => return answer,
            }
        }
    }

    /// Refuses a handle that cannot write.
    pub fn check_writable(&self) -> Result<()> {
        self.log()?;
        if self.settings.read_only {
            return Err(Error::new(
                ErrorKind::ReadOnly,
                "the brain was opened read-only",
                "open it without read_only to write",
            ));
        }
        Ok(())
    }

    /// Runs `attempt` on the newest state, again and again while it gives `None`, which is what it
    /// gives when another writer took its position.
    pub(crate) fn take_turns<T>(
        &self,
        mut attempt: impl FnMut(&mut Turn<'_>) -> Result<Option<T>>,
    ) -> Result<T> {
        self.check_writable()?;
        let mut pause = Duration::from_micros(50);
        loop {
            let guard = self.turn.lock();
            let log = self.log()?;
            log.lock()?;
            let mut turn = Turn { store: self, log, _guard: guard };
            self.follow(&*turn.log, true)?;
            turn.log.publish(turn.position());
            if let Some(done) = attempt(&mut turn)? {
                return Ok(done);
            }
            drop(turn);
            std::thread::sleep(pause.mul_f64(rand::random()));
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    }

    /// Writes, as [`Turn`] describes, and sees to the upkeep that the write calls for.
    pub fn write<T>(self: &Arc<Self>, attempt: impl FnMut(&mut Turn<'_>) -> Result<Option<T>>) -> Result<T> {
        self.check_writable()?;
        self.relieve_tail()?;
        let done = self.take_turns(attempt)?;
        self.writer.store(std::process::id(), Relaxed);
        self.start_upkeep();
        Ok(done)
    }

    /// Appends a notice unless it no longer applies, and says which.
    pub(crate) fn announce(&self, notice: Notice) -> Result<bool> {
        self.take_turns(|turn| turn.announce(&notice))
    }

    pub fn flush(&self) -> Result<()> {
        self.log()?.flush()
    }

    /// Finishes the upkeep and lets go of every file. Closing again does nothing.
    pub fn close(&self) -> Result<()> {
        let Ok(log) = self.log() else { return Ok(()) };
        let flushed = log.flush();
        if self.writer.swap(0, Relaxed) == std::process::id() && flushed.is_ok() {
            // Every commit is already safe in the log, and the next writer does what is left undone.
            drop(self.finish_upkeep());
        }
        *self.log.write() = None;
        self.files.cache.clear();
        flushed.and_then(|()| log.flush())
    }

    pub fn is_closed(&self) -> bool {
        self.log.read().is_none()
    }

    pub fn is_read_only(&self) -> bool {
        self.settings.read_only
    }

    /// The id that the brain was given when it was started.
    pub fn brain_id(&self) -> String {
        self.state.read().brain.clone()
    }

    /// The files that hold the layers.
    pub fn paths(&self) -> Result<Vec<String>> {
        self.current(|state| {
            state.shelf.layers.iter().flat_map(|layer| layer.entry.paths()).map(String::from).collect()
        })
    }

    pub fn io_stats(&self) -> IoStats {
        self.files.stats()
    }

    /// The most decoded bytes that one layer should hold. Writing it takes several times that.
    pub fn layer_budget(&self) -> usize {
        (self.memory_limit / 12).clamp(16 << 20, 1 << 30)
    }

    /// What DataFusion plans run in.
    pub fn context(&self) -> Result<Arc<TaskContext>> {
        if let Some(context) = self.context.get() {
            return Ok(Arc::clone(context));
        }
        let pool = FairSpillPool::new((self.memory_limit / 2).max(64 << 20));
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(pool)).build_arc()?;
        Ok(Arc::clone(self.context.get_or_init(|| Arc::new(TaskContext::default().with_runtime(runtime)))))
    }
}

/// One attempt at a write, on the newest state. On local disk no other writer can act during it.
/// Elsewhere one may, and then the append says false and the write must be worked out again.
pub struct Turn<'a> {
    pub(crate) store: &'a Store,
    log: Arc<dyn Log>,
    _guard: MutexGuard<'a, ()>,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.log.unlock();
    }
}

impl Turn<'_> {
    pub fn snapshot(&self) -> Snapshot {
        self.store.state.read().snapshot()
    }

    /// The stamp of the newest generation.
    pub fn stamp(&self) -> Option<Stamp> {
        self.store.state.read().stamp
    }

    pub(crate) fn position(&self) -> Position {
        self.store.state.read().position
    }

    /// Appends a record that was worked out at `position`.
    pub(crate) fn append(&mut self, position: Position, record: Record, mode: Mode) -> Result<bool> {
        let bytes = record.encode()?;
        let _following = self.store.following.lock();
        if self.position() != position || !self.log.append(position, &bytes, mode)? {
            return Ok(false);
        }
        self.store.state.write().apply(&self.store.files, record).map_err(Error::internal)?;
        self.log.publish(position + 1);
        Ok(true)
    }

    /// Appends a record that rests on the state as of a generation, if that is still the newest.
    fn append_after(&mut self, generation: Generation, record: Record, mode: Mode) -> Result<bool> {
        let position = match &*self.store.state.read() {
            state
                if state.generation != generation
                    || matches!(&record, Record::Notice(notice) if !state.accepts(notice)) =>
            {
                return Ok(false);
            }
            state => state.position,
        };
        self.append(position, record, mode)
    }

    pub fn commit(&mut self, batch: Batch) -> Result<bool> {
        let mode =
            if self.store.settings.durability == Durability::Window { Mode::Window } else { Mode::Synced };
        self.append_after(batch.generation - 1, Record::Commit(batch), mode)
    }

    /// Gives whether the notice still applied, or `None` if the race for the position was lost.
    pub(crate) fn announce(&mut self, notice: &Notice) -> Result<Option<bool>> {
        let position = match &*self.store.state.read() {
            state if state.accepts(notice) => state.position,
            _ => return Ok(Some(false)),
        };
        Ok(self.append(position, Record::Notice(notice.clone()), Mode::Synced)?.then_some(true))
    }

    /// Writes a layer of a load.
    pub fn stage(&self, draft: Draft) -> Result<Staged> {
        draft.write(&self.store.files, self.position())
    }

    /// Commits the layers that were staged on top of generation `base`, after [`Turn::fold_tail`].
    pub fn commit_load(
        &mut self,
        base: Generation,
        mut staged: Vec<Staged>,
        stamp: Option<Stamp>,
        tally: Ledger,
        fields: Catalogue,
    ) -> Result<bool> {
        let begun = staged.iter().map(|layer| layer.begun).min().unwrap_or_else(|| self.position());
        let layers = staged.iter().map(|layer| layer.entry.clone()).collect();
        let outcome = self.append_after(
            base,
            Record::Notice(Notice::Load { begun, layers, stamp, tally, fields }),
            Mode::Synced,
        );
        staged.iter_mut().for_each(|layer| layer.settle(&outcome));
        if matches!(outcome, Ok(true)) {
            self.store.upkeep.request();
        }
        outcome
    }
}
