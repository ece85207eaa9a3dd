//! `log/head`: the file that writers lock, and whose one mapped word tells readers how far the log
//! goes. The word is a hint that saves readers a system call. It is never synced, so it is only
//! trusted to show that a log file was once there.

use std::{
    fs::{File, OpenOptions, TryLockError},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use brainlake_sql::{Error, ErrorKind, Result};
use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;

use super::Position;
use crate::{
    runtime::{interrupt, world},
    storage::failed,
};

/// A blocking `flock` cannot be interrupted, so a writer tries again after a pause that grows.
const PAUSES: std::ops::Range<Duration> = Duration::from_micros(20)..Duration::from_millis(1);

pub(super) struct Head {
    path: PathBuf,
    word: Option<MmapRaw>,
    /// The process that opened the file. A fork would share its lock.
    lock: Mutex<Option<(u32, Arc<File>)>>,
}

/// A mapping is not kept coherent between the clients of a network file system.
#[cfg(target_os = "linux")]
fn is_local(file: &File) -> bool {
    // NFS, SMB (three versions), FUSE, 9P, Ceph, Lustre, GPFS and AFS.
    const REMOTE: [u32; 10] = [
        0x6969,
        0x517b,
        0xff53_4d42,
        0xfe53_4d42,
        0x6573_5546,
        0x0102_1997,
        0x00c3_6400,
        0x0bd0_0bd0,
        0x4750_4653,
        0x5346_414f,
    ];
    rustix::fs::fstatfs(file).is_ok_and(|system| !REMOTE.contains(&(system.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
fn is_local(file: &File) -> bool {
    const MNT_LOCAL: u64 = 0x1000;
    rustix::fs::fstatfs(file).is_ok_and(|system| u64::from(system.f_flags) & MNT_LOCAL != 0)
}

impl Head {
    pub(super) fn open(folder: &Path, read_only: bool) -> io::Result<Self> {
        let path = folder.join("head");
        let mut options = MmapOptions::new();
        let word = if read_only {
            let file = File::open(&path)
                .ok()
                .filter(|file| is_local(file) && file.metadata().is_ok_and(|found| found.len() >= 8));
            file.and_then(|file| options.len(8).map_raw_read_only(&file).ok())
        } else {
            let file = Self::writable(&path)?;
            if file.metadata()?.len() < 8 {
                file.set_len(8)?;
            }
            is_local(&file).then(|| options.len(8).map_raw(&file)).transpose()?
        };
        Ok(Self { path, word, lock: Mutex::new(None) })
    }

    fn writable(path: &Path) -> io::Result<File> {
        OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path)
    }

    fn word(&self) -> Option<&AtomicU64> {
        // SAFETY: the mapping is page-aligned, at least eight bytes long, outlives the reference, and
        // is only ever accessed atomically. A read-only mapping is only loaded from, relaxed.
        self.word.as_ref().map(|map| unsafe { AtomicU64::from_ptr(map.as_mut_ptr().cast()) })
    }

    /// The position after the last acknowledged record, where that can be known so cheaply.
    #[inline]
    pub(super) fn get(&self) -> Option<Position> {
        self.word().map(|word| word.load(Ordering::Relaxed))
    }

    /// Only for the holder of the lock.
    pub(super) fn set(&self, position: Position) {
        if let Some(word) = self.word().filter(|word| word.load(Ordering::Relaxed) != position) {
            word.store(position, Ordering::SeqCst);
        }
    }

    pub(super) fn lock(&self) -> Result<()> {
        let (process, failed) = (std::process::id(), |cause| failed("log/head", cause));
        let file = match &mut *self.lock.lock() {
            Some((opener, file)) if *opener == process => Arc::clone(file),
            other => {
                Arc::clone(&other.insert((process, Arc::new(Self::writable(&self.path).map_err(failed)?))).1)
            }
        };
        // Whoever opens the brain next makes another, and would not be kept out.
        if file.metadata().map_err(failed)?.nlink() == 0 {
            let message = "log/head was deleted while the brain was open";
            return Err(
                Error::new(ErrorKind::Storage, message, "open the brain again").with("file", "log/head")
            );
        }
        let attempt = || match file.try_lock() {
            Ok(()) => Some(Ok(())),
            Err(TryLockError::WouldBlock) => None,
            Err(TryLockError::Error(cause)) => Some(Err(failed(cause))),
        };
        let mut pause = PAUSES.start;
        let again = |_| {
            world::sleep(pause);
            pause = PAUSES.end.min(pause + pause / 8);
            attempt()
        };
        attempt().unwrap_or_else(|| interrupt::wait(again)?)
    }

    pub(super) fn unlock(&self) {
        let mut lock = self.lock.lock();
        // Closing the file releases the lock too.
        lock.take_if(|(_, file)| file.unlock().is_err());
    }
}
