//! The work that keeps a brain quick to open and to read: checkpoints, compaction and sweeps.
//!
//! Writers start it themselves, on a thread that ends when nothing is due. Each job commits through
//! the log, so any number of processes may try the same one and only one succeeds.

use std::{
    collections::HashSet,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::JoinHandle,
    time::{Instant, SystemTime},
};

use brainlake_sql::{RecordKind, Result};
use parking_lot::Mutex;

use crate::{
    columns::{Block, Column, slot},
    layer::{self, Draft, Layer, Staged, Versions},
    log::{Mode, Notice, Record},
    manifest::{self, Manifest},
    runtime,
    store::{Store, Turn},
    tail::Size,
};

/// A tail this long is checkpointed in the background.
const TAIL: Size = Size { facts: 4096, bytes: 8 << 20 };
/// At this many times that, the background has fallen behind, and the writer does it.
const OVERDUE: usize = 8;
/// At this fraction of it, closing does it, so that the next open reads almost no log.
const ON_CLOSE: usize = 16;
/// The fewest layers that are worth merging.
const FAN_IN: usize = 4;

#[derive(Default)]
pub(crate) struct Upkeep {
    /// The thread, and the process that started it.
    thread: Mutex<Option<(u32, JoinHandle<()>)>>,
    /// Whether the layers have changed since the last manifest.
    requested: AtomicBool,
    swept: Mutex<Option<Instant>>,
}

impl Upkeep {
    pub(crate) fn request(&self) {
        self.requested.store(true, Relaxed);
    }

    fn wait(&self) {
        match self.thread.lock().take() {
            Some((process, thread)) if process == std::process::id() => drop(thread.join()),
            inherited => std::mem::forget(inherited),
        }
    }
}

/// The newest layers, once together they outweigh the oldest of them. Each merge at least doubles
/// that one, so the number of layers, and of times that a row is rewritten, is logarithmic.
fn due_for_merging(weights: &[usize], budget: usize) -> Option<Range<usize>> {
    let newer = |first: usize| weights[first + 1..].iter().sum::<usize>();
    let first = (0..weights.len().checked_sub(FAN_IN - 1)?)
        .find(|first| weights[*first] <= newer(*first) && weights[*first] + newer(*first) <= budget);
    first.map(|first| first..weights.len()).or_else(|| {
        // Small layers that a full one has cut off from the newest.
        let run = first_run(weights, budget / 2, FAN_IN)?;
        (run.end < weights.len() && weights[run.end] > budget / 4).then_some(run)
    })
}

/// The first stretch of at least `least` layers that fits a budget, made as long as it can be.
fn first_run(weights: &[usize], budget: usize, least: usize) -> Option<Range<usize>> {
    let reach = |first: usize| {
        weights[first..]
            .iter()
            .scan(0, |total, weight| Some(*total += weight).filter(|()| *total <= budget))
            .count()
    };
    (0..weights.len()).map(|first| first..first + reach(first)).find(|run| run.len() >= least)
}

fn merged(layers: &[Arc<Layer>]) -> Result<Draft> {
    let versions = |kind: RecordKind| -> Result<Option<Versions>> {
        let mut pages = Vec::new();
        for segment in layers.iter().filter_map(|layer| layer.segment(kind)) {
            pages.extend(runtime::map(segment.spans()?.len(), |page| segment.page_once(page))?);
        }
        if pages.is_empty() {
            return Ok(None);
        }
        let block = Block::concat(&pages)?;
        drop(pages);
        let born = block.column(slot::BORN)?.ints();
        let mut rows: Vec<u32> = (0..block.len() as u32).collect();
        rows.sort_by_key(|row| born[*row as usize]);
        Ok(Some(Versions { block, rows }))
    };
    let (mut stamps, mut meta) = (Vec::new(), Vec::new());
    for time in layers.iter().filter_map(|layer| layer.time.as_ref()) {
        for page in 0..time.ranges()?.len() {
            let page = time.page(page)?;
            stamps.push(page.stamps.clone());
            meta.push(page.meta.clone());
        }
    }
    let through = layers.last().map_or(0, |layer| layer.entry.through);
    let (entities, relations) = (versions(RecordKind::Entity)?, versions(RecordKind::Relation)?);
    Ok(Draft { entities, relations, through, stamps: Column::concat(&stamps)?, meta: Column::concat(&meta)? })
}

