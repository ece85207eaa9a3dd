//! Threads. Every call into the engine blocks, and the calling thread does its share of the work.

use std::{
    cell::Cell,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use brainlake_sql::{Error, Result};
use parking_lot::Mutex;

/// Plans and expressions are walked by recursion. Only the part of a stack that is used is paid for.
pub const STACK_BYTES: usize = 256 << 20;

#[derive(Default)]
struct Pools {
    process: u32,
    helpers: OnceLock<Option<rayon::ThreadPool>>,
    /// For plans, and for I/O. A plan's threads block on I/O, so they cannot also drive it.
    runtimes: [OnceLock<std::io::Result<tokio::runtime::Runtime>>; 2],
}

/// A fork inherits no threads, so a new process leaks the old pools and starts its own.
fn pools() -> &'static Pools {
    static POOLS: Mutex<Option<&'static Pools>> = Mutex::new(None);
    let process = std::process::id();
    let mut pools = POOLS.lock();
    match *pools {
        Some(current) if current.process == process => current,
        _ => pools.insert(Box::leak(Box::new(Pools { process, ..Pools::default() }))),
    }
}

pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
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
    let helpers = if ALONE.get() { 0 } else { count.min(cores()).saturating_sub(1) };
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
    pool.in_place_scope(|scope| {
        (0..helpers).for_each(|_| scope.spawn(|_| work()));
        work();
        // The helpers are within one step of the end, and waking from a sleep would take longer.
        let waiting = Instant::now();
        while results.lock().len() <= helpers && waiting.elapsed() < Duration::from_micros(200) {
            std::thread::yield_now();
        }
    });
    results.into_inner().into_iter().collect()
}

/// Maps `0..count` on all cores, in order.
pub fn map<T: Send>(count: usize, each: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let parts = fold(count, Vec::new, |done, index| each(index).map(|value| done.push((index, value))))?;
    let mut all: Vec<_> = parts.into_iter().flatten().collect();
    all.sort_by_key(|(index, _)| *index);
    Ok(all.into_iter().map(|(_, value)| value).collect())
}

/// Runs two jobs at once, for jobs that mostly wait.
pub(crate) fn join<A, B: Send>(
    first: impl FnOnce() -> Result<A>,
    second: impl FnOnce() -> Result<B> + Send,
) -> Result<(A, B)> {
    std::thread::scope(|scope| {
        let second = std::thread::Builder::new().spawn_scoped(scope, second).map_err(Error::internal)?;
        let (first, second) = (first(), second.join().map_err(|_| Error::internal("a job panicked")));
        Ok((first?, second??))
    })
}

/// Waits for a future on this thread.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    // Inside a task, tokio's budget would ask for a yield that a blocked thread cannot give.
    pollster::block_on(tokio::task::unconstrained(future))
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

/// Waits for requests that need sockets, timers or threads of their own.
pub(crate) fn block_on_io<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    block_on_in(1, future)
}
