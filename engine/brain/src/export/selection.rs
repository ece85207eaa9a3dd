//! Which records an export holds, and fetching them in bounded steps.

use std::collections::BTreeMap;

use brainlake_sql::{Error, ErrorKind, RecordKind, Result, Scope, Text, Tiers, Visibility, system};
use brainlake_store::{
    EdgeKey, End, Located, Snapshot, Space, Vector, VectorId,
    columns::{Block, Column, slot},
    runtime::{self, Task, Unit},
    scan::{Mask, Scan, Span},
};

use super::{Export, Header, header::STAMPS};
use crate::{Reader, Select, record::project, vfs::Carried};

/// The relations of up to so many entities are looked up, and those of more are scanned for.
const LOOKED_UP: usize = 16_384;
/// The rows in the first step, from which the size of the others is judged, and the most in any.
const STEP_ROWS: (usize, usize) = (512, 131_072);
const STEP_BYTES: usize = 12 << 20;
/// The most of a file that one record holds.
const PIECE_BYTES: usize = 1 << 20;

/// What rides on every projected entity.
const ALWAYS: [&str; 4] = [system::TYPE, system::SUBTYPE, system::VISIBILITY, system::CREATED_AT];

pub(super) struct Selection<'a> {
    reader: &'a Reader,
    snapshot: &'a Snapshot,
    /// The selector, with the system tier if it is to reach files.
    select: Select,
    files: Option<Carried>,
    pub header: Header,
    masks: [Mask; 2],
    /// The stored names that entities are cut down to.
    fields: Option<Vec<Text>>,
}

/// Some records, with all the columns that they are written with.
pub(super) struct Page {
    pub kind: RecordKind,
    pub block: Block,
    /// One for each row, or none at all.
    pub vectors: Vec<Option<Vector>>,
}

fn alive(snapshot: &Snapshot, kind: RecordKind, tiers: Tiers) -> Result<Mask> {
    Scan::of_tiers(snapshot, kind, Span::alive_at(snapshot.generation()), tiers)?.mask()
}

/// The relations that start at some entities.
fn leaving(snapshot: &Snapshot, entities: &Mask) -> Result<Mask> {
    let fetched =
        snapshot.fetch(RecordKind::Entity, &entities.runs().flatten().collect::<Vec<_>>(), Some(&[]))?;
    let mut ids = Vec::new();
    for block in fetched.to_blocks()?.0 {
        let column = block.column(slot::ID)?;
        ids.extend((0..block.len()).filter_map(|row| column.text(row)));
    }
    ids.sort_unstable();
    let found =
        snapshot.locate_edges(ids.len(), |at| (EdgeKey::at(ids[at], End::Source), snapshot.generation()))?;
    let mut mask = Mask::empty(snapshot);
    found.into_iter().for_each(|(_, place)| mask.insert(place));
    Ok(mask)
}

/// The relations in some tiers that have both ends among some entities.
fn among(snapshot: &Snapshot, entities: &Mask, tiers: Tiers) -> Result<Mask> {
    let (kind, count, mut kept) = (RecordKind::Relation, entities.count(), Mask::empty(snapshot));
    if count == 0 || !snapshot.may_hold(kind) {
        return Ok(kept);
    }
    let candidates =
        if count <= LOOKED_UP { leaving(snapshot, entities) } else { alive(snapshot, kind, tiers) }?;
    // A view of the past lacks working state, but not its relations.
    if count > LOOKED_UP
        && !snapshot.has_working()
        && count == alive(snapshot, RecordKind::Entity, Tiers::ALL)?.count()
    {
        return Ok(candidates);
    }
    let names = [system::SOURCE, system::TARGET, system::VISIBILITY];
    let mut rest = candidates.runs().flatten().peekable();
    while rest.peek().is_some() {
        let places: Vec<Located> = rest.by_ref().take(STEP_ROWS.1).collect();
        let fetched = snapshot.fetch(kind, &places, Some(&names.map(Text::from)))?;
        let (blocks, rows) = fetched.to_blocks()?;
        let [sources, targets, visibility] =
            names.map(|name| blocks.iter().map(|block| block.text_lane(name)).collect::<Result<Vec<_>>>());
        let generations = vec![snapshot.generation(); 2 * places.len()];
        let ends = snapshot.locate_all(RecordKind::Entity, &[sources?, targets?].concat(), &generations)?;
        let visibility = Column::concat(&visibility?)?;
        for (place, row) in places.iter().zip(rows.into_iter().map(|row| row as usize)) {
            let tier = visibility.text(row).and_then(Visibility::from_name).unwrap_or_default();
            let has_end = |at: usize| ends[at].is_some_and(|end| entities.has(end));
            if tiers.includes(tier) && has_end(row) && has_end(places.len() + row) {
                kept.insert(*place);
            }
        }
    }
    Ok(kept)
}

