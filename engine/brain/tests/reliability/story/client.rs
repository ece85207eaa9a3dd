//! The processes of a story. Each opens the brain, makes its calls from one or more threads, and
//! writes down what came of them.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering::Relaxed},
};

use brainlake::{Brain, Family, Generation, Repair, Result, View};
use brainlake_store::runtime::{Job, world};

use super::{
    Stage,
    calls::{self, TOTAL},
    judge::{Call, Entry, Reply},
};
use crate::{
    machine::{Actor, Dice, Micros, Process, Weather},
    model::{Edit, Id, Question, Write},
};

/// There are few, so that writers collide.
pub(super) const IDS: u64 = 4;

/// A kind of call, whose arguments are chosen when its time comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Act {
    /// A transaction that always writes.
    Commit,
    /// One that may be refused, or have nothing to do.
    Transact,
    Relate,
    Load,
    LoadTimed,
    LoadLate,
    Revert,
    WriteFile,
    Ask,
    TakeView,
    AskView,
    Tag,
    Define,
    Flush,
    Checkpoint,
    Compact,
    Cleanup,
    GiveUpHistory,
    Repair,
    Verify,
    Persist,
    /// A persist, and a restore from it.
    Restore,
    /// A cleanup that must leave nothing but the files in use.
    Tidy,
    /// Some time passes.
    Idle,
}

/// A process.
#[derive(Clone, Debug, Default)]
pub(crate) struct Life {
    pub weather: Weather,
    pub skew: Micros,
    pub grace: Micros,
    pub read_only: bool,
    /// Whether its faults begin only once the brain is open.
    pub opens_calmly: bool,
    /// Whether it exits without closing the brain.
    pub vanishes: bool,
    pub threads: Vec<Vec<Act>>,
}

struct Client<'a> {
    stage: &'a Stage,
    process: &'a Process,
    read_only: bool,
    /// The newest generation that it has heard of.
    heard: AtomicI64,
}

/// Runs some processes one after another, beside whatever else runs.
pub(super) fn start(stage: &Arc<Stage>, mut lives: std::vec::IntoIter<Life>) {
    let Some(life) = lives.next() else { return };
    let (own, process) =
        (Arc::clone(stage), Process::new(stage.number() as u64, life.weather.clone(), life.skew));
    Actor::start(&stage.machine, Arc::clone(&process), move || {
        Client { stage: &own, process: &process, read_only: life.read_only, heard: 0.into() }.live(&life);
        if own.machine.state().dark.is_none() {
            start(&own, lives);
        }
    });
}

