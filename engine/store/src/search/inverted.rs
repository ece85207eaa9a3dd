//! A segment's text index: one partition of Lance's inverted index, whose row ids are the
//! segment's rows.

use std::sync::Arc;

use arrow::{
    array::AsArray,
    datatypes::{UInt32Type, UInt64Type},
};
use brainlake_sql::{Error, Kind, Result, system};
use futures::{
    StreamExt, TryStreamExt,
    future::{try_join, try_join_all},
    stream,
};
use lance_core::ROW_ID;
use lance_index::scalar::inverted::{
    DEFAULT_BLOCK_SIZE, DocSet, InvertedListFormatVersion, LENGTH_COL, NUM_TOKEN_COL, POSTING_COL,
    PostingList, PostingListBuilder, TokenSet, TokenSetFormat,
    builder::{InnerBuilder, PositionRecorder},
};

use super::{
    BundleEntry, FOLDERS,
    bundle::{Bundle, Keep},
    lance::{Named, read_file, read_whole, write_index},
    text_of,
    words::{Inverted, Lengths, Posting},
};
use crate::{
    columns::Block,
    runtime,
    storage::{Files, cache::Key},
};

const TOKENS: &str = "part_0_tokens.lance";
const DOCS: &str = "part_0_docs.lance";
const POSTINGS: &str = "part_0_invert.lance";

/// The format is named here, since Lance would otherwise take it from the environment.
const FORMAT: InvertedListFormatVersion = InvertedListFormatVersion::V2;

/// How many terms' postings are read and cached as one page.
const PAGE_TERMS: usize = 256;

/// On object storage a file this small is fetched whole, in place of a round trip for each part.
const SMALL: u64 = 1 << 20;

pub(crate) struct TextIndex(Arc<Bundle>);

/// What every search of an index needs.
pub(super) struct Head {
    tokens: TokenSet,
    /// The row of each of Lance's documents.
    rows: Vec<u32>,
    pub lengths: Lengths,
}

pub(super) type Postings = Arc<[Posting]>;

impl TextIndex {
    /// Indexes the text of some rows of a block, if they have any. Gives the files.
    pub(crate) fn encode(block: &Block, order: &[u32], name: &str) -> Result<Option<(BundleEntry, Named)>> {
        let mut index = Inverted::default();
        let lanes = block
            .layout()
            .slots_of(system::TEXT)
            .map(|slot| Ok((block.layout().lane(slot).kind, block.column(slot)?)));
        let lanes = lanes.collect::<Result<Vec<_>>>()?;
        for (at, row) in order.iter().take_while(|_| !lanes.is_empty()).enumerate() {
            (at % 4096 == 0).then(runtime::check).transpose()?;
            for (kind, column) in &lanes {
                match column.text(*row as usize).filter(|_| *kind == Kind::Str) {
                    Some(text) => index.add(at as u32, text),
                    None => column
                        .value(*kind, *row as usize)?
                        .iter()
                        .for_each(|data| index.add(at as u32, &text_of(data))),
                }
            }
        }
        if index.postings.is_empty() {
            return Ok(None);
        }
        let (mut tokens, mut docs, mut lists) = (TokenSet::default(), DocSet::default(), Vec::new());
        let doc = |(length, row): (&u32, u64)| if *length > 0 { docs.append(row, *length) } else { 0 };
        let doc_of: Vec<u32> = index.lengths.by_row.iter().zip(0..).map(doc).collect();
        // In order of spelling, the common terms are spread over the pages.
        index.postings.sort_unstable_keys();
        for (term, postings) in index.postings {
            let mut list =
                PostingListBuilder::new_with_posting_tail_codec(false, FORMAT.posting_tail_codec());
            postings.iter().for_each(|posting| {
                list.add(doc_of[posting.row as usize], PositionRecorder::Count(posting.count))
            });
            tokens.add(term);
            lists.push(list);
        }
        let mut builder = InnerBuilder::new_with_format_version(0, false, TokenSetFormat::Fst, FORMAT);
        builder.set_tokens(tokens);
        builder.set_docs(docs);
        builder.set_posting_lists(lists);
        let named = write_index(async |store| builder.write(store).await.map(drop))?;
        Ok(Some(BundleEntry::new(format!("{}/{name}", FOLDERS[1]), named)))
    }

    pub(crate) fn open(files: &Arc<Files>, entry: &BundleEntry) -> Self {
        Self(Arc::new(Bundle::open(files, entry)))
    }

