//! The rows whose vectors are nearest to a query, by cosine similarity.
//!
//! The codes are scanned, and only the rows that could still make the cut are scored in floats. So
//! the answer is exact, for a quarter of the bytes. An approximate search differs in one way: it
//! scans just the nearest partitions of each set that has them.

use std::{ops::Range, sync::Arc};

use brainlake_sql::{RecordKind, Result};

use super::{
    Cut, Hit, Vector, VectorSet,
    codes::Probe,
    hits::Finalists,
    partitions::{NEIGHBOURS, Partitions},
    pool::{Links, Slot, lost_vector},
    vector::{cosine, floats, norm},
};
use crate::{
    runtime,
    scan::{Bits, Mask},
    snapshot::{Located, Snapshot},
};

/// With fewer bytes of codes than this to scan, waking another thread costs more than it saves.
const SHARED_FROM: usize = 2 << 20;
/// How many stretches are fetched together from object storage.
const WAVE: usize = 64;

/// A segment's rows that count, and where their vectors lie.
struct Run<'a> {
    at: usize,
    allowed: Bits<'a>,
    links: Arc<Links>,
}

/// Some of a run's links, all into one page of a set.
struct Stretch<'a> {
    run: &'a Run<'a>,
    set: usize,
    page: usize,
    links: &'a [(u32, u32)],
}

impl<'a> Run<'a> {
    fn links_into(&self, set: usize, rows: &Range<usize>) -> &[(u32, u32)] {
        let links = &self.links.by_set[set];
        let [start, end] =
            [rows.start, rows.end].map(|bound| links.partition_point(|link| (link.0 as usize) < bound));
        &links[start..end]
    }

    /// Those of some links that count. A filter's verdicts cannot be foreseen, so they are gathered
    /// into words, with no branch or store that depends on one.
    fn counting(&self, links: &[(u32, u32)]) -> Vec<(u32, u32)> {
        let mut kept = Vec::with_capacity(links.len());
        for links in links.chunks(64) {
            let verdict = |word: u64, link: &(u32, u32)| word << 1 | u64::from(self.allowed.has(link.1));
            let mut word = links.iter().rev().fold(0, verdict);
            if word == u64::MAX {
                kept.extend_from_slice(links);
                continue;
            }
            while word != 0 {
                kept.push(links[word.trailing_zeros() as usize]);
                word &= word - 1;
            }
        }
        kept
    }

    /// Cuts the links into some rows of a set at its pages, and leaves out those that do not count.
    fn stretches(&'a self, set: usize, page_rows: usize, rows: &Range<usize>, all: &mut Vec<Stretch<'a>>) {
        let mut rest = self.links_into(set, rows);
        while let Some(first) = rest.iter().position(|link| self.allowed.has(link.1)) {
            let page = rest[first].0 as usize / page_rows;
            let end = rest.partition_point(|link| (link.0 as usize) < (page + 1) * page_rows);
            all.push(Stretch { run: self, set, page, links: &rest[first..end] });
            rest = &rest[end..];
        }
    }
}

