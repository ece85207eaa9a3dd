//! The immutable envelope of a message, and the reads that go by its ids.
//!
//! A delivery's record is also its entry in its caller's outgoing journal, and has that entry's id. A
//! second, small record leads there from the synapse id.

use brainlake::{Map, Reader, Result, Stamp, Text, Value, instants};
use chrono::SecondsFormat;

use super::{
    ActorContext, Code, CorrelationId, JournalKind, NeuronId, SynapseId, pinned, registry::Registry,
};
use crate::stored::{Stored, altered, as_count, as_dict, as_parsed, as_text, dict, present};

pub(super) const DELIVERY: &str = "journal_delivery";

/// A payload, and the alias of its contract.
#[derive(Clone, Debug, PartialEq)]
pub struct Synapse {
    /// Which contract.
    pub alias: Text,
    /// Every field of the contract's newest version, by name.
    pub fields: Map,
}

/// A message as it was sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    /// What it says.
    pub synapse: Synapse,
    /// Its own id.
    pub synapse_id: SynapseId,
    /// The flow that it is part of.
    pub correlation_id: CorrelationId,
    /// The delivery that caused it.
    pub causation_id: Option<SynapseId>,
    /// Who sent it.
    pub caller: NeuronId,
    /// Which of the caller's sends it was, from 1.
    pub sequence: i64,
    /// When, in milliseconds since the epoch.
    pub timestamp: Stamp,
}

impl Delivery {
    /// Reads a delivery's record, or an incoming entry's copy of it.
    pub(super) fn from_record(record: &Stored, registry: &mut Registry<'_>) -> Result<Self> {
        let alias = record.field("alias", as_text)?;
        let fields = registry.decode(&alias, record.field("payload", as_dict)?)?;
        Ok(Self {
            synapse: Synapse { alias, fields },
            synapse_id: record.field("synapseId", as_parsed)?,
            correlation_id: record.field("correlationId", as_parsed)?,
            causation_id: record.optional("causationId", as_parsed)?,
            caller: record.field("caller", as_parsed)?,
            sequence: record.field("sequence", as_count)?,
            timestamp: instants::stamp(record.field("timestamp", instants::instant)?),
        })
    }

    /// The metadata of its record.
    pub(super) fn metadata(&self, payload: Map) -> Map {
        present([
            ("alias", Text::clone(&self.synapse.alias).into()),
            ("caller", (&self.caller).into()),
            ("causationId", self.causation_id.into()),
            ("correlationId", self.correlation_id.into()),
            ("payload", payload.into()),
            ("sequence", self.sequence.into()),
            ("synapseId", self.synapse_id.into()),
            ("timestamp", Value::DateTime(self.timestamp * 1000)),
        ])
    }

    /// The deliveries that some records lead to by their `caller` and `sequence`.
    pub(super) fn of_all(records: &[Stored], registry: &mut Registry<'_>) -> Result<Vec<Self>> {
        let ids = records.iter().map(record_id).collect::<Result<Vec<_>>>()?;
        Stored::all(registry.reader, ids)?.iter().map(|record| Self::from_record(record, registry)).collect()
    }

    /// The same for one record.
    pub(super) fn of(record: &Stored, registry: &mut Registry<'_>) -> Result<Self> {
        Self::from_record(&original(registry.reader, record)?, registry)
    }
}

impl From<Delivery> for Value {
    fn from(delivery: Delivery) -> Self {
        let Synapse { alias, fields } = delivery.synapse;
        let time = instants::civil(delivery.timestamp * 1000).and_utc();
        dict([
            ("caller", (&delivery.caller).into()),
            ("causationId", delivery.causation_id.into()),
            ("correlationId", delivery.correlation_id.into()),
            ("sequence", delivery.sequence.into()),
            ("synapse", dict([("alias", alias.into()), ("fields", fields.into())])),
            ("synapseId", delivery.synapse_id.into()),
            ("timestamp", time.to_rfc3339_opts(SecondsFormat::Millis, true).into()),
        ])
    }
}

