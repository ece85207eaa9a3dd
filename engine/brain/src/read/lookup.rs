//! Reads that go straight to an index: `get`, `batch_get` and `related`.

use std::sync::Arc;

use brainlake_sql::{Arguments, Binder, Error, RecordKind, Result, Scope, Text, Tiers, Version, filter};
use brainlake_store::{EdgeKey, End, Fetched, Snapshot, scan};

use super::{Find, Select};
use crate::{Entity, Reader, Record, Results};

/// The arguments of [`Reader::related`]. With no end given, it lists all relations.
#[derive(Clone, Debug, Default)]
pub struct Related {
    /// An entity at either end.
    pub node: Option<Text>,
    /// The entity that they start at.
    pub from_id: Option<Text>,
    /// The entity that they end at.
    pub to_id: Option<Text>,
    /// Which of those.
    pub select: Select,
    /// Gives only these fields, and the relation's identity.
    pub fields: Option<Vec<Text>>,
    /// Keeps the first so many, by id.
    pub limit: Option<usize>,
}

fn projected(snapshot: &Snapshot, fields: Option<&[Text]>) -> Result<Option<Arc<[Text]>>> {
    let scope =
        Scope { kind: RecordKind::Entity, generation: snapshot.generation(), tiers: Tiers::ALL, types: None };
    fields.map(|fields| Ok(Binder::new(&snapshot.catalogue(), scope).projected(fields)?.into())).transpose()
}

fn entity(snapshot: &Snapshot, id: &str, fields: Option<&Arc<[Text]>>) -> Result<Option<Entity>> {
    let version = snapshot.version(RecordKind::Entity, id)?.filter(|version| version.is_alive());
    Ok(version.map(|version| Record::new(RecordKind::Entity, version, fields)))
}

impl Related {
    /// Takes the arguments of the same names, and those of [`Select::parse`].
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        let [node, from_id, to_id] = ["node", "from_id", "to_id"].map(|name| given.text(name));
        Ok(Self {
            node: node?,
            from_id: from_id?,
            to_id: to_id?,
            select: Select::parse(given)?,
            fields: given.texts("fields")?,
            limit: given.count("limit")?,
        })
    }

    /// The relations at the ends that were given, narrowed as far as the index's keys go.
    fn adjacent(&self, snapshot: &Snapshot) -> Result<Option<Vec<Arc<Version>>>> {
        let (starts, far): (Vec<_>, _) = match (&self.node, &self.from_id, &self.to_id) {
            (None, None, None) => return Ok(None),
            (Some(node), None, None) => {
                (vec![EdgeKey::at(node, End::Source), EdgeKey::at(node, End::Target)], None)
            }
            (None, Some(from), to) => (vec![EdgeKey::at(from, End::Source)], to.as_deref()),
            (None, None, Some(to)) => (vec![EdgeKey::at(to, End::Target)], None),
            _ => {
                return Err(Error::argument(
                    "node cannot be combined with from_id or to_id",
                    "give node for both directions, or from_id and to_id for one",
                ));
            }
        };
        let mut found = Vec::new();
        for start in starts {
            let typed = |type_: &Text| far.into_iter().fold(start.clone().then(type_), EdgeKey::then);
            for prefix in self
                .select
                .type_
                .as_ref()
                .map_or_else(|| vec![start.clone()], |types| types.iter().map(typed).collect())
            {
                found.extend(snapshot.edges(&prefix)?);
            }
        }
        found
            .retain(|relation| far.is_none_or(|to| relation.text(brainlake_sql::system::TARGET) == Some(to)));
        Ok(Some(found))
    }
}

impl Reader {
    /// The entity with an id, whatever its visibility. With `fields`, it has only those.
    pub fn get(&self, id: &str, fields: Option<&[Text]>) -> Result<Option<Entity>> {
        self.read(|snapshot| entity(snapshot, id, projected(snapshot, fields)?.as_ref()))
    }

    /// The entities that exist among some ids, in that order, all as of one generation.
    pub fn batch_get(&self, ids: &[impl AsRef<str>], fields: Option<&[Text]>) -> Result<Vec<Entity>> {
        self.read(|snapshot| {
            let fields = projected(snapshot, fields)?;
            snapshot.prefetch_versions(RecordKind::Entity, ids.iter().map(AsRef::as_ref))?;
            ids.iter().filter_map(|id| entity(snapshot, id.as_ref(), fields.as_ref()).transpose()).collect()
        })
    }

    /// The relations that match. Those of an entity, and those under a limit, are in order of id.
    pub fn related(&self, related: &Related) -> Result<Results> {
        let kind = RecordKind::Relation;
        self.read(|snapshot| {
            let Some(mut found) = related.adjacent(snapshot)? else {
                let find = Find {
                    select: related.select.clone(),
                    fields: related.fields.clone(),
                    limit: related.limit,
                    ..Find::default()
                };
                return self
                    .find_in(snapshot, kind, &find, None)
                    .map(|(results, _)| Results { cursor: None, ..results });
            };
            let catalogue = snapshot.catalogue();
            let question = related.select.bind(snapshot, &catalogue, kind)?;
            let (fields, columns) = question.projection(related.fields.as_deref())?;
            found.sort_unstable_by(|a, b| a.id.cmp(&b.id));
            found.dedup_by(|a, b| a.id == b.id);
            if !question.filters.is_empty() && !found.is_empty() {
                scan::retain(&mut found, &filter::all(&question.filters), &question.binder.inputs)?;
            }
            found.truncate(related.limit.unwrap_or(usize::MAX));
            Ok(Results { kind, rows: Fetched::from_versions(found), columns, fields, cursor: None })
        })
    }
}