    async fn read_head(&self) -> Result<(Head, usize)> {
        let tokens = read_file(&self.0, TOKENS, async |file| TokenSet::load(file, TokenSetFormat::Fst).await);
        let (tokens, docs) = try_join(tokens, read_whole(&self.0, DOCS)).await?;
        let rows: Vec<u32> =
            docs[ROW_ID].as_primitive::<UInt64Type>().values().iter().map(|row| *row as u32).collect();
        let mut lengths = Lengths::default();
        rows.iter()
            .zip(docs[NUM_TOKEN_COL].as_primitive::<UInt32Type>().values())
            .for_each(|(row, length)| lengths.push(*row, *length));
        let weight = self.0.entry.find(TOKENS)?.1 as usize + 4 * (rows.len() + lengths.by_row.len());
        Ok((Head { tokens, rows, lengths }, weight))
    }

    pub(super) fn heads(indexes: &[&Self]) -> Result<Vec<Arc<Head>>> {
        let Some(first) = indexes.first() else { return Ok(Vec::new()) };
        first.0.files.cache.get_all_or(
            indexes,
            |index| Key::Index { of: index.0.id },
            |missing| {
                let mut ahead = Vec::new();
                for Self(bundle) in missing.iter().filter(|index| index.0.files.is_remote()) {
                    for name in [TOKENS, DOCS, POSTINGS] {
                        let (file, size) = bundle.entry.find(name)?;
                        ahead.push((
                            &**bundle,
                            file,
                            if name == POSTINGS && size > SMALL { size - SMALL / 16 } else { 0 }..size,
                        ));
                    }
                }
                Bundle::read(&ahead, Keep::Blocks)?;
                runtime::block_on_io(try_join_all(missing.iter().map(|index| index.read_head())))
            },
        )
    }

    async fn read_page(&self, head: &Head, page: usize) -> Result<(Vec<Postings>, usize)> {
        let terms = page * PAGE_TERMS..head.tokens.len().min((page + 1) * PAGE_TERMS);
        let batch = read_file(&self.0, POSTINGS, async |file| {
            file.read_range(terms, Some(&[POSTING_COL, LENGTH_COL])).await
        })
        .await?;
        let posting = |doc: u64, count: u32| {
            let row = head.rows[doc as usize];
            Posting { row, count, length: head.lengths.by_row[row as usize] }
        };
        let mut lists = Vec::<Postings>::new();
        for (at, length) in batch[LENGTH_COL].as_primitive::<UInt32Type>().values().iter().enumerate() {
            let (codec, block) = (FORMAT.posting_tail_codec(), DEFAULT_BLOCK_SIZE);
            let list = PostingList::from_batch_with_tail_codec(
                &batch.slice(at, 1),
                Some(0.0),
                Some(*length),
                codec,
                block,
            );
            lists.push(
                list.map_err(Error::internal)?.iter().map(|(doc, count, _)| posting(doc, count)).collect(),
            );
        }
        let weight = lists.iter().map(|list| size_of_val(&**list) + 32).sum();
        Ok((lists, weight))
    }

    /// For each index, the postings of each term.
    pub(super) fn postings(
        indexes: &[&Self],
        heads: &[Arc<Head>],
        terms: &[String],
    ) -> Result<Vec<Vec<Postings>>> {
        let mut all = vec![vec![Postings::default(); terms.len()]; indexes.len()];
        let Some(first) = indexes.first() else { return Ok(all) };
        let mut found = Vec::new();
        for (index, head) in heads.iter().enumerate() {
            found.extend(
                terms
                    .iter()
                    .enumerate()
                    .filter_map(|(at, term)| Some((index, at, head.tokens.get(term)? as usize))),
            );
        }
        let key = |&(index, _, token): &(usize, usize, usize)| Key::Page {
            file: indexes[index].0.id,
            page: token / PAGE_TERMS,
        };
        let pages = first.0.files.cache.get_all_or(&found, key, |missing| {
            let reads = missing
                .iter()
                .map(|&&(index, _, token)| indexes[index].read_page(&heads[index], token / PAGE_TERMS));
            runtime::block_on_io(stream::iter(reads).buffered(64).try_collect())
        })?;
        found
            .into_iter()
            .zip(pages)
            .for_each(|((index, at, token), page)| all[index][at] = Arc::clone(&page[token % PAGE_TERMS]));
        Ok(all)
    }
}
