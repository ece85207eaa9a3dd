//! Ranking the rows that pass a filter: by each leg, and then by both.

use brainlake_sql::{Error, ErrorKind, RecordKind::Entity, Result, Scope, Tiers, system};
use brainlake_store::{
    Cut, Hit, Located, Snapshot, Vector, VectorId,
    scan::{Mask, Scan, Span},
};
use hashbrown::HashMap;

use super::{Anchor, Mode, Rank};
use crate::{Reader, read::Question};

/// Reciprocal-rank fusion gives a row `1 / (FUSION + rank)` for each leg, with ranks from 1.
const FUSION: usize = 60;
/// Past this rank a leg counts only for rows that have no better. A row's score then does not
/// depend on how many are asked for, so the pages of a search follow on exactly.
const DEPTH: usize = 100;

fn fuse(legs: [Vec<Hit>; 2]) -> Vec<Hit> {
    let mut ranks = HashMap::<Located, [usize; 2]>::new();
    for (leg, hits) in legs.iter().enumerate() {
        hits.iter()
            .zip(1..)
            .for_each(|(hit, rank)| ranks.entry(hit.place).or_insert([usize::MAX; 2])[leg] = rank);
    }
    let share = |rank: usize| 1.0 / (FUSION + rank) as f64;
    let hit = |(place, [a, b]): (Located, [usize; 2])| Hit {
        place,
        score: share(a.min(b)) + if a.max(b) <= DEPTH { share(a.max(b)) } else { 0.0 },
    };
    ranks.into_iter().map(hit).collect()
}

/// A live entity's vector, if it has one, and where the entity lies.
pub(super) fn anchor(snapshot: &Snapshot, id: &str) -> Result<Option<(Vector, Located)>> {
    let missing = || {
        Error::new(ErrorKind::EntityNotFound, format!("there is no entity {id:?}"), "check the id")
            .with("id", id)
    };
    let version = snapshot.version(Entity, id)?.filter(|version| version.is_alive()).ok_or_else(missing)?;
    let vector = snapshot.vectors(VectorId::of(&version).as_slice())?.pop();
    Ok(vector.zip(snapshot.locate(Entity, id, snapshot.generation())?))
}

/// Whether any entity had had a vector by the snapshot's generation.
fn has_vectors(snapshot: &Snapshot) -> bool {
    let scope = Scope { kind: Entity, generation: snapshot.generation(), tiers: Tiers::ALL, types: None };
    snapshot.catalogue().traits(system::VECTOR, &scope).is_some()
}

impl Rank {
    /// How the search runs. Where there are no vectors, a query has only its words.
    pub(crate) fn mode_in(&self, snapshot: &Snapshot) -> Mode {
        let asks_for_vectors = self.near.is_some() || self.threshold.is_some() || self.approximate;
        self.mode.unwrap_or_else(|| match &self.query {
            None => Mode::Semantic,
            Some(_) if asks_for_vectors || has_vectors(snapshot) => Mode::Hybrid,
            Some(_) => Mode::Text,
        })
    }
}

impl Reader {
    fn by_meaning(
        &self,
        snapshot: &Snapshot,
        mask: &mut Mask,
        rank: &Rank,
        count: usize,
    ) -> Result<Vec<Hit>> {
        let (space, cut) =
            (snapshot.space().map(AsRef::as_ref), Cut { count, floor: rank.threshold.unwrap_or(f64::MIN) });
        let nearest = |mask: &Mask, vector: &Vector| {
            let Some(space) = space else { return Ok(Vec::new()) };
            space.check_dimension(vector.values().len())?;
            snapshot.nearest(mask, vector, cut, rank.approximate)
        };
        match &rank.near {
            Some(Anchor::Vector(vector)) => nearest(mask, vector),
            Some(Anchor::Entity(id)) => {
                let bare = || {
                    Error::argument(
                        format!("the entity {id:?} has no vector"),
                        "give it data to embed, or a vector",
                    )
                };
                let (vector, place) = anchor(snapshot, id)?.ok_or_else(bare)?;
                mask.without(place, |mask| nearest(mask, &vector))
            }
            // With nothing to compare a query with, no model is fetched.
            None if !has_vectors(snapshot) && self.embedding().applies(space, false) => Ok(Vec::new()),
            None => {
                let query = rank.query.as_deref().unwrap_or_default();
                nearest(mask, &self.embedding().runner(space)?.embed(&[query], space)?[0])
            }
        }
    }

    /// The best `count` of the entities that a question is about, in order.
    pub(crate) fn rank(
        &self,
        snapshot: &Snapshot,
        question: &Question<'_>,
        rank: &Rank,
        count: usize,
    ) -> Result<Vec<Hit>> {
        let mut mask = question.scan().mask()?;
        let by_words = |mask: &Mask, cut: Cut| {
            // Hidden rows have no say in the scores, and a filter changes none.
            let corpus = Scan::of_tiers(
                snapshot,
                Entity,
                Span::alive_at(snapshot.generation()),
                question.binder.scope.tiers,
            )?;
            let corpus = (corpus.filters != question.filters).then(|| corpus.mask()).transpose()?;
            snapshot.matching(
                corpus.as_ref().unwrap_or(mask),
                mask,
                rank.query.as_deref().unwrap_or_default(),
                cut,
            )
        };
        match rank.mode_in(snapshot) {
            Mode::Semantic => self.by_meaning(snapshot, &mut mask, rank, count),
            Mode::Text => by_words(&mask, Cut { count, floor: rank.threshold.unwrap_or(f64::MIN) }),
            Mode::Hybrid => {
                let meaning = self.by_meaning(snapshot, &mut mask, rank, count.max(DEPTH))?;
                let words = by_words(&mask, Cut { count: count.max(DEPTH), floor: f64::MIN })?;
                snapshot.best(fuse([meaning, words]), count)
            }
        }
    }
}
