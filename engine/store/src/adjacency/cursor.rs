//! Reading the live relations of one prefix from one layer, or from the tail, a stretch at a time.

use std::{borrow::Cow, cmp::Ordering, ops::Range, sync::Arc};

use brainlake_sql::{Result, Tiers, Version, system};

use super::{Edge, Link, alive::Source};
use crate::{
    layer::{EdgeKey, EdgePage, End},
    parquet::Wants,
    runtime,
    snapshot::{Located, Snapshot},
};

/// How many relations are taken from the tail at once.
const STRETCH: usize = 256;

/// The most pages to fetch in one round trip.
const AHEAD: usize = 256;

pub(super) struct Query<'a> {
    snapshot: &'a Snapshot,
    tiers: Tiers,
    prefix: &'a EdgeKey,
    parts: Vec<Cow<'a, str>>,
}

/// It always stands at a relation. The least key is the greatest cursor, for a heap's sake.
pub(super) struct Cursor {
    run: usize,
    at: usize,
    stretch: Stretch,
}

enum Stretch {
    Stored {
        source: usize,
        page: Arc<EdgePage>,
        rows: Vec<u16>,
        /// All the pages of the prefix, and the next one to read.
        pages: (Range<usize>, usize),
    },
    Recent(Vec<(End, u32, Arc<Version>)>),
}

impl<'a> Query<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, tiers: Tiers, prefix: &'a EdgeKey) -> Self {
        Self { snapshot, tiers, prefix, parts: prefix.parts().collect() }
    }

    /// The rows of a page that are alive as far as their own layer knows.
    #[inline]
    pub(super) fn candidates(&self, page: &EdgePage) -> impl Iterator<Item = usize> {
        let generation = self.snapshot.stored();
        let rows = page.rows(&self.parts);
        // The other ends are read next. Touching them now overlaps that wait with the one for the listings.
        std::hint::black_box(rows.clone().next().and_then(|row| page.others.text(row)?.bytes().next()));
        rows.filter(move |row| {
            let listing = &page.listings[*row];
            (listing.born..listing.until).contains(&generation) && self.tiers.includes(listing.visibility)
        })
    }

    /// A cursor on a layer, unless it has nothing.
    pub(super) fn stored(&self, sources: &mut [Source<'_>], source: usize) -> Result<Option<Cursor>> {
        let pages = sources[source].index.pages(self.prefix)?;
        self.stored_from(sources, source, pages.start, pages)
    }

    fn stored_from(
        &self,
        sources: &mut [Source<'_>],
        source: usize,
        next: usize,
        pages: Range<usize>,
    ) -> Result<Option<Cursor>> {
        let (layer, generation) = (&mut sources[source], self.snapshot.stored());
        let index = layer.index;
        for number in next..pages.end {
            let passed = number - pages.start;
            if passed > 0 {
                runtime::check()?;
            }
            // The further a visit has come, the further it is likely to go.
            if self.snapshot.is_remote()
                && passed > 1
                && (passed.is_power_of_two() || passed.is_multiple_of(AHEAD))
            {
                let mut wants = Wants::default();
                for ahead in (number..pages.end).take((3 * passed).min(AHEAD)) {
                    if index.may_be_alive(ahead, generation)? {
                        index.0.want_page(ahead, &mut wants)?;
                    }
                }
                wants.fetch()?;
            }
            if pages.len() > 2 && !index.may_be_alive(number, generation)? {
                continue;
            }
            let page = index.page(number)?;
            let mut rows = Vec::with_capacity(32);
            rows.extend(self.candidates(&page).map(|row| row as u16));
            layer.retain(&page.listings, &mut rows)?;
            if !rows.is_empty() {
                let stretch = Stretch::Stored { source, page, rows, pages: (pages, number + 1) };
                return Ok(Some(Cursor { run: layer.run, at: 0, stretch }));
            }
        }
        Ok(None)
    }

    /// A cursor on the tail from after a key, unless it has nothing there.
    pub(super) fn recent(&self, after: Option<&EdgeKey>) -> Option<Cursor> {
        let Snapshot { shelf, generation, .. } = self.snapshot;
        let found = shelf.tail.edges(self.prefix, after, *generation, self.tiers, STRETCH);
        (!found.is_empty()).then(|| Cursor {
            run: shelf.layers.len(),
            at: 0,
            stretch: Stretch::Recent(found),
        })
    }
}

impl Cursor {
    #[inline]
    pub(super) fn edge(&self) -> Edge<'_> {
        let (end, other, row, born) = match &self.stretch {
            Stretch::Stored { page, rows, .. } => {
                let at = usize::from(rows[self.at]);
                let listing = &page.listings[at];
                (listing.end, page.others.text(at), listing.row, listing.born)
            }
            Stretch::Recent(found) => {
                let (end, row, version) = &found[self.at];
                (*end, version.text(end.other().field()), *row, version.born)
            }
        };
        let link = Link { located: Located::new(self.run, row as usize), born };
        Edge { end, other: other.unwrap_or_default(), link }
    }

    /// Moves to the next relation, and says whether there is one.
    #[inline]
    pub(super) fn advance(&mut self, query: &Query<'_>, sources: &mut [Source<'_>]) -> Result<bool> {
        let next = match &self.stretch {
            Stretch::Stored { rows, .. } if self.at + 1 == rows.len() => self.next_stretch(query, sources)?,
            Stretch::Recent(found) if self.at + 1 == found.len() => self.next_stretch(query, sources)?,
            _ => {
                self.at += 1;
                return Ok(true);
            }
        };
        Ok(next.map(|next| *self = next).is_some())
    }

    fn next_stretch(&self, query: &Query<'_>, sources: &mut [Source<'_>]) -> Result<Option<Self>> {
        match &self.stretch {
            Stretch::Stored { source, pages: (pages, next), .. } => {
                query.stored_from(sources, *source, *next, pages.clone())
            }
            Stretch::Recent(found) => Ok(found
                .get(STRETCH - 1)
                .and_then(|(end, _, version)| query.recent(Some(&EdgeKey::of(version, *end))))),
        }
    }

    /// The key, without the entity that all share.
    fn key(&self) -> (End, [Option<&str>; 3]) {
        match &self.stretch {
            Stretch::Stored { page, rows, .. } => {
                let at = usize::from(rows[self.at]);
                (page.listings[at].end, [page.types.text(at), page.others.text(at), page.subtypes.text(at)])
            }
            Stretch::Recent(found) => {
                let (end, _, version) = &found[self.at];
                (*end, [system::VERB, end.other().field(), system::SUBTYPE].map(|field| version.text(field)))
            }
        }
    }
}

impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        other.key().cmp(&self.key())
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}