fn record_id(record: &Stored) -> Result<String> {
    let caller = record.field("caller", as_parsed)?;
    Ok(JournalKind::Outgoing.entry_id(&caller, record.field("sequence", as_count)?))
}

/// The delivery's record that another leads to by its `caller` and `sequence`.
pub(super) fn original(reader: &Reader, record: &Stored) -> Result<Stored> {
    let id = record_id(record)?;
    Stored::get(reader, &id)?.ok_or_else(|| altered(&id))
}

/// The id of the record that has a delivery's `caller`, `sequence`, `depth` and `receivers`.
pub(super) fn route_id(id: SynapseId) -> String {
    format!("journal:synapse:{id}")
}

pub(super) fn not_found(id: SynapseId) -> brainlake::Error {
    Code::NotFound.error(format!("there is no delivery {id}"), "give the synapseId of one that was sent")
}

/// Whether an actor may name a neuron whose journal has, or will have, a delivery.
fn is_visible(route: &Stored, actor: Option<&ActorContext>) -> Result<bool> {
    let admits = |neuron: &NeuronId| neuron.admits(actor);
    Ok(admits(&route.field("caller", as_parsed)?) || route.items("receivers", as_parsed)?.iter().any(admits))
}

fn route(reader: &Reader, id: SynapseId) -> Result<Stored> {
    Stored::get(reader, &route_id(id))?.ok_or_else(|| not_found(id))
}

fn get_in(registry: &mut Registry<'_>, id: SynapseId, actor: Option<&ActorContext>) -> Result<Delivery> {
    let route = route(registry.reader, id)?;
    if !is_visible(&route, actor)? {
        let message = format!("the delivery {id} is between the neurons of other principals");
        return Err(Code::Forbidden.error(message, "ask for one that the actor can read in a journal"));
    }
    Delivery::of(&route, registry)
}

/// The delivery with an id. An actor must be able to name its caller or one of its receivers.
pub fn get(reader: &Reader, id: SynapseId, actor: Option<&ActorContext>) -> Result<Delivery> {
    get_in(&mut Registry::new(&*pinned(reader)?), id, actor)
}

/// A delivery's ancestors, root first, without those that an actor could not [`get`].
pub fn causes(reader: &Reader, id: SynapseId, actor: Option<&ActorContext>) -> Result<Vec<Delivery>> {
    let view = pinned(reader)?;
    let registry = &mut Registry::new(&view);
    let (mut next, mut ancestors) = (get_in(registry, id, actor)?.causation_id, Vec::new());
    let mut below = i64::MAX;
    while let Some(id) = next {
        brainlake::check_interrupt()?;
        let route = route(&view, id)?;
        // Depths fall towards the root, so records that were edited into a loop are refused.
        below = route.field("depth", |depth| as_count(depth).filter(|depth| *depth < below))?;
        let cause = Delivery::of(&route, registry)?;
        next = cause.causation_id;
        ancestors.extend(is_visible(&route, actor)?.then_some(cause));
    }
    ancestors.reverse();
    Ok(ancestors)
}

/// The deliveries of a flow in commit order, without those that an actor could not [`get`].
pub fn flow(reader: &Reader, id: CorrelationId, actor: Option<&ActorContext>) -> Result<Vec<Delivery>> {
    let view = pinned(reader)?;
    let (registry, mut found) = (&mut Registry::new(&view), Vec::new());
    // A scan, since a record for each flow would cost every send a write and make senders conflict.
    for record in Stored::find(&view, DELIVERY, Some(("correlationId", id.into())))? {
        brainlake::check_interrupt()?;
        let delivery = Delivery::from_record(&record, registry)?;
        if actor.is_none() || is_visible(&route(&view, delivery.synapse_id)?, actor)? {
            let first = view.history(record.0.id(), None, None, None)?.get(0);
            found.push((first.map(|version| version.generation), delivery));
        }
    }
    // An import writes many in one generation.
    found.sort_by_key(|(generation, delivery)| (*generation, delivery.synapse_id));
    Ok(found.into_iter().map(|(_, delivery)| delivery).collect())
}
