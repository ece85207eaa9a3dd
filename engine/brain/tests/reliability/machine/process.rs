//! The machine's processes, their threads, and what goes wrong for them.

use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

use brainlake_store::runtime::world::{self, World};

use super::{Event, MILLISECOND, Machine, Micros, Seat, wall_time};

/// A thread that waits for others looks less and less often, down to this.
const LONGEST_PAUSE: Micros = 10_000 * MILLISECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Fault {
    /// The operation takes longer than any grace period.
    Stall,
    /// It fails, and has no effect. On disk a write may have half of one, and a sync drops what it held.
    Fail,
    /// It takes effect, and reports a failure.
    LoseReply,
    /// A request times out, and takes effect long afterwards.
    LandLate,
    /// A request takes effect and is sent again, as an HTTP client may do by itself.
    Repeat,
    /// From here on the process finds the disk full.
    FillDisk,
    /// The process dies here.
    Kill,
    /// They all do, and what was not synced is at risk.
    CutPower,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Weather {
    /// The longest that an ordinary operation takes.
    pub latency: Micros,
    pub stall: Micros,
    /// Each strikes one write in so many, and a quarter as many reads.
    pub faults: Vec<(Fault, u64)>,
    /// A fault for the operation of this number. Only a failure counts reads, since for the others a
    /// read is as good as the next write.
    pub planned: Option<(u64, Fault)>,
}

pub(crate) struct Process {
    pub number: u64,
    weather: Weather,
    /// How far its wall clock is ahead of the others' earliest.
    skew: Micros,
    operations: AtomicU64,
    /// While this is set, nothing goes wrong.
    pub sheltered: AtomicBool,
    /// Whether it has been given an error.
    pub hurt: AtomicBool,
    pub dead: AtomicBool,
    pub(super) full: AtomicBool,
}

impl Process {
    pub(crate) fn new(number: u64, weather: Weather, skew: Micros) -> Arc<Self> {
        let (operations, sheltered, hurt, dead, full) = Default::default();
        Arc::new(Self { number, weather, skew, operations, sheltered, hurt, dead, full })
    }
}

/// What happens to one operation.
pub(super) struct Fate {
    pub fault: Option<Fault>,
    /// How long it takes to arrive, and its reply to come back.
    pub delays: [Micros; 2],
}

/// A thread.
pub(crate) struct Actor {
    pub machine: Arc<Machine>,
    /// The thread that directs a run has none. Its I/O is prompt and sure.
    pub process: Option<Arc<Process>>,
    seat: Arc<Seat>,
    /// How long it has been giving way.
    waited: AtomicU64,
}

thread_local! {
    /// It has no destructor, since system calls look at it until the thread's very end.
    static CURRENT: Cell<*const Actor> = const { Cell::new(std::ptr::null()) };
}

impl Actor {
    /// It gets its first turn a moment from now.
    fn new(machine: &Arc<Machine>, process: Option<Arc<Process>>) -> Arc<Self> {
        let (seat, mut state) = (Arc::<Seat>::default(), machine.state());
        let start = state.now + state.dice.below(200);
        state.plan(start, Event::Wake(Arc::clone(&seat)));
        Arc::new(Self { machine: Arc::clone(machine), process, seat, waited: 0.into() })
    }

    /// Makes this thread the one that directs a machine.
    pub(crate) fn direct<T>(machine: &Arc<Machine>, work: impl FnOnce(&Self) -> T) -> T {
        let actor = Self::new(machine, None);
        machine.hand_over(machine.state());
        world::enter(Arc::clone(&actor) as _, || work(&actor))
    }

    /// Starts a process.
    pub(crate) fn start(machine: &Arc<Machine>, process: Arc<Process>, work: impl FnOnce() + Send + 'static) {
        let actor = Self::new(machine, Some(process));
        std::thread::spawn(move || world::enter(actor, work));
    }

    /// Waits until every other thread has ended, and every request has landed.
    pub(crate) fn outlast(&self) {
        self.machine.sleep_until(&self.seat, Micros::MAX);
    }

    /// Looks at this thread, if it belongs to a process.
    pub(super) fn with_current<T>(look: impl FnOnce(Option<(&Self, &Process)>) -> T) -> T {
        // SAFETY: the pointer is set only between `begin` and `end`, while `world::enter` holds the actor.
        let actor = unsafe { CURRENT.get().as_ref() };
        look(actor.and_then(|actor| Some((actor, actor.process.as_deref()?))))
    }

    pub(super) fn sleep_until(&self, time: Micros) {
        self.machine.sleep_until(&self.seat, time);
    }

    pub(super) fn pass(&self, length: Micros) {
        if length > 0 {
            let now = self.machine.state().now;
            self.sleep_until(now + length);
        }
    }

    pub(super) fn is_dead(&self, process: &Process) -> bool {
        process.dead.load(Relaxed) || self.machine.state().dark.is_some()
    }

    /// Decides what happens to an operation.
    pub(super) fn fate(&self, process: &Process, what: (&str, &str), writes: bool) -> Fate {
        let (weather, state) = (&process.weather, &mut *self.machine.state());
        self.waited.store(0, Relaxed);
        let mut delays = [(); 2].map(|()| state.dice.below(weather.latency / 2));
        // Most reads of a disk are over before anything else happens.
        if state.disk.is_some() && !writes && !state.dice.one_in(4) {
            delays = [0; 2];
        }
        let mut fault = None;
        if !process.sheltered.load(Relaxed) {
            let strikes = |(_, odds): &&(Fault, u64)| state.dice.one_in(odds * if writes { 1 } else { 4 });
            let is_due = |(at, fault): &(u64, Fault)| {
                (writes || *fault == Fault::Fail) && process.operations.fetch_add(1, Relaxed) == *at
            };
            let planned = weather.planned.filter(is_due).map(|(_, fault)| fault);
            fault = planned.or(weather.faults.iter().find(strikes).map(|(fault, _)| *fault));
        }
        // Lance names the files in a set at random.
        let path = what.1.split_once(".lance/").map_or(what.1, |(set, _)| set);
        state.note((process.number, what.0, path, fault));
        let Some(struck) = fault else { return Fate { fault, delays } };
        *state.faults.entry(struck).or_default() += 1;
        match struck {
            Fault::Stall | Fault::LandLate => {
                let leg = if struck == Fault::Stall { state.dice.below(2) as usize } else { 0 };
                delays[leg] += weather.stall + state.dice.below(weather.stall);
            }
            Fault::FillDisk => process.full.store(true, Relaxed),
            _ => {}
        }
        process.hurt.fetch_or(!matches!(struck, Fault::Stall | Fault::Repeat), Relaxed);
        Fate { fault, delays }
    }
}

impl World for Actor {
    fn now(&self) -> Instant {
        self.machine.origin + Duration::from_micros(self.machine.state().now)
    }

    /// It shows only even milliseconds, which leaves the odd ones to timed rows.
    fn wall_clock(&self) -> SystemTime {
        let time = self.machine.state().now + self.process.as_ref().map_or(0, |process| process.skew);
        wall_time(time - time % (2 * MILLISECOND))
    }

    fn random(&self) -> u64 {
        self.machine.state().dice.next()
    }

    fn sleep(&self, length: Duration) {
        self.pass(length.as_micros() as Micros);
    }

    fn give_way(&self) {
        let latency = self.process.as_ref().map_or(0, |process| process.weather.latency);
        let pause = 1 + self
            .machine
            .state()
            .dice
            .below(2 * latency + self.waited.load(Relaxed).min(LONGEST_PAUSE) / 2 + 10);
        self.waited.fetch_add(pause, Relaxed);
        self.pass(pause);
    }

    fn branch(&self) -> Arc<dyn World> {
        Self::new(&self.machine, self.process.clone())
    }

    fn begin(&self) {
        self.machine.await_turn(&self.seat);
        CURRENT.set(self);
    }

    fn end(&self) {
        if !std::ptr::eq(CURRENT.replace(std::ptr::null()), self) {
            self.machine.give_up("a thread could not be started");
        }
        let mut state = self.machine.state();
        state.panicked |= std::thread::panicking();
        self.machine.hand_over(state);
    }
}
