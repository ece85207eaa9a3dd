//! Letting go of the GIL, in a way that a daemon thread survives the interpreter's exit.
//!
//! Before 3.14, Python ends a thread that asks for the GIL during finalization by unwinding it, which
//! aborts the process if Rust is on its stack. So once the exit has begun, such threads do not ask.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread::sleep,
    time::{Duration, Instant},
};

use pyo3::prelude::*;

use crate::watcher;

/// How long threads are held for a finalization that has not begun. A later `atexit` hook may be
/// waiting for one of them.
const PATIENCE: Duration = Duration::from_secs(1);

static EXIT: OnceLock<Instant> = OnceLock::new();
/// How many threads are on their way back to the GIL.
static RETURNING: AtomicUsize = AtomicUsize::new(0);

pub(crate) trait Release {
    /// Runs `work` without the GIL.
    fn released<T: Send>(self, work: impl FnOnce() -> T + Send) -> T;
}

impl Release for Python<'_> {
    #[inline]
    fn released<T: Send>(self, work: impl FnOnce() -> T + Send) -> T {
        let may_be_daemon = !watcher::is_main_thread();
        let answer = self.detach(|| {
            let answer = work();
            if may_be_daemon {
                begin_return();
            }
            answer
        });
        if may_be_daemon {
            RETURNING.fetch_sub(1, SeqCst);
        }
        answer
    }
}

fn begin_return() {
    loop {
        RETURNING.fetch_add(1, SeqCst);
        // SAFETY: it may be called at any time, without the GIL.
        let is_finalizing = || unsafe { pyo3::ffi::Py_IsInitialized() } == 0;
        if EXIT.get().is_none_or(|exit| exit.elapsed() > PATIENCE && !is_finalizing()) {
            return;
        }
        RETURNING.fetch_sub(1, SeqCst);
        sleep(PATIENCE / 20);
    }
}

/// Lets through the threads that are asking for the GIL already.
#[pyfunction]
fn begin_exit(py: Python<'_>) {
    let exit = EXIT.get_or_init(Instant::now);
    py.detach(|| {
        while RETURNING.fetch_add(0, SeqCst) > 0 && exit.elapsed() < PATIENCE {
            sleep(Duration::from_micros(100));
        }
    });
}

/// A forked child has none of its parent's other threads.
pub(crate) fn after_fork() {
    RETURNING.store(0, SeqCst);
}

pub(crate) fn install(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.py().import("atexit")?.call_method1("register", (wrap_pyfunction!(begin_exit, module)?,)).map(drop)
}
