//! Cutting text into records. `csv_core` reads each cell; this adds what it leaves to its caller:
//! line numbers, the spaces around a cell, and the refusal of a quote that is out of place.

use std::{io::Read, ops::Range};

use brainlake_sql::{Error, Result, limits};
use csv_core::{ReadFieldResult, ReaderBuilder};

use crate::source::{Csv, at_line, unreadable};

const READ_BYTES: usize = 256 << 10;
/// Quotes can double a record's text.
const MOST_BYTES: usize = 2 * limits::RECORD.most;
const QUOTING: &str =
    r#"correct it, or give csv={"quote": ""} if quotes are ordinary characters, or csv={"escape": "\\"}"#;

#[derive(Default)]
pub(super) struct Record {
    /// The line that it starts on, from 1.
    pub line: usize,
    bytes: Vec<u8>,
    cells: Vec<Range<usize>>,
}

impl Record {
    pub(super) fn len(&self) -> usize {
        self.cells.len()
    }

    /// Empty beyond the last.
    pub(super) fn cell(&self, at: usize) -> &[u8] {
        self.cells.get(at).map_or(&[], |span| &self.bytes[span.clone()])
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|at| self.cell(at))
    }

    /// How many cells there are up to the last that is not empty.
    pub(super) fn extent(&self) -> usize {
        self.cells.iter().rposition(|span| !span.is_empty()).map_or(0, |last| last + 1)
    }
}

pub(super) struct Records<'a, R> {
    text: R,
    file: &'a str,
    csv: &'a Csv,
    delimiter: u8,
    core: csv_core::Reader,
    buffer: Vec<u8>,
    at: usize,
    ended: bool,
    /// The line that `at` is on, and whether a carriage return ended the one before.
    line: usize,
    after_return: bool,
}

impl<'a, R: Read> Records<'a, R> {
    pub(super) fn new(text: R, file: &'a str, csv: &'a Csv, delimiter: u8) -> Self {
        let mut builder = ReaderBuilder::new();
        builder
            .delimiter(delimiter)
            .quoting(!csv.unquoted)
            .quote(csv.quote.unwrap_or(b'"'))
            .escape(csv.escape);
        let (core, buffer) = (builder.build(), Vec::new());
        Self { text, file, csv, delimiter, core, buffer, at: 0, ended: false, line: 1, after_return: false }
    }

    /// Reads the next record that has something in it and starts at `from_line` or later.
    pub(super) fn next(&mut self, record: &mut Record, from_line: usize) -> Result<bool> {
        loop {
            if self.reach_record(from_line) && self.parse(record)? {
                if record.extent() > 0 {
                    return Ok(true);
                }
            } else if self.ended && self.at == self.buffer.len() {
                return Ok(false);
            } else if self.ended {
                return Err(self.refuse("a quote is never closed".into()));
            } else {
                self.refill()?;
            }
        }
    }

    fn refuse(&self, message: String) -> Error {
        at_line(Error::data(message, QUOTING), self.file, self.line)
    }

    /// A record that the buffer cut short is parsed again from its start.
    fn refill(&mut self) -> Result<()> {
        brainlake_store::runtime::check()?;
        self.buffer.drain(..std::mem::take(&mut self.at));
        if self.buffer.len() > MOST_BYTES {
            let error = limits::RECORD.exceeded(self.buffer.len()).within("unless a quote is never closed");
            return Err(at_line(error, self.file, self.line));
        }
        let wanted = READ_BYTES.max(self.buffer.len());
        let read = self.text.by_ref().take(wanted as u64).read_to_end(&mut self.buffer);
        self.ended = read.map_err(|cause| unreadable(self.file, &cause))? < wanted;
        self.buffer.extend(self.ended.then_some(b'\n'));
        self.core.reset();
        // Having read something, it no longer looks for a byte-order mark.
        self.core.read_field(b"\n", &mut [0]);
        Ok(())
    }

    fn is_space(&self, byte: u8) -> bool {
        matches!(byte, b' ' | b'\t') && byte != self.delimiter
    }

    /// Passes blank lines, comments and the lines before `from_line`, as far as the buffer goes.
    fn reach_record(&mut self, from_line: usize) -> bool {
        while let Some(&byte) = self.buffer.get(self.at) {
            let mut passed = 1;
            if matches!(byte, b'\r' | b'\n') {
                self.line += usize::from(!(byte == b'\n' && self.after_return));
            } else if self.line < from_line || Some(byte) == self.csv.comment {
                match self.buffer[self.at..].iter().position(|byte| matches!(byte, b'\r' | b'\n')) {
                    Some(end) => passed = end,
                    None => return false,
                }
            } else if !self.is_space(byte) {
                return true;
            }
            (self.at, self.after_return) = (self.at + passed, byte == b'\r');
        }
        false
    }

    /// Whether the buffer held the whole record.
    fn parse(&mut self, record: &mut Record) -> Result<bool> {
        let quote = self.csv.quote.unwrap_or(b'"');
        let (mut at, mut written, mut breaks) = (self.at, 0, 0);
        record.cells.clear();
        loop {
            while self.buffer.get(at).is_some_and(|byte| self.is_space(*byte)) {
                at += 1;
            }
            let (start, first) = (at, written);
            let is_last = loop {
                if at == self.buffer.len() {
                    return Ok(false);
                }
                let (result, read, wrote) =
                    self.core.read_field(&self.buffer[at..], &mut record.bytes[written..]);
                (at, written) = (at + read, written + wrote);
                match result {
                    ReadFieldResult::Field { record_end } => break record_end,
                    ReadFieldResult::OutputFull => record.bytes.resize(2 * record.bytes.len() + 256, 0),
                    ReadFieldResult::InputEmpty | ReadFieldResult::End => return Ok(false),
                }
            };
            let mut raw = &self.buffer[start..at - 1];
            while let Some((_, before)) = raw.split_last().filter(|(last, _)| self.is_space(**last)) {
                (raw, written) = (before, written - 1);
            }
            if raw.first() == Some(&quote) && !self.csv.unquoted {
                let count =
                    |mark: u8| record.bytes[first..written].iter().filter(|byte| **byte == mark).count();
                let is_doubled = self.csv.escape.is_some() || raw.len() == written - first + count(quote) + 2;
                if raw.last() != Some(&quote) || !is_doubled {
                    let shown = String::from_utf8_lossy(raw);
                    return Err(self.refuse(format!("the cell {shown:.60} goes on after its closing quote")));
                }
                breaks += count(b'\n');
            }
            record.cells.push(first..written);
            if is_last {
                record.line = self.line;
                (self.at, self.line, self.after_return) =
                    (at, self.line + breaks + 1, self.buffer[at - 1] == b'\r');
                return Ok(true);
            }
        }
    }
}
