//! A counted multiset, for the ops that cannot be subtracted.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    ops::Bound::{Excluded, Unbounded},
};

/// A value in a form that sorts as it does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(untagged)]
pub(super) enum Item {
    Word(i64),
    Bytes(Box<[u8]>),
}

impl Item {
    /// Turns a float's bits into an int that sorts as the float does, and back.
    pub(super) fn flip(bits: i64) -> i64 {
        if bits < 0 { bits ^ i64::MAX } else { bits }
    }

    pub(super) fn word(&self) -> i64 {
        if let Self::Word(word) = self { *word } else { 0 }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }
}

/// Counts may be negative while a bag stands for a change.
#[derive(Clone, Debug, Default)]
pub(super) struct Bag {
    pub counts: BTreeMap<Item, i64>,
    /// Where the last search by rank ended, and how many values lie below that. The next starts
    /// there, so it costs what has changed and not what there is.
    mark: Option<(i64, i64)>,
}

impl Bag {
    /// Gives the change in the memory that the bag takes.
    pub(super) fn add(&mut self, item: Item, count: i64) -> isize {
        if let Some((_, below)) = self.mark.as_mut().filter(|(word, _)| item.word() < *word) {
            *below += count;
        }
        let size = (2 * size_of::<(Item, i64)>() + item.bytes().len()) as isize;
        match self.counts.entry(item) {
            Entry::Vacant(entry) => {
                entry.insert(count);
                size
            }
            Entry::Occupied(entry) if *entry.get() == -count => {
                entry.remove();
                -size
            }
            Entry::Occupied(mut entry) => {
                *entry.get_mut() += count;
                0
            }
        }
    }

    /// The word that has `rank` values before it.
    pub(super) fn at_rank(&mut self, rank: i64) -> i64 {
        let (mut word, mut below) = self.mark.unwrap_or((i64::MIN, 0));
        let mut earlier = self.counts.range((Unbounded, Excluded(Item::Word(word)))).rev();
        while below > rank
            && let Some((item, count)) = earlier.next()
        {
            (word, below) = (item.word(), below - count);
        }
        for (item, count) in self.counts.range(Item::Word(word)..) {
            word = item.word();
            if below + count > rank {
                break;
            }
            below += count;
        }
        self.mark = Some((word, below));
        word
    }
}