impl Client<'_> {
    fn is_dead(&self) -> bool {
        self.process.dead.load(Relaxed) || self.stage.machine.state().dark.is_some()
    }

    /// Makes a call, which is given its number, and writes it down.
    fn call(&self, call: Call, make: impl FnOnce(i64) -> Result<Reply>) {
        let (number, process) = (self.stage.number(), self.process.number);
        self.stage.machine.state().note((process, number, format!("{call:?}")));
        let outcome = make(number);
        self.heard.fetch_max(outcome.as_ref().map_or(0, |reply| reply.generation.unwrap_or(0)), Relaxed);
        let (dead, hurt, ended) = (self.is_dead(), self.process.hurt.load(Relaxed), self.stage.number());
        let time = {
            let mut state = self.stage.machine.state();
            state.note((process, number, format!("{:?}", outcome.as_ref().map_err(|error| error.kind()))));
            state.now
        };
        let read_only = self.read_only;
        self.stage.record().entries.push(Entry {
            call,
            number,
            ended,
            time,
            process,
            read_only,
            hurt,
            dead,
            outcome,
        });
    }

    fn chore<T>(&self, call: Call, make: impl FnOnce() -> Result<T>) {
        self.call(call, |_| make().map(|_| Reply::default()));
    }

    fn live(&self, life: &Life) {
        let mut opened = None;
        self.process.sheltered.store(life.opens_calmly, Relaxed);
        self.chore(Call::Open, || {
            self.stage.open("brain", self.process.number, life).map(|brain| opened = Some(brain))
        });
        self.process.sheltered.store(false, Relaxed);
        let Some(brain) = &opened else { return };
        let play = |acts: &[Act]| {
            let (mut dice, mut view) = (Dice(world::random()), None);
            acts.iter()
                .take_while(|_| !self.is_dead())
                .for_each(|act| self.act(brain, *act, &mut dice, &mut view));
            Ok(())
        };
        std::thread::scope(|scope| {
            let others = life.threads.iter().skip(1);
            let start = |acts: &'_ Vec<Act>| {
                let acts = acts.clone();
                Job::start(scope, std::thread::Builder::new(), move || play(&acts)).unwrap()
            };
            let jobs: Vec<_> = others.map(start).collect();
            play(&life.threads[0]).and_then(|()| jobs.into_iter().try_for_each(Job::finish)).unwrap();
        });
        self.process.dead.fetch_or(life.vanishes, Relaxed);
        self.chore(Call::Flush, || brain.close());
    }

    fn past(&self, dice: &mut Dice) -> Generation {
        let heard = self.heard.load(Relaxed);
        heard - dice.below(heard as u64 + 1).min(dice.below(8)) as Generation
    }

    /// Times that are odd, and that no other row has.
    fn timed_rows(&self, dice: &mut Dice, ids: Vec<Id>, back: u64) -> Vec<(i64, Id)> {
        let mut record = self.stage.record();
        let mut row = |id| {
            let latest = (world::stamp() - dice.below(back) as i64 - 2) | 1;
            ((0..).map(|step| latest - 2 * step).find(|stamp| record.stamps.insert(*stamp)).unwrap(), id)
        };
        let mut rows: Vec<_> = ids.into_iter().map(&mut row).collect();
        rows.sort();
        rows
    }

    fn choose_write(&self, act: Act, dice: &mut Dice) -> Option<Write> {
        let first = dice.below(IDS);
        let ids: Vec<Id> = (first..=first + dice.pick(&[0, 0, 1, 2])).map(|id| (id % IDS) as Id).collect();
        let (other, back) = (dice.below(IDS) as Id, dice.pick(&[20, 200, 2000]));
        Some(match act {
            Act::Commit => Write::Transact(ids.into_iter().map(Edit::Merge).collect()),
            Act::Transact => {
                let edit = |id| {
                    let rev = Some(1 + dice.below(4) as i64);
                    let (update, remove) = (Edit::Update(id, None), Edit::Remove(id));
                    dice.pick(&[
                        Edit::Add(id),
                        Edit::AddUnlessThere(id),
                        update,
                        Edit::Update(id, rev),
                        remove,
                        remove,
                    ])
                };
                Write::Transact(ids.into_iter().map(edit).collect())
            }
            Act::Relate => Write::Transact(vec![Edit::AddUnlessThere(other), Edit::Relate(other, ids[0])]),
            Act::Load => Write::Load(ids),
            Act::LoadTimed => Write::LoadTimed(self.timed_rows(dice, ids, 1), false),
            Act::LoadLate => Write::LoadTimed(self.timed_rows(dice, ids, back), true),
            Act::Revert => Write::Revert(self.past(dice)),
            Act::WriteFile => Write::File,
            _ => return None,
        })
    }

    fn act(&self, brain: &Brain, act: Act, dice: &mut Dice, view: &mut Option<View>) {
        let (stage, cargo) = (self.stage, self.stage.setting.cargo);
        if let Some(write) = self.choose_write(act, dice) {
            return self.call(Call::Write(write.clone()), |number| {
                cargo.write(brain, number, &write).map(Reply::at)
            });
        }
        let (id, past) = (dice.below(IDS) as Id, self.past(dice));
        let question = dice.pick(&questions(id));
        match act {
            Act::Ask => {
                let defined = stage.record().is_defined;
                self.call(Call::Ask(question), |_| {
                    Ok(Reply::rows(None, cargo.ask(brain, question, defined)?))
                });
            }
            Act::TakeView if dice.one_in(2) => {
                self.call(Call::Now, |_| Ok(Reply::at(Some(view.insert(brain.now()?).generation()))));
            }
            Act::TakeView => {
                self.chore(Call::AsOf(past), || brain.as_of(past, false).map(|taken| *view = Some(taken)))
            }
            Act::AskView => {
                let Some(view) = view else { return self.act(brain, Act::TakeView, dice, view) };
                let at = view.generation();
                self.call(Call::AskAt(at, question), |_| {
                    Ok(Reply::rows(Some(at), cargo.ask(view, question, false)?))
                });
            }
            Act::Tag => self.call(Call::Tag, |number| {
                Ok(Reply::at(Some(brain.tag(&number.to_string(), None, false)?)))
            }),
            Act::Define => self.chore(Call::Define, || {
                brain.define_aggregate(TOTAL, &calls::total()).map(|()| stage.record().is_defined = true)
            }),
            Act::Flush => self.chore(Call::Flush, || brain.flush()),
            Act::Checkpoint => self.chore(Call::Chore(act), || brain.checkpoint()),
            Act::Compact => self.chore(Call::Chore(act), || brain.compact()),
            Act::Cleanup => self.chore(Call::Chore(act), || brain.cleanup()),
            Act::Verify => self.chore(Call::Chore(act), || brain.verify()),
            Act::Repair => self.chore(Call::Chore(act), || {
                let report =
                    brain.repair_index(&Repair { rebuild: Family::DERIVED.into(), ..Repair::default() })?;
                let is_excused = self.is_dead() || self.process.hurt.load(Relaxed);
                assert!(report.unrepaired.is_empty() && (report.healthy || is_excused), "{report:?}");
                Ok(())
            }),
            Act::GiveUpHistory => self.chore(Call::GiveUp(past), || {
                // Afterwards nobody could tell who made those generations.
                let claims = calls::roll_call(brain)?;
                let mut record = stage.record();
                record.claims.extend(claims);
                record.horizon = record.horizon.max(past);
                drop(record);
                brain.compact_history(past)
            }),
            Act::Persist | Act::Restore => self.back_up(brain, act == Act::Restore),
            Act::Tidy => self.chore(Call::Chore(act), || {
                let in_use = brain.cleanup().and_then(|()| brain.files())?;
                let mut litter = stage.files();
                litter.retain(|path| !in_use.contains(path) && !path.starts_with("log/"));
                assert!(litter.len() == 1 && litter[0].starts_with("manifest/"), "a cleanup left {litter:?}");
                Ok(())
            }),
            _ => world::sleep(std::time::Duration::from_millis(dice.below(300))),
        }
    }

    fn back_up(&self, brain: &Brain, restores: bool) {
        let [snapshot, restored] = [(); 2].map(|()| format!("copy{}", self.stage.number()));
        let (place, mut sealed) = (|folder| self.stage.place(folder, self.process.number), None);
        self.call(Call::Copy(snapshot.clone()), |_| {
            sealed = Some(brain.persist_at(&place(&snapshot))?.generation);
            Ok(Reply::at(sealed))
        });
        if restores && sealed.is_some() {
            self.call(Call::Restore(restored.clone()), |_| {
                Brain::restore_at(&place(&snapshot), &place(&restored))?.close().map(|()| Reply::at(sealed))
            });
        }
    }
}

pub(super) fn questions(id: Id) -> [Question; 7] {
    use Question::{Count, File, Find, Get, History, Relations, Total};
    [Find, Get(id), Count, Relations, History(id), File, Total]
}
