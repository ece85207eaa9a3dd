//! Checks the lengths in an Arrow file or stream. Arrow's readers allocate whatever one says, and
//! a failed allocation ends the process.

use std::{fs::File, os::unix::fs::FileExt};

use arrow::ipc::{root_as_footer, root_as_message};

/// The most that zstd can shrink a buffer by, and the most that we take one to grow to.
const RATIO: i64 = 1 << 15;
const BUFFER_BYTES: i64 = 8 << 30;
/// The length of the footer, and the magic word.
const TRAILER: i64 = 10;

struct Lengths<'a> {
    file: &'a File,
    size: i64,
}

impl Lengths<'_> {
    fn holds(&self, at: i64, length: i64) -> Option<()> {
        (at >= 0 && length >= 0 && at.checked_add(length)? <= self.size).then_some(())
    }

    fn bytes(&self, at: i64, length: i64) -> Option<Vec<u8>> {
        let mut bytes = self.holds(at, length).map(|()| vec![0; length as usize])?;
        self.file.read_exact_at(&mut bytes, at as u64).ok().map(|()| bytes)
    }

    fn int(&self, at: i64) -> Option<i64> {
        Some(i32::from_le_bytes(self.bytes(at, 4)?.try_into().ok()?).into())
    }

    /// Checks the message at a place, and gives the place of the next.
    fn message(&self, at: i64) -> Option<i64> {
        let at = if self.int(at)? == -1 { at + 4 } else { at };
        let header = self.bytes(at + 4, self.int(at)?)?;
        if header.is_empty() {
            return Some(self.size);
        }
        let (message, body) = (root_as_message(&header).ok()?, at + 4 + header.len() as i64);
        self.holds(body, message.bodyLength())?;
        let batch = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data());
        let packed = batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers());
        for buffer in packed.into_iter().flatten().filter(|buffer| buffer.length() > 0) {
            let unpacked =
                i64::from_le_bytes(self.bytes(body.checked_add(buffer.offset())?, 8)?.try_into().ok()?);
            (unpacked <= buffer.length().saturating_mul(RATIO).min(BUFFER_BYTES)).then_some(())?;
        }
        Some(body + message.bodyLength())
    }

    fn stream(&self) -> Option<()> {
        let mut at = 0;
        while at < self.size {
            at = self.message(at)?;
        }
        Some(())
    }

    fn file(&self) -> Option<()> {
        let length = self.int(self.size - TRAILER)?;
        let footer = self.bytes(self.size - TRAILER - length, length)?;
        let footer = root_as_footer(&footer).ok()?;
        footer.recordBatches().into_iter().chain(footer.dictionaries()).flatten().try_for_each(|block| {
            let length = Some(block.bodyLength())
                .filter(|length| *length >= 0)?
                .checked_add(block.metaDataLength().into())?;
            self.holds(block.offset(), length)?;
            (self.message(block.offset())? == block.offset() + length).then_some(())
        })
    }
}

/// Whether every length in a file, which has a footer unless it is a stream, can be true.
pub(super) fn is_plausible(file: &File, has_footer: bool) -> std::io::Result<bool> {
    let lengths = Lengths { file, size: file.metadata()?.len() as i64 };
    Ok(if has_footer { lengths.file() } else { lengths.stream() }.is_some())
}
