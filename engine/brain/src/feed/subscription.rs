//! `on_change`: a feed with a thread of its own, which closing the brain lets finish.

use std::{
    cell::Cell,
    sync::atomic::Ordering::SeqCst,
    time::{Duration, Instant},
};

use brainlake_sql::{Error, Generation, Result};
use brainlake_store::runtime::{PerProcess, interrupt};
use parking_lot::Mutex;

use super::{Changes, Control, Fact, Following};
use crate::Brain;

/// The pause after storage has failed in a way that may pass.
const RETRY: Duration = Duration::from_millis(100);

thread_local! {
    /// Whether this thread runs callbacks. It waits for no subscription, since that may be waiting for it.
    static DELIVERS: Cell<bool> = const { Cell::new(false) };
}

/// A callback's hold on a brain. Dropping it ends nothing.
#[derive(Clone)]
pub struct Subscription {
    control: Control,
    /// A forked child has no thread for it.
    process: u32,
}

impl Subscription {
    /// The last generation that the callback was given or that was passed over.
    pub fn generation(&self) -> Generation {
        self.control.generation()
    }

    /// Whether the callback is running, or may be called again.
    pub fn is_active(&self) -> bool {
        self.process == std::process::id() && !self.control.0.done.load(SeqCst)
    }

    fn wait(&self, timeout: Option<Duration>) -> Result<()> {
        let began = Instant::now();
        interrupt::wait(|_| {
            let waits = self.is_active()
                && !DELIVERS.get()
                && timeout.is_none_or(|timeout| began.elapsed() < timeout);
            waits.then(|| std::thread::sleep(Duration::from_micros(200))).is_none().then_some(())
        })
    }

    /// Lets the callback have what is committed by now, and ends. What it has not had after `timeout` is
    /// left. Called from a callback, it ends at once.
    pub fn close(&self, timeout: Option<Duration>) -> Result<()> {
        self.control.0.finishing.store(true, SeqCst);
        let waited = self.wait(timeout);
        self.control.cancel();
        waited
    }

    /// Ends without giving any more, and waits only for a call that is under way.
    pub fn cancel(&self) -> Result<()> {
        self.control.cancel();
        self.wait(None)
    }
}

/// The commits of a subscription, for the thread that runs its callback. It waits out a failure of
/// storage that may pass. Any other error is its last item.
pub struct Delivery {
    /// None once it has ended, so that it no longer keeps the brain open.
    changes: Option<Changes>,
    control: Control,
}

impl Delivery {
    fn end(&mut self) {
        self.changes = None;
        self.control.0.done.store(true, SeqCst);
    }
}

impl Iterator for Delivery {
    type Item = Result<Fact>;

    fn next(&mut self) -> Option<Self::Item> {
        DELIVERS.set(true);
        loop {
            match self.changes.as_mut().and_then(Iterator::next) {
                Some(Ok(fact)) => return Some(Ok(fact)),
                Some(Err(error)) if error.retryable() && !self.control.0.finishing.load(SeqCst) => {
                    std::thread::sleep(RETRY)
                }
                Some(Err(error)) => {
                    self.changes = None;
                    return Some(Err(error));
                }
                None => {
                    self.end();
                    return None;
                }
            }
        }
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        self.end();
    }
}

/// A brain's subscriptions.
#[derive(Default)]
pub(crate) struct Subscriptions(PerProcess<Mutex<Vec<Subscription>>>);

impl Subscriptions {
    fn own(&self) -> &Mutex<Vec<Subscription>> {
        self.0.get(|_| Mutex::default())
    }

    /// Closes each, and cancels the rest if that is interrupted.
    pub(crate) fn close(&self) -> Result<()> {
        let all = self.own().lock().clone();
        let closed = all.iter().try_for_each(|subscription| subscription.close(None));
        all.iter().for_each(|subscription| subscription.control.cancel());
        closed
    }
}

impl Brain {
    /// The two halves of [`Brain::on_change`], for a caller that brings the thread.
    pub fn subscribe(&self, following: &Following) -> Result<(Subscription, Delivery)> {
        let since = following.since.clone().map_or_else(|| self.generation().map(Into::into), Ok)?;
        let changes = self.changes(&Following { since: Some(since), follow: true, ..following.clone() })?;
        let control = changes.control().clone();
        let subscription = Subscription { control: control.clone(), process: std::process::id() };
        let mut all = self.subscriptions.own().lock();
        all.retain(Subscription::is_active);
        all.push(subscription.clone());
        Ok((subscription, Delivery { changes: Some(changes), control }))
    }

    /// Calls `callback` on a thread of its own with each commit after `since`, by default from now on,
    /// as [`Reader::changes`](crate::Reader::changes) follows them. It may write to the brain, and
    /// delays no writer. An error that ends the feed is its last call.
    pub fn on_change(
        &self,
        following: &Following,
        callback: impl FnMut(Result<Fact>) + Send + 'static,
    ) -> Result<Subscription> {
        let (subscription, delivery) = self.subscribe(following)?;
        let thread = std::thread::Builder::new().name("brainlake-feed".into());
        thread.spawn(move || delivery.for_each(callback)).map(|_| subscription).map_err(Error::internal)
    }
}
