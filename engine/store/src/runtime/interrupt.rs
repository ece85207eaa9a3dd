//! Stopping a call from outside, as Ctrl-C does.
//!
//! Stopping is cooperative. Loops and waits call [`check`], which asks the program's [`Watcher`] a
//! few times a second, and the refusal then unwinds like any other error. A call that never loops
//! or waits, such as a warm `get` or a commit on a free lock, never asks.

use std::{
    cell::{Cell, RefCell},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use brainlake_sql::{Error, ErrorKind, Result};
use parking_lot::{Mutex, MutexGuard};

use super::{
    progress::{self, Progress},
    world,
};

/// How often the watcher is asked, and the longest that a wait goes without a [`check`].
pub(super) const SLICE: Duration = Duration::from_millis(100);
/// How long a stopped call may spend on tidying up.
const GRACE: Duration = Duration::from_millis(400);

/// How a program follows the engine's long calls, and stops them. It is called on any thread that
/// does the work, about ten times a second.
pub trait Watcher: Send + Sync {
    /// How many times the user has asked to stop this thread's call. Once stops it, unless its
    /// commit is on the way to storage. Twice stops that too, with `CommitUnknown`.
    fn stops(&self) -> usize;

    /// Shows how far this thread's call has got or, with `None`, that there is no more to show.
    fn show(&self, _progress: Option<&Progress>) {}

    /// Runs a wait that no call asked for, as when dropping a brain closes it. A program with a
    /// lock that `stops` needs must let go of it meanwhile.
    fn stand_aside(&self, wait: &mut (dyn FnMut() + Send)) {
        wait();
    }
}

static WATCHER: OnceLock<Box<dyn Watcher>> = OnceLock::new();

/// Sets the process's watcher. Only the first one counts.
pub fn watch(watcher: impl Watcher + 'static) {
    WATCHER.get_or_init(|| Box::new(watcher));
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Ordinary,
    Committing,
    TidyingUntil(Instant),
    /// The watcher may call the engine, while this thread holds the locks of the call beneath.
    InWatcher,
}

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode::Ordinary) };
    /// When the watcher last said to go on.
    static ASKED: Cell<Option<Instant>> = const { Cell::new(None) };
    static OBEYS: RefCell<Vec<Stop>> = const { RefCell::new(Vec::new()) };
}

/// Runs a closure however its scope ends.
pub(super) struct Finally<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

fn in_mode<T>(mode: Mode, work: impl FnOnce() -> T) -> T {
    let before = MODE.replace(mode);
    let _restore = Finally(|| MODE.set(before));
    work()
}

pub(super) fn ask<T>(question: impl FnOnce(&dyn Watcher) -> T) -> Option<T> {
    WATCHER.get().map(|watcher| in_mode(Mode::InWatcher, || question(&**watcher)))
}

/// Refuses with `Interrupted` if this thread's call is to stop. It costs a look at the clock.
pub fn check() -> Result<()> {
    let borne = match MODE.get() {
        Mode::InWatcher => return Ok(()),
        Mode::TidyingUntil(end) if Instant::now() < end => return Ok(()),
        Mode::Committing => 1,
        _ => 0,
    };
    let mut stops = usize::from(OBEYS.with_borrow(|stops| stops.iter().any(Stop::is_set)));
    if ASKED.get().is_none_or(|asked| asked.elapsed() >= SLICE) {
        progress::show();
        let asked = ask(|watcher| watcher.stops()).unwrap_or(0);
        ASKED.set((asked <= borne).then(Instant::now));
        stops = stops.max(asked);
    }
    if stops <= borne {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Interrupted, "the call was interrupted", "make it again"))
}

/// The same, however lately the watcher was asked: for the last moment before long work commits.
pub fn check_now() -> Result<()> {
    ASKED.set(None);
    check()
}

/// Runs an append to the log, whose outcome the caller must learn.
pub(crate) fn committing<T>(append: impl FnOnce() -> Result<T>) -> Result<T> {
    in_mode(Mode::Committing, append).map_err(|error| match error.kind() {
        ErrorKind::Interrupted => Error::new(
            ErrorKind::CommitUnknown,
            "the call was interrupted twice, so the commit may or may not be stored",
            "read the brain to see whether the write is there",
        ),
        _ => error,
    })
}

/// Runs the tidying up after a failure, which a stopped call also gets a moment for.
pub fn tidying<T>(work: impl FnOnce() -> T) -> T {
    thread_local! {
        /// All the tidying of one stopped call shares one grace.
        static BEGAN: Cell<Option<Instant>> = const { Cell::new(None) };
    }
    let began = BEGAN.get().filter(|began| began.elapsed() < 3 * GRACE).unwrap_or_else(Instant::now);
    BEGAN.set(Some(began));
    in_mode(Mode::TidyingUntil(began + GRACE), work)
}

/// Runs a wait that is no part of a call. See [`Watcher::stand_aside`].
pub fn standing_aside(mut wait: impl FnMut() + Send) {
    match WATCHER.get() {
        Some(watcher) => watcher.stand_aside(&mut wait),
        None => wait(),
    }
}

/// Waits for another caller. `attempt` may block for as long as it is given, and is run until it
/// gives something.
pub fn wait<T>(mut attempt: impl FnMut(Duration) -> Option<T>) -> Result<T> {
    let (began, world) = (Instant::now(), world::current());
    loop {
        if let Some(done) = attempt(if world.is_some() { Duration::ZERO } else { SLICE }) {
            return Ok(done);
        }
        world.iter().for_each(|world| world.give_way());
        check()?;
        if MODE.get() == Mode::InWatcher && began.elapsed() > GRACE {
            return Err(Error::new(
                ErrorKind::Interrupted,
                "a signal handler cannot wait for the call that it has interrupted",
                "raise an exception in the handler, and use the brain where that is caught",
            ));
        }
    }
}

/// Takes a lock that others hold through I/O or long work.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> Result<MutexGuard<'_, T>> {
    mutex.try_lock().map_or_else(|| wait(|slice| mutex.try_lock_for(slice)), Ok)
}

/// Carries a stop from a call's own thread to the others that work for it.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn set(&self) {
        self.0.store(true, Relaxed);
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Runs `work`, in which [`check`] refuses once this is set.
    pub fn govern<T>(&self, work: impl FnOnce() -> T) -> T {
        OBEYS.with_borrow_mut(|stops| stops.push(self.clone()));
        let _restore = Finally(|| drop(OBEYS.with_borrow_mut(Vec::pop)));
        work()
    }

    /// Sleeps until the governed threads are `done`, and passes a stop on to them. The last of them
    /// must unpark this thread.
    pub(super) fn wait_for(&self, done: impl Fn() -> bool) {
        while !done() {
            if check().is_err() {
                self.set();
            }
            world::current().map_or_else(|| std::thread::park_timeout(SLICE), |world| world.give_way());
        }
    }
}
