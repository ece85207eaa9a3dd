//! The touch index: a side table from `(id, born)` to a row of a segment.

use std::{
    hash::BuildHasher,
    ops::Range,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use arrow::array::{Array, StringArray, UInt32Array};
use brainlake_sql::{Generation, Result, Text};
use foldhash::fast::FixedState;
use hashbrown::HashTable;
use object_store::PutPayload;

use crate::{
    columns::{Column, set_rows},
    parquet::{self, FileEntry, Output, Reader, Type, Wants},
    storage::cache::Key,
};

pub(crate) const PAGE_ROWS: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub born: Generation,
    pub row: u32,
}

impl Entry {
    /// The segment's page that the row is on.
    pub(crate) fn page(self) -> usize {
        self.row as usize / super::PAGE_ROWS
    }
}

pub(crate) struct Index(pub Reader);

/// The page of an index that was last used, and its number.
pub(crate) type Held = Option<(usize, Arc<IndexPage>)>;

/// The distinct keys of one page of an index, and the rows of each.
pub(super) struct Keys {
    keys: StringArray,
    /// Where each key's rows start, and where the last one's end.
    starts: Vec<u32>,
    table: HashTable<KeySlot>,
}

pub(crate) struct IndexPage {
    keys: Keys,
    entries: Vec<Entry>,
    ends: Column,
}

/// Where a key's text and its rows lie. With both here, a look-up waits for memory once for the two.
#[derive(Clone, Copy)]
struct KeySlot {
    text: [u32; 2],
    rows: [u16; 2],
}

impl KeySlot {
    #[inline]
    fn key<'a>(&self, keys: &'a StringArray) -> &'a [u8] {
        &keys.value_data()[self.text[0] as usize..self.text[1] as usize]
    }
}

fn hash(key: &[u8]) -> u64 {
    FixedState::default().hash_one(key)
}

