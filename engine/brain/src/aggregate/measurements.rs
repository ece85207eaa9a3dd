//! A defined aggregate's groups as entities, which is how `find` gives them.

use std::sync::Arc;

use brainlake_sql::{
    Binder, Catalogue, Change, Error, Map, RecordKind, Result, Scope, Text, Tiers, Value, Version,
    Visibility, system, time,
};
use brainlake_store::{Fetched, Snapshot};

use super::{Refine, answer::is_json};
use crate::{Find, Reader, Results, Select, source::cells};

impl Reader {
    /// An entity of the type `measurement` for each group, whose metadata is its keys and metrics.
    /// The find's filter, order and page apply to those.
    pub(crate) fn measurements(&self, name: &Text, find: &Find) -> Result<Results> {
        let Find { select, order_by, order, limit, offset, fields, .. } = find.clone();
        let plain = Find {
            select: Select { where_: select.where_.clone(), ..Select::default() },
            aggregate: Some(Text::clone(name)),
            order_by: order_by.clone(),
            fields: fields.clone(),
            order,
            limit,
            offset,
            ..Find::default()
        };
        // Options cannot be compared, and their spellings can.
        if format!("{plain:?}") != format!("{find:?}") {
            let help = "give only where, order_by, order, limit, offset and fields; the rest belongs in define_aggregate";
            return Err(Error::argument("an option does not apply to the groups of an aggregate", help));
        }
        let refine = Refine { having: select.where_, order_by, order, limit, offset };
        self.read_declared(|snapshot| self.measurements_in(snapshot, name, &refine, fields.as_deref()))
    }

    fn measurements_in(
        &self,
        snapshot: &Snapshot,
        name: &Text,
        refine: &Refine,
        fields: Option<&[Text]>,
    ) -> Result<Results> {
        let (table, generation) = (self.query_aggregate_in(snapshot, name, refine)?, snapshot.generation());
        let stamp = (generation > 0).then(|| snapshot.stamp(generation)).transpose()?.unwrap_or(0);
        let (kind, mut catalogue, mut versions) = (RecordKind::Entity, Catalogue::default(), Vec::new());
        for field in table.schema.fields() {
            catalogue.observe(kind, field.name(), "measurement", (Visibility::Public, 0, Default::default()));
        }
        for batch in &table.batches {
            let columns = batch.columns().iter().map(|column| cells::to_values(column, time::Tz::UTC));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            for row in 0..batch.num_rows() {
                let (mut keys, mut metadata) = (Vec::new(), Map::new());
                for (field, values) in table.schema.fields().iter().zip(&columns) {
                    let value = match values[row].as_str().filter(|_| is_json(field)) {
                        Some(json) => Value::from_tagged(json)?,
                        None => values[row].clone(),
                    };
                    keys.extend(field.metadata().values().any(|role| role == "key").then(|| value.clone()));
                    // A key such as `system.type` must not pass for the measurement's own.
                    metadata.insert(
                        field
                            .name()
                            .strip_prefix("system.")
                            .map_or(field.name().clone(), |own| format!("system_{own}")),
                        value,
                    );
                }
                let own =
                    [("__aggregate", &**name), (system::TYPE, "measurement"), (system::VISIBILITY, "public")];
                let version = Version {
                    id: format!("{name}:{}", Value::List(keys).to_json()).into(),
                    born: generation,
                    rev: 1,
                    change: Change::Added,
                    created_at: stamp,
                    updated_at: stamp,
                    fields: metadata.merged(own.map(|(key, value)| (key.into(), value.into()))),
                };
                catalogue.observe_version(kind, &version);
                versions.push(Arc::new(version));
            }
        }
        let binder = Binder::new(&catalogue, Scope { kind, generation, tiers: Tiers::ALL, types: None });
        let fields = fields.map(|fields| binder.projected(fields)).transpose()?;
        let columns = fields.as_ref().map_or_else(|| binder.table(false), |fields| binder.projection(fields));
        Ok(Results {
            kind,
            rows: Fetched::from_versions(versions),
            columns,
            fields: fields.map(Into::into),
            cursor: None,
            extras: Default::default(),
        })
    }
}
