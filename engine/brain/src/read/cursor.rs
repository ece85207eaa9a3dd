//! A cursor: where a limited read stopped, and in which brain, generation and question.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use brainlake_sql::{Error, Generation, Result, Text};
use xxhash_rust::xxh3::xxh3_64;

use super::Find;

pub(super) struct Cursor {
    pub generation: Generation,
    pub last_id: Text,
}

impl Cursor {
    /// Ties the cursor to all that decides which rows follow it.
    fn seal(&self, brain: &str, find: &Find) -> Result<u64> {
        let question = (&find.select, &find.order_by, find.order as u8);
        Ok(xxh3_64(
            &serde_json::to_vec(&(brain, self.generation, &self.last_id, question))
                .map_err(Error::internal)?,
        ))
    }

    pub(super) fn encode(&self, brain: &str, find: &Find) -> Result<String> {
        let parts = (self.seal(brain, find)?, self.generation, &self.last_id);
        Ok(BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&parts).map_err(Error::internal)?))
    }

    pub(super) fn decode(text: &str, brain: &str, find: &Find) -> Result<Self> {
        let read = || {
            let (seal, generation, last_id): (u64, _, _) =
                serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok()?;
            Some(Self { generation, last_id })
                .filter(|cursor| cursor.seal(brain, find).is_ok_and(|expected| expected == seal))
        };
        read().ok_or_else(Self::foreign)
    }

    pub(super) fn foreign() -> Error {
        let help = "pass results.cursor to find, with the same filter and order, on the same brain or view";
        Error::argument("the cursor does not belong to this read", help)
    }
}
