//! The profiles by name, and declaring one.

use brainlake::{Brain, Error, ErrorKind, Reader, Result};

use crate::{Door, accords, channels, journal, memory, sessions};

/// A record profile.
pub struct Profile {
    /// What it is declared as, and its namespace on a brain.
    pub name: &'static str,
    /// The version of the schema that this build writes.
    pub version: u32,
    /// Its calls.
    pub doors: &'static [Door],
}

/// Every profile.
pub const PROFILES: [&Profile; 5] =
    [&accords::PROFILE, &channels::PROFILE, &journal::PROFILE, &memory::PROFILE, &sessions::PROFILE];

impl Profile {
    /// The profile of a name.
    pub fn named(name: &str) -> Result<&'static Self> {
        PROFILES.into_iter().find(|profile| profile.name == name).ok_or_else(|| {
            let names = PROFILES.map(|profile| profile.name).join(", ");
            Error::argument(format!("there is no profile {name:?}"), format!("name one of {names}"))
        })
    }

    /// Declares it, durably and with no generation. Declaring it again writes nothing.
    pub fn declare(&self, brain: &Brain) -> Result<()> {
        match self.is_declared(brain)? {
            true => Ok(()),
            false => self.check_version(brain.record_profile(self.name, self.version)?),
        }
    }

    /// Whether it has been declared. A schema that is newer than this build's is refused.
    ///
    /// ```
    /// use brainlake::{Brain, ErrorKind, Options};
    /// use brainlake_profiles::journal::{self, PROFILE};
    ///
    /// let brain = Brain::open("memory://", Options::default())?;
    /// assert!(!PROFILE.is_declared(&brain)?);
    /// brain.record_profile(PROFILE.name, PROFILE.version + 1)?;
    /// assert!(journal::contracts(&brain).is_err_and(|error| error.kind() == ErrorKind::FormatTooNew));
    /// # Ok::<(), brainlake::Error>(())
    /// ```
    pub fn is_declared(&self, reader: &Reader) -> Result<bool> {
        reader.profile_version(self.name)?.map_or(Ok(false), |found| self.check_version(found).map(|()| true))
    }

    /// Refuses a brain that has not declared it.
    pub(crate) fn require(&self, reader: &Reader) -> Result<()> {
        if self.is_declared(reader)? {
            return Ok(());
        }
        let error = Error::argument(
            format!("this brain has not declared the {} profile", self.name),
            format!("call declare_profile({:?}) once", self.name),
        );
        Err(error.named("ProfileNotDeclaredError").with("profile", self.name))
    }

    fn check_version(&self, found: u32) -> Result<()> {
        if found <= self.version {
            return Ok(());
        }
        let message = format!(
            "the {} profile has schema version {found}, and this build knows {}",
            self.name, self.version
        );
        Err(Error::new(ErrorKind::FormatTooNew, message, "upgrade brainlake"))
    }
}
