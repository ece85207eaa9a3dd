//! The index for approximate search: a set's rows in the partitions of Lance's IVF training.
//!
//! A search looks at the nearest partitions first, and stops after a number of rows, the *reach*.
//! That is measured on the set's own vectors, so recall does not depend on how well they cluster.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{ArrayRef, AsArray, Float32Array, RecordBatch, UInt32Array},
    datatypes::{Float32Type, UInt32Type},
};
use brainlake_sql::{Error, Result};
use lance_index::vector::kmeans::{KMeans, KMeansParams};
use lance_linalg::distance::DistanceType;
use rand::{SeedableRng, rngs::StdRng, seq::index::sample};

use super::{
    Rows, VectorSet,
    codes::{Codes, Probe},
    lance::{Named, read_whole, write_index},
    set::lists,
    vector::norm,
};
use crate::{runtime, storage::cache::Key};

const FILE: &str = "partitions.lance";

/// The reach is where this share of the ten nearest neighbours of some trial rows has been found.
const RECALL: f64 = 0.98;
pub(super) const NEIGHBOURS: usize = 10;
const TRIALS: usize = 96;

/// How many rows to train on, for each partition.
const SAMPLES: usize = 32;

pub(super) struct Partitions {
    centroids: Codes,
    /// Where each partition's rows end.
    ends: Vec<u32>,
}

/// The places of some codes with their estimates, in order of place.
fn estimates(probe: &Probe, codes: &Codes) -> Vec<(f32, usize)> {
    let mut all = Vec::with_capacity(codes.bounds.len());
    probe.scan(codes, codes.bounds.len(), |at| at, |at, estimate, _| all.push((estimate, at)));
    all
}

fn nearest_first(a: &(f32, usize), b: &(f32, usize)) -> std::cmp::Ordering {
    b.0.total_cmp(&a.0)
}

fn train(rows: &Rows, random: &mut StdRng) -> Result<ArrayRef> {
    let (total, count) = (rows.ids.len(), (1.5 * (rows.ids.len() as f64).sqrt()) as usize);
    let mut units = Vec::new();
    for values in sample(random, total, total.min(count * SAMPLES)).into_iter().map(|row| rows.vector(row)) {
        let norm = norm(values).max(f64::MIN_POSITIVE);
        units.extend(values.iter().map(|value| (f64::from(*value) / norm) as f32));
    }
    let units = lists(Arc::new(Float32Array::from(units)), rows.dimension())?;
    let params = KMeansParams::new(None, 8, 1, DistanceType::L2).with_seed(0);
    // Threads of its own, as the global pool would hang in a forked process.
    let threads =
        rayon::ThreadPoolBuilder::new().num_threads(runtime::cores()).build().map_err(Error::internal)?;
    // Training fails on too few distinct directions, and then one partition is as good as any.
    let trained = threads.install(|| KMeans::new_with_params(&units, count, &params));
    Ok(trained.map_or_else(|_| units.value(0), |trained| trained.centroids))
}

impl Partitions {
    /// A smaller set is scanned about as quickly as its partitions would be chosen.
    pub(super) const FEWEST_ROWS: usize = 8192;

    fn new(centroids: &ArrayRef, dimension: usize, ends: Vec<u32>) -> Self {
        Self {
            centroids: Codes::of(centroids.as_primitive::<Float32Type>().values().chunks(dimension)),
            ends,
        }
    }

    /// Sorts rows into partitions. Gives the file that describes them, and the reach.
    pub(super) fn arrange(rows: &mut Rows) -> Result<(Named, usize)> {
        const STEP: usize = 1024;
        let (total, dimension, mut random) = (rows.ids.len(), rows.dimension(), StdRng::seed_from_u64(0));
        let centroids = train(rows, &mut random)?;
        let mut partitions = Self::new(&centroids, dimension, vec![0; centroids.len() / dimension]);
        let home = |row: usize| {
            let all = estimates(&Probe::new(rows.vector(row)), &partitions.centroids);
            all.into_iter().min_by(nearest_first).map_or(0, |(_, at)| at)
        };
        let homes = runtime::map(total.div_ceil(STEP), |at| {
            Ok((at * STEP..total.min((at + 1) * STEP)).map(home).collect::<Vec<_>>())
        })?
        .concat();
        let mut order: Vec<usize> = (0..total).collect();
        order.sort_by_key(|row| homes[*row]);
        for (partition, end) in partitions.ends.iter_mut().enumerate() {
            *end = order.partition_point(|row| homes[*row] <= partition) as u32;
        }
        let mut values = Vec::with_capacity(rows.values.len());
        order.iter().for_each(|row| values.extend_from_slice(rows.vector(*row)));
        *rows = Rows { ids: order.iter().map(|row| rows.ids[*row]).collect(), values };

        let batch = RecordBatch::try_from_iter([
            ("centroid", Arc::new(lists(centroids, dimension)?) as ArrayRef),
            ("end", Arc::new(UInt32Array::from(partitions.ends.clone()))),
        ])?;
        let file = write_index(async |store| {
            let mut writer = store.new_index_file(FILE, batch.schema()).await?;
            writer.write_record_batch(batch).await?;
            writer.finish().await.map(drop)
        })?;
        Ok((file, partitions.measure_reach(rows, &mut random)?))
    }

    fn measure_reach(&self, rows: &Rows, random: &mut StdRng) -> Result<usize> {
        let (codes, trials) =
            (Codes::of(rows.values.chunks(rows.dimension())), sample(random, rows.ids.len(), TRIALS));
        let mut needed = runtime::map(TRIALS, |trial| {
            let probe = Probe::new(rows.vector(trials.index(trial)));
            let mut others = estimates(&probe, &codes);
            others.swap_remove(trials.index(trial));
            let (mut looked_at, neighbours) =
                (0, &*others.select_nth_unstable_by(NEIGHBOURS, nearest_first).0);
            let mut needed = Vec::new();
            for partition in self.in_order(&probe) {
                looked_at += partition.len();
                needed
                    .extend(neighbours.iter().filter(|(_, row)| partition.contains(row)).map(|_| looked_at));
            }
            Ok(needed)
        })?
        .concat();
        needed.sort_unstable();
        Ok(needed[(needed.len() as f64 * RECALL) as usize])
    }

    /// Each partition's rows, nearest first.
    pub(super) fn in_order(&self, probe: &Probe) -> impl Iterator<Item = Range<usize>> + use<'_> {
        let mut all = estimates(probe, &self.centroids);
        all.sort_unstable_by(nearest_first);
        all.into_iter().map(|(_, at)| {
            at.checked_sub(1).map_or(0, |before| self.ends[before] as usize)..self.ends[at] as usize
        })
    }

    /// Those of sets that have them.
    pub(super) fn of(sets: &[&VectorSet]) -> Result<Vec<Arc<Self>>> {
        let Some(first) = sets.first() else { return Ok(Vec::new()) };
        let read = async |set: &VectorSet| {
            let batch = read_whole(&set.bundle, FILE).await?;
            let (centroids, ends) =
                (batch.column(0).as_fixed_size_list(), batch.column(1).as_primitive::<UInt32Type>());
            let partitions =
                Self::new(centroids.values(), centroids.value_length() as usize, ends.values().to_vec());
            let weight = partitions.centroids.weight();
            Ok((partitions, weight))
        };
        first.bundle.files.cache.get_all_or(
            sets,
            |set| Key::Index { of: set.bundle.id },
            |missing| {
                runtime::block_on_io(futures::future::try_join_all(missing.iter().map(|set| read(set))))
            },
        )
    }
}
