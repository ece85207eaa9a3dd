//! `changes`: the commits after a point, and then those that follow.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use brainlake_sql::{Arguments, Error, ErrorKind, Generation, Result, Tiers};

use super::{Cursor, Fact, FactOptions, Wanted};
use crate::{Point, Reader};

/// The arguments of [`Reader::changes`].
#[derive(Clone, Debug, Default)]
pub struct Following {
    /// The last generation that is left out. By default 0.
    pub since: Option<Point>,
    /// Waits for new commits, instead of ending at the newest generation of the call.
    pub follow: bool,
    /// Ends after waiting so long for one.
    pub timeout: Option<Duration>,
    /// The hidden tiers whose ops it has too.
    pub tiers: Tiers,
    /// What each fact holds.
    pub options: FactOptions,
}

impl Following {
    /// Takes `follow`, `timeout` in seconds, the visibility options and those of [`FactOptions::parse`].
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        Ok(Self {
            since: None,
            follow: given.flag("follow")?,
            timeout: given.seconds("timeout")?,
            tiers: given.tiers()?,
            options: FactOptions::parse(given)?,
        })
    }
}

#[derive(Default)]
pub(super) struct Signals {
    generation: AtomicI64,
    cancelled: AtomicBool,
    /// Asks it to end at the generation that is the newest when it next looks.
    pub finishing: AtomicBool,
    /// Whether a subscription has made its last call.
    pub done: AtomicBool,
}

/// Watches and stops a feed from any thread.
#[derive(Clone, Default)]
pub struct Control(pub(super) Arc<Signals>);

impl Control {
    /// The last generation that the feed has given or passed over, which is the `since` to resume from.
    pub fn generation(&self) -> Generation {
        self.0.generation.load(SeqCst)
    }

    /// Ends the feed, even while it waits.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, SeqCst);
    }
}

/// Commits, each once and in order. After an error or a timeout it stays where it was, and can go on.
pub struct Changes {
    cursor: Cursor,
    /// The newest generation that it knows of, and whether it waits for more.
    newest: Generation,
    waits: bool,
    /// Whether the brain's closing is its end, and not a fault.
    follows: bool,
    timeout: Option<Duration>,
    control: Control,
}

impl Changes {
    /// Its position, and a way to end it.
    pub fn control(&self) -> &Control {
        &self.control
    }

    fn advance(&mut self) -> Result<Option<Fact>> {
        let (signals, began, mut has_waited) = (&*self.control.0, Instant::now(), false);
        let is_late = || self.timeout.is_some_and(|timeout| began.elapsed() >= timeout);
        while !signals.cancelled.load(SeqCst) {
            if self.waits && signals.finishing.load(SeqCst) {
                (self.newest, self.waits) = (self.cursor.reader.store().generation()?, false);
            }
            self.cursor.fill(self.newest)?;
            match self.cursor.ready.pop_front() {
                Some(fact) => {
                    signals.generation.store(fact.commit.generation, SeqCst);
                    if fact.op_count() > 0 {
                        return Ok(Some(fact));
                    }
                }
                None if !self.waits || (has_waited && is_late()) => break,
                None => {
                    let gives_up =
                        || is_late() || signals.cancelled.load(SeqCst) || signals.finishing.load(SeqCst);
                    (self.newest, has_waited) =
                        (self.cursor.reader.store().wait_past(self.newest, gives_up)?, true);
                }
            }
        }
        Ok(None)
    }
}

impl Iterator for Changes {
    type Item = Result<Fact>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.advance() {
            Err(error) if self.follows && error.kind() == ErrorKind::Closed => None,
            next => next.transpose(),
        }
    }
}

impl Reader {
    /// The commits after a point, by any process. One with no op to show, such as a latest-only write
    /// or one in a hidden tier, is passed over. A feed that follows ends when the brain is closed.
    pub fn changes(&self, following: &Following) -> Result<Changes> {
        let Following { since, follow, timeout, tiers, options } = following;
        if *follow && self.pin()?.is_some() {
            return Err(Error::argument("a View gets no new commits", "follow the brain itself"));
        }
        if timeout.is_some() && !follow {
            return Err(Error::argument("timeout applies only to a feed that follows", "pass follow=True"));
        }
        let (after, newest, wanted) = self.read_declared(|snapshot| {
            let after = since.as_ref().map_or(Ok(0), |since| since.generation_in(snapshot))?;
            snapshot.check_kept(after + 1)?;
            Ok((after, snapshot.generation(), Wanted::of(options, snapshot, None)?))
        })?;
        let control = Control(Arc::new(Signals { generation: after.into(), ..Signals::default() }));
        let cursor = Cursor::new(self, after, options, *tiers, wanted);
        Ok(Changes { cursor, newest, waits: *follow, follows: *follow, timeout: *timeout, control })
    }
}
