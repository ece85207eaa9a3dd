//! A diff, field by field.

use std::collections::BTreeMap;

use arrow::{array::ArrayRef, datatypes::DataType};
use brainlake_sql::{Input, Kind, Map, RecordKind, Result, Shape, Tiers, Value, Visibility, system};
use brainlake_store::{Snapshot, columns::Column, runtime};

use super::Diff;
use crate::Table;

const STEP: usize = 4096;

/// The fields that tables have a column for: a dict stands for what is in it, unless that is nothing.
fn leaves(fields: &Map) -> BTreeMap<String, Value> {
    let mut leaves = BTreeMap::new();
    for (key, value) in fields.iter() {
        if system::is_reserved(key) {
            leaves.insert(key.to_string(), value.clone());
            continue;
        }
        value.walk(key, &mut |name, value| {
            if !matches!(value, Value::Dict(inner) if !inner.is_empty()) {
                leaves.entry(name.to_owned()).or_insert_with(|| value.clone());
            }
        });
    }
    leaves
}

/// The columns of the answer, for some ids.
fn compare(kind: RecordKind, ids: &[&str], sides: &[Snapshot; 2], tiers: Tiers) -> Result<Vec<ArrayRef>> {
    sides.iter().try_for_each(|side| side.prefetch_versions(kind, ids.iter().copied()))?;
    let mut columns: [Vec<Option<String>>; 4] = Default::default();
    for id in ids {
        // A version in a hidden tier is as absent here as it is from the diff.
        let [before, after] = sides.each_ref().map(|side| {
            let version = side
                .version(kind, id)?
                .filter(|version| version.is_alive() && tiers.includes(version.visibility()));
            Ok::<_, brainlake_sql::Error>(version.map(|version| leaves(&version.fields)).unwrap_or_default())
        });
        let (before, after) = (before?, after?);
        let public = Value::from(Visibility::Public.name());
        for name in before.keys().chain(after.keys()).collect::<std::collections::BTreeSet<_>>() {
            let (old, new) = (before.get(name), after.get(name));
            // A vector shows as its hash, and only where no new text accounts for it.
            if name == system::VECTOR && before.get(system::TEXT) != after.get(system::TEXT) {
                continue;
            }
            // A file's `storage.hash` says the same.
            if name == system::BLOB {
                continue;
            }
            // Nearly every record is public, so its coming or going says nothing of its tier.
            if old == new || (name == system::VISIBILITY && old.xor(new) == Some(&public)) {
                continue;
            }
            let cells = [
                Some((*id).to_owned()),
                Some(name.clone()),
                old.map(Value::to_json),
                new.map(Value::to_json),
            ];
            columns.iter_mut().zip(cells).for_each(|(column, cell)| column.push(cell));
        }
    }
    columns
        .into_iter()
        .map(|texts| Column::from_texts(texts.into_iter())?.into_array(&DataType::Utf8))
        .collect()
}

impl Diff {
    /// A row for each field that differs: `system.id`, `field`, and `before` and `after` as JSON,
    /// which are null where it is absent. This reads the brain, which must still be open.
    pub fn changes(&self) -> Result<Table> {
        let (reader, (a, b), tiers) = &self.between;
        let fields = || {
            let name = Shape::Only(Kind::Str).field("field");
            vec![Input::Id.field(system::ID), name, Shape::Json.field("before"), Shape::Json.field("after")]
        };
        let ids = [&self.entities, &self.relations].map(|side| side.all().collect::<Vec<_>>());
        let parts = RecordKind::ALL
            .into_iter()
            .zip(&ids)
            .flat_map(|(kind, ids)| ids.chunks(STEP).map(move |ids| (kind, ids)));
        let parts: Vec<_> = parts.collect();
        reader.read(|snapshot| {
            snapshot.check_kept(*a.min(b))?;
            let sides = [a, b].map(|generation| snapshot.clone().at(*generation));
            Table::from_parts(
                fields(),
                runtime::map(parts.len(), |at| compare(parts[at].0, parts[at].1, &sides, *tiers))?,
            )
        })
    }
}
