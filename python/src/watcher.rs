//! Ctrl-C and progress bars: the engine's watcher, for Python.
//!
//! Python runs signal handlers only on its main thread, so only a call made there is watched.

use std::{
    cell::{Cell, RefCell},
    ffi::{c_int, c_void},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use brainlake::Progress;
use brainlake_cli::{ProgressLine, Terminal};
use pyo3::{prelude::*, types::IntoPyDict};

use crate::python_side;

static MAIN_THREAD: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// What a signal handler has raised during the call in hand, and how many times.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
    static STOPS: Cell<usize> = const { Cell::new(0) };
    static BAR: RefCell<Option<Bar>> = const { RefCell::new(None) };
}

/// The same number as `threading.get_ident`, without the GIL.
fn this_thread() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

#[inline]
pub(crate) fn is_main_thread() -> bool {
    this_thread() == MAIN_THREAD.load(Relaxed)
}

fn on_main_thread(work: impl FnOnce(Python<'_>) -> PyResult<()>) {
    if is_main_thread() {
        Python::try_attach(|py| work(py).unwrap_or_else(hold));
    }
}

/// Keeps an exception until the call has unwound. If the call succeeds after all, Python raises it
/// next, as it would have without us.
pub(crate) fn hold(raised: PyErr) {
    extern "C" fn raise_held(_: *mut c_void) -> c_int {
        take_raised().map_or(0, |raised| Python::attach(|py| (raised.restore(py), -1).1))
    }
    RAISED.set(Some(raised));
    STOPS.set(STOPS.get() + 1);
    // SAFETY: the function takes no data, and sets an exception whenever it gives -1.
    unsafe { pyo3::ffi::Py_AddPendingCall(Some(raise_held), std::ptr::null_mut()) };
}

/// The exception that stopped the call in hand, if one did.
pub(crate) fn take_raised() -> Option<PyErr> {
    STOPS.set(0);
    RAISED.take()
}

enum Bar {
    Terminal(ProgressLine),
    Notebook(Py<PyAny>),
    Silent,
}

impl Bar {
    fn open(py: Python<'_>) -> PyResult<Self> {
        Ok(match &*python_side(py, "_progress", "audience")?.call0()?.extract::<String>()? {
            "terminal" => Self::Terminal(ProgressLine::default()),
            "notebook" => Self::Notebook(python_side(py, "_progress", "NotebookBar")?.call0()?.unbind()),
            _ => Self::Silent,
        })
    }

    fn draw(&self, py: Python<'_>, progress: &Progress) -> PyResult<()> {
        match self {
            Self::Terminal(line) => line.draw(progress),
            Self::Notebook(bar) => {
                let parts = (progress.stage, progress.done, progress.total, ProgressLine::amounts(progress));
                bar.call_method1(py, "draw", parts)?;
            }
            Self::Silent => {}
        }
        Ok(())
    }

    fn close(self, py: Python<'_>) -> PyResult<()> {
        if let Self::Notebook(bar) = self { bar.call_method0(py, "close").map(drop) } else { Ok(()) }
    }
}

/// A process has one watcher, so while it runs the command this hands over to the command's own.
struct Watcher;

impl brainlake::Watcher for Watcher {
    fn stops(&self) -> usize {
        if let Some(terminal) = Terminal::active() {
            return terminal.stops();
        }
        on_main_thread(|py| py.check_signals());
        STOPS.get()
    }

    fn show(&self, progress: Option<&Progress>) {
        if let Some(terminal) = Terminal::active() {
            return terminal.show(progress);
        }
        on_main_thread(|py| {
            // Python code would raise a held exception, which is for the call to raise.
            let held = (STOPS.get(), take_raised());
            let drawn = match progress {
                None => BAR.take().map_or(Ok(()), |bar| bar.close(py)),
                Some(progress) => BAR.take().map_or_else(|| Bar::open(py), Ok).and_then(|bar| {
                    let drawn = bar.draw(py, progress);
                    BAR.set(Some(bar));
                    drawn
                }),
            };
            if let (stops, Some(raised)) = held {
                hold(raised);
                STOPS.set(stops);
            }
            drawn
        });
    }

    fn stand_aside(&self, wait: &mut (dyn FnMut() + Send)) {
        if Python::try_attach(|py| py.detach(&mut *wait)).is_none() {
            wait();
        }
    }
}

/// The thread that forks is the child's main one.
#[pyfunction]
fn become_main_thread() {
    MAIN_THREAD.store(this_thread(), Relaxed);
    crate::gil::after_fork();
}

pub(crate) fn install(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    MAIN_THREAD
        .store(py.import("threading")?.call_method0("main_thread")?.getattr("ident")?.extract()?, Relaxed);
    let hooks = [("after_in_child", wrap_pyfunction!(become_main_thread, module)?)].into_py_dict(py)?;
    py.import("os")?.call_method("register_at_fork", (), Some(&hooks))?;
    brainlake::watch(Watcher);
    Ok(())
}