impl<'a> Selection<'a> {
    /// It reads only the columns that the selector tests, and the ends of relations.
    pub(super) fn new(reader: &'a Reader, snapshot: &'a Snapshot, export: &Export) -> Result<Self> {
        let catalogue = snapshot.catalogue();
        let mut select = export.select.clone();
        select.tiers.system |= export.include_content;
        let mut question = select.bind(snapshot, &catalogue, RecordKind::Entity)?;
        question
            .filters
            .extend(export.ids.as_ref().map(|ids| question.binder.among(system::ID, ids)).transpose()?);
        let (mut entities, mut files) = (question.scan().mask()?, None);
        if export.include_content {
            question
                .filters
                .push(question.binder.among(system::VISIBILITY, &[Visibility::System.name().into()])?);
            files = Some(Carried::gather(snapshot, &mut entities, &question.scan().mask()?)?);
        }
        let count = entities.count();
        if let Some(limit) = export.limit.filter(|limit| count > *limit) {
            let message = format!("the export would hold {count} entities, and its limit is {limit}");
            let error =
                Error::new(ErrorKind::ExportRowLimitExceeded, message, "narrow the selector, or raise limit");
            return Err(error.with("candidates", count as i64).with("limit", limit as i64));
        }
        let relations = among(snapshot, &entities, export.select.tiers)?;
        // A name that means nothing is simply absent, and so is `data`.
        let is_field = |name: &&Text| !system::is_reserved(name) || system::SCALARS.contains(&&***name);
        let fields = export
            .fields
            .as_ref()
            .map(|names| names.iter().filter(is_field).cloned().chain(ALWAYS.map(Text::from)).collect());
        let header = Header {
            generation: snapshot.generation(),
            entities: count as u64,
            relations: relations.count() as u64,
            fields: export.fields.clone(),
            vectors: export.include_vectors,
            content: export.include_content,
            space: snapshot.space().filter(|_| export.include_vectors).map(|space| Space::clone(space)),
        };
        Ok(Self { reader, snapshot, select, files, header, masks: [entities, relations], fields })
    }

    /// The stored names that records of a kind are cut down to.
    pub(super) fn fields(&self, kind: RecordKind) -> Option<&[Text]> {
        self.fields.as_deref().filter(|_| kind == RecordKind::Entity)
    }

    pub(super) fn snapshot(&self) -> &Snapshot {
        self.snapshot
    }

    /// A scope that holds the records of a kind, unless there are none.
    pub(super) fn scope(&self, kind: RecordKind) -> Option<Scope> {
        let mut scope = self.select.scope(self.snapshot, kind);
        scope.types = scope.types.filter(|_| kind == RecordKind::Entity);
        scope.types.iter_mut().for_each(|types| types.sort());
        ([self.header.entities, self.header.relations][kind as usize] > 0).then_some(scope)
    }

    fn page(&self, kind: RecordKind, block: &Block) -> Result<Page> {
        let (layout, len) = (block.layout(), block.len());
        let names: Option<Vec<&str>> =
            self.fields(kind).map(|names| names.iter().map(|name| &**name).collect());
        let shows = |name: &str| names.as_ref().is_none_or(|names| names.contains(&name));
        let slots = STAMPS.into_iter().filter(|(name, ..)| shows(name)).map(|(.., slot)| slot);
        let mut fixed = slots
            .chain([slot::ID])
            .map(|slot| Ok((slot, block.column(slot)?.clone())))
            .collect::<Result<Vec<_>>>()?;
        let descends = |name: &&str| !system::is_reserved(name) && name.contains('.');
        if let Some(names) = names.as_ref().filter(|names| layout.has_rest || names.iter().any(descends)) {
            let rows =
                (0..len).map(|row| Ok(project(&block.fields(row)?, names))).collect::<Result<Vec<_>>>()?;
            return Ok(Page { kind, block: Block::from_fields(fixed, &rows)?, vectors: Vec::new() });
        }
        if layout.has_rest {
            fixed.push((slot::REST, block.column(slot::REST)?.clone()));
        }
        let mut lanes = BTreeMap::new();
        for (lane, slot) in layout.keys.iter().zip(layout.key_slots()) {
            if shows(&lane.name) && ![system::VECTOR, system::BLOB].contains(&&*lane.name) {
                // Spelled out, so that their weight is true.
                lanes.insert(lane.clone(), block.column(slot)?.clone().decoded()?);
            }
        }
        let mut vectors = Vec::new();
        if self.header.vectors && kind == RecordKind::Entity {
            let hashes = block.text_lane(system::VECTOR)?;
            let ids: Vec<_> = (0..len).map(|row| hashes.text(row).and_then(VectorId::parse)).collect();
            let mut found =
                self.snapshot.vectors(&ids.iter().flatten().copied().collect::<Vec<_>>())?.into_iter();
            vectors = ids.into_iter().map(|id| id.and_then(|_| found.next())).collect();
        }
        Ok(Page { kind, block: Block::assemble(len, fixed, lanes), vectors })
    }

