//! Import: an export's records as one generation.
//!
//! They are spooled as a load's rows are, with no lock held. Each has its whole content, so nothing is
//! merged: a piece is compared with what is stored, and what differs takes a [`Step`].

use std::{collections::BTreeMap, io::Read, sync::Arc};

use arrow::array::{Array, StringArray};
use brainlake_sql::{Arguments, Catalogue, Error, ErrorKind, Kind, Map, RecordKind, Result, Stamp, system};
use brainlake_store::{
    Draft, Ledger, Outside, Snapshot, Turn, VectorSpool, Versions,
    columns::{Block, Column, Lane, NONE, slot},
    runtime::{Task, Unit, check},
};

use super::{
    LoadReport,
    keys::{IDENTITY, Key},
    merge::join,
    rows::{NUMBER, REMOVES},
    spool::Spool,
    steps::{Step, first_breach, is_alive, supersede},
    vectors::Vectors,
};
use crate::{
    Brain,
    export::{Incoming, Origin, Records},
    source::Opened,
    vfs,
    write::settle,
};

/// What an import does with a record that the brain has with other content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IfDifferent {
    /// Refuses the import.
    #[default]
    Error,
    /// Keeps the brain's.
    Skip,
    /// Takes the file's, whole.
    Replace,
}

/// The arguments of [`Brain::import`].
#[derive(Clone, Debug, Default)]
pub struct Import {
    /// For ids that the brain has, and relations that it has under other ids.
    pub if_exists: IfDifferent,
    /// The `meta` of the new generation.
    pub meta: Option<Map>,
    /// Gives the report, and writes nothing.
    pub dry_run: bool,
}

impl Import {
    /// Takes the arguments of the same names.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        let choices =
            [("error", IfDifferent::Error), ("skip", IfDifferent::Skip), ("replace", IfDifferent::Replace)];
        Ok(Self {
            if_exists: given.choice("if_exists", &choices)?.unwrap_or_default(),
            meta: given.dict("meta")?,
            dry_run: given.flag("dry_run")?,
        })
    }
}

/// The file once it is read, which every attempt starts from.
struct Input {
    import: Import,
    origin: Origin,
    has_vectors: bool,
    /// The entities and the relations, by id.
    spools: [Spool; 2],
    /// The relations' ids again, by [`Key`].
    keys: Spool,
    vectors: VectorSpool,
}

const REMEDY: &str = "pass if_exists=\"replace\" to take the file's, or \"skip\" to keep the brain's";

fn interned(column: Option<Column>) -> Result<(arrow::array::UInt32Array, Arc<StringArray>)> {
    match column {
        Some(Column::Codes(codes, texts)) => Ok((codes, texts)),
        _ => Err(Error::internal("ids are not interned")),
    }
}

/// Each relation's id under its key.
fn by_key(block: &Block) -> Result<Block> {
    let [source, target, type_, subtype] = IDENTITY.map(|name| block.text_lane(name));
    let fixed = [
        (slot::ID, Key::column([&source?, &target?, &type_?, &subtype?])?),
        (NUMBER, block.column(NUMBER)?.clone()),
    ];
    let ids = (Lane { name: system::ID.into(), kind: Kind::Str }, block.column(slot::ID)?.clone());
    Ok(Block::assemble(block.len(), fixed, BTreeMap::from([ids])))
}

/// One try, on one state of the brain.
struct Attempt<'a> {
    input: &'a Input,
    base: &'a Snapshot,
    stamp: Stamp,
    report: LoadReport,
    effects: (Ledger, Catalogue),
    /// The sorted ids of each piece of entities, if there are relations to need them.
    entities: Vec<Arc<StringArray>>,
}

