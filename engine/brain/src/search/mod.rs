//! Search by meaning and by words: what `find` ranks by, and the reads that are built on it.

mod duplicates;
mod ranking;

use brainlake_sql::{Arguments, Error, Result, Text, Value};
use brainlake_store::Vector;
pub use duplicates::{DuplicateGroup, Duplicates, FindDuplicates};
use serde::{Serialize, Serializer};

use crate::{Find, Reader, Results};

/// How a query is matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Mode {
    /// Both ways, with their ranks fused.
    Hybrid,
    /// By the cosine similarity of vectors.
    Semantic,
    /// By words, with BM25.
    Text,
}

impl Mode {
    /// Each mode, by its name.
    pub const ALL: [(&str, Self); 3] =
        [("hybrid", Self::Hybrid), ("semantic", Self::Semantic), ("text", Self::Text)];
}

/// What other entities are to be near.
#[derive(Clone, Debug, Serialize)]
pub enum Anchor {
    /// A vector of the brain's dimension.
    #[serde(serialize_with = "by_hash")]
    Vector(Vector),
    /// The vector of an entity, which is itself left out.
    Entity(Text),
}

/// A cursor needs only to tell one vector from another.
fn by_hash<S: Serializer>(vector: &Vector, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(&vector.id())
}

/// What a `find` ranks by. With no query and no anchor, nothing ranks.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Rank {
    /// Text to look for.
    pub query: Option<Text>,
    /// With a query, it stands in for the query's own vector.
    pub near: Option<Anchor>,
    /// By default, hybrid for a query and semantic for an anchor alone.
    pub mode: Option<Mode>,
    /// The least cosine similarity of a match by meaning or, in text mode, the least score.
    pub threshold: Option<f64>,
    /// Uses the vector index, which is quicker and may miss a few of the nearest.
    pub approximate: bool,
}

impl Anchor {
    /// Reads an id or a list of numbers.
    pub fn parse(value: Value) -> Result<Self> {
        if let Value::Str(id) = value {
            Ok(Self::Entity(id))
        } else {
            Vector::parse(&value).map(Self::Vector)
        }
    }
}

impl Rank {
    /// Takes `query`, `vector`, `mode`, `threshold` and `approximate`.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        Ok(Self {
            query: given.text("query")?,
            near: given
                .value("vector")
                .map(|vector| Vector::parse(&vector).map(Anchor::Vector))
                .transpose()?,
            mode: given.choice("mode", &Mode::ALL)?,
            threshold: given.number("threshold")?,
            approximate: given.flag("approximate")?,
        })
    }

    pub(crate) fn applies(&self) -> bool {
        self.query.is_some() || self.near.is_some()
    }

    /// Refuses options that would have no effect.
    pub(crate) fn check(&self, ordered: bool) -> Result<()> {
        let (query, near, by_words) =
            (self.query.is_some(), self.near.is_some(), self.mode == Some(Mode::Text));
        let refusals = [
            (
                !self.applies() && (self.mode.is_some() || self.threshold.is_some() || self.approximate),
                "mode, threshold and approximate need something to rank by",
                "give a query or a vector",
            ),
            (
                self.applies() && ordered,
                "a search is in order of score, so it takes no order_by",
                "sort its results afterwards, or leave out the query and the vector",
            ),
            (
                !query && self.mode.is_some_and(|mode| mode != Mode::Semantic),
                "the modes \"text\" and \"hybrid\" need a query",
                "give one, or leave out mode",
            ),
            (
                by_words && (near || self.approximate),
                "the mode \"text\" uses no vectors",
                "leave out vector and approximate, or use \"hybrid\"",
            ),
            (
                query && near && self.mode == Some(Mode::Semantic),
                "the mode \"semantic\" ranks by a query or by a vector, not both",
                "leave one out, or use \"hybrid\"",
            ),
            (
                self.threshold
                    .is_some_and(|least| least.is_nan() || !(by_words || (-1.0..=1.0).contains(&least))),
                "the threshold is no cosine similarity",
                "give a number from -1 to 1",
            ),
        ];
        refusals
            .into_iter()
            .find(|refusal| refusal.0)
            .map_or(Ok(()), |(_, message, help)| Err(Error::argument(message, help)))
    }
}

impl Reader {
    /// The entities of a `find` that are nearest to a vector, or to another entity.
    pub fn similar(&self, to: Anchor, mut find: Find) -> Result<Results> {
        find.rank.near = Some(to);
        self.find(&find)
    }
}
