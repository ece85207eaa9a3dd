//! Threads. Every call into the engine blocks, and the calling thread does its share of the work.
//!
//! Every loop and wait here stops when its call is interrupted, and so do the threads that help.

#![expect(clippy::disallowed_methods, reason = "this is where the machine is asked")]

mod fork;
pub mod interrupt;
mod progress;
pub mod world;

use std::{
    cell::Cell,
    sync::{
        Arc, OnceLock,
        atomic::{
            AtomicBool, AtomicUsize,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
    task::{Context, Poll, Wake, Waker},
    thread::{self, Scope, ScopedJoinHandle, Thread},
    time::{Duration, Instant},
};

use brainlake_sql::{Error, Result};
pub use fork::{PerProcess, inherit, once};
use interrupt::Stop;
pub use interrupt::{Watcher, check, watch};
use parking_lot::Mutex;
pub use progress::{Progress, Task, Unit};

/// Plans and expressions are walked by recursion. Only the part of a stack that is used is paid for.
pub const STACK_BYTES: usize = 256 << 20;

#[derive(Default)]
struct Pools {
    helpers: OnceLock<Option<rayon::ThreadPool>>,
    /// For plans, and for I/O. A plan's threads block on I/O, so they cannot also drive it.
    runtimes: [OnceLock<std::io::Result<tokio::runtime::Runtime>>; 2],
}

fn pools() -> &'static Pools {
    static POOLS: OnceLock<PerProcess<Pools>> = OnceLock::new();
    once(&POOLS, PerProcess::default).get(|_| Pools::default())
}

pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *once(&CORES, || thread::available_parallelism().map_or(1, usize::from))
}

