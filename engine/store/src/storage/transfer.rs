//! Whole files of any size, a part at a time: uploading, copying and verifying them.

use std::{collections::VecDeque, fs, io, path::Path};

use brainlake_sql::{Error, ErrorKind, Result};
use bytes::Bytes;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use object_store::{MultipartUpload, ObjectStoreExt, PutPayload};
use xxhash_rust::xxh3::Xxh3;

use super::{Files, Place, damage, failed};
use crate::{
    health::{Family, file_of},
    parquet::FileEntry,
    runtime::{self, Task, Unit},
};

const PART: u64 = 8 << 20;
/// S3 takes 10,000 parts at most.
const MOST_PARTS: u64 = 10_000;
/// The parts of one file, and the files, that are under way at once. Together they bound memory.
const PARTS_AT_ONCE: usize = 4;
const FILES_AT_ONCE: usize = 8;
/// S3 copies no more in one request.
const SERVER_COPY: u64 = 5 << 30;

fn parts(size: u64) -> impl Iterator<Item = std::ops::Range<u64>> {
    let part = PART.max(size.div_ceil(MOST_PARTS));
    (0..size).step_by(part as usize).map(move |start| start..size.min(start + part))
}

/// Called between steps. An error stops the work.
pub(crate) type Check<'a> = &'a (dyn Fn() -> Result<()> + Sync);

/// An upload that is dropped unfinished, as by an interruption, is aborted in the background. S3
/// would keep its parts, and charge for them.
struct Upload(Option<Box<dyn MultipartUpload>>);

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some((mut upload, runtime)) = self.0.take().zip(tokio::runtime::Handle::try_current().ok()) {
            runtime.spawn(async move { upload.abort().await });
        }
    }
}

impl Files {
    /// Writes a file in parts. Nothing appears under its name unless all of them arrive.
    async fn put_parts(&self, path: &str, parts: impl Stream<Item = Result<PutPayload>>) -> Result<()> {
        let gone = || failed(path, "the upload was dropped");
        let mut held = Upload(self.request(path, async |store, path| store.put_multipart(path).await).await?);
        let upload = held.0.as_mut().ok_or_else(gone)?;
        let send = |part| {
            let sent = upload.put_part(part);
            async { self.request(path, async |_, _| sent.await).await?.ok_or_else(gone) }
        };
        let mut outcome = parts.map_ok(send).try_buffer_unordered(PARTS_AT_ONCE).try_collect::<()>().await;
        if outcome.is_ok() {
            outcome = self
                .request(path, async |_, _| upload.complete().await)
                .await
                .and_then(|done| done.map(drop).ok_or_else(gone));
        }
        if outcome.is_err() {
            drop(upload.abort().await);
        }
        held.0 = None;
        outcome.and_then(|()| self.anchor(path))
    }

    pub(super) async fn put_any(&self, path: &str, bytes: PutPayload) -> Result<()> {
        let size = bytes.content_length() as u64;
        if !self.is_remote() || size <= 2 * PART {
            return self.put_whole(path, bytes).await;
        }
        let mut pieces: VecDeque<Bytes> = bytes.into_iter().collect();
        let cut = move |part: std::ops::Range<u64>| {
            let (mut left, mut taken) = ((part.end - part.start) as usize, Vec::new());
            while let Some(piece) = pieces.front_mut().filter(|_| left > 0) {
                let head = piece.split_to(left.min(piece.len()));
                left -= head.len();
                taken.push(head);
                pieces.pop_front_if(|piece| piece.is_empty());
            }
            Ok(taken.into_iter().collect())
        };
        self.put_parts(path, stream::iter(parts(size).map(cut))).await
    }

    /// Writes a file durably, asking for its bytes a part at a time.
    pub(crate) fn put_streamed(
        &self,
        file: &FileEntry,
        read: impl Fn(std::ops::Range<u64>) -> Result<Bytes>,
    ) -> Result<()> {
        if file.size <= PART {
            return self.put(&file.path, read(0..file.size)?.into());
        }
        let task = Task::begin("Writing", Unit::Bytes, Some(file.size));
        let part = |part| read(part).inspect(|bytes| task.advance(bytes.len() as u64)).map(PutPayload::from);
        runtime::block_on_files(self.put_parts(&file.path, stream::iter(parts(file.size).map(part))))
    }

