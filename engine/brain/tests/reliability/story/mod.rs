//! A story: clients use one brain through some episodes. After each, the power is cut, a fresh handle
//! reads what is left, and all that anybody saw is judged against the model.

mod calls;
mod client;
mod judge;

use std::{
    collections::BTreeMap,
    hash::{Hash, Hasher},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use brainlake::{
    Brain, Durability, Embedder, ErrorKind, Generation, Options, Place, Reader, Result, Settings,
};
pub(crate) use calls::Cargo;
pub(crate) use client::{Act, Life};
pub(crate) use judge::Verdict;
use judge::{Call, Entry, Judge, Promise, Record, Reply, ensure};

use crate::{
    machine::{Actor, Dice, Fault, Image, MILLISECOND, Machine, Micros, bucket::Bucket, disk::Disk},
    model::{Id, Model, Number, Question},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    Bucket,
    Disk(Durability),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Setting {
    pub storage: Storage,
    pub cargo: Cargo,
}

/// How much has happened.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Totals {
    pub calls: u64,
    pub generations: u64,
    pub faults: BTreeMap<Fault, u64>,
    /// Of every operation, its time and its outcome.
    pub fingerprint: u64,
}

impl Totals {
    pub(crate) fn add(&mut self, other: &Self) {
        (self.calls, self.generations) = (self.calls + other.calls, self.generations + other.generations);
        other.faults.iter().for_each(|(fault, count)| *self.faults.entry(*fault).or_default() += count);
        let mut both = std::hash::DefaultHasher::new();
        (self.fingerprint, other.fingerprint).hash(&mut both);
        self.fingerprint = both.finish();
    }
}

#[derive(Clone)]
pub(crate) struct Story {
    /// How to run it again.
    pub name: String,
    pub totals: Totals,
    setting: Setting,
    dice: Dice,
    now: Micros,
    image: Image,
    model: Model,
    record: Record,
}

/// What the threads of an episode share.
struct Stage {
    setting: Setting,
    machine: Arc<Machine>,
    record: Mutex<Record>,
    folder: Option<tempfile::TempDir>,
}

impl Stage {
    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    fn number(&self) -> Number {
        let mut record = self.record();
        record.numbers += 1;
        record.numbers
    }

    fn place(&self, folder: &str, process: u64) -> Place {
        let url = format!("simulated://{:p}/{process}/{folder}", self.machine);
        let bucket = || Bucket { machine: Arc::clone(&self.machine), folder: folder.into(), url };
        let on_disk = |root: &tempfile::TempDir| Place::Folder(root.path().join(folder));
        self.folder.as_ref().map_or_else(|| Place::Store(Arc::new(bucket())), on_disk)
    }

    fn open(&self, folder: &str, process: u64, life: &Life) -> Result<Brain> {
        let durability =
            if let Storage::Disk(mode) = self.setting.storage { mode } else { Durability::Commit };
        let (read_only, grace) = (life.read_only, Some(Duration::from_micros(life.grace)));
        let settings =
            Settings { read_only, grace, durability, memory_limit: Some(64 << 20), ..Settings::default() };
        Brain::open_at(
            &self.place(folder, process),
            Options { settings, embedder: Embedder::None, ..Options::default() },
        )
    }

    /// The files in the brain's folder.
    fn files(&self) -> Vec<String> {
        let state = self.machine.state();
        let all: Vec<_> =
            state.disk.as_ref().map_or_else(|| state.objects.keys().collect(), |disk| disk.files().collect());
        all.into_iter().filter_map(|path| Some(path.strip_prefix("brain/")?.into())).collect()
    }

    /// Replaces what storage holds.
    fn mount(&self, image: &Image) {
        let Some(root) = self.folder.as_ref().map(tempfile::TempDir::path) else {
            return self.machine.state().objects.clone_from(image);
        };
        std::fs::read_dir(root)
            .unwrap()
            .for_each(|entry| std::fs::remove_dir_all(entry.unwrap().path()).unwrap());
        self.machine.state().disk = Some(Disk::mount(root.to_str().unwrap().into(), image));
    }

    /// Puts questions to a reader, for the judge to check like any others.
    fn examine(&self, reader: &Reader, at: Generation, questions: &[Question]) {
        for question in questions {
            let (call, number, defined) =
                (Call::AskAt(at, *question), self.number(), self.record().is_defined);
            let outcome =
                self.setting.cargo.ask(reader, *question, defined && reader.url().ends_with("brain"));
            let outcome = outcome.map(|rows| Reply::rows(Some(at), rows));
            let (ended, time, process, read_only, hurt, dead) = (number, 0, 0, true, false, false);
            self.record().entries.push(Entry {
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
    }

    fn open_whole(&self, folder: &str) -> Result<(Brain, Generation)> {
        let brain = self.open(folder, 0, &Life { read_only: true, ..Life::default() })?;
        brain.verify().map(|inventory| (brain, inventory.generation))
    }

    /// A copy that was acknowledged must be whole. Any other must be whole or refuse to open.
    fn examine_copies(&self) -> Verdict {
        let entries = self.record().entries.clone();
        for entry in entries {
            let (Call::Copy(folder) | Call::Restore(folder)) = &entry.call else { continue };
            match (self.open_whole(folder), &entry.outcome) {
                (Ok((copy, at)), outcome) => {
                    ensure!(
                        outcome.iter().all(|reply| reply.generation == Some(at)),
                        "it is at {at}: {entry:?}"
                    );
                    self.examine(&copy, at, &[Question::Find, Question::Relations, Question::File]);
                }
                (Err(error), Err(_)) if error.kind() == ErrorKind::StoreNotFound => {}
                (Err(error), Err(_)) if error.message().contains("unsealed") => {}
                (Err(error), _) => return Err(format!("{error}, after {entry:?}")),
            }
        }
        Ok(())
    }
}

impl Story {
    pub(crate) fn new(name: String, setting: Setting, dice: Dice) -> Self {
        let (totals, image, record) = Default::default();
        Self { name, totals, setting, dice, now: 0, image, model: Model::new(), record }
    }

    pub(crate) fn storage(&self) -> Storage {
        self.setting.storage
    }

    /// Runs some clients at once, each a series of processes.
    pub(crate) fn play(&mut self, clients: Vec<Vec<Life>>) -> Verdict {
        // No real sync is made, but memory is still quicker than a disk.
        let folder = || tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let stage = Arc::new(Stage {
            setting: self.setting,
            machine: Machine::new(&self.name, self.dice.fork(), self.now),
            record: Mutex::new(self.record.clone()),
            folder: (self.setting.storage != Storage::Bucket).then(folder),
        });
        let is_prompt = |life: &Life| life.weather.faults.is_empty() && !life.vanishes;
        let is_prompt = clients.iter().flatten().all(is_prompt);
        let run = |director: &Actor| {
            stage.mount(&self.image);
            clients.into_iter().for_each(|lives| client::start(&stage, lives.into_iter()));
            director.outlast();
            let promise = self.cut_power(&stage, is_prompt);
            ensure!(!stage.machine.state().panicked, "a thread panicked");
            self.audit(&stage, promise)
        };
        let verdict = catch_unwind(AssertUnwindSafe(|| Actor::direct(&stage.machine, run)));
        verdict
            .unwrap_or_else(|_| Err("the audit panicked".into()))
            .map_err(|why| format!("{}: {why}", self.name))
    }

    fn cut_power(&mut self, stage: &Stage, is_prompt: bool) -> Promise {
        let state = stage.machine.state();
        let (cut, faults) = (state.dark.unwrap_or(state.now), state.faults.clone());
        let is_prompt = is_prompt && faults.keys().all(|fault| *fault == Fault::CutPower);
        self.totals.add(&Totals { faults, fingerprint: state.fingerprint(), ..Totals::default() });
        self.image =
            state.disk.as_ref().map_or_else(|| state.objects.clone(), |disk| disk.cut(&mut self.dice));
        self.now = state.now + 100 * MILLISECOND;
        drop(state);
        stage.mount(&self.image);
        match self.setting.storage {
            Storage::Bucket => Promise::Everything,
            Storage::Disk(Durability::Commit) => Promise::Commit,
            Storage::Disk(Durability::Window) => Promise::Window(is_prompt.then_some(cut)),
        }
    }

    /// Reads the brain as it is left. Gives its newest generation, its horizon and its tags.
    fn examine(
        &mut self,
        stage: &Stage,
    ) -> Result<(Generation, Generation, BTreeMap<brainlake::Text, Generation>)> {
        let (brain, newest) = stage.open_whole("brain")?;
        let claims = calls::roll_call(&brain)?;
        let horizon = claims.last().map_or(0, |oldest| oldest.0);
        stage.record().claims.extend(claims);
        for at in [newest, horizon + self.dice.below((newest - horizon) as u64) as Generation] {
            let questions = client::questions(self.dice.below(client::IDS) as Id);
            stage.examine(&*brain.as_of(at, false)?, at, &questions);
        }
        Ok((newest, horizon, brain.tags()?))
    }

    fn audit(&mut self, stage: &Stage, promise: Promise) -> Verdict {
        let was_opened = |entry: &Entry| matches!(entry.call, Call::Open) && entry.outcome.is_ok();
        let (is_new, calls) = (!self.record.is_started, stage.record().entries.len() as u64);
        let is_started = !is_new || stage.record().entries.iter().any(was_opened);
        let (newest, horizon, tags) = match self.examine(stage) {
            Err(error) if error.kind() == ErrorKind::StoreNotFound && !is_started => Default::default(),
            found => found.map_err(|error| format!("the brain cannot be read afterwards: {error}"))?,
        };
        stage.examine_copies()?;
        let (record, start) = (stage.record().clone(), self.model.newest());
        ensure!(horizon <= record.horizon.max(1), "nobody asked for the horizon {horizon}");
        let mut judge = Judge { record: &record, promise, start, is_new, made: BTreeMap::new() };
        judge.replay(&mut self.model, newest)?;
        record.entries.iter().try_for_each(|entry| judge.check(&self.model, entry))?;
        judge.check_tags(tags.clone(), if horizon > 1 { horizon } else { 0 })?;
        self.totals.add(&Totals { calls, generations: (newest - start) as u64, ..Totals::default() });
        self.record = Record { entries: Vec::new(), claims: Vec::new(), tags, is_started, ..record };
        Ok(())
    }
}
