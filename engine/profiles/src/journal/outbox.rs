//! The deliveries that have receivers to reach yet, and those that were given up.

use brainlake::{Content, Map, Op, Reader, Result, Select, Value, View, instants};

use super::{
    ActorContext, Delivery, NeuronId, SynapseId,
    envelope::{Envelope, original_id},
    pinned,
    registry::Registry,
};
use crate::stored::{Stored, add, as_count, as_parsed, dict, list, present};

const OUTBOX: &str = "journal_outbox";
const ABANDONED: &str = "journal_abandoned";

/// Why a row was abandoned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Its chain of causes was too long.
    Depth,
    /// It failed at its last attempt.
    Attempts,
    /// It failed when it was too old.
    Age,
}

impl Reason {
    /// `depth`, `attempts` or `age`.
    pub fn name(self) -> &'static str {
        ["depth", "attempts", "age"][self as usize]
    }

    fn read(value: &Value) -> Option<Self> {
        [Self::Depth, Self::Attempts, Self::Age]
            .into_iter()
            .find(|reason| value.as_str() == Some(reason.name()))
    }
}

/// A delivery that has not reached every receiver.
#[derive(Clone, Debug, PartialEq)]
pub struct OutboxRow {
    /// What is to be delivered.
    pub delivery: Delivery,
    /// To whom.
    pub pending: Vec<NeuronId>,
    /// 1, or one more than its cause's.
    pub depth: i64,
    /// How many passes have tried it.
    pub attempts: i64,
    /// Why it was abandoned, if it was.
    pub reason: Option<Reason>,
}

impl From<OutboxRow> for Value {
    fn from(row: OutboxRow) -> Self {
        Self::Dict(present([
            ("delivery", row.delivery.into()),
            ("pending", list(&row.pending)),
            ("depth", row.depth.into()),
            ("attempts", row.attempts.into()),
            ("reason", row.reason.map(Reason::name).into()),
        ]))
    }
}

/// A row's record, and what a pass may change in it.
pub(super) struct Row {
    pub record: Stored,
    pub pending: Vec<NeuronId>,
    pub depth: i64,
    pub attempts: i64,
    pub reason: Option<Reason>,
}

impl Row {
    /// The op that puts a delivery in the outbox.
    pub(super) fn open(delivery: &Delivery, receivers: &[NeuronId], depth: i64) -> Op {
        let content = delivery.pointer(OUTBOX).with("synapseId", delivery.synapse_id).with("depth", depth);
        let content = content.with("pending", list(receivers)).with("attempts", 0);
        add(format!("journal:outbox:{}", delivery.synapse_id), content)
    }

    fn read(record: Stored) -> Result<Self> {
        Ok(Self {
            pending: record.items("pending", as_parsed)?,
            depth: record.field("depth", as_count)?,
            attempts: record.field("attempts", as_count)?,
            reason: record.optional("reason", Reason::read)?,
            record,
        })
    }

    /// Those of some rows that are still in the outbox, in order.
    pub(super) fn current(reader: &Reader, ids: &[&str]) -> Result<Vec<Self>> {
        let records =
            reader.batch_get(ids, None)?.into_iter().filter(|record| record.type_() == Some(OUTBOX));
        records.map(|record| Self::read(Stored(record))).collect()
    }

    /// The op that stores it, if no other pass has changed it. A row with nobody pending is removed.
    pub(super) fn write(&self) -> Op {
        let (id, if_rev) = (self.record.0.id().into(), self.record.rev());
        if self.pending.is_empty() {
            return Op::Remove { id, if_rev };
        }
        let content = match self.reason {
            Some(reason) => Content::new(ABANDONED).with("reason", reason.name()),
            None => Content::default(),
        };
        let content = content.with("pending", list(&self.pending)).with("attempts", self.attempts);
        Op::Update { id, content, if_rev }
    }
}

/// If there are records of a type, a filter that all of them pass, and that may spare a scan the older
/// pages. Rows seldom stay long, and the brain's count says whether some stretch of time has them all.
fn recent(view: &View, type_: &str) -> Result<Option<Map>> {
    let count = |where_| view.count(&Select { type_: Some(vec![type_.into()]), where_, ..Select::default() });
    let (all, newest) = (count(None)?, view.timestamp()?.unwrap_or_default());
    for seconds in [1, 60, 3600].into_iter().filter(|_| all > 0) {
        let since = Value::DateTime(((newest - seconds * 1000) * 1000).max(*instants::RANGE.start()));
        let filter = Map::from_iter([("system.createdAt", dict([("gte", since)]))]);
        if count(Some(filter.clone()))? == all {
            return Ok(Some(filter));
        }
    }
    Ok((all > 0).then(Map::new))
}

/// The records of the rows that an actor may see, oldest first.
fn oldest_first(
    view: &View,
    type_: &str,
    caller: Option<&NeuronId>,
    actor: Option<&ActorContext>,
) -> Result<Vec<Stored>> {
    caller.map_or(Ok(()), |caller| caller.check_actor(actor))?;
    let mut rows: Vec<(SynapseId, NeuronId, i64, Stored)> = Vec::new();
    let Some(mut filter) = recent(view, type_)? else { return Ok(Vec::new()) };
    caller.into_iter().for_each(|caller| filter.insert("caller", caller));
    for record in Stored::find(view, type_, filter)? {
        let (id, caller) = (record.field("synapseId", as_parsed)?, record.field("caller", as_parsed)?);
        rows.push((id, caller, record.field("sequence", as_count)?, record));
    }
    rows.retain(|(_, caller, ..)| caller.admits(actor));
    rows.sort_by(|a, b| (&a.1, a.2).cmp(&(&b.1, b.2)));
    // Ids tell the time across callers. Clocks may differ, so one caller's rows are first made to rise.
    for at in 1..rows.len() {
        if rows[at].1 == rows[at - 1].1 {
            rows[at].0 = rows[at].0.max(rows[at - 1].0);
        }
    }
    rows.sort_by_key(|row| row.0);
    Ok(rows.into_iter().map(|row| row.3).collect())
}

/// The rows for one pass.
pub(super) fn due(
    reader: &Reader,
    caller: Option<&NeuronId>,
    actor: Option<&ActorContext>,
) -> Result<Vec<Stored>> {
    oldest_first(&pinned(reader)?, OUTBOX, caller, actor)
}

fn listed(
    reader: &Reader,
    type_: &str,
    caller: &NeuronId,
    actor: Option<&ActorContext>,
) -> Result<Vec<OutboxRow>> {
    let view = pinned(reader)?;
    let records = oldest_first(&view, type_, Some(caller), actor)?;
    let originals = Stored::all(&view, records.iter().map(original_id).collect::<Result<Vec<_>>>()?)?;
    let registry = &mut Registry::new(&view);
    let row = |(record, original)| {
        let delivery = Envelope::read(&original)?.open(registry)?;
        let Row { pending, depth, attempts, reason, .. } = Row::read(record)?;
        Ok(OutboxRow { delivery, pending, depth, attempts, reason })
    };
    records.into_iter().zip(originals).map(row).collect()
}

/// A caller's rows, oldest first.
pub fn outbox(reader: &Reader, caller: &NeuronId, actor: Option<&ActorContext>) -> Result<Vec<OutboxRow>> {
    listed(reader, OUTBOX, caller, actor)
}

/// The rows of a caller that were given up, oldest first, each with its reason.
pub fn abandoned(reader: &Reader, caller: &NeuronId, actor: Option<&ActorContext>) -> Result<Vec<OutboxRow>> {
    listed(reader, ABANDONED, caller, actor)
}
