//! The generations whose working state this process's views need, whichever handle they came from.

use std::{collections::BTreeMap, sync::OnceLock};

use brainlake_sql::Generation;
use parking_lot::{Mutex, MutexGuard};

use crate::{
    runtime::{self, PerProcess},
    store::Store,
};

/// How many views there are of each brain's generations.
type Counts = BTreeMap<(String, Generation), usize>;

fn counts() -> MutexGuard<'static, Counts> {
    static COUNTS: OnceLock<PerProcess<Mutex<Counts>>> = OnceLock::new();
    runtime::once(&COUNTS, PerProcess::default).get(runtime::inherit).lock()
}

/// Keeps one generation's working state from this process's upkeep, until it is dropped.
pub struct Keeping((String, Generation));

impl Drop for Keeping {
    fn drop(&mut self) {
        let mut counts = counts();
        match counts.get_mut(&self.0) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.remove(&self.0)),
        }
    }
}

/// The generations whose working state must stay, in order. The last is the newest.
pub(crate) struct Viewed(Vec<Generation>);

impl Viewed {
    pub(crate) fn only(newest: Generation) -> Self {
        Self(vec![newest])
    }

    /// The first of them from a version's birth on. The version is spent if it had ended by then.
    pub(crate) fn next(&self, born: Generation) -> Generation {
        self.0[self.0.partition_point(|viewed| *viewed < born).min(self.0.len() - 1)]
    }
}

impl Store {
    /// Keeps the working state of a generation that has just been the newest, if there can be any.
    pub fn keep_working(&self, generation: Generation) -> Option<Keeping> {
        let state = Some(self.state.read()).filter(|state| state.shelf.working)?;
        let key = (state.brain.clone(), generation);
        *counts().entry(key.clone()).or_default() += 1;
        Some(Keeping(key))
    }

    /// What a job that works on a generation must respect. A later view is of that one or a newer.
    pub(crate) fn viewed(&self, newest: Generation) -> Viewed {
        let brain = self.brain_id();
        let views = counts();
        let views = views.range((brain.clone(), 0)..(brain, newest));
        Viewed(views.map(|((_, generation), _)| *generation).chain([newest]).collect())
    }
}