/// The nearest partitions, as many as hold `wanted` rows that count.
fn nearest_partitions(
    partitions: &Partitions,
    probe: &Probe,
    runs: &[Run<'_>],
    set: usize,
    wanted: usize,
) -> Vec<Range<usize>> {
    let mut found = 0;
    let short = |rows: &Range<usize>| {
        let allowed =
            |run: &Run<'_>| run.links_into(set, rows).iter().filter(|link| run.allowed.has(link.1)).count();
        let short = found < wanted;
        found += runs.iter().map(allowed).sum::<usize>();
        short
    };
    partitions.in_order(probe).take_while(short).collect()
}

impl Snapshot {
    /// The rows of a mask whose vectors are nearest to a query of the brain's dimension.
    pub fn nearest(&self, mask: &Mask, query: &Vector, cut: Cut, approximate: bool) -> Result<Vec<Hit>> {
        if cut.count == 0 {
            return Ok(Vec::new());
        }
        let (pool, query) = (&self.shelf.vectors, query.values());
        let (query_norm, mut best) = (norm(query), Finalists::new(cut));
        let mut inherited = Vec::new();
        self.shelf.tail.with_vectors(|recent| {
            let run = self.shelf.layers.len();
            for (id, row) in recent.keys().iter().filter(|(_, row)| mask.run(run).has(*row)) {
                let place = Located::new(run, *row as usize);
                match recent.get(*id).map(|vector| cosine(query, query_norm, vector.values())) {
                    Some(score) => best.offer(score, score, place),
                    None => inherited.push((*id, place)),
                }
            }
        });
        best.narrow();

        let (probe, runs) = (Probe::new(query), self.linked_runs(mask)?);
        let mut finalists = self.estimate(
            &probe,
            &self.to_scan(&probe, &runs, approximate.then_some(cut.count))?,
            best.cut,
            query.len(),
        )?;
        let slots = pool.locate(inherited.iter().map(|(id, _)| *id))?;
        self.estimate_apart(
            &probe,
            slots.into_iter().zip(inherited.iter().map(|(_, place)| *place)).collect(),
            &mut finalists,
        )?;
        finalists.narrow();

        // The likeliest come first, as their scores rule out many of the rest. On object storage
        // that would cost a round trip, which is dearer than the reads that it saves.
        finalists.items.sort_unstable_by(|a, b| (b.0 + b.1).total_cmp(&(a.0 + a.1)));
        let likeliest = if self.is_remote() { 0 } else { cut.count.min(finalists.items.len()) };
        for round in <[_; 2]>::from(finalists.items.split_at(likeliest)) {
            let (slots, places): (Vec<Slot>, Vec<Located>) =
                round.iter().filter(|item| item.1 >= best.cut.floor).map(|item| item.2).unzip();
            if query_norm == 0.0 {
                places.into_iter().for_each(|place| best.offer(0.0, 0.0, place));
                continue;
            }
            pool.visit(&slots, |at, bytes| {
                let score = cosine(query, query_norm, &floats(bytes).collect::<Vec<_>>());
                best.offer(score, score, places[at]);
            })?;
            best.narrow();
        }
        best.finish(self)
    }

    fn linked_runs<'a>(&self, mask: &'a Mask) -> Result<Vec<Run<'a>>> {
        let (runs, segments): (Vec<usize>, Vec<_>) = self
            .segments(RecordKind::Entity)
            .filter(|(at, _)| !mask.run(*at).is_empty())
            .map(|(at, segment)| (at, &**segment))
            .unzip();
        let run = |(at, links): (usize, Arc<Links>)| match links.lost.iter().any(|row| mask.run(at).has(*row))
        {
            true => Err(lost_vector()),
            false => Ok(Run { at, allowed: mask.run(at), links }),
        };
        runs.into_iter().zip(self.shelf.vectors.links(&segments)?).map(run).collect()
    }

    /// What to scan: everything or, for about `count` neighbours, the nearest partitions.
    fn to_scan<'a>(
        &self,
        probe: &Probe,
        runs: &'a [Run<'a>],
        count: Option<usize>,
    ) -> Result<Vec<Stretch<'a>>> {
        let sets = &self.shelf.vectors.sets;
        let indexed: Vec<&VectorSet> =
            sets.iter().filter(|set| count.and(set.entry.reach).is_some()).map(Arc::as_ref).collect();
        let (mut partitions, mut all) = (Partitions::of(&indexed)?.into_iter(), Vec::new());
        for (at, set) in sets.iter().enumerate() {
            let parts = match count.zip(set.entry.reach).and_then(|sizes| Some((sizes, partitions.next()?))) {
                Some(((count, reach), partitions)) => {
                    let wider = (count as f64 / NEIGHBOURS as f64).sqrt().max(1.0);
                    nearest_partitions(
                        &partitions,
                        probe,
                        runs,
                        at,
                        ((reach as f64 * wider) as usize).max(count),
                    )
                }
                None => std::iter::once(0..set.entry.rows).collect(),
            };
            for rows in &parts {
                runs.iter().for_each(|run| run.stretches(at, set.page_rows(), rows, &mut all));
            }
        }
        Ok(all)
    }

    fn estimate(
        &self,
        probe: &Probe,
        stretches: &[Stretch<'_>],
        cut: Cut,
        dimension: usize,
    ) -> Result<Finalists<(Slot, Located)>> {
        let (sets, mut all) = (&self.shelf.vectors.sets, Finalists::new(cut));
        let page = |stretch: &Stretch<'_>| (&*sets[stretch.set], stretch.page);
        for wave in stretches.chunks(if self.is_remote() { WAVE } else { usize::MAX }) {
            let fetched = self
                .is_remote()
                .then(|| VectorSet::codes(&wave.iter().map(page).collect::<Vec<_>>()))
                .transpose()?;
            let scan = |finalists: &mut Finalists<_>, at: usize| {
                let Stretch { run, set, links, .. } = wave[at];
                let codes = match &fetched {
                    Some(pages) => Arc::clone(&pages[at]),
                    None => VectorSet::codes(&[page(&wave[at])])?.remove(0),
                };
                let first = wave[at].page * sets[set].page_rows();
                let links = run.counting(links);
                probe.scan(
                    &codes,
                    links.len(),
                    |at| links[at].0 as usize - first,
                    |at, estimate, error| {
                        let item = ((set, links[at].0), Located::new(run.at, links[at].1 as usize));
                        finalists.offer((estimate - error).into(), (estimate + error).into(), item)
                    },
                );
                Ok(())
            };
            let (cut, bytes) =
                (all.cut, wave.iter().map(|stretch| stretch.links.len() * dimension).sum::<usize>());
            let fold = || runtime::fold(wave.len(), || Finalists::new(cut), scan);
            if bytes < SHARED_FROM { runtime::alone(fold) } else { fold() }?
                .into_iter()
                .for_each(|part| all.absorb(part));
        }
        Ok(all)
    }

    /// The same for rows of the tail that kept an older version's vector.
    fn estimate_apart(
        &self,
        probe: &Probe,
        mut rows: Vec<(Slot, Located)>,
        all: &mut Finalists<(Slot, Located)>,
    ) -> Result<()> {
        let sets = &self.shelf.vectors.sets;
        let page = |((set, row), _): &(Slot, Located)| (*set, *row as usize / sets[*set].page_rows());
        rows.sort_unstable();
        for wave in rows.chunk_by(|a, b| page(a) == page(b)).collect::<Vec<_>>().chunks(WAVE) {
            let pages: Vec<_> =
                wave.iter().map(|rows| page(&rows[0])).map(|(set, page)| (&*sets[set], page)).collect();
            for ((rows, codes), (set, _)) in wave.iter().zip(VectorSet::codes(&pages)?).zip(pages) {
                let page_rows = set.page_rows();
                probe.scan(
                    &codes,
                    rows.len(),
                    |at| rows[at].0.1 as usize % page_rows,
                    |at, estimate, error| {
                        all.offer((estimate - error).into(), (estimate + error).into(), rows[at])
                    },
                );
            }
        }
        Ok(())
    }
}
