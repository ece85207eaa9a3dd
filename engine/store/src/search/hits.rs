//! Keeping the best of many scored rows. Ties go by id, so no order depends on where rows lie.

use brainlake_sql::{RecordKind, Result, Text};

use crate::{
    columns::slot,
    scan::Runs,
    snapshot::{Located, Snapshot},
};

#[derive(Clone, Copy, Debug)]
pub struct Hit {
    pub place: Located,
    pub score: f64,
}

/// Which hits are wanted: the best `count` of those that score at least `floor`.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub count: usize,
    pub floor: f64,
}

/// The items that may still make a cut, each with the least and the most that it can score.
pub(super) struct Finalists<T> {
    pub cut: Cut,
    pub items: Vec<(f64, f64, T)>,
    room: usize,
}

impl<T> Finalists<T> {
    pub(super) fn new(cut: Cut) -> Self {
        Self { cut, items: Vec::new(), room: cut.count.saturating_mul(2).max(64) }
    }

    #[inline(always)]
    pub(super) fn offer(&mut self, least: f64, most: f64, item: T) {
        if most >= self.cut.floor {
            self.items.push((least, most, item));
            if self.items.len() >= self.room {
                self.narrow();
            }
        }
    }

    /// Raises the floor to what `count` items are sure to score, and drops those that cannot.
    #[cold]
    pub(super) fn narrow(&mut self) {
        if let Some(last) = self.cut.count.checked_sub(1).filter(|last| *last < self.items.len()) {
            let sure = self.items.select_nth_unstable_by(last, |a, b| b.0.total_cmp(&a.0)).1.0;
            self.cut.floor = self.cut.floor.max(sure);
        }
        self.items.retain(|item| item.1 >= self.cut.floor);
        self.room = self.room.max(2 * self.items.len());
    }

    pub(super) fn absorb(&mut self, other: Self) {
        other.items.into_iter().for_each(|(least, most, item)| self.offer(least, most, item));
    }
}

impl Finalists<Located> {
    /// The hits in order, where every score is exact.
    pub(super) fn finish(mut self, snapshot: &Snapshot) -> Result<Vec<Hit>> {
        self.narrow();
        snapshot.best(
            self.items.into_iter().map(|(score, _, place)| Hit { place, score }).collect(),
            self.cut.count,
        )
    }
}

impl Snapshot {
    /// The best `count` of some hits, in order.
    pub fn best(&self, mut hits: Vec<Hit>, count: usize) -> Result<Vec<Hit>> {
        hits.sort_unstable_by(|a, b| b.score.total_cmp(&a.score));
        let ties = |at: &usize| {
            [at.wrapping_sub(1), at + 1]
                .iter()
                .any(|other| hits.get(*other).is_some_and(|other| other.score == hits[*at].score))
        };
        let tied: Vec<usize> = (0..hits.len()).filter(ties).collect();
        if !tied.is_empty() {
            let ids = self.ids(&tied.iter().map(|at| hits[*at].place).collect::<Vec<_>>())?;
            let mut named: Vec<(Hit, Text)> = tied.iter().map(|at| hits[*at]).zip(ids).collect();
            named.sort_unstable_by(|a, b| b.0.score.total_cmp(&a.0.score).then_with(|| a.1.cmp(&b.1)));
            tied.into_iter().zip(named).for_each(|(at, (hit, _))| hits[at] = hit);
        }
        hits.truncate(count);
        Ok(hits)
    }

    fn ids(&self, places: &[Located]) -> Result<Vec<Text>> {
        let (runs, mut ids) = (Runs::new(self, RecordKind::Entity)?, vec![Text::default(); places.len()]);
        let mut order: Vec<_> = places.iter().map(|place| runs.place(*place)).zip(0..).collect();
        order.sort_unstable_by_key(|((page, _), _)| (page.run, page.index));
        let pages: Vec<_> = order.chunk_by(|a, b| a.0.0 == b.0.0).collect();
        runs.prefetch(pages.iter().map(|rows| rows[0].0.0), |_, _| vec![slot::ID])?;
        for rows in pages {
            let page = runs.page(rows[0].0.0)?;
            page.fill(&[slot::ID])?;
            let column = page.block.column(slot::ID)?;
            rows.iter().for_each(|&((_, row), at): &(_, usize)| {
                ids[at] = column.text(row).unwrap_or_default().into()
            });
        }
        Ok(ids)
    }
}