thread_local! {
    static ALONE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` without helpers: for background jobs, and for work that is itself one of many.
pub(crate) fn alone<T>(work: impl FnOnce() -> T) -> T {
    let before = ALONE.replace(true);
    let result = work();
    ALONE.set(before);
    result
}

/// Runs `step` for each of `0..count` on all cores, and gives the state that each thread built.
pub fn fold<S: Send>(
    count: usize,
    start: impl Fn() -> S + Sync,
    step: impl Fn(&mut S, usize) -> Result<()> + Sync,
) -> Result<Vec<S>> {
    let step = |state: &mut S, index| check().and_then(|()| step(state, index));
    // The pool's threads belong to no world.
    let helpers =
        if ALONE.get() || world::current().is_some() { 0 } else { count.min(cores()).saturating_sub(1) };
    let build = || {
        rayon::ThreadPoolBuilder::new()
            .num_threads(cores() - 1)
            .stack_size(STACK_BYTES)
            .thread_name(|_| "brainlake".into())
            .build()
            .ok()
    };
    let Some(pool) = (helpers > 0).then(|| pools().helpers.get_or_init(build).as_ref()).flatten() else {
        let mut state = start();
        return (0..count).try_for_each(|index| step(&mut state, index)).map(|()| vec![state]);
    };
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let work = || {
        let mut state = start();
        let mut indices =
            std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|index| *index < count);
        let outcome = alone(|| indices.try_for_each(|index| step(&mut state, index)));
        next.store(count, Relaxed);
        results.lock().push(outcome.map(|()| state));
    };
    let (stop, left, caller) = (Stop::default(), AtomicUsize::new(helpers), thread::current());
    pool.in_place_scope(|scope| {
        for _ in 0..helpers {
            scope.spawn(|_| {
                let _done = Leaving(&left, &caller);
                stop.govern(work);
            });
        }
        work();
        // The helpers are within one step of the end, and waking from a sleep would take longer.
        let (waiting, done) = (Instant::now(), || left.load(Acquire) == 0);
        while !done() && waiting.elapsed() < Duration::from_micros(200) {
            thread::yield_now();
        }
        stop.wait_for(done);
    });
    results.into_inner().into_iter().collect()
}

/// Counts a helper out, even if it panics, and wakes the thread that waits for it.
struct Leaving<'a>(&'a AtomicUsize, &'a Thread);

impl Drop for Leaving<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Release);
        self.1.unpark();
    }
}

/// Maps `0..count` on all cores, in order.
pub fn map<T: Send>(count: usize, each: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let parts = fold(count, Vec::new, |done, index| each(index).map(|value| done.push((index, value))))?;
    let mut all: Vec<_> = parts.into_iter().flatten().collect();
    all.sort_by_key(|(index, _)| *index);
    Ok(all.into_iter().map(|(_, value)| value).collect())
}

/// A job on a thread of its own, which stops when the call that waits for it does.
pub struct Job<'scope, T> {
    thread: Option<ScopedJoinHandle<'scope, Result<T>>>,
    stop: Stop,
    left: Arc<AtomicUsize>,
}

impl<'scope, T: Send + 'scope> Job<'scope, T> {
    pub fn start(
        scope: &'scope Scope<'scope, '_>,
        builder: thread::Builder,
        job: impl FnOnce() -> Result<T> + Send + 'scope,
    ) -> Result<Self> {
        let (stop, left, caller) = (Stop::default(), Arc::new(AtomicUsize::new(1)), thread::current());
        let (governor, count) = (stop.clone(), Arc::clone(&left));
        let run = move || {
            let _done = Leaving(&count, &caller);
            governor.govern(job)
        };
        Ok(Self {
            thread: Some(builder.spawn_scoped(scope, world::bequeath(run)).map_err(Error::internal)?),
            stop,
            left,
        })
    }

    pub fn finish(mut self) -> Result<T> {
        let thread = self.thread.take();
        drop(self);
        thread.and_then(|thread| thread.join().ok()).ok_or_else(|| Error::internal("a job panicked"))?
    }
}

/// Its scope would wait for it too, but could not be interrupted.
impl<T> Drop for Job<'_, T> {
    fn drop(&mut self) {
        self.stop.wait_for(|| self.left.load(Acquire) == 0);
    }
}

/// Runs two jobs at once, for jobs that mostly wait.
pub(crate) fn join<A, B: Send>(
    first: impl FnOnce() -> Result<A>,
    second: impl FnOnce() -> Result<B> + Send,
) -> Result<(A, B)> {
    thread::scope(|scope| {
        let second = Job::start(scope, thread::Builder::new(), second)?;
        let (first, second) = (first(), second.finish());
        Ok((first?, second?))
    })
}

/// A wait within a wait would use up the thread's one unpark, so each has a flag of its own.
struct Alarm(Thread, AtomicBool);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.1.store(true, Release);
        self.0.unpark();
    }
}

/// Waits for a future on this thread. An interruption drops it.
pub fn block_on<T, E: From<Error>>(future: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    // Inside a task, tokio's budget would ask for a yield that a blocked thread cannot give.
    let mut future = std::pin::pin!(tokio::task::unconstrained(future));
    let alarm = Arc::new(Alarm(thread::current(), false.into()));
    let waker = Waker::from(Arc::clone(&alarm));
    loop {
        if let Poll::Ready(outcome) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return outcome;
        }
        while !check().map(|()| alarm.1.swap(false, Acquire))? {
            thread::park_timeout(interrupt::SLICE);
        }
    }
}

fn block_on_in<T>(runtime: usize, future: impl Future<Output = Result<T>>) -> Result<T> {
    let build = || {
        tokio::runtime::Builder::new_multi_thread()
            .thread_stack_size([STACK_BYTES, 2 << 20][runtime])
            .thread_name(["brainlake-plan", "brainlake-io"][runtime])
            .enable_all()
            .build()
    };
    let runtime = pools().runtimes[runtime].get_or_init(build).as_ref().map_err(Error::internal)?;
    let _context = runtime.enter();
    block_on(future)
}

/// Waits for a plan, which may spawn tasks.
pub fn block_on_tasks<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    block_on_in(0, future)
}

/// Waits for requests for whole files. On a disk they get threads of their own, unless those would
/// leave this thread's world.
pub(crate) fn block_on_files<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    if world::current().is_some() { block_on(future) } else { block_on_io(future) }
}

/// Waits for requests that need sockets, timers or threads of their own.
pub fn block_on_io<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    block_on_in(1, future)
}
