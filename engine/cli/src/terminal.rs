//! Ctrl-C and progress on stderr: the engine's watcher, for the command.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread::{self, ThreadId},
};

use brainlake::{Error, Progress, Result, Unit, Watcher};
use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;
use signal_hook::{consts::SIGINT, low_level};

/// The exit code of a command that Ctrl-C stopped.
pub(crate) const INTERRUPTED: u8 = 130;

static COMMAND_THREAD: OnceLock<ThreadId> = OnceLock::new();
static STOPS: AtomicUsize = AtomicUsize::new(0);
static LINE: Mutex<Option<ProgressLine>> = Mutex::new(None);

/// A progress bar on stderr, if that is a terminal. Dropping it clears it.
pub struct ProgressLine(ProgressBar);

impl Default for ProgressLine {
    fn default() -> Self {
        Self(ProgressBar::no_length().with_finish(ProgressFinish::AndClear))
    }
}

impl ProgressLine {
    /// How much is done, in words.
    pub fn amounts(&Progress { unit, done, total, .. }: &Progress) -> String {
        let amount = |count| match unit {
            Unit::Rows => format!("{} rows", HumanCount(count)),
            Unit::Bytes => HumanBytes(count).to_string(),
            Unit::Steps => String::new(),
        };
        match total {
            Some(total) if unit != Unit::Steps => format!("{} of {}", amount(done), amount(total)),
            _ => amount(done),
        }
    }

    /// Brings it up to date.
    pub fn draw(&self, progress: &Progress) {
        let template = match progress.total {
            Some(_) => "{prefix} {bar:30} {percent}% {msg} [{elapsed}]",
            None => "{prefix} {spinner} {msg} [{elapsed}]",
        };
        ProgressStyle::with_template(template).into_iter().for_each(|style| self.0.set_style(style));
        self.0.update(|state| {
            state.set_len(progress.total.unwrap_or(u64::MAX));
            state.set_pos(progress.done);
        });
        self.0.set_prefix(progress.stage);
        self.0.set_message(Self::amounts(progress));
    }
}

/// Watches the calls that a command makes on its own thread.
pub struct Terminal;

impl Terminal {
    /// The watcher, if this thread is running a command.
    pub fn active() -> Option<Self> {
        COMMAND_THREAD.get().filter(|id| **id == thread::current().id()).map(|_| Self)
    }

    /// Makes Ctrl-C stop this thread's call, which can then tidy up. The engine heeds two of them.
    /// A third ends the process, in case that is waiting for something else, such as a full pipe.
    pub(crate) fn install() -> Result<()> {
        COMMAND_THREAD.get_or_init(|| thread::current().id());
        brainlake::watch(Self);
        let count = || {
            if STOPS.fetch_add(1, Relaxed) >= 2 {
                low_level::exit(INTERRUPTED.into());
            }
        };
        // SAFETY: the handler only adds to an atomic and calls `_exit`, which are async-signal-safe.
        unsafe { low_level::register(SIGINT, count) }.map(drop).map_err(Error::internal)
    }

    pub(crate) fn is_stopped() -> bool {
        STOPS.load(Relaxed) > 0
    }

    /// Forgets the Ctrl-C that stopped the last call.
    pub(crate) fn resume() {
        STOPS.store(0, Relaxed);
    }
}

impl Watcher for Terminal {
    fn stops(&self) -> usize {
        Self::active().map_or(0, |_| STOPS.load(Relaxed))
    }

    fn show(&self, progress: Option<&Progress>) {
        match (Self::active(), progress) {
            (None, _) => {}
            (_, Some(progress)) => LINE.lock().get_or_insert_default().draw(progress),
            (_, None) => *LINE.lock() = None,
        }
    }
}
