//! The rows that best match a query's words, by BM25.
//!
//! The statistics are counted, for each query, over the rows that are alive at its generation. An
//! index's own would take in ended and later versions, and a view's scores would drift.

use brainlake_sql::{RecordKind, Result};

use super::{
    Cut, Hit, TextIndex,
    hits::Finalists,
    inverted::Postings,
    words::{Posting, terms},
};
use crate::{
    runtime,
    scan::{Bits, Mask},
    snapshot::{Located, Snapshot},
};

/// How soon repeats of a term stop counting, and how much a long text is marked down.
const K1: f64 = 1.2;
const B: f64 = 0.75;

/// Rows are scored this many at a time, so that their sums stay in the processor's cache.
const WINDOW: usize = 2048;

struct Scorer {
    /// Each term's rarity.
    weights: Vec<f64>,
    mean_length: f64,
}

impl Scorer {
    /// Scores a run's rows. Terms are added in one order, so no score depends on where a row lies.
    fn score(
        &self,
        run: usize,
        postings: &[Postings],
        allowed: Bits<'_>,
        best: &mut Finalists<Located>,
    ) -> Result<()> {
        let (mut rest, mut sums): (Vec<&[Posting]>, _) =
            (postings.iter().map(|list| &**list).collect(), [0.0; WINDOW]);
        let per_term = K1 * B / self.mean_length;
        for window in 0usize.. {
            let Some(first) = rest.iter().filter_map(|list| Some(list.first()?.row as usize)).min() else {
                break;
            };
            (window % 256 == 255).then(runtime::check).transpose()?;
            let (start, mut touched) = (first - first % WINDOW, [0u64; WINDOW / 64]);
            for (list, weight) in rest.iter_mut().zip(&self.weights) {
                let mut taken = 0;
                for posting in list.iter().take_while(|posting| (posting.row as usize) < start + WINDOW) {
                    let (at, count) = (posting.row as usize % WINDOW, f64::from(posting.count));
                    sums[at] +=
                        weight * count / (count + K1 * (1.0 - B) + per_term * f64::from(posting.length));
                    touched[at / 64] |= 1 << (at % 64);
                    taken += 1;
                }
                *list = &list[taken..];
            }
            for (word, mut bits) in touched.into_iter().enumerate() {
                while bits != 0 {
                    let at = word * 64 + bits.trailing_zeros() as usize;
                    let score = std::mem::take(&mut sums[at]);
                    if score >= best.cut.floor && allowed.has((start + at) as u32) {
                        best.offer(score, score, Located::new(run, start + at));
                    }
                    bits &= bits - 1;
                }
            }
        }
        Ok(())
    }
}

impl Snapshot {
    /// The rows of `mask` that best match a query. The statistics are those of `corpus`.
    pub fn matching(&self, corpus: &Mask, mask: &Mask, query: &str, cut: Cut) -> Result<Vec<Hit>> {
        let terms = terms(query);
        if cut.count == 0 || terms.is_empty() {
            return Ok(Vec::new());
        }
        let indexed = self
            .segments(RecordKind::Entity)
            .filter_map(|(run, segment)| Some((run, segment.text.as_ref()?)));
        let (mut runs, indexes): (Vec<usize>, Vec<&TextIndex>) =
            indexed.filter(|(run, _)| !corpus.run(*run).is_empty()).unzip();
        let heads = TextIndex::heads(&indexes)?;
        let mut postings = TextIndex::postings(&indexes, &heads, &terms)?;
        let mut totals: Vec<_> =
            heads.iter().zip(&runs).map(|(head, run)| head.lengths.totals(corpus.run(*run))).collect();
        let tail = self.shelf.layers.len();
        if !corpus.run(tail).is_empty() {
            self.shelf.tail.with_words(|recent| {
                let of = |term: &String| {
                    recent.postings.get(term).map_or_else(Postings::default, |list| list[..].into())
                };
                runs.push(tail);
                postings.push(terms.iter().map(of).collect());
                totals.push(recent.lengths.totals(corpus.run(tail)));
            });
        }
        let (rows, length) = totals.into_iter().fold((0, 0), |all, run| (all.0 + run.0, all.1 + run.1));
        let weight = |term: usize| {
            let within = |(run, lists): (&usize, &Vec<Postings>)| {
                let alive = corpus.run(*run);
                lists[term].iter().filter(|posting| alive.has(posting.row)).count()
            };
            let with_term = runs.iter().zip(&postings).map(within).sum::<usize>() as f64;
            (1.0 + (rows as f64 - with_term + 0.5) / (with_term + 0.5)).ln() * (K1 + 1.0)
        };
        let scorer = Scorer {
            weights: (0..terms.len()).map(weight).collect(),
            mean_length: length as f64 / rows as f64,
        };
        let mut best = Finalists::new(cut);
        for (run, postings) in runs.iter().zip(&postings).filter(|(run, _)| !mask.run(**run).is_empty()) {
            scorer.score(*run, postings, mask.run(*run), &mut best)?;
        }
        best.finish(self)
    }
}
