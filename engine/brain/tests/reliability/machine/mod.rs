//! A simulated machine. The engine runs on real threads, but one at a time: each runs until it does
//! I/O or waits, and then the next that is due by a virtual clock does. So a seed decides everything.

pub(crate) mod bucket;
mod dice;
pub(crate) mod disk;
mod process;
mod syscalls;

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Condvar, Mutex, MutexGuard},
    time::{Duration, Instant, SystemTime},
};

use bytes::Bytes;
pub(crate) use dice::Dice;
pub(crate) use process::{Actor, Fault, Process, Weather};

/// Virtual time.
pub(crate) type Micros = u64;
pub(crate) const MILLISECOND: Micros = 1000;

/// A run that takes more steps is going round in circles.
const MOST_STEPS: u64 = 5_000_000;
/// In real time. A thread that keeps its turn for so long waits for a lock that another holds.
const LONGEST_TURN: Duration = Duration::from_secs(600);

pub(crate) fn wall_time(time: Micros) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000) + Duration::from_micros(time)
}

/// What storage holds, by path, with when it was written. A folder's path ends with a slash.
pub(crate) type Image = BTreeMap<String, (Bytes, Micros)>;

/// Where a thread waits for its turn.
#[derive(Default)]
struct Seat(Mutex<bool>, Condvar);

enum Event {
    Wake(Arc<Seat>),
    Happen(Box<dyn FnOnce(&mut State) + Send>),
}

pub(crate) struct State {
    pub dice: Dice,
    pub now: Micros,
    /// When the power went, if it has.
    pub dark: Option<Micros>,
    pub objects: Image,
    pub disk: Option<disk::Disk>,
    /// How many of each fault there have been.
    pub faults: BTreeMap<Fault, u64>,
    pub panicked: bool,
    /// Of everything that has happened, and when.
    pub trace: DefaultHasher,
    is_told: bool,
    queue: BTreeMap<(Micros, u64), Event>,
    steps: u64,
}

impl State {
    fn plan(&mut self, time: Micros, event: Event) {
        self.steps += 1;
        self.queue.insert((time, self.steps), event);
    }

    /// Adds to the trace, which `TRACE=1` prints.
    pub(crate) fn note(&mut self, what: impl Hash + std::fmt::Debug) {
        (self.now, &what).hash(&mut self.trace);
        if self.is_told {
            println!("{:>10} {what:?}", self.now);
        }
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        self.trace.finish()
    }
}

pub(crate) struct Machine {
    /// How to run the same again.
    name: String,
    origin: Instant,
    state: Mutex<State>,
}

impl Machine {
    pub(crate) fn new(name: &str, dice: Dice, now: Micros) -> Arc<Self> {
        let state = State {
            dice,
            now,
            dark: None,
            objects: Image::new(),
            disk: None,
            faults: BTreeMap::new(),
            panicked: false,
            trace: DefaultHasher::new(),
            is_told: std::env::var_os("TRACE").is_some(),
            queue: BTreeMap::new(),
            steps: 0,
        };
        Arc::new(Self { name: name.into(), origin: Instant::now(), state: Mutex::new(state) })
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// No thread can be unwound from outside, so this ends the process.
    fn give_up(&self, why: &str) -> ! {
        drop(std::io::Write::write_all(&mut std::io::stderr(), format!("{}: {why}\n", self.name).as_bytes()));
        std::process::exit(1)
    }

    /// Lets time pass until a thread is due, and gives it the turn.
    fn hand_over(&self, mut state: MutexGuard<'_, State>) {
        if state.steps > MOST_STEPS {
            self.give_up("the run does not end");
        }
        while let Some(((time, _), event)) = state.queue.pop_first() {
            if time != Micros::MAX {
                state.now = state.now.max(time);
            }
            match event {
                Event::Happen(happen) => happen(&mut state),
                Event::Wake(seat) => {
                    drop(state);
                    *seat.0.lock().unwrap() = true;
                    return seat.1.notify_one();
                }
            }
        }
    }

    fn await_turn(&self, seat: &Seat) {
        let (mut turn, wait) =
            seat.1.wait_timeout_while(seat.0.lock().unwrap(), LONGEST_TURN, |turn| !*turn).unwrap();
        if wait.timed_out() {
            self.give_up("a thread is stuck");
        }
        *turn = false;
    }

    fn sleep_until(&self, seat: &Arc<Seat>, time: Micros) {
        let mut state = self.state();
        if time != Micros::MAX && state.queue.first_key_value().is_none_or(|((next, _), _)| *next > time) {
            (state.now, state.steps) = (state.now.max(time), state.steps + 1);
            if state.steps <= MOST_STEPS {
                return;
            }
        }
        state.plan(time, Event::Wake(Arc::clone(seat)));
        self.hand_over(state);
        self.await_turn(seat);
    }
}
