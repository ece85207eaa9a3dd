//! The ends that a later layer, or the tail, gives to versions in an earlier one.
//!
//! On storage an end names `(id, born)`, because compaction moves rows. Here it is resolved to a
//! row, once, and cached.

use std::{ops::Range, sync::Arc};

use arrow::buffer::{BooleanBuffer, MutableBuffer};
use brainlake_sql::{Generation, Result};

use super::Segment;
use crate::{parquet::Wants, runtime, storage::cache::Key};

#[derive(Debug)]
pub(crate) struct Ends {
    /// Sorted.
    rows: Vec<u32>,
    until: Vec<Generation>,
    latest: Generation,
    /// The same rows as a bitmap, which reaches as far as the last of them.
    bits: BooleanBuffer,
}

impl Ends {
    pub(crate) fn new(mut ends: Vec<(u32, Generation)>) -> Self {
        ends.sort_by_key(|end| end.0);
        let (rows, until): (Vec<u32>, Vec<Generation>) = ends.into_iter().unzip();
        // A few ends in a large segment are quicker to apply one by one.
        let len = rows
            .last()
            .map(|last| (*last as usize + 1).next_multiple_of(super::PAGE_ROWS))
            .filter(|len| *len < rows.len() * 512)
            .unwrap_or(0);
        let mut bits = MutableBuffer::new_null(len);
        rows.iter()
            .take_while(|_| len > 0)
            .for_each(|row| arrow::util::bit_util::set_bit(&mut bits, *row as usize));
        Self {
            latest: until.iter().copied().max().unwrap_or(0),
            rows,
            until,
            bits: BooleanBuffer::new(bits.into(), 0, len),
        }
    }

    /// Only those up to a generation.
    pub(crate) fn through(self: Arc<Self>, cap: Generation) -> Arc<Self> {
        if self.latest <= cap {
            return self;
        }
        let ends = self.rows.iter().copied().zip(self.until.iter().copied());
        Arc::new(Self::new(ends.filter(|(_, until)| *until <= cap).collect()))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The end of one row.
    #[inline]
    pub(crate) fn of(&self, row: u32) -> Option<Generation> {
        if (row as usize) < self.bits.len() && !self.bits.value(row as usize) {
            return None;
        }
        self.rows.binary_search(&row).ok().map(|at| self.until[at])
    }

    /// The ends of the rows in a range.
    pub(crate) fn within(&self, range: Range<usize>) -> impl ExactSizeIterator<Item = (usize, Generation)> {
        let [start, end] =
            [range.start, range.end].map(|bound| self.rows.partition_point(|row| (*row as usize) < bound));
        self.rows[start..end].iter().map(|row| *row as usize).zip(self.until[start..end].iter().copied())
    }

    /// Which rows in a range have ended by a generation, if any may have.
    pub(crate) fn ended(&self, range: Range<usize>, by: Generation) -> Option<BooleanBuffer> {
        let ends = self.within(range.clone());
        if ends.len() == 0 {
            return None;
        }
        if self.latest <= by && range.end <= self.bits.len() {
            return Some(self.bits.slice(range.start, range.len()));
        }
        let mut words = vec![0u64; range.len().div_ceil(64)];
        ends.for_each(|(row, until)| {
            words[(row - range.start) / 64] |= u64::from(until <= by) << ((row - range.start) % 64)
        });
        Some(BooleanBuffer::new(words.into(), 0, range.len()))
    }
}

impl Segment {
    /// The row of one version of an id, if this segment has it.
    pub(crate) fn row_of(&self, id: &str, born: Generation) -> Result<Option<u32>> {
        if born > self.entry.born.1 {
            return Ok(None);
        }
        Ok(self.find(id, born)?.filter(|entry| entry.born == born).map(|entry| entry.row))
    }

    pub(crate) fn want_row_of<'a>(&'a self, id: &str, born: Generation, wants: &mut Wants<'a>) -> Result<()> {
        if born <= self.entry.born.1 && self.may_hold(id, born) {
            self.touch.want(id, born, wants)
        } else {
            Ok(())
        }
    }

    fn may_be_ended_by(&self, later: &Self) -> bool {
        let (ours, theirs) = (&self.entry, &later.entry);
        let ids_overlap = ours.id_range.0 <= theirs.id_range.1 && theirs.id_range.0 <= ours.id_range.1;
        theirs.ends.is_some_and(|(first, last)| ours.born.0 <= last && first <= ours.born.1) && ids_overlap
    }

    pub(crate) fn has_unresolved_ends(&self, later: &Self) -> bool {
        self.may_be_ended_by(later) && !self.file.files.cache.has(Key::Ends { of: self.id(), by: later.id() })
    }

    /// The pages of a later segment's touch index that may end rows of this one.
    pub(crate) fn ending_pages(&self, later: &Self) -> Result<Vec<usize>> {
        let (directory, (least, greatest)) = (later.touch.0.directory()?, &self.entry.id_range);
        let (pages, fences) =
            (directory.column("ends").map_or(&[][..], |column| directory.pages(column)), &directory.fences);
        let has_ids = |page: usize| {
            fences[page].0 <= *greatest && fences.get(page + 1).is_none_or(|next| next.0 >= *least)
        };
        Ok((0..pages.len())
            .filter(|page| {
                pages[*page].max >= self.entry.born.0
                    && pages[*page].min <= self.entry.born.1
                    && has_ids(*page)
            })
            .collect())
    }

    /// The ends that a later segment gives to rows of this one.
    pub(crate) fn ended_by(&self, later: &Self) -> Result<Option<Arc<Ends>>> {
        let resolve = || {
            let pages = self.ending_pages(later)?;
            let found = runtime::fold(pages.len(), Vec::new, |found, at| {
                for (id, born, until) in later.touch.page(pages[at])?.ends() {
                    found.extend(self.row_of(id, born)?.map(|row| (row, until)));
                }
                Ok(())
            })?;
            let ends = Ends::new(found.concat());
            let weight = ends.rows.len() * 12 + ends.bits.len() / 8;
            Ok((ends, weight))
        };
        self.may_be_ended_by(later)
            .then(|| self.file.files.cache.get_or(Key::Ends { of: self.id(), by: later.id() }, resolve))
            .transpose()
    }
}
