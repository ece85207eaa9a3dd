//! A neuron's two journals. Each has a head, which counts its entries, and a record for each entry
//! whose id follows from its number. So a page is direct look-ups, however long the journal is.

use std::collections::BTreeMap;

use brainlake::{Content, Op, Reader, Result, Text, Value};

use super::{ActorContext, Code, Delivery, NeuronId, pinned, registry::Registry};
use crate::stored::{Stored, add, as_count, as_text, dict, list, put};

/// An incoming entry copies a payload of up to this many bytes, which saves its readers a look-up.
const LARGEST_COPY: usize = 1024;

/// Which of a neuron's journals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum JournalKind {
    /// What it has received.
    #[default]
    Incoming,
    /// What it has sent.
    Outgoing,
}

impl JournalKind {
    /// `incoming` or `outgoing`.
    pub fn name(self) -> &'static str {
        ["incoming", "outgoing"][self as usize]
    }

    pub(super) fn entry_id(self, neuron: &NeuronId, sequence: i64) -> String {
        format!("journal:{}:{neuron}/{sequence}", self.name())
    }
}

/// One entry of a journal.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Its place in this journal, from 1.
    pub sequence: i64,
    /// What was sent or received.
    pub delivery: Delivery,
}

/// What a journal holds, for a reader whose cursor is past its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResetSnapshot {
    /// Its last entry, which is also how many it has, since none is ever trimmed.
    pub last_sequence: i64,
    /// How many entries there are of each alias.
    pub tallies: BTreeMap<Text, i64>,
}

/// What [`read`] gives.
#[derive(Clone, Debug, PartialEq)]
pub struct Page {
    /// The cursor to go on from.
    pub resume_sequence: i64,
    /// The entries past the cursor.
    pub delta: Vec<Entry>,
    /// Only where the cursor was past the end.
    pub reset_snapshot: Option<ResetSnapshot>,
}

impl From<ResetSnapshot> for Value {
    fn from(ResetSnapshot { last_sequence, tallies }: ResetSnapshot) -> Self {
        let tally =
            |(alias, count): (Text, i64)| dict([("synapseType", alias.into()), ("recorded", count.into())]);
        dict([
            ("totalRecorded", last_sequence.into()),
            ("lastSequence", last_sequence.into()),
            ("earliestRetainedSequence", 1.into()),
            ("retainedCount", last_sequence.into()),
            ("tallies", list(tallies.into_iter().map(tally))),
        ])
    }
}

impl From<Page> for Value {
    fn from(page: Page) -> Self {
        let entry =
            |entry: Entry| dict([("delivery", entry.delivery.into()), ("sequence", entry.sequence.into())]);
        dict([
            ("delta", list(page.delta.into_iter().map(entry))),
            ("resetSnapshot", page.reset_snapshot.into()),
            ("resumeSequence", page.resume_sequence.into()),
        ])
    }
}

/// The head of a journal. Writing it at the `rev` that was read keeps the numbers free of gaps.
pub(super) struct Head {
    id: String,
    rev: Option<i64>,
    last: i64,
    tallies: BTreeMap<Text, i64>,
}

impl Head {
    pub(super) fn read(reader: &Reader, neuron: &NeuronId, kind: JournalKind) -> Result<Self> {
        let id = format!("journal:head:{}:{neuron}", kind.name());
        let Some(record) = Stored::get(reader, &id)? else {
            return Ok(Self { id, rev: None, last: 0, tallies: BTreeMap::new() });
        };
        let tally = |pair: &Value| match pair {
            Value::List(pair) => Some((as_text(pair.first()?)?, as_count(pair.get(1)?)?)),
            _ => None,
        };
        let tallies = record.items("tallies", tally)?.into_iter().collect();
        Ok(Self { id, rev: record.rev(), last: record.field("sequence", as_count)?, tallies })
    }

    /// Counts one more entry, and gives its number.
    pub(super) fn advance(&mut self, alias: Text) -> i64 {
        *self.tallies.entry(alias).or_default() += 1;
        self.last += 1;
        self.last
    }

    /// The op that appends a delivery's record to this, the incoming journal of `receiver`.
    pub(super) fn receive(&mut self, receiver: &NeuronId, delivery: &Stored) -> Result<Op> {
        let position = self.advance(delivery.field("alias", as_text)?);
        let copied =
            delivery.0.metadata().filter(|(key, value)| &***key != "payload" || value.size() <= LARGEST_COPY);
        let metadata = copied.map(|(key, value)| (Text::clone(key), value.clone())).collect();
        let content = Content { metadata, ..Content::new("journal_incoming") };
        let id = JournalKind::Incoming.entry_id(receiver, position);
        Ok(add(id, content.with("receiver", receiver).with("position", position)))
    }

    pub(super) fn write(self) -> Op {
        // As a dict, each alias would become a field of the brain's schema.
        let tallies = self.tallies.into_iter().map(|(alias, count)| vec![alias.into(), count.into()]);
        let content = Content::new("journal_head").with("sequence", self.last).with("tallies", list(tallies));
        put(self.id, self.rev, content)
    }
}

/// The entries of a journal past the cursor `after`, which is 0 at first.
pub fn read(
    reader: &Reader,
    neuron: &NeuronId,
    kind: JournalKind,
    after: i64,
    limit: Option<usize>,
    actor: Option<&ActorContext>,
) -> Result<Page> {
    neuron.check_actor(actor)?;
    if after < 0 {
        return Err(Code::InvalidCursor.error(format!("the cursor {after} is negative"), "start from 0"));
    }
    let view = pinned(reader)?;
    let Head { last, tallies, .. } = Head::read(&view, neuron, kind)?;
    if after > last {
        let reset_snapshot = Some(ResetSnapshot { last_sequence: last, tallies });
        return Ok(Page { resume_sequence: last, delta: Vec::new(), reset_snapshot });
    }
    let end = last.min(after.saturating_add_unsigned(limit.map_or(u64::MAX, |limit| limit as u64)));
    let records = Stored::all(&view, (after + 1..=end).map(|sequence| kind.entry_id(neuron, sequence)))?;
    let registry = &mut Registry::new(&view);
    let entry = |(sequence, record): (i64, Stored)| {
        let delivery = match record.0.field("payload") {
            Some(_) => Delivery::from_record(&record, registry)?,
            None => Delivery::of(&record, registry)?,
        };
        Ok(Entry { sequence, delivery })
    };
    let delta = (after + 1..).zip(records).map(entry).collect::<Result<_>>()?;
    Ok(Page { resume_sequence: end, delta, reset_snapshot: None })
}
