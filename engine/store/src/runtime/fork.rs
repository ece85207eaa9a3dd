//! A forked child has its parent's memory and none of its other threads, so a lock that one of
//! them held stays held for ever. Whatever has a lock or a thread is therefore made anew there.

use std::{
    mem::ManuallyDrop,
    sync::{
        OnceLock,
        atomic::{
            AtomicBool, AtomicU32,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
    time::Duration,
};

use parking_lot::Mutex;

use super::interrupt::Finally;

/// How many forks lie between the first process and this one. It is cheaper than the process id.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// Held through a fork, and through work that a fork must not cut in two.
static GATE: AtomicBool = AtomicBool::new(false);

extern "C" fn close_gate() {
    while GATE.swap(true, Acquire) {
        std::thread::sleep(Duration::from_micros(100));
    }
}

extern "C" fn open_gate() {
    GATE.store(false, Release);
}

fn watch_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
        open_gate();
    }
    static WATCHED: AtomicBool = AtomicBool::new(false);
    if !WATCHED.swap(true, Relaxed) {
        // SAFETY: the handlers only touch atomics and sleep, which is allowed around a fork.
        unsafe { libc::pthread_atfork(Some(close_gate), Some(open_gate), Some(in_child)) };
    }
}

/// Fills a cell on first use, while forks wait, so that no child inherits it half made. `make` must
/// be brief, and must not come here itself.
#[inline]
pub fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        watch_forks();
        close_gate();
        let _open = Finally(|| open_gate());
        cell.get_or_init(make)
    })
}

/// What a forked child has of some locked data: all of it, unless it was being changed.
pub fn inherit<T: Clone + Default>(data: &Mutex<T>) -> Mutex<T> {
    Mutex::new(data.try_lock().map(|data| data.clone()).unwrap_or_default())
}

/// A value that each process has its own of. One that was inherited is never dropped.
pub struct PerProcess<T> {
    forks: u32,
    value: ManuallyDrop<T>,
    next: OnceLock<Box<Self>>,
}

impl<T> PerProcess<T> {
    pub fn new(value: T) -> Self {
        watch_forks();
        Self { forks: FORKS.load(Relaxed), value: ManuallyDrop::new(value), next: OnceLock::new() }
    }

    /// This process's value. The first use after a fork makes it from the inherited one, whose
    /// locks `renew` must not wait for.
    #[inline]
    pub fn get(&self, renew: impl FnOnce(&T) -> T) -> &T {
        let (mut link, forks) = (self, FORKS.load(Relaxed));
        while link.forks != forks {
            match link.next.get() {
                Some(next) => link = next,
                None => {
                    // Two threads may both make one. Neither waits, so a fork meanwhile is harmless.
                    let made = Box::new(Self::new(renew(&link.value)));
                    return &once(&link.next, || made).value;
                }
            }
        }
        &link.value
    }

    /// This process's value, if it has made one.
    pub fn own(&self) -> Option<&T> {
        let own = |link: &&Self| link.forks == FORKS.load(Relaxed);
        std::iter::successors(Some(self), |link| link.next.get().map(Box::as_ref))
            .find(own)
            .map(|link| &*link.value)
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if self.forks == FORKS.load(Relaxed) {
            // SAFETY: nothing uses the value after this, its only drop.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}

impl<T: Default> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}
