//! Writing. Every write is a transaction of one or more ops, and makes at most one generation.

mod op;
mod txn;

use brainlake_sql::{Error, ErrorKind, Generation, Map, Result, Text};
use brainlake_store::{Batch, Ledger};
pub use op::{Content, IfExists, Op};
pub(crate) use op::{check_name, settle};
pub(crate) use txn::Txn;

use crate::{Brain, View};

/// A new id: a UUIDv7, so that later ones sort later.
pub fn mint_id() -> Text {
    (&*uuid::Uuid::now_v7().hyphenated().encode_lower(&mut [0; 36])).into()
}

impl Brain {
    /// Applies ops in order and atomically, and gives a view of the result with its receipt. Ops
    /// that write nothing make no generation. `if_at_generation` must be the newest generation.
    pub fn transact(
        &self,
        ops: &[Op],
        mut meta: Option<Map>,
        if_at_generation: Option<Generation>,
    ) -> Result<View> {
        meta.as_mut().map_or(Ok(()), settle)?;
        self.store().write(|turn| {
            let (snapshot, stamp) = (turn.snapshot(), self.stamp()?);
            let newest = snapshot.generation();
            if let Some(expected) = if_at_generation.filter(|expected| *expected != newest) {
                let message = format!("the brain is at generation {newest}, and {expected} was expected");
                let error = Error::new(
                    ErrorKind::GenerationConflict,
                    message,
                    "read it again and redo the transaction",
                );
                return Err(error.with("expected", expected).with("actual", newest));
            }
            let mut txn = Txn::new(&snapshot, stamp);
            let locate = |at: usize, error: Error| {
                if ops.len() > 1 {
                    error.within(format_args!("op {at}")).with("op", at as i64)
                } else {
                    error
                }
            };
            let ids = ops
                .iter()
                .enumerate()
                .map(|(at, op)| txn.apply(op.clone()).map_err(|error| locate(at, error)))
                .collect::<Result<_>>()?;
            let mut tally = Ledger::default();
            let facts = txn.finish(&mut tally);
            let mut view = if facts.is_empty() {
                self.view(newest)
            } else if turn.commit(Batch {
                generation: newest + 1,
                stamp,
                meta: meta.clone(),
                tally,
                facts,
            })? {
                self.view(newest + 1).stamped(stamp)
            } else {
                return Ok(None);
            };
            view.receipt = Some(ids);
            Ok(Some(view))
        })
    }

    /// Applies one op, and gives the id that it is about.
    pub fn apply(&self, op: Op) -> Result<Text> {
        Ok(self.transact(&[op], None, None)?.receipt.and_then(|mut ids| ids.pop()).unwrap_or_default())
    }

    /// Adds an entity, under a minted id if none is given.
    pub fn add(&self, id: Option<&str>, content: Content) -> Result<Text> {
        self.apply(Op::Add { id: id.map(Text::from), content, if_exists: IfExists::Error })
    }

    /// Merges content into an entity.
    pub fn update(&self, id: &str, content: Content) -> Result<()> {
        self.apply(Op::Update { id: id.into(), content, if_rev: None }).map(drop)
    }

    /// Removes an entity and its relations, if it is there.
    pub fn remove(&self, id: &str) -> Result<()> {
        self.apply(Op::Remove { id: id.into(), if_rev: None }).map(drop)
    }

    /// Relates two entities, and gives the id of the relation, new or existing.
    pub fn relate(&self, from_id: &str, to_id: &str, content: Content) -> Result<Text> {
        self.apply(Op::Relate { from_id: from_id.into(), to_id: to_id.into(), content })
    }

    /// Removes a relation, if it is there.
    pub fn unrelate(&self, id: &str) -> Result<()> {
        self.apply(Op::Unrelate { id: id.into(), if_rev: None }).map(drop)
    }

    /// Merges content into a relation.
    pub fn update_relation(&self, id: &str, content: Content) -> Result<()> {
        self.apply(Op::UpdateRelation { id: id.into(), content, if_rev: None }).map(drop)
    }
}