impl Attempt<'_> {
    /// The spool of relations, with a mark on each id that must give way: the file's if it is to be
    /// skipped, or else that of the brain's relation with the same ends, type and subtype.
    fn relations(&self) -> Result<Spool> {
        let Input { import, origin, keys, spools, .. } = self.input;
        let mut spool = spools[RecordKind::Relation as usize].fork();
        for piece in 0..keys.pieces() {
            let block = check().and_then(|()| keys.piece(piece))?;
            if block.is_empty() {
                continue;
            }
            let ((codes, keys), ids) =
                (interned(Some(block.column(slot::ID)?.clone()))?, block.text_lane(system::ID)?);
            let describe = |key: usize| {
                let [from, to, type_, _] = Key(keys.value(key)).parts();
                format!("the relation {type_:?} from {from:?} to {to:?}")
            };
            let mut rows = vec![NONE; keys.len()];
            for (row, key) in codes.values().iter().map(|key| *key as usize).enumerate() {
                let [from, to, type_, _] = Key(keys.value(key)).parts();
                vfs::ids::check_relation(from, type_, to)
                    .map_err(|error| origin.at_row(error, &block, row))?;
                if std::mem::replace(&mut rows[key], row as u32) != NONE {
                    let error = Error::data(format!("the file has {} twice", describe(key)), "leave one out");
                    return Err(origin.at_row(error, &block, row));
                }
            }
            let held = self
                .base
                .locate_edges(keys.len(), |at| (Key(keys.value(at)).edge(), self.base.generation()))?;
            let places: Vec<_> = held.iter().map(|(_, place)| *place).collect();
            let (holders, mut marked) =
                (self.base.fetch(RecordKind::Relation, &places, Some(&[]))?, Vec::new());
            for (at, (key, _)) in held.into_iter().enumerate() {
                let (row, holder) = (rows[key] as usize, holders.version(at)?);
                let id = ids.text(row).unwrap_or_default();
                match import.if_exists {
                    _ if id == &*holder.id => {}
                    IfDifferent::Skip => marked.push(id.into()),
                    IfDifferent::Replace => marked.push(Arc::clone(&holder.id)),
                    IfDifferent::Error => {
                        let message = format!("the brain has {} under the id {:?}", describe(key), holder.id);
                        let error = Error::new(ErrorKind::RelationIdentityConflict, message, REMEDY);
                        return Err(origin.at_row(
                            error.with("id", id).with("existing_id", &*holder.id),
                            &block,
                            row,
                        ));
                    }
                }
            }
            let marks = (REMOVES, Column::Bool(vec![true; marked.len()].into()));
            let fixed = [(slot::ID, Column::from_texts(marked.iter().map(Some))?), marks];
            spool.push(Block::assemble(marked.len(), fixed, BTreeMap::new()))?;
        }
        spool.finish().map(|()| spool)
    }

    /// Refuses a relation with an end that is neither in the file nor in the brain.
    fn check_ends(&self, block: &Block) -> Result<()> {
        let ends = [block.text_lane(system::SOURCE)?, block.text_lane(system::TARGET)?];
        if ends[0].count() == 0 {
            return Ok(());
        }
        let (codes, ids) = interned(Column::intern(&ends, usize::MAX)?)?;
        // Both are in order, so one pass finds them all.
        let first = self.entities.partition_point(|piece| piece.value(piece.len() - 1) < ids.value(0));
        let mut in_file = self.entities[first..].iter().flat_map(|piece| piece.iter().flatten()).peekable();
        let is_elsewhere = |at: &usize| {
            while in_file.next_if(|id| *id < ids.value(*at)).is_some() {}
            in_file.peek() != Some(&ids.value(*at))
        };
        let others: Vec<usize> = (0..ids.len()).filter(is_elsewhere).collect();
        let wanted = |at: usize| Some((ids.value(others[at]), self.base.generation()));
        let places = self.base.locate_each(RecordKind::Entity, others.len(), wanted)?;
        let changes = Column::Int(self.base.ints(RecordKind::Entity, &places, slot::CHANGE)?.into());
        let Some(&missing) = (0..).zip(&others).find(|(at, _)| !is_alive(&changes, *at)).map(|(_, end)| end)
        else {
            return Ok(());
        };
        let (id, row) = (ids.value(missing), codes.iter().position(|code| code == Some(missing as u32)));
        let message = format!("there is no entity {id:?}, in the file or in the brain");
        let error = Error::new(ErrorKind::EntityNotFound, message, "add it first, or leave the relation out");
        Err(self.input.origin.at_row(error.with("id", id), block, row.unwrap_or(0) % block.len()))
    }

    /// Which of the file's rows have the content of the stored version that each is paired with. A file
    /// without vectors says nothing about them, so an entity keeps its own unless its text has changed.
    fn compare(&self, block: &mut Block, pairs: &[Step]) -> Result<Vec<bool>> {
        let mut equal = pairs.iter().map(|step| (step.then, step.now, step.then)).collect();
        let lane = block.layout().slots_of(system::VECTOR).next().filter(|_| !self.input.has_vectors);
        let hashes = lane.map(|lane| Ok::<_, Error>((lane, block.column(lane)?.clone()))).transpose()?;
        let inherit = |block: &mut Block, keeps: &dyn Fn(&Column, &Step) -> bool| {
            let Some((lane, hashes)) = &hashes else { return Ok(()) };
            let mut from: Vec<u32> = (0..block.len() as u32).collect();
            pairs
                .iter()
                .filter(|step| keeps(hashes, step))
                .for_each(|step| from[step.then as usize] = step.now);
            hashes.gather(&from).map(|hashes| block.replace(*lane, hashes))
        };
        inherit(block, &|_, _| true)?;
        block.keep_same(block, &mut equal, |_, _| Ok(()))?;
        let has_model = self.base.space().is_some_and(|space| space.model.is_some());
        let texts = block.layout().slots_of(system::TEXT).map(|slot| block.column(slot).map(Column::present));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let is_embedded = |row: u32| has_model && texts.iter().any(|present| present.value(row as usize));
        inherit(block, &|hashes, step| {
            hashes.text(step.then as usize).is_none() && !is_embedded(step.then) && !is_embedded(step.now)
        })?;
        let mut same = vec![false; block.len()];
        equal.iter().for_each(|pair| same[pair.2 as usize] = true);
        Ok(same)
    }

    /// The versions that a piece makes, if any.
    fn resolve(&mut self, kind: RecordKind, piece: &Block) -> Result<Option<Versions>> {
        let (Input { import, origin, .. }, base) = (self.input, self.base);
        let ((codes, ids), marks) =
            (interned(Some(piece.column(slot::ID)?.clone()))?, piece.column(REMOVES)?.present());
        let (mut own, mut marked) = (vec![NONE; ids.len()], vec![false; ids.len()]);
        for (row, code) in codes.values().iter().map(|code| *code as usize).enumerate() {
            vfs::ids::check_id(ids.value(code)).map_err(|error| origin.at_row(error, piece, row))?;
            if marks.value(row) {
                marked[code] = true;
            } else if std::mem::replace(&mut own[code], row as u32) != NONE {
                let error =
                    Error::data(format!("the file has the id {:?} twice", ids.value(code)), "leave one out");
                return Err(origin.at_row(error.with("id", ids.value(code)), piece, row));
            }
        }
        match kind {
            RecordKind::Entity => {
                self.entities.extend((self.input.keys.pieces() > 0).then(|| Arc::clone(&ids)))
            }
            RecordKind::Relation => self.check_ends(piece)?,
        }
        let places = base.locate_each(kind, ids.len(), |at| Some((ids.value(at), base.generation())))?;
        let (mut block, stored) = join(kind, piece, &places, base)?;
        let all = || stored.iter().zip(&own).map(|(now, then)| Step { now: *now, then: *then });
        let changes = block.column(slot::CHANGE)?.clone();
        let pairs: Vec<Step> =
            all().filter(|step| step.then != NONE && is_alive(&changes, step.now)).collect();
        let same = self.compare(&mut block, &pairs)?;
        let ends = [block.text_lane(system::SOURCE)?, block.text_lane(system::TARGET)?];
        let (report, mut steps) = (&mut self.report, Vec::new());
        for (code, step) in all().enumerate() {
            let (now, row, id) = (step.now as usize, step.then as usize, || ids.value(code));
            let (count, writes) = match (import.if_exists, is_alive(&changes, step.now)) {
                _ if step.then == NONE => (&mut report.removed, true),
                _ if same[row] => (&mut report.unchanged, false),
                (IfDifferent::Skip, exists) if exists || marked[code] => (&mut report.skipped, false),
                (IfDifferent::Error, true) => {
                    let message = format!("the {} {:?} exists, with other content", kind.name(), id());
                    return Err(origin.at_row(
                        Error::new(ErrorKind::EntityExists, message, REMEDY).with("id", id()),
                        piece,
                        row,
                    ));
                }
                _ if step.now != NONE && ends.iter().any(|end| end.text(now) != end.text(row)) => {
                    let message = format!("the id {:?} is that of a relation between other entities", id());
                    return Err(origin.at_row(
                        Error::data(message, "give it a new id").with("id", id()),
                        piece,
                        row,
                    ));
                }
                (_, true) => (&mut report.updated, true),
                (_, false) => (&mut report.added, true),
            };
            *count += 1;
            steps.extend(writes.then_some(step));
        }
        if let Some((row, error)) = first_breach(base, kind, &block, &steps)? {
            return Err(origin.at_row(error, piece, row));
        }
        if steps.is_empty() {
            return Ok(None);
        }
        // In the file's order, in which its columns are read in one sweep.
        steps.sort_unstable_by_key(|step| step.then);
        let (generation, (tally, fields)) = (base.generation() + 1, &mut self.effects);
        let written: Vec<u32> = steps.iter().map(|step| step.then).filter(|row| *row != NONE).collect();
        for (class, rows) in block.classes(kind, &written)? {
            block.survey(&class, &rows, generation, fields)?;
        }
        supersede(kind, &block, &steps, (generation, self.stamp), tally).map(Some)
    }

    /// Goes through the pieces, and commits them if it has the turn. `None` means that the race was lost.
    fn run(mut self, mut turn: Option<&mut Turn<'_>>) -> Result<Option<LoadReport>> {
        let (newest, relations) = (self.base.generation(), self.relations()?);
        let spools = [&self.input.spools[RecordKind::Entity as usize], &relations];
        let meta = self
            .input
            .import
            .meta
            .as_ref()
            .map_or(Column::Absent(1), |meta| Column::repeat(&meta.to_tagged(), 1));
        let (mut commit, mut staged) = (Some((Column::Int(vec![self.stamp].into()), meta)), Vec::new());
        let task =
            Task::begin("Writing", Unit::Steps, Some(spools.iter().map(|spool| spool.pieces() as u64).sum()));
        for (kind, spool) in RecordKind::ALL.into_iter().zip(spools) {
            for piece in (0..spool.pieces()).inspect(|piece| task.advance(u64::from(*piece > 0))) {
                let piece = check().and_then(|()| spool.piece(piece))?;
                let Some(versions) =
                    (!piece.is_empty()).then(|| self.resolve(kind, &piece)).transpose()?.flatten()
                else {
                    continue;
                };
                drop(piece);
                self.report.generation = newest + 1;
                let Some(turn) = &mut turn else { continue };
                if commit.is_some() && !turn.fold_tail()? {
                    return Ok(None);
                }
                let commits = commit.take().unwrap_or((Column::Absent(0), Column::Absent(0)));
                staged.push(turn.stage(Draft::of(kind, versions, newest + 1, commits))?);
            }
        }
        let Some(turn) = turn.filter(|_| !staged.is_empty()) else { return Ok(Some(self.report)) };
        turn.stage_vectors(&mut staged, &self.input.vectors)?;
        let (tally, fields) = self.effects;
        Ok(turn.commit_load(newest, staged, Some(self.stamp), None, tally, fields)?.then_some(self.report))
    }
}

