//! A naive brain that keeps a whole copy of the state for each generation. It shares no code with
//! the engine.
//!
//! Every call has a number, and whatever it writes holds that number. So any answer says who wrote it.

use std::collections::BTreeMap;

use brainlake::{ErrorKind, Generation, Stamp};

pub(crate) type Number = i64;
/// An entity's.
pub(crate) type Id = i64;

/// How it may refuse a write.
pub(crate) const REFUSALS: [ErrorKind; 5] = [
    ErrorKind::EntityExists,
    ErrorKind::EntityNotFound,
    ErrorKind::RevisionConflict,
    ErrorKind::ValidationRefused,
    ErrorKind::BadQueryParameter,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Entity(Id),
    Relation(Id, Id),
    File,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Edit {
    Merge(Id),
    Add(Id),
    AddUnlessThere(Id),
    Update(Id, Option<i64>),
    Remove(Id),
    Relate(Id, Id),
}

#[derive(Clone, Debug)]
pub(crate) enum Write {
    Transact(Vec<Edit>),
    Load(Vec<Id>),
    /// Rows in time order, and whether late ones may rewrite history.
    LoadTimed(Vec<(Stamp, Id)>, bool),
    Revert(Generation),
    File,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Question {
    /// Each entity's id, number and `rev`.
    Find,
    Get(Id),
    Count,
    /// Each relation's ends and number.
    Relations,
    /// Each version's generation and number, or 0 for a removal.
    History(Id),
    File,
    /// The sum of the entities' numbers.
    Total,
}

/// A generation.
#[derive(Clone, Default)]
pub(crate) struct Step {
    pub by: Number,
    pub stamp: Stamp,
    /// For a step back, the generation whose state it has.
    back_to: Option<usize>,
    writes: Vec<(Key, Option<Number>)>,
    alive: BTreeMap<Key, Number>,
    revs: BTreeMap<Key, i64>,
}

impl Step {
    fn next(&self, by: Number, stamp: Stamp) -> Self {
        Self { by, stamp, back_to: None, writes: Vec::new(), ..self.clone() }
    }

    fn set(&mut self, key: Key, value: Option<Number>) {
        match value {
            Some(number) => drop(self.alive.insert(key, number)),
            None => drop(self.alive.remove(&key)),
        }
        *self.revs.entry(key).or_default() += i64::from(value.is_some());
        self.writes.push((key, value));
    }

    fn edit(&mut self, edit: Edit) -> Result<(), ErrorKind> {
        let (has, own) = (|id| self.alive.contains_key(&Key::Entity(id)), Some(self.by));
        match edit {
            Edit::Add(id) if has(id) => return Err(ErrorKind::EntityExists),
            Edit::Update(id, _) if !has(id) => return Err(ErrorKind::EntityNotFound),
            Edit::Update(id, Some(rev)) if rev != self.revs[&Key::Entity(id)] => {
                return Err(ErrorKind::RevisionConflict);
            }
            Edit::AddUnlessThere(id) if has(id) => {}
            Edit::Merge(id) | Edit::Add(id) | Edit::AddUnlessThere(id) | Edit::Update(id, _) => {
                self.set(Key::Entity(id), own);
            }
            Edit::Remove(id) => {
                let goes = |key: &Key| match *key {
                    Key::Entity(other) => other == id,
                    Key::Relation(from, to) => from == id || to == id,
                    Key::File => false,
                };
                self.alive.clone().into_keys().filter(goes).for_each(|key| self.set(key, None));
            }
            Edit::Relate(from, to) if !has(from) || !has(to) => return Err(ErrorKind::EntityNotFound),
            Edit::Relate(from, to) if self.alive.contains_key(&Key::Relation(from, to)) => {}
            Edit::Relate(from, to) => self.set(Key::Relation(from, to), own),
        }
        Ok(())
    }
}

/// By generation.
#[derive(Clone)]
pub(crate) struct Model(pub Vec<Step>);

impl Model {
    pub(crate) fn new() -> Self {
        Self(vec![Step::default()])
    }

    pub(crate) fn newest(&self) -> Generation {
        self.0.len() as Generation - 1
    }

    /// The generations that lead to one, without those that were rewritten.
    fn line(&self, mut at: usize) -> Vec<usize> {
        let mut line = Vec::new();
        while at > 0 {
            line.extend(self.0[at].back_to.is_none().then_some(at));
            at = self.0[at].back_to.unwrap_or(at - 1);
        }
        line.into_iter().rev().collect()
    }

    fn load_timed(&self, base: usize, by: Number, rows: &[(Stamp, Id)]) -> Vec<Step> {
        let (first, mut steps) = (rows[0].0, Vec::new());
        let start = (1..=base).rfind(|at| self.0[*at].stamp <= first).unwrap_or(0);
        if start < base {
            steps.push(Step { back_to: Some(start), ..self.0[start].next(by, first) });
        }
        let later = self.line(base).into_iter().filter(|at| *at > start).map(|at| &self.0[at]);
        let mut order: Vec<_> = later.map(|step| (step.by, step.stamp, step.writes.clone())).collect();
        for &(stamp, id) in rows {
            let place = order.iter().rposition(|(_, other, _)| *other <= stamp).map_or(0, |at| at + 1);
            order.insert(place, (by, stamp, vec![(Key::Entity(id), Some(by))]));
        }
        for (by, stamp, writes) in order {
            let mut step = steps.last().unwrap_or(&self.0[start]).next(by, stamp);
            writes.into_iter().for_each(|(key, value)| step.set(key, value));
            steps.push(step);
        }
        steps
    }

    /// The generations that a write would make after `base`, if its clock gave `stamp`.
    pub(crate) fn write(
        &self,
        base: Generation,
        by: Number,
        write: &Write,
        stamp: Stamp,
    ) -> Result<Vec<Step>, ErrorKind> {
        let before = &self.0[base as usize];
        let mut step = before.next(by, stamp);
        match write {
            Write::Transact(edits) => edits.iter().try_for_each(|edit| step.edit(*edit))?,
            Write::Load(ids) => ids.iter().for_each(|id| step.set(Key::Entity(*id), Some(by))),
            Write::LoadTimed(rows, false) if rows[0].0 < before.stamp => {
                return Err(ErrorKind::ValidationRefused);
            }
            Write::LoadTimed(rows, _) => return Ok(self.load_timed(base as usize, by, rows)),
            Write::Revert(target) if *target > base => return Err(ErrorKind::BadQueryParameter),
            Write::Revert(target) => {
                let then = &self.0[*target as usize].alive;
                for key in before.alive.keys().chain(then.keys()) {
                    if step.alive.get(key) != then.get(key) {
                        step.set(*key, then.get(key).copied());
                    }
                }
            }
            Write::File => step.set(Key::File, Some(by)),
        }
        Ok(if step.writes.is_empty() { Vec::new() } else { vec![step] })
    }

    pub(crate) fn answer(&self, generation: Generation, question: Question) -> Vec<Vec<i64>> {
        let step = &self.0[generation as usize];
        let entities = step.alive.iter().filter_map(|(key, number)| match key {
            Key::Entity(id) => Some(vec![*id, *number, step.revs[key]]),
            _ => None,
        });
        match question {
            Question::Find => entities.collect(),
            Question::Get(id) => entities.filter(|row| row[0] == id).collect(),
            Question::Count => vec![vec![entities.count() as i64]],
            Question::Total => vec![vec![entities.map(|row| row[1]).sum()]],
            Question::File => step.alive.get(&Key::File).map(|number| vec![*number]).into_iter().collect(),
            Question::Relations => {
                let row = |(key, number): (&Key, &Number)| match key {
                    Key::Relation(from, to) => Some(vec![*from, *to, *number]),
                    _ => None,
                };
                step.alive.iter().filter_map(row).collect()
            }
            Question::History(id) => {
                let version = |at: usize| {
                    let (_, value) = self.0[at].writes.iter().find(|(key, _)| *key == Key::Entity(id))?;
                    Some(vec![at as i64, value.unwrap_or(0)])
                };
                self.line(generation as usize).into_iter().filter_map(version).collect()
            }
        }
    }
}
