//! The engine's own writes, to the system tier. They take a turn to themselves, and no rule binds them.

use brainlake_sql::{Catalogue, RecordKind, Result, Value};
use brainlake_store::{Draft, Fact, Ledger, Snapshot, Staged, Turn, Versions, columns::Column};

use super::{Op, Overlay, Request, Txn};
use crate::{Brain, Reader};

/// A commit of more records than this goes straight to layers, where it has no limit on its size.
const LOGGED: usize = 8192;

/// The vector, if any, that an op's `data` gets. The op itself is never applied.
pub(crate) struct Embedded(Request);

impl Embedded {
    pub(crate) fn new(reader: &Reader, op: Option<Op>) -> Result<Self> {
        Request::new(reader, op.into_iter().collect()).map(Self)
    }

    /// What a version that has the vector holds.
    pub(crate) fn vector(&self) -> Option<Value> {
        Some(self.0.ops.first()?.vector()?.id().to_string().into())
    }
}

impl Brain {
    /// Commits whatever `write` does to a turn's snapshot. `None` means that the race was lost.
    pub(crate) fn commit_own(
        &self,
        turn: &mut Turn<'_>,
        snapshot: &Snapshot,
        embedded: &Embedded,
        write: impl FnOnce(&mut Txn<'_>) -> Result<()>,
    ) -> Result<Option<()>> {
        let (newest, earlier) = (snapshot.generation(), Overlay::default());
        let mut txn = Txn::new(snapshot, &earlier, (newest + 1, self.stamp()?));
        write(&mut txn)?;
        let landed = match txn.written() > LOGGED && embedded.vector().is_none() {
            true => self.commit_layers(turn, txn)?,
            false => {
                embedded.0.batch(txn, false)?.map_or(Ok(true), |batch| turn.commit(newest, vec![batch]))?
            }
        };
        Ok(landed.then_some(()))
    }

    fn commit_layers(&self, turn: &mut Turn<'_>, txn: Txn<'_>) -> Result<bool> {
        let ((generation, stamp), mut tally, mut fields) = (txn.at, Ledger::default(), Catalogue::default());
        let facts = txn.finish(&mut tally);
        facts.iter().for_each(|fact| fields.observe_version(fact.kind, &fact.version));
        if !turn.fold_tail()? {
            return Ok(false);
        }
        let staged =
            self.stage_facts(turn, &facts, Some((Column::Int(vec![stamp].into()), Column::Absent(1))))?;
        turn.commit_load(generation - 1, staged, Some(stamp), None, tally, fields)
    }

    /// Writes some facts of one generation as layers. The first gets that generation's stamp and `meta`.
    pub(crate) fn stage_facts(
        &self,
        turn: &Turn<'_>,
        facts: &[Fact],
        mut commit: Option<(Column, Column)>,
    ) -> Result<Vec<Staged>> {
        let mut staged = Vec::new();
        for kind in RecordKind::ALL {
            let facts: Vec<Fact> = facts.iter().filter(|fact| fact.kind == kind).cloned().collect();
            let weight =
                facts.iter().map(|fact| fact.version.fields.size()).sum::<usize>() / facts.len().max(1);
            for part in facts.chunks((self.store().layer_budget() / (weight + 1)).max(1)) {
                let commits = commit.take().unwrap_or((Column::Absent(0), Column::Absent(0)));
                staged.push(turn.stage(Draft::of(
                    kind,
                    Versions::from_facts(part)?,
                    part[0].version.born,
                    commits,
                ))?);
            }
        }
        Ok(staged)
    }
}
