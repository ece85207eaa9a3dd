//! A scan's matching rows as bitmaps, for an index that knows neither time nor filters.

use arrow::{array::BooleanBufferBuilder, datatypes::ToByteSlice, util::bit_iterator::BitIndexIterator};
use brainlake_sql::Result;

use super::Scan;
use crate::{
    runtime,
    snapshot::{Located, Snapshot},
};

/// Some rows of each of a snapshot's runs.
#[derive(Clone)]
pub struct Mask(Vec<Vec<u64>>);

/// Some rows of one run.
#[derive(Clone, Copy)]
pub(crate) struct Bits<'a>(&'a [u64]);

impl<'a> Bits<'a> {
    #[inline(always)]
    pub(crate) fn has(self, row: u32) -> bool {
        self.0.get(row as usize / 64).is_some_and(|word| word >> (row % 64) & 1 == 1)
    }

    /// Whether the scan found none of the run's rows.
    pub(crate) fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// 64 rows at a time, as far as the last that is in.
    pub(crate) fn words(self) -> &'a [u64] {
        self.0
    }
}

impl Mask {
    /// None of a snapshot's rows.
    pub fn empty(snapshot: &Snapshot) -> Self {
        Self(vec![Vec::new(); snapshot.shelf.layers.len() + 1])
    }

    pub fn insert(&mut self, place: Located) {
        let (words, word) = (&mut self.0[place.run()], place.row() / 64);
        words.resize(words.len().max(word + 1), 0);
        words[word] |= 1 << (place.row() % 64);
    }

    pub fn has(&self, place: Located) -> bool {
        self.run(place.run()).has(place.row() as u32)
    }

    pub fn count(&self) -> usize {
        self.0.iter().flatten().map(|word| word.count_ones() as usize).sum()
    }

    /// The rows of each run, in order.
    pub fn runs(&self) -> impl Iterator<Item = impl Iterator<Item = Located>> {
        self.0.iter().enumerate().map(|(run, words)| {
            BitIndexIterator::new(words.to_byte_slice(), 0, 64 * words.len())
                .map(move |row| Located::new(run, row))
        })
    }

    pub(crate) fn run(&self, run: usize) -> Bits<'_> {
        Bits(&self.0[run])
    }

    /// Runs `work` on the mask without one row.
    pub fn without<T>(&mut self, place: Located, work: impl FnOnce(&Self) -> T) -> T {
        let (run, word) = (place.run(), place.row() / 64);
        let before =
            self.0[run].get_mut(word).map(|bits| std::mem::replace(bits, *bits & !(1 << (place.row() % 64))));
        let result = work(self);
        before.into_iter().for_each(|bits| self.0[run][word] = bits);
        result
    }
}

impl Scan {
    pub fn mask(&self) -> Result<Mask> {
        let prepared = self.prepare(|_| Vec::new())?;
        let select = |at: usize| {
            prepared.read_ahead(at)?;
            let (id, only) = &prepared.pages[at];
            let page = prepared.runs.page(*id)?;
            let mut selection = self.span.select(&page, only.as_deref())?;
            prepared.predicate.narrow(&page, &mut selection)?;
            Ok((id.run, page.start(), selection))
        };
        let (count, mut runs) = (prepared.pages.len(), Vec::new());
        // Spans alone are settled sooner than another thread wakes.
        let pages = match self.filters.is_empty() && count <= 256 {
            true => (0..count).map(select).collect(),
            false => runtime::map(count, select),
        };
        runs.resize_with(self.snapshot.shelf.layers.len() + 1, || BooleanBufferBuilder::new(0));
        for (run, start, selection) in pages?.into_iter().filter(|page| page.2.count() > 0) {
            let bits = &mut runs[run];
            bits.append_n(start + selection.range.start - bits.len(), false);
            match &selection.mask {
                Some(mask) => bits.append_buffer(mask),
                None => bits.append_n(selection.range.len(), true),
            }
        }
        let words = |mut bits: BooleanBufferBuilder| match bits.is_empty() {
            true => Vec::new(),
            false => bits.finish().bit_chunks().iter_padded().collect(),
        };
        Ok(Mask(runs.into_iter().map(words).collect()))
    }
}