impl Brain {
    /// Reads back what [`Reader::export`](crate::Reader::export) wrote, from a path or URL, as one
    /// generation. Records keep their ids and content. Each is its id's next `rev`, stamped now, and one
    /// that the brain has already writes nothing.
    pub fn import(
        &self,
        url: &str,
        storage_options: Option<&BTreeMap<String, String>>,
        import: Import,
    ) -> Result<LoadReport> {
        self.check_loadable(import.dry_run)?;
        let found = Outside::find(url, storage_options, self.store().place())?;
        match &found.files[..] {
            [file] if !found.is_folder => self.import_file(Opened::new(file)?, import),
            _ => {
                Err(Error::argument("an export is one file, not a folder or several", "give the path of one"))
            }
        }
    }

    /// The same, from any reader.
    pub fn import_from(&self, bytes: impl Read + Send + 'static, import: Import) -> Result<LoadReport> {
        self.check_loadable(import.dry_run)?;
        self.import_file(Opened::of_stream("the export", None, Box::new(bytes))?, import)
    }

    fn read_export(&self, file: Opened<'_>, import: Import) -> Result<Input> {
        let mut incoming = Incoming::open(file)?;
        let (header, origin) = (incoming.header.clone(), incoming.origin.clone());
        if header.fields.is_some() && import.if_exists == IfDifferent::Replace {
            let message =
                format!("{} has only some fields of its entities, and would erase the others", origin.name);
            return Err(Error::argument(message, "export it without fields, or pass if_exists=\"skip\""));
        }
        let spool = |kind| Spool::new(kind, self.store().layer_budget());
        // Only the keys are cut as relations are: the others are all by id.
        let (mut spools, mut keys) =
            ([(); 2].map(|()| spool(RecordKind::Entity)), spool(RecordKind::Relation));
        let mut vectors = Vectors::of_import(self, &header, import.dry_run)?;
        let task = Task::begin("Reading", Unit::Rows, Some(header.entities.saturating_add(header.relations)));
        incoming.read(|Records { kind, mut block, vectors: given }| {
            match kind {
                RecordKind::Entity => block = vectors.imported(&header, &origin, block, &given)?,
                RecordKind::Relation => keys.push(by_key(&block)?)?,
            }
            task.advance(block.len() as u64);
            spools[kind as usize].push(block).and_then(|()| check())
        })?;
        spools.iter_mut().chain([&mut keys]).try_for_each(Spool::finish)?;
        Ok(Input { import, origin, has_vectors: header.vectors, spools, keys, vectors: vectors.spool })
    }

    fn import_file(&self, file: Opened<'_>, mut import: Import) -> Result<LoadReport> {
        import.meta.as_mut().map_or(Ok(()), settle)?;
        let input = self.read_export(file, import)?;
        let attempt = |base: &Snapshot, turn: Option<&mut Turn<'_>>| {
            let report = LoadReport { generation: base.generation(), ..LoadReport::default() };
            let (effects, entities) = Default::default();
            Attempt { input: &input, base, stamp: self.stamp()?, report, effects, entities }.run(turn)
        };
        if input.import.dry_run {
            return self.read(|base| attempt(base, None).map(Option::unwrap_or_default));
        }
        self.store().write_bulk(|turn| attempt(&turn.snapshot(), Some(turn)))
    }
}
