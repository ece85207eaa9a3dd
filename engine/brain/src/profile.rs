//! Which record profiles a brain has declared. The profiles themselves are another crate.

use brainlake_sql::Result;
use brainlake_store::Declaration;

use crate::{Brain, Reader, time::check_label};

impl Reader {
    /// The schema version that a profile was declared with, if it has been.
    pub fn profile_version(&self, name: &str) -> Result<Option<u32>> {
        // A view need not catch up: what it reads was written after its profile was declared.
        self.read(|snapshot| Ok(snapshot.declared().profiles.get(name).copied()))
    }

    /// The UUID that the brain was given when it was started.
    pub fn brain_id(&self) -> String {
        self.store().brain_id()
    }
}

impl Brain {
    /// Records, durably and with no generation, that the brain holds a profile's records at a schema
    /// version. Gives the version in force, since a newer one is never lowered.
    pub fn record_profile(&self, name: &str, version: u32) -> Result<u32> {
        check_label("a profile", name)?;
        self.store().declare(|snapshot| match snapshot.declared().profiles.get(name) {
            Some(&declared) if declared >= version => Ok((None, declared)),
            _ => Ok((Some(Declaration::Profile { name: name.into(), version }), version)),
        })
    }
}
