//! How far long work has got. The [`Watcher`](super::Watcher) hears of it at each
//! [`check`](super::interrupt::check), on the thread that began the work.

use std::{
    cell::RefCell,
    marker::PhantomData,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::interrupt;

/// Work that is over sooner is never shown.
const DELAY: Duration = Duration::from_millis(500);

/// What a [`Progress`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Rows of data.
    Rows,
    /// Bytes of files.
    Bytes,
    /// Parts of the work that mean nothing to a user.
    Steps,
}

/// How far one stage of some long work has got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    /// What is being done, such as `Copying`.
    pub stage: &'static str,
    /// What the two numbers count.
    pub unit: Unit,
    /// How much is done.
    pub done: u64,
    /// How much there is, if that is known.
    pub total: Option<u64>,
}

struct Current {
    progress: Arc<Mutex<Progress>>,
    began: Instant,
    shown: bool,
}

thread_local! {
    static CURRENT: RefCell<Option<Current>> = const { RefCell::new(None) };
}

pub(super) fn show() {
    let due = CURRENT.with_borrow_mut(|current| {
        let current = current.as_mut().filter(|current| current.began.elapsed() >= DELAY)?;
        current.shown = true;
        Some(current.progress.lock().clone())
    });
    due.and_then(|progress| interrupt::ask(|watcher| watcher.show(Some(&progress))));
}

/// Long work, which is on show until this is dropped. Any thread may advance it. A task that
/// begins within another takes its place meanwhile.
pub struct Task {
    progress: Arc<Mutex<Progress>>,
    outer: Option<Current>,
    /// It must be dropped on the thread that made it.
    _unsend: PhantomData<std::sync::MutexGuard<'static, ()>>,
}

impl Task {
    pub fn begin(stage: &'static str, unit: Unit, total: Option<u64>) -> Self {
        let progress = Arc::new(Mutex::new(Progress { stage, unit, done: 0, total }));
        let began =
            CURRENT.with_borrow(|outer| outer.as_ref().map_or_else(Instant::now, |outer| outer.began));
        let outer = CURRENT.replace(Some(Current { progress: Arc::clone(&progress), began, shown: false }));
        Self { progress, outer, _unsend: PhantomData }
    }

    pub fn advance(&self, amount: u64) {
        self.progress.lock().done += amount;
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        let shown = CURRENT.take().is_some_and(|own| own.shown);
        match self.outer.take() {
            Some(outer) => CURRENT.set(Some(Current { shown: shown || outer.shown, ..outer })),
            None if shown => interrupt::ask(|watcher| watcher.show(None)).unwrap_or_default(),
            None => {}
        }
    }
}