/// The first of `0..len` that is not `before`.
pub(super) fn partition_point(len: usize, before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low.midpoint(high);
        if before(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

impl Keys {
    /// Reads a column that [`heads`] made.
    pub(super) fn new(heads: &Column, file: &Reader) -> Result<Self> {
        let mut starts = set_rows(&heads.present(), 0);
        let Column::Text(keys) = heads.gather(&starts)? else {
            return Err(file.damage("its keys are not text"));
        };
        starts.push(heads.len() as u32);
        let mut table = HashTable::with_capacity(keys.len());
        for at in 0..keys.len() {
            let text = [at, at + 1].map(|at| keys.value_offsets()[at] as u32);
            let slot = KeySlot { text, rows: [at, at + 1].map(|at| starts[at] as u16) };
            table.insert_unique(hash(slot.key(&keys)), slot, |slot| hash(slot.key(&keys)));
        }
        Ok(Self { keys, starts, table })
    }

    pub(super) fn weight(&self) -> usize {
        self.keys.get_buffer_memory_size() + 4 * self.starts.len() + self.table.allocation_size()
    }

    #[inline]
    pub(super) fn rows(&self, key: &str) -> Range<usize> {
        let slot = self.table.find(hash(key.as_bytes()), |slot| slot.key(&self.keys) == key.as_bytes());
        slot.map_or(0..0, |slot| slot.rows[0].into()..slot.rows[1].into())
    }
}

/// One page of sorted keys. A key is written where it changes and at the top, and is null in between.
pub(super) fn heads(codes: Vec<u32>, dictionary: &Arc<StringArray>) -> Result<Column> {
    let changes =
        arrow::buffer::BooleanBuffer::collect_bool(codes.len(), |at| at == 0 || codes[at] != codes[at - 1]);
    Column::Codes(UInt32Array::new(codes.into(), Some(changes.into())), Arc::clone(dictionary)).decoded()
}

impl IndexPage {
    fn of(&self, key: &str) -> &[Entry] {
        &self.entries[self.keys.rows(key)]
    }

    /// Each id that ends a version in an earlier layer, that version's birth, and its own.
    pub(crate) fn ends(&self) -> impl Iterator<Item = (&str, Generation, Generation)> {
        let Keys { keys, starts, .. } = &self.keys;
        (0..keys.len()).filter_map(|at| {
            let first = starts[at] as usize;
            Some((keys.value(at), self.ends.int(first)?, self.entries[first].born))
        })
    }
}

impl Index {
    pub(crate) fn page(&self, page: usize) -> Result<Arc<IndexPage>> {
        self.0.files.cache.get_or(Key::Page { file: self.0.id, page }, || {
            let [keys, born, rows, ends] = self.0.read_named(page, ["key", "generation", "row", "ends"])?;
            self.0.files.counters.blocks_read.fetch_add(1, Relaxed);
            let keys = Keys::new(&keys, &self.0)?;
            let entries: Vec<_> = born
                .ints()
                .iter()
                .zip(rows.ints())
                .map(|(born, row)| Entry { born: *born, row: *row as u32 })
                .collect();
            let weight = keys.weight() + size_of_val(&*entries) + ends.weight();
            Ok((IndexPage { keys, entries, ends }, weight))
        })
    }

    fn pages_through(&self, key: &str, born: Generation) -> Result<usize> {
        Ok(self.0.directory()?.pages_through(key, born))
    }

    /// Asks ahead for the page that [`Index::newest_holding`] would read.
    pub(crate) fn want<'a>(&'a self, key: &str, generation: Generation, wants: &mut Wants<'a>) -> Result<()> {
        self.pages_through(key, generation)?
            .checked_sub(1)
            .map_or(Ok(()), |page| self.0.want_page(page, wants))
    }

    /// The key's newest entry at or before a generation. A caller who keeps the page last used is spared
    /// the search for it, if its next key lies there too.
    #[inline]
    pub(crate) fn newest_holding(
        &self,
        key: &str,
        generation: Generation,
        held: &mut Held,
    ) -> Result<Option<Entry>> {
        let fences = &self.0.directory()?.fences;
        let is_inside =
            |page: usize| &*fences[page].0 < key && fences.get(page + 1).is_none_or(|next| key < &*next.0);
        let page = match held {
            Some((page, _)) if is_inside(*page) => Some(*page),
            _ => self.pages_through(key, generation)?.checked_sub(1),
        };
        let Some(page) = page else { return Ok(None) };
        let (_, page) = match held.take() {
            Some(same) if same.0 == page => held.insert(same),
            _ => held.insert((page, self.page(page)?)),
        };
        let entries = page.of(key);
        Ok(entries[..entries.partition_point(|entry| entry.born <= generation)].last().copied())
    }

    /// Visits the key's entries born in `(after, through]`, newest first, while `visit` says to.
    pub(crate) fn visit(
        &self,
        key: &str,
        after: Generation,
        through: Generation,
        mut visit: impl FnMut(Entry) -> bool,
    ) -> Result<()> {
        let fences = &self.0.directory()?.fences;
        for page in (0..self.pages_through(key, through)?).rev() {
            let go_on = self
                .page(page)?
                .of(key)
                .iter()
                .rev()
                .skip_while(|entry| entry.born > through)
                .all(|entry| entry.born > after && visit(*entry));
            if !go_on || &*fences[page].0 != key {
                break;
            }
        }
        Ok(())
    }
}

/// Orders items by a small number, keeping their order within each.
pub(crate) fn counting_sort(
    items: &[u32],
    keys: impl Iterator<Item = u32> + Clone,
    key_count: usize,
) -> Vec<u32> {
    let mut starts = vec![0u32; key_count + 1];
    keys.clone().for_each(|key| starts[key as usize + 1] += 1);
    (1..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
    let mut sorted = vec![0; items.len()];
    for (item, key) in items.iter().zip(keys) {
        let next = &mut starts[key as usize];
        sorted[*next as usize] = *item;
        *next += 1;
    }
    sorted
}

/// The columns that an index is made from, all by the same row numbers.
pub(super) struct Source<'a> {
    pub keys: (&'a [u32], &'a Arc<StringArray>),
    pub born: &'a Column,
    pub ends: &'a Column,
    /// The row in the segment.
    pub rows: &'a [u32],
}

/// Makes an index of `items`, which are in order of birth.
pub(super) fn encode(path: String, source: &Source<'_>, items: &[u32]) -> Result<(FileEntry, PutPayload)> {
    let (codes, dictionary) = source.keys;
    let order = counting_sort(items, items.iter().map(|item| codes[*item as usize]), dictionary.len());
    let fence = |item: &u32| {
        (Text::from(dictionary.value(codes[*item as usize] as usize)), source.born.ints()[*item as usize])
    };
    let keys = |range: Range<usize>| {
        heads(order[range].iter().map(|item| codes[*item as usize]).collect(), dictionary)
    };
    let rows = |range: Range<usize>| {
        Ok(Column::Int(
            order[range].iter().map(|item| i64::from(source.rows[*item as usize])).collect::<Vec<_>>().into(),
        ))
    };
    let outputs = [
        Output::new("key", Type::Text, keys),
        Output::gather("generation", Type::Int, source.born, &order),
        Output::new("row", Type::Int, rows),
        Output::gather("ends", Type::Int, source.ends, &order),
    ];
    parquet::encode(
        path,
        &outputs,
        order.len(),
        PAGE_ROWS,
        order.iter().step_by(PAGE_ROWS).map(fence).collect(),
    )
}