    /// Encodes the entities and then the relations, a step on each core, and writes each in turn. No
    /// step spans two layers, so none is larger than a layer however much the rows vary.
    pub(super) fn pump<T: Send>(
        &self,
        encode: impl Fn(&[Page]) -> Result<T> + Sync,
        mut write: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let task = Task::begin("Exporting", Unit::Rows, Some(self.header.entities + self.header.relations));
        for (kind, mask) in RecordKind::ALL.into_iter().zip(&self.masks) {
            let mut step = STEP_ROWS.0;
            for mut run in mask.runs() {
                loop {
                    let places: Vec<Located> = run.by_ref().take(step * runtime::cores()).collect();
                    if places.is_empty() {
                        break;
                    }
                    let steps: Vec<_> = places
                        .chunks(places.len().div_ceil(runtime::cores()).max(step.min(STEP_ROWS.0)))
                        .collect();
                    let encoded = runtime::map(steps.len(), |at| {
                        let fetched = self.snapshot.fetch(kind, steps[at], self.fields(kind))?;
                        let pages = fetched.to_blocks()?.0.iter().map(|block| self.page(kind, block));
                        let pages = pages.collect::<Result<Vec<_>>>()?;
                        Ok((pages.iter().map(Page::weight).sum::<usize>(), encode(&pages)?))
                    })?;
                    let weight: usize = encoded.iter().map(|(weight, _)| weight).sum();
                    step = (STEP_BYTES / (weight / places.len() + 1)).clamp(1, STEP_ROWS.1);
                    encoded.into_iter().try_for_each(|(_, part)| write(part))?;
                    task.advance(places.len() as u64);
                }
            }
        }
        Ok(())
    }

    /// Hands over the contents of the files in order, a step at a time. Each piece has the hash of its whole.
    pub(super) fn contents(&self, mut write: impl FnMut(&[(Text, Vec<u8>)]) -> Result<()>) -> Result<()> {
        let Some(files) = &self.files else { return Ok(()) };
        let (mut pieces, mut held) = (Vec::<(Text, Vec<u8>)>::new(), 0);
        let task = Task::begin("Exporting files", Unit::Bytes, Some(files.bytes()));
        files.stream(self.reader, self.snapshot, |hash, bytes| {
            for bytes in bytes.chunks(PIECE_BYTES) {
                match pieces
                    .last_mut()
                    .filter(|last| last.0 == *hash && last.1.len() + bytes.len() <= PIECE_BYTES)
                {
                    Some((_, piece)) => piece.extend_from_slice(bytes),
                    None => pieces.push((Text::clone(hash), bytes.to_vec())),
                }
                held += hash.len() + bytes.len();
                if held >= STEP_BYTES {
                    write(&std::mem::take(&mut pieces))?;
                    task.advance(std::mem::take(&mut held) as u64);
                }
            }
            Ok(())
        })?;
        if pieces.is_empty() { Ok(()) } else { write(&pieces) }
    }
}

impl Page {
    /// About the bytes that it takes once encoded. A float is three times as long in JSON.
    pub(super) fn weight(&self) -> usize {
        let names: usize = self.block.layout().keys.iter().map(|lane| lane.name.len()).sum();
        let floats: usize = self.vectors.iter().flatten().map(|vector| size_of_val(vector.values())).sum();
        self.block.weight() + names * self.block.len() + 3 * floats
    }
}
