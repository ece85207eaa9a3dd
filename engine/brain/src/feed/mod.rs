//! The feed of commits. `scan_facts`, `changes` and `on_change` all read it through one [`Cursor`].

mod changes;
mod fact;
mod scan;
mod subscription;

use std::{collections::VecDeque, sync::Arc};

use brainlake_sql::{Arguments, Error, Generation, Inputs, RecordKind, Result, Tiers};
use brainlake_store::{Shards, Sieve, Snapshot, runtime};
pub use changes::{Changes, Control, Following};
pub use fact::{Fact, FactOp};
use fact::{Images, Large, Ops};
pub use scan::{FactBatch, FactScan, ScanFacts};
pub(crate) use subscription::Subscriptions;
pub use subscription::{Delivery, Subscription};

use crate::Reader;

/// The generations in the first stretch, which is short so that the first answer is quick.
const FIRST_LENGTH: Generation = 256;

/// What each fact is to hold.
#[derive(Clone, Debug, Default)]
pub struct FactOptions {
    /// The kinds of record whose ops it has. By default both.
    pub kinds: Option<Vec<RecordKind>>,
    /// Gives each entity its vector.
    pub include_vectors: bool,
}

impl FactOptions {
    /// Takes the arguments of the same names. A kind is `noun` or `entity`, or `verb` or `relation`.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        let kind = |name: &brainlake_sql::Text| {
            let is_named = |kind: &RecordKind| [fact::kind_name(*kind), kind.name()].contains(&&**name);
            RecordKind::ALL.into_iter().find(is_named).ok_or_else(|| {
                Error::argument(format!("kinds cannot hold {name:?}"), "give \"noun\", \"verb\" or both")
            })
        };
        Ok(Self {
            kinds: given.texts("kinds")?.map(|names| names.iter().map(kind).collect()).transpose()?,
            include_vectors: given.flag("include_vectors")?,
        })
    }
}

/// A place in the sequence of generations. It names no file, so upkeep cannot invalidate it, and a
/// failed read leaves it where it was.
struct Cursor {
    reader: Reader,
    sieve: Sieve,
    /// The columns of each kind's table, for a reader that offers tables.
    columns: [Inputs; 2],
    /// The last generation that has been read, and those of them that are still to be handed out.
    read: Generation,
    ready: VecDeque<Fact>,
    length: Generation,
}

impl Cursor {
    fn new(reader: &Reader, after: Generation, options: &FactOptions, tiers: Tiers) -> Self {
        let kinds =
            RecordKind::ALL.map(|kind| options.kinds.as_ref().is_none_or(|kinds| kinds.contains(&kind)));
        Self {
            reader: reader.twin(),
            sieve: Sieve { kinds, tiers, vectors: options.include_vectors },
            columns: Default::default(),
            read: after,
            ready: VecDeque::new(),
            length: FIRST_LENGTH,
        }
    }

    /// Reads the next stretch, unless some facts are ready or there is none up to `last`.
    fn fill(&mut self, last: Generation) -> Result<()> {
        if self.ready.is_empty() && self.read < last {
            runtime::check()?;
            (self.ready, self.length) = self.reader.read_at(Some(last), |snapshot| self.stretch(snapshot))?;
            self.read += self.ready.len() as Generation;
        }
        Ok(())
    }

    fn stretch(&self, snapshot: &Snapshot) -> Result<(VecDeque<Fact>, Generation)> {
        let (store, first) = (self.reader.store(), snapshot.check_kept(self.read + 1)?);
        let stretch = snapshot.stretch(self.read, self.length, self.sieve, store.layer_budget())?;
        let fact = |generation, ops| Fact::new(snapshot, generation, ops);
        let facts = match stretch.shards {
            Shards::Large(shards) => {
                let large = Large::new(store, snapshot, shards, self.sieve.vectors, self.columns.clone())?;
                VecDeque::from([fact(first, Ops::Large(Arc::new(large)))?])
            }
            Shards::Whole(shards) => {
                let [entities, relations] =
                    shards.map(|shard| Images::read(snapshot, &shard, self.sieve.vectors, &self.columns));
                let (images, mut starts) = (Arc::new([entities?, relations?]), [0; 2]);
                let next = |generation| {
                    let rows = [0, 1].map(|kind| {
                        let end = images[kind].end_of(generation, starts[kind]);
                        std::mem::replace(&mut starts[kind], end)..end
                    });
                    fact(generation, Ops::Held(Arc::clone(&images), rows))
                };
                (first..=stretch.through).map(next).collect::<Result<_>>()?
            }
        };
        Ok((facts, stretch.next_length))
    }
}
