//! From many instants to their generations, reading each page of the time index at most once.

use std::sync::OnceLock;

use brainlake_sql::{Generation, Result, Stamp};

use crate::{layer::Commits, runtime, snapshot::Snapshot};

const STEP: usize = 16_384;

/// A page of the time index, or the tail.
struct Stretch {
    first: Generation,
    /// The least stamp here or on any later stretch.
    least: Stamp,
    /// The least of each stamp and those after it on the stretch, which are in order even where
    /// stamps step backwards.
    minima: OnceLock<Vec<Stamp>>,
}

fn minima(commits: &Commits, through: Generation) -> Vec<Stamp> {
    let mut minima: Vec<_> =
        commits.stamps.ints().iter().copied().take((through + 1 - commits.first) as usize).collect();
    (1..minima.len()).rev().for_each(|at| minima[at - 1] = minima[at - 1].min(minima[at]));
    minima
}

impl Snapshot {
    fn stretches(&self) -> Result<Vec<Stretch>> {
        let (stored, mut stretches) = (self.stored(), Vec::new());
        let read = |commits: &Commits, through| {
            let minima = minima(commits, through);
            minima.first().copied().map(|least| Stretch {
                first: commits.first,
                least,
                minima: minima.into(),
            })
        };
        for index in self.time_indexes().filter(|index| index.first <= stored) {
            for [(first, last), (least, _)] in index.ranges()?.filter(|range| range[0].0 <= stored) {
                stretches.extend(match last > stored {
                    true => read(&*index.page_of(first)?, stored),
                    false => Some(Stretch { first, least, minima: OnceLock::new() }),
                });
            }
        }
        if self.generation > self.shelf.tail.after {
            stretches.extend(read(&self.shelf.tail.commits(self.generation)?, self.generation));
        }
        (1..stretches.len())
            .rev()
            .for_each(|at| stretches[at - 1].least = stretches[at - 1].least.min(stretches[at].least));
        Ok(stretches)
    }

    /// The first instant that means a generation which is kept, and the stamp of the newest. There
    /// must be one.
    pub fn stamp_range(&self) -> Result<(Stamp, Stamp)> {
        let (oldest, newest) = (self.line_start(), self.stamp(self.generation)?);
        let stretches = self.stretches()?;
        let later =
            stretches.iter().find(|stretch| stretch.first >= oldest).map_or(newest, |stretch| stretch.least);
        Ok((later.min(self.stamp(oldest)?), newest))
    }

    /// What [`Snapshot::generation_at`] gives for each stamp.
    pub fn generations_at(&self, stamps: &[Stamp]) -> Result<Vec<Generation>> {
        let stretches = self.stretches()?;
        let holder =
            |stamp: Stamp| stretches[..stretches.partition_point(|stretch| stretch.least <= stamp)].last();
        if self.is_remote() {
            let firsts: hashbrown::HashSet<_> =
                stamps.iter().filter_map(|stamp| Some(holder(*stamp)?.first)).collect();
            for index in self.time_indexes() {
                let pages = index.ranges()?.enumerate().filter(|(_, range)| firsts.contains(&range[0].0));
                index.prefetch(pages.map(|(page, _)| page))?;
            }
        }
        let generation = |stamp: &Stamp| {
            let Some(stretch) = holder(*stamp) else { return Ok(0) };
            let minima = match stretch.minima.get() {
                Some(minima) => minima,
                None => {
                    let read = minima(&*self.time_page(stretch.first)?, self.generation);
                    stretch.minima.get_or_init(|| read)
                }
            };
            Ok(stretch.first + minima.partition_point(|least| least <= stamp) as Generation - 1)
        };
        let parts: Vec<_> = stamps.chunks(STEP).collect();
        Ok(runtime::map(parts.len(), |at| parts[at].iter().map(generation).collect::<Result<Vec<_>>>())?
            .concat())
    }
}
