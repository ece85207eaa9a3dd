//! Reads that go straight to the touch index: `get` and `batch_get`.

use std::sync::Arc;

use brainlake_sql::{Binder, RecordKind, Result, Scope, Text, Tiers, Version};
use brainlake_store::{Fetched, Snapshot};

use crate::{Entity, Reader, Record, table::Extras};

fn projected(snapshot: &Snapshot, fields: Option<&[Text]>) -> Result<Option<Arc<[Text]>>> {
    let scope =
        Scope { kind: RecordKind::Entity, generation: snapshot.generation(), tiers: Tiers::ALL, types: None };
    fields.map(|fields| Ok(Binder::new(&snapshot.catalogue(), scope).projected(fields)?.into())).transpose()
}

/// The entities that exist among some ids, in that order.
fn alive(snapshot: &Snapshot, ids: &[impl AsRef<str>]) -> Result<impl Iterator<Item = Arc<Version>>> {
    Ok(snapshot.versions(RecordKind::Entity, ids)?.into_iter().flatten().filter(|version| version.is_alive()))
}

impl Reader {
    /// The entity with an id, whatever its visibility. With `fields`, it has only those.
    pub fn get(&self, id: &str, fields: Option<&[Text]>) -> Result<Option<Entity>> {
        self.read(|snapshot| {
            let fields = projected(snapshot, fields)?;
            let version = snapshot.version(RecordKind::Entity, id)?.filter(|version| version.is_alive());
            Ok(version.map(|version| Record::new(RecordKind::Entity, version, fields.as_ref())))
        })
    }

    /// The same as [`Reader::batch_get`], with each entity's vector. It refuses `fields`.
    pub fn batch_get_with_vectors(
        &self,
        ids: &[impl AsRef<str>],
        fields: Option<&[Text]>,
    ) -> Result<Vec<Entity>> {
        super::check_projection(fields, "include_vectors", true)?;
        self.read(|snapshot| {
            let (kind, rows) = (RecordKind::Entity, Fetched::from_versions(alive(snapshot, ids)?.collect()));
            let extras = Extras::with_vectors(snapshot, &rows)?;
            (0..rows.len())
                .map(|at| Ok(extras.attach(Record::new(kind, rows.version(at)?, None), at)))
                .collect()
        })
    }

    /// The entities that exist among some ids, in that order, all as of one generation.
    pub fn batch_get(&self, ids: &[impl AsRef<str>], fields: Option<&[Text]>) -> Result<Vec<Entity>> {
        self.read(|snapshot| {
            let fields = projected(snapshot, fields)?;
            Ok(alive(snapshot, ids)?
                .map(|version| Record::new(RecordKind::Entity, version, fields.as_ref()))
                .collect())
        })
    }
}
