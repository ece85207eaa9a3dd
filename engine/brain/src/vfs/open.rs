//! Reading a file's contents.

use brainlake_sql::Result;
use brainlake_store::BlobReader;

use super::{
    Stat, VfsReader,
    refusal::{Code, call, no_history},
    walk::{self, Last},
};
use crate::{Point, View};

/// A file as it was when it was opened. Like a view, it holds back `compact_history`.
pub struct OpenFile {
    view: View,
    stat: Stat,
    blob: Option<BlobReader>,
}

impl OpenFile {
    pub(super) fn new(view: View, stat: Stat) -> Self {
        Self { view, blob: stat.blob().map(BlobReader::new), stat }
    }

    /// The file.
    pub fn stat(&self) -> &Stat {
        &self.stat
    }

    /// How many bytes there are from `offset` on, up to `length`.
    pub fn available(&self, offset: u64, length: Option<u64>) -> u64 {
        self.stat.size().saturating_sub(offset).min(length.unwrap_or(u64::MAX))
    }

    /// Hands over those bytes in order, a piece at a time, each once it has passed its checksum.
    pub fn stream(
        &self,
        offset: u64,
        length: Option<u64>,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (store, length) = (self.view.store(), self.available(offset, length));
        store.check_open()?;
        let Some(blob) = self.blob.as_ref().filter(|_| length > 0) else { return Ok(()) };
        call("read", || match blob.read(store, (offset, offset + length), &mut take) {
            Err(error) if store.has_released(&error)? => Err(Code::Stale.at(self.stat.path())),
            outcome => outcome,
        })
    }

    /// Fills a buffer from `offset` on, as far as the file goes, and gives how many bytes that took.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        self.stream(offset, Some(buffer.len() as u64), |piece| {
            buffer[filled..][..piece.len()].copy_from_slice(piece);
            filled += piece.len();
            Ok(())
        })?;
        Ok(filled)
    }
}

impl VfsReader<'_> {
    /// Opens the file that a path leads to, or led to at a point.
    pub fn open(&self, path: &str, as_of: Option<&Point>) -> Result<OpenFile> {
        let past = as_of.map(|point| self.reader.as_of(point.clone(), false)).transpose()?;
        let reader = past.as_deref().unwrap_or(self.reader);
        call("open", || {
            reader.read(|snapshot| match walk::existing(snapshot, path, Last::Follow)?.file()? {
                file if file.is_working_state() && as_of.is_some() => Err(no_history(path)),
                file => Ok(OpenFile::new(reader.view_in(snapshot, snapshot.generation()), file)),
            })
        })
    }

    /// Opens a file and reads it. If its contents are replaced and deleted meanwhile, it starts again.
    pub fn read_with<T>(
        &self,
        path: &str,
        as_of: Option<&Point>,
        mut read: impl FnMut(&OpenFile) -> Result<T>,
    ) -> Result<T> {
        let mut stale = None;
        loop {
            let file = self.open(path, as_of)?;
            match read(&file) {
                Err(error) if !Code::Stale.is(&error) => return Err(error),
                Err(_) if stale.as_ref() != Some(&file.stat) => stale = Some(file.stat),
                Err(_) if file.stat.is_working_state() => return Err(no_history(path)),
                outcome => return outcome,
            }
        }
    }

    /// All the bytes of the file that a path leads to, or led to at a point.
    pub fn read_file(&self, path: &str, as_of: Option<&Point>) -> Result<Vec<u8>> {
        self.read_with(path, as_of, |file| {
            let mut bytes = vec![0; file.stat.size() as usize];
            file.read_at(0, &mut bytes).map(|_| bytes)
        })
    }
}
