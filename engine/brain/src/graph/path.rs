//! The shortest path, by walking from both ends until the walks meet.

use brainlake_sql::{RecordKind, Result, Text};
use brainlake_store::Snapshot;

use super::{
    Route,
    frontier::{Graph, Hop, Reached},
};

/// The relations that a hop may follow at first.
const FIRST_BUDGET: usize = 256;

pub(super) fn shortest(
    snapshot: &Snapshot,
    [from, to]: [&str; 2],
    route: &Route,
) -> Result<Option<Vec<Text>>> {
    if from == to {
        let exists =
            snapshot.stored_version(RecordKind::Entity, from)?.is_some_and(|version| version.is_alive());
        return Ok(exists.then(|| vec![from.into()]));
    }
    let mut graph = Graph::new(snapshot, route.verb_type.as_deref(), route.tiers);
    let mut walks = [Reached::new(from, route.direction), Reached::new(to, route.direction.reversed())];
    let (mut hops, mut budget) = (0, FIRST_BUDGET);
    while hops < route.max_depth.unwrap_or(usize::MAX) && walks.iter().all(|walk| !walk.frontier().is_empty())
    {
        // The narrower side goes first, but gives way if it turns out to hold an entity with very
        // many relations. So a path to such an entity costs no more than the path from it.
        let first = usize::from(walks[1].frontier().len() < walks[0].frontier().len());
        let before = hops;
        for side in [first, 1 - first] {
            let [forward, backward] = &mut walks;
            let (walk, other) = if side == 0 { (forward, backward) } else { (backward, forward) };
            match graph.spread(walk, usize::MAX, budget, Some(other))? {
                Hop::TooWide => continue,
                Hop::Made => hops += 1,
                // They had not met within the hops so far, so no path is shorter.
                Hop::Met(here, there) => {
                    let places = if side == 0 { [here, there] } else { [there, here] };
                    let ids = walks[0].trail(places[0]).into_iter().rev().chain(walks[1].trail(places[1]));
                    return Ok(Some(ids.collect()));
                }
            }
            break;
        }
        if hops == before {
            budget = budget.saturating_mul(4);
        }
    }
    Ok(None)
}
