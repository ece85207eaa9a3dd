//! Checked reads of parts of files. Whatever is asked for together is fetched together.

use std::ops::Range;

use brainlake_sql::Result;
use bytes::Bytes;
use object_store::ObjectStoreExt;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Files;
use crate::parquet::FileEntry;

/// Reading through a gap this small costs less than another request.
const GAP: u64 = 16 << 10;
/// One connection carries only so much, so a longer stretch is better split.
const STRETCH: u64 = 4 << 20;

/// Some bytes of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub offset: u64,
    pub length: u64,
    pub checksum: u64,
}

impl Extent {
    pub(crate) fn of(offset: u64, bytes: &[u8]) -> Self {
        Self { offset, length: bytes.len() as u64, checksum: xxh3_64(bytes) }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub(crate) fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.length
    }

    pub(super) fn matches(&self, bytes: &[u8]) -> bool {
        *self == Self::of(self.offset, bytes)
    }
}

impl Files {
    /// Reads a range of a file, and tells a file that is missing or cut short from a failure.
    pub(super) async fn range(&self, file: &FileEntry, range: Range<u64>) -> Result<Bytes> {
        let (path, length) = (&file.path, (range.end - range.start) as usize);
        let failure = match self.request(path, async |store, path| store.get_range(path, range).await).await {
            Ok(Some(bytes)) if bytes.len() == length => {
                self.count(0, length);
                return Ok(bytes);
            }
            Ok(None) => return Err(self.findings.missed(path, "it is missing")),
            Ok(Some(_)) => return Err(self.findings.missed(path, "it is cut short")),
            Err(failure) => failure,
        };
        Err(self
            .check_size(file)
            .await
            .err()
            .filter(|error| error.kind() == brainlake_sql::ErrorKind::StoreUnreadable)
            .unwrap_or(failure))
    }

    pub(super) async fn check_size(&self, file: &FileEntry) -> Result<()> {
        match self.request(&file.path, async |store, path| store.head(path).await).await? {
            Some(found) if found.size == file.size => Ok(()),
            Some(found) => Err(self
                .findings
                .missed(&file.path, format!("it has {} bytes, not {}", found.size, file.size))),
            None => Err(self.findings.missed(&file.path, "it is missing")),
        }
    }

    /// Whether a file is there, at its full size.
    pub(crate) fn is_whole(&self, file: &FileEntry) -> Result<bool> {
        match self.wait(self.check_size(file)) {
            Err(error) if error.kind() == brainlake_sql::ErrorKind::StoreUnreadable => Ok(false),
            checked => checked.map(|()| true),
        }
    }

    /// The bytes of each extent, which have passed their checksums.
    pub(crate) fn extents(&self, wanted: &[(&FileEntry, Extent)]) -> Result<Vec<Bytes>> {
        let mut found: Vec<Option<Bytes>> =
            wanted.iter().map(|(file, extent)| self.disk_cache.as_ref()?.get(&file.path, extent)).collect();
        let mut missing: Vec<usize> = (0..wanted.len()).filter(|at| found[*at].is_none()).collect();
        missing.sort_unstable_by_key(|at| (&wanted[*at].0.path, wanted[*at].1.offset));
        let mut stretches: Vec<(&FileEntry, Range<u64>, Vec<usize>)> = Vec::new();
        for at in missing {
            let (file, range) = (wanted[at].0, wanted[at].1.range());
            match stretches.last_mut() {
                Some((same, stretch, parts))
                    if same.path == file.path
                        && range.start <= stretch.end + GAP
                        && range.end - stretch.start <= STRETCH =>
                {
                    stretch.end = stretch.end.max(range.end);
                    parts.push(at);
                }
                _ => stretches.push((file, range, vec![at])),
            }
        }
        let bodies =
            self.wait_all(stretches.iter().map(|(file, range, _)| self.range(file, range.clone())))?;
        for ((file, stretch, parts), body) in stretches.iter().zip(bodies) {
            for &at in parts {
                let extent = wanted[at].1;
                let bytes =
                    body.slice((extent.offset - stretch.start) as usize..).slice(..extent.length as usize);
                if !extent.matches(&bytes) {
                    return Err(self.findings.torn(
                        &file.path,
                        format!("the {} bytes at {} fail their checksum", extent.length, extent.offset),
                    ));
                }
                self.disk_cache.iter().for_each(|cache| cache.put(&file.path, &extent, &bytes));
                found[at] = Some(bytes);
            }
        }
        Ok(found.into_iter().flatten().collect())
    }
}