impl Turn<'_> {
    /// Puts the whole tail in a layer, as a load needs. False means that the race was lost.
    pub fn fold_tail(&mut self) -> Result<bool> {
        let Some((mut staged, notice)) = self.store.stage_tail()? else { return Ok(true) };
        let outcome = self.announce(&notice).map(|landed| landed == Some(true));
        staged.settle(&outcome);
        self.store.upkeep.request();
        outcome
    }
}

impl Store {
    fn tail_exceeds(&self, limit: impl Fn(usize) -> usize) -> bool {
        let Size { facts, bytes } = self.state.read().shelf.tail.size();
        facts >= limit(TAIL.facts) || bytes >= limit(TAIL.bytes)
    }

    /// Called before a write, so that a failure here refuses the write whole.
    pub(crate) fn relieve_tail(&self) -> Result<()> {
        if self.tail_exceeds(|limit| limit * OVERDUE) {
            self.upkeep.wait();
            if self.tail_exceeds(|limit| limit * OVERDUE) {
                return self.checkpoint();
            }
        }
        Ok(())
    }

    pub(crate) fn start_upkeep(self: &Arc<Self>) {
        if !self.upkeep.requested.load(Relaxed) && !self.tail_exceeds(|limit| limit) {
            return;
        }
        let (process, Some(mut thread)) = (std::process::id(), self.upkeep.thread.try_lock()) else { return };
        match thread.take() {
            Some((starter, inherited)) if starter != process => std::mem::forget(inherited),
            Some(running) if !running.1.is_finished() => return *thread = Some(running),
            _ => {}
        }
        let store = Arc::clone(self);
        // A job that fails changes nothing. It is due again at the next write, and an overdue
        // checkpoint reports its failure to the writer.
        let work = move || drop(runtime::alone(|| store.tend(|limit| limit)));
        *thread = std::thread::Builder::new()
            .name("brainlake-upkeep".into())
            .spawn(work)
            .ok()
            .map(|handle| (process, handle));
    }

    /// Does whatever is due.
    fn tend(&self, tail_limit: impl Fn(usize) -> usize) -> Result<()> {
        loop {
            if self.tail_exceeds(&tail_limit) {
                self.fold()?;
            }
            while self.merge(due_for_merging)? {}
            if !self.upkeep.requested.load(Relaxed) {
                return Ok(());
            }
            self.record()?;
        }
    }

    pub(crate) fn finish_upkeep(&self) -> Result<()> {
        self.upkeep.wait();
        self.tend(|limit| limit / ON_CLOSE)?;
        self.sweep()?;
        let log = self.log()?;
        let recorded = manifest::list(&self.files)?.first().map(|(position, _)| *position);
        // With the whole log behind a manifest, starting a new file lets every old one go.
        let fresh = self.take_turns(|turn| {
            let position = turn.position();
            let fresh = recorded == Some(position) && self.state.read().shelf.tail.first_position().is_none();
            let mode = if fresh { Mode::Fresh } else { Mode::Synced };
            Ok(turn
                .append(position, Record::Notice(Notice::Close), mode)?
                .then_some(fresh.then_some(position)))
        })?;
        fresh.map_or(Ok(()), |position| log.forget(position))
    }

    fn stage_tail(&self) -> Result<Option<(Staged, Notice)>> {
        let (begun, through, tail) = match &*self.state.read() {
            state if state.generation == state.shelf.tail.after => return Ok(None),
            state => (state.position, state.generation, Arc::clone(&state.shelf.tail)),
        };
        let staged = tail.draft(through)?.write(&self.files, begun)?;
        let notice = Notice::Checkpoint { begun, after: tail.after, layer: Box::new(staged.entry.clone()) };
        Ok(Some((staged, notice)))
    }

