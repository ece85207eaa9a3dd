//! A cursor: where a limited read stopped, and in which brain, generation and question.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use brainlake_sql::{Error, Generation, Result, Text};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::xxh3_64;

use super::Find;

fn checksum(place: &impl Serialize, question: &impl Serialize) -> Result<u64> {
    Ok(xxh3_64(&serde_json::to_vec(&(place, question)).map_err(Error::internal)?))
}

/// A place as text, tied to all that decides which rows follow it.
pub(crate) fn seal(place: &impl Serialize, question: &impl Serialize) -> Result<String> {
    let parts = (checksum(place, question)?, place);
    Ok(BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&parts).map_err(Error::internal)?))
}

/// The place, if it was sealed for this question.
pub(crate) fn open<T: Serialize + DeserializeOwned>(text: &str, question: &impl Serialize) -> Option<T> {
    let (seal, place): (u64, T) = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok()?;
    checksum(&place, question).is_ok_and(|expected| expected == seal).then_some(place)
}

/// The rows that have been given.
#[derive(Serialize, Deserialize)]
pub(super) enum Passed {
    /// In an ordered read, those as far as an id.
    Through(Text),
    /// In a search, so many.
    Hits(usize),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Cursor(pub Generation, pub Passed);

fn question<'a>(brain: &'a str, find: &'a Find) -> impl Serialize + 'a {
    (brain, &find.select, &find.rank, &find.order_by, find.order as u8)
}

impl Cursor {
    pub(super) fn encode(&self, brain: &str, find: &Find) -> Result<String> {
        seal(self, &question(brain, find))
    }

    pub(super) fn decode(text: &str, brain: &str, find: &Find) -> Result<Self> {
        open(text, &question(brain, find)).ok_or_else(Self::foreign)
    }

    pub(super) fn foreign() -> Error {
        let help =
            "pass results.cursor to find, with the same query, filter and order, on the same brain or view";
        Error::argument("the cursor does not belong to this read", help)
    }
}