    /// A file's bytes in order. The last part is an error unless the whole passes its checksum.
    fn checked_parts<'a>(
        &'a self,
        file: &'a FileEntry,
        check: Check<'a>,
    ) -> impl Stream<Item = Result<PutPayload>> + 'a {
        let (mut hash, mut seen) = (Box::new(Xxh3::new()), 0);
        stream::iter(parts(file.size).map(|part| self.range(file, part))).buffered(PARTS_AT_ONCE).map(
            move |part| {
                let part = check().and(part)?;
                hash.update(&part);
                seen += part.len() as u64;
                if seen == file.size && hash.digest() != file.checksum {
                    Err(self.findings.torn(&file.path, "it fails its checksum"))
                } else {
                    Ok(part.into())
                }
            },
        )
    }

    /// Reads every byte of some files from the store itself, past the caches. It notes what it
    /// finds of each, and only then refuses, for the data before any index.
    pub(crate) fn verify(&self, files: &[&FileEntry]) -> Result<()> {
        let task = Task::begin("Verifying", Unit::Bytes, Some(files.iter().map(|file| file.size).sum()));
        let verify = async |file: &FileEntry| {
            self.check_size(file).await?;
            self.checked_parts(file, &|| Ok(()))
                .map_ok(|part| task.advance(part.content_length() as u64))
                .try_collect()
                .await
                .map(|()| self.findings.sound(&file.path))
        };
        let judge = async |file: &FileEntry| match verify(file).await {
            Err(error) if error.kind() == ErrorKind::StoreUnreadable => Ok(Some(error)),
            other => other.map(|()| None),
        };
        let found: Vec<Option<Error>> = runtime::block_on_files(
            stream::iter(files.iter().map(|file| judge(file))).buffer_unordered(FILES_AT_ONCE).try_collect(),
        )?;
        found.into_iter().flatten().min_by_key(|error| Family::derives(file_of(error))).map_or(Ok(()), Err)
    }

    async fn copy_one(
        &self,
        file: &FileEntry,
        target: &Self,
        link: bool,
        check: Check<'_>,
        task: &Task,
    ) -> Result<()> {
        check()?;
        let path = &file.path;
        match (&self.place, &target.place) {
            (Place::Folder(from), Place::Folder(to))
                if link && hard_link(&from.join(path), &to.join(path)).is_ok() =>
            {
                target.check_size(file).await.inspect(|()| task.advance(file.size))
            }
            (Place::Bucket(from), Place::Bucket(to))
                if from.shares_bucket_with(to) && file.size <= SERVER_COPY =>
            {
                let from = self.locate(path);
                target
                    .request(path, async |store, to| store.copy(&from, to).await)
                    .await?
                    .map(|()| task.advance(file.size))
                    .ok_or_else(|| damage(path, "it is missing"))
            }
            _ if file.size <= PART => self
                .checked_parts(file, check)
                .try_for_each(|whole| target.put_whole(path, whole))
                .await
                .inspect(|()| task.advance(file.size)),
            _ => {
                let counted = |part: &PutPayload| task.advance(part.content_length() as u64);
                target.put_parts(path, self.checked_parts(file, check).inspect_ok(counted)).await
            }
        }
    }

    /// Copies files to the same paths in another place, and reports each that is done. They never
    /// change, so with `link` two folders on one disk may share them.
    pub(crate) fn copy<'a>(
        &self,
        files: &[&'a FileEntry],
        target: &Self,
        link: bool,
        check: Check<'_>,
        mut done: impl FnMut(&FileEntry),
    ) -> Result<()> {
        let task = Task::begin("Copying", Unit::Bytes, Some(files.iter().map(|file| file.size).sum()));
        let stopped = std::sync::OnceLock::new();
        let go_on = || stopped.get().cloned().map_or_else(check, Err);
        // After a failure the copies in hand still run to their end, so that none lands later.
        let copies = stream::iter(
            files
                .iter()
                .map(async |file| self.copy_one(file, target, link, &go_on, &task).await.map(|()| *file)),
        );
        let finish = |copied: Result<&FileEntry>| {
            copied.map_or_else(|error| drop(stopped.set(error)), &mut done);
            async {}
        };
        runtime::block_on_files(copies.buffer_unordered(FILES_AT_ONCE).for_each(finish).map(Ok))?;
        stopped.into_inner().map_or(Ok(()), Err)?;
        let above = |file: &&'a FileEntry| file.path.match_indices('/').map(|(at, _)| &file.path[..at]);
        let folders: std::collections::BTreeSet<_> = files.iter().flat_map(above).chain([""]).collect();
        folders.into_iter().try_for_each(|folder| target.sync_folder(folder))
    }
}

fn hard_link(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::hard_link(from, to)
}