    fn offer(&self, mut staged: Staged, notice: Notice) -> Result<()> {
        let outcome = self.announce(notice);
        staged.settle(&outcome);
        self.upkeep.request();
        outcome.map(drop)
    }

    fn fold(&self) -> Result<()> {
        self.stage_tail()?.map_or(Ok(()), |(staged, notice)| self.offer(staged, notice))
    }

    /// Merges the layers that `choose` picks by their weights, and says whether it picked any.
    fn merge(&self, choose: impl Fn(&[usize], usize) -> Option<Range<usize>>) -> Result<bool> {
        let job = self.read(None, |snapshot| {
            let (begun, layers) = (self.state.read().position, &snapshot.shelf.layers);
            let Some(run) = choose(
                &layers.iter().map(|layer| layer.entry.weight).collect::<Vec<_>>(),
                self.layer_budget(),
            ) else {
                return Ok(None);
            };
            let staged = merged(&layers[run.clone()])?.write(&self.files, begun)?;
            let replaced = layers[run].iter().map(|layer| layer.entry.name.clone()).collect();
            let notice = Notice::Compact { begun, replaced, layer: Box::new(staged.entry.clone()) };
            Ok(Some((staged, notice)))
        })?;
        job.map_or(Ok(false), |(staged, notice)| self.offer(staged, notice).map(|()| true))
    }

    /// Writes a manifest, and deletes what no reader needs any more.
    fn record(&self) -> Result<()> {
        self.upkeep.requested.store(false, Relaxed);
        let due = self.upkeep.swept.lock().is_none_or(|swept| swept.elapsed() >= self.settings.grace / 2);
        if due {
            self.sweep()?;
        }
        // A manifest vouches for the records before it, so they must be on stable storage.
        let (manifest, log) = (self.state.read().to_manifest(), self.log()?);
        log.flush()?;
        manifest.write(&self.files)?;
        log.forget(manifest.tail)
    }

    /// Deletes the files that were already out of use a grace period ago. The fence comes first, so
    /// that no job which began before it can still commit a file that is about to go.
    fn sweep(&self) -> Result<()> {
        *self.upkeep.swept.lock() = Some(Instant::now());
        let is_old = |written: SystemTime| written.elapsed().is_ok_and(|age| age >= self.settings.grace);
        let manifests: Vec<_> =
            manifest::list(&self.files)?.into_iter().skip_while(|(_, written)| !is_old(*written)).collect();
        let Some(&(before, _)) =
            manifests.first().filter(|(position, _)| *position > self.state.read().fence)
        else {
            return Ok(());
        };
        let Some(old) = Manifest::read(&self.files, before)? else { return Ok(()) };
        self.announce(Notice::Sweep { before })?;
        let current = self.paths()?;
        let kept: HashSet<&str> = old
            .layers
            .iter()
            .flat_map(|layer| layer.paths())
            .chain(current.iter().map(String::as_str))
            .collect();
        for folder in layer::FOLDERS {
            for file in self.files.list(folder)? {
                let begun =
                    file.location.filename().and_then(|name| name.split_once('-')?.0.parse::<u64>().ok());
                if begun.is_some_and(|begun| begun < before) && !kept.contains(file.location.as_ref()) {
                    self.files.delete(file.location.as_ref())?;
                }
            }
        }
        manifests[1..].iter().try_for_each(|(position, _)| self.files.delete(&manifest::path(*position)))
    }

    fn fold_all(&self) -> Result<()> {
        self.check_writable()?;
        let through = self.generation()?;
        while self.state.read().shelf.tail.after < through {
            self.fold()?;
        }
        Ok(())
    }

    /// Folds the tail into a layer now.
    pub fn checkpoint(&self) -> Result<()> {
        self.fold_all()?;
        self.tend(|limit| limit)
    }

    /// Folds the tail, then merges layers as far as the memory limit allows.
    pub fn compact(&self) -> Result<()> {
        self.upkeep.wait();
        self.fold_all()?;
        while self.merge(|weights, budget| first_run(weights, budget, 2))? {}
        self.tend(|limit| limit)
    }
}
