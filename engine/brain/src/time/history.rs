//! One id's versions.

use std::sync::Arc;

use arrow::array::ArrayRef;
use brainlake_sql::{
    Binder, Catalogue, Change, Generation, Input, RecordKind, Result, Scope, Stamp, Text, Tiers,
};
use brainlake_store::{
    Gap, Snapshot,
    columns::{Block, Column, Rows},
};

use super::{Point, window};
use crate::{Reader, Record, Table};

/// What one generation did to one id.
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    /// The generation that wrote it.
    pub generation: Generation,
    /// That generation's stamp.
    pub timestamp: Stamp,
    /// The generation's net effect.
    pub change: Change,
    /// The entity or relation afterwards, unless it was removed.
    pub entity: Option<Record>,
}

/// An id's versions, oldest first.
pub struct History {
    kind: RecordKind,
    versions: Vec<Arc<brainlake_sql::Version>>,
    /// When the last version ended, if the window cut off what followed it.
    end: Option<(Generation, Stamp)>,
    /// The versions that working state ended, and not the next one here.
    gaps: Vec<Gap>,
    catalogue: Arc<Catalogue>,
    generation: Generation,
}

impl History {
    /// The number of versions.
    pub fn len(&self) -> usize {
        self.versions.len()
    }

    /// Whether there are no versions.
    pub fn is_empty(&self) -> bool {
        self.versions.is_empty()
    }

    /// The version at a place.
    pub fn get(&self, at: usize) -> Option<Version> {
        self.versions.get(at).map(|version| Version {
            generation: version.born,
            timestamp: version.updated_at,
            change: version.change,
            entity: version.is_alive().then(|| Record::new(self.kind, Arc::clone(version), None)),
        })
    }

    /// All the versions, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = Version> {
        (0..self.len()).filter_map(|at| self.get(at))
    }

    /// A row for each version, with its span and the fields of its type.
    pub fn to_table(&self) -> Result<Table> {
        let types = self
            .versions
            .iter()
            .filter_map(|version| version.text(self.kind.type_field()))
            .map(Text::from)
            .collect();
        let scope =
            Scope { kind: self.kind, generation: self.generation, tiers: Tiers::ALL, types: Some(types) };
        let (block, rows) = (Block::from_versions(&self.versions)?, Rows::Range(0..self.len()));
        let ends = || {
            let next = self.versions.iter().map(|version| Some((version.born, version.updated_at)));
            self.versions.iter().zip(next.chain([self.end]).skip(1)).map(|(version, next)| {
                self.gaps
                    .binary_search_by_key(&version.born, |gap| gap.0)
                    .map_or(next, |at| Some(self.gaps[at].1))
            })
        };
        let read = |input: &Input| -> Result<ArrayRef> {
            match input {
                _ if self.is_empty() => Column::Absent(0).into_array(&input.data_type()),
                Input::UntilGeneration => {
                    Column::Int(ends().map(|end| Some(end?.0)).collect()).into_array(&input.data_type())
                }
                Input::ValidTo => {
                    Column::Int(ends().map(|end| Some(end?.1)).collect()).into_array(&input.data_type())
                }
                _ => block.read(input, &rows),
            }
        };
        let columns = Binder::new(&self.catalogue, scope).table(true);
        Table::from_columns(
            columns
                .iter()
                .map(|(name, input)| Ok((input.field(name), read(input)?)))
                .collect::<Result<_>>()?,
        )
    }
}

fn history(
    snapshot: &Snapshot,
    id: &str,
    since: Generation,
    until: Generation,
    limit: usize,
) -> Result<History> {
    let of = |kind| snapshot.history_with_gaps(kind, id, (since, until), limit);
    let (mut kind, (mut versions, gaps)) = (RecordKind::Entity, of(RecordKind::Entity)?);
    if versions.is_empty() && snapshot.locate(RecordKind::Relation, id, until)?.is_some() {
        (kind, versions) = (RecordKind::Relation, of(RecordKind::Relation)?.0);
    }
    let next = if until < snapshot.generation() { snapshot.successor(kind, id, until)? } else { None };
    let end = next.map(|next| snapshot.commit(next).map(|commit| (next, commit.timestamp))).transpose()?;
    Ok(History {
        kind,
        versions,
        end,
        gaps,
        catalogue: snapshot.catalogue(),
        generation: snapshot.generation(),
    })
}

impl Reader {
    /// The versions of an entity or relation after `since` and up to `until`, whatever its
    /// visibility. `limit` keeps the newest.
    pub fn history(
        &self,
        id: &str,
        since: Option<Point>,
        until: Option<Point>,
        limit: Option<usize>,
    ) -> Result<History> {
        self.read(|snapshot| {
            let (since, until) = window(snapshot, since.as_ref(), until.as_ref())?;
            history(snapshot, id, since, until, limit.unwrap_or(usize::MAX))
        })
    }
}
