//! `related`: the relations of one entity from the edge index, or all of them from a scan.

use brainlake_sql::{Arguments, Error, RecordKind, Result, Text, filter};
use brainlake_store::{Adjacency, EdgeKey, End, Fetched, Link, Snapshot, scan};

use super::{Direction, in_order};
use crate::{Find, Reader, Results, Select};

/// The most relations to fetch at once for a filter.
const BATCH: usize = 1 << 16;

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
    /// Keeps the first so many.
    pub limit: Option<usize>,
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

    /// Visits the relations at the ends that were given, of the types and tiers that were.
    fn visit(&self, snapshot: &Snapshot, mut visit: impl FnMut(Link) -> Result<bool>) -> Result<()> {
        let (mut adjacency, types) =
            (Adjacency::new(snapshot, self.select.tiers), in_order(self.select.type_.as_deref()));
        let (id, direction, other) = match (&self.node, &self.from_id, &self.to_id) {
            (Some(node), None, None) => (node, Direction::Both, None),
            // Without a type, the key cannot name the other end. So the end with less is read.
            (None, Some(from), Some(to))
                if types.is_none()
                    && adjacency.extent(&EdgeKey::at(to, End::Target))?
                        < adjacency.extent(&EdgeKey::at(from, End::Source))? =>
            {
                (to, Direction::Incoming, Some(from))
            }
            (None, Some(from), to) => (from, Direction::Outgoing, to.as_ref()),
            (None, None, Some(to)) => (to, Direction::Incoming, None),
            _ => {
                return Err(Error::argument(
                    "node cannot be combined with from_id or to_id",
                    "give node for both directions, or from_id and to_id for one",
                ));
            }
        };
        let narrowed =
            |key: EdgeKey| other.iter().filter(|_| types.is_some()).fold(key, |key, other| key.then(other));
        let prefixes = || direction.prefixes(id, types.as_deref()).map(narrowed);
        adjacency.prefetch(prefixes())?;
        for prefix in prefixes() {
            let whole = adjacency.visit(&prefix, |edge| {
                let loop_again =
                    direction == Direction::Both && edge.end == End::Target && edge.other == &**id;
                if loop_again || other.is_some_and(|other| &**other != edge.other) {
                    Ok(true)
                } else {
                    visit(edge.link)
                }
            })?;
            if !whole {
                break;
            }
        }
        Ok(())
    }

    fn adjacent(&self, snapshot: &Snapshot) -> Result<Results> {
        let (kind, catalogue, limit) =
            (RecordKind::Relation, snapshot.catalogue(), self.limit.unwrap_or(usize::MAX));
        let question = self.select.bind(snapshot, &catalogue, kind)?;
        let (fields, columns) = question.projection(self.fields.as_deref())?;
        let Select { where_, subtype, service, .. } = &self.select;
        let mut links = Vec::new();
        let rows = if where_.is_none() && subtype.is_none() && service.is_none() {
            self.visit(snapshot, |link| {
                links.push(link);
                Ok(links.len() < limit)
            })?;
            snapshot.follow(&links[..links.len().min(limit)], fields.as_deref())?
        } else {
            let (test, mut found, mut batch) =
                (filter::all(&question.filters), Vec::new(), limit.clamp(16, BATCH));
            let mut sift = |links: &mut Vec<Link>| {
                let fetched = snapshot.follow(&std::mem::take(links), None)?;
                found.append(&mut scan::passing(&fetched, &test, &question.binder.inputs)?);
                Ok(found.len() < limit)
            };
            self.visit(snapshot, |link| {
                links.push(link);
                if links.len() < batch {
                    return Ok(true);
                }
                batch = BATCH.min(4 * batch);
                sift(&mut links)
            })?;
            sift(&mut links)?;
            found.truncate(limit);
            Fetched::from_versions(found)
        };
        Ok(Results::new(kind, rows, (fields, columns)))
    }
}

impl Reader {
    /// The relations that match. An entity's are its outgoing and then its incoming ones, each by
    /// type, other end and subtype. With no end given, a limit keeps the first by id.
    pub fn related(&self, related: &Related) -> Result<Results> {
        self.read(|snapshot| {
            if related.node.is_some() || related.from_id.is_some() || related.to_id.is_some() {
                return related.adjacent(snapshot);
            }
            let Related { select, fields, limit, .. } = related.clone();
            let find = Find { select, fields, limit, ..Find::default() };
            let (results, _) = self.find_in(snapshot, RecordKind::Relation, &find, None)?;
            Ok(Results { cursor: None, ..results })
        })
    }
}
