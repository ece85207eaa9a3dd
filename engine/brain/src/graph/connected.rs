//! A walk as a filter on entities.

use std::sync::Arc;

use arrow::{
    array::{AsArray, BooleanArray},
    datatypes::DataType,
};
use brainlake_sql::{
    Arguments, Binder, Error, Expr, Input, Map, RecordKind, Result, Scope, Text, call, system,
};
use brainlake_store::Snapshot;
use hashbrown::HashSet;

use super::{Direction, Neighbors, hops};

/// Up to so many ids are spelled out in the filter, which lets a scan look them up.
const SPELLED_OUT: usize = 4096;

/// Keeps the entities that [`Reader::neighbors`](crate::Reader::neighbors) would give, with the
/// tiers of the read that it is part of.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Connected {
    /// Where the walk begins.
    pub id: Text,
    /// Which way it goes.
    pub direction: Direction,
    /// Follows only relations of these types, at every hop.
    pub via: Option<Vec<Text>>,
    /// The most hops.
    pub depth: usize,
    /// Stops the walk when it has found so many, before any other filter.
    pub limit: Option<usize>,
}

impl Connected {
    /// Reads `{"from" | "to" | "node": id, "via": types, "depth": 1, "limit": count}`.
    pub(crate) fn parse(clause: Map) -> Result<Self> {
        const HELP: &str =
            "give one of \"from\", \"to\" and \"node\", and perhaps \"via\", \"depth\" and \"limit\"";
        let (mut given, mut starts) = (Arguments::from(clause), Vec::new());
        for (name, direction) in
            [("from", Direction::Outgoing), ("to", Direction::Incoming), ("node", Direction::Both)]
        {
            starts.extend(given.text(name)?.map(|id| (id, direction)));
        }
        let (via, depth, limit) = (given.texts("via")?, hops(&mut given, "depth")?, given.count("limit")?);
        given.finish(HELP)?;
        let [(id, direction)] = <[_; 1]>::try_from(starts).map_err(|starts| {
            Error::argument(format!("it names {} entities to start from", starts.len()), HELP)
        })?;
        Ok(Self { id, direction, via, depth: depth.unwrap_or(1), limit })
    }

    /// Walks, and gives a test for the entities that were reached.
    pub(crate) fn filter(&self, snapshot: &Snapshot, binder: &mut Binder<'_>) -> Result<Expr> {
        let Scope { kind: RecordKind::Entity, tiers, .. } = binder.scope else {
            return Err(Error::argument(
                "connected does not apply to relations",
                "give node, from_id or to_id",
            ));
        };
        let Self { id, direction, via, depth, limit } = self.clone();
        let ids = Neighbors { direction, verb_type: via, depth, limit, tiers }.walk(snapshot, &id)?;
        if ids.len() <= SPELLED_OUT {
            return binder.among(system::ID, &ids);
        }
        let ids: HashSet<Text> = ids.into_iter().collect();
        let column = binder.inputs.add(system::ID, Input::Id);
        Ok(call("connected", column, DataType::Utf8, DataType::Boolean, move |column| {
            let column = column.as_string_opt::<i32>().ok_or_else(|| Error::internal("ids are not text"))?;
            Ok(Arc::new(BooleanArray::from_unary(column, |id| ids.contains(id))))
        }))
    }
}
