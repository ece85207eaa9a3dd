//! Readiness, which is a view of the health report.

use std::time::Duration;

use brainlake_sql::{Arguments, Error, ErrorKind, Result};

use super::{Family, Heal, Health};
use crate::{
    runtime::{self, world},
    store::Store,
};

const POLL: Duration = Duration::from_millis(100);

/// What to wait for.
#[derive(Clone, Debug, Default)]
pub struct Serving {
    /// The indexes that must also be whole.
    pub families: Vec<Family>,
    /// How long to wait. Without one, it is for as long as this handle is repairing.
    pub timeout: Option<Duration>,
}

impl Serving {
    /// Takes the argument `families`.
    pub fn parse(given: &mut Arguments, timeout: Option<Duration>) -> Result<Self> {
        let all = [&Family::DERIVED[..], &[Family::Time]].concat();
        Ok(Self { families: Family::take(given, "families", &all)?, timeout })
    }
}

impl Health {
    fn refusal(&self, families: &[Family], repairing: bool) -> Option<Error> {
        let not_ready = |family: &Family| {
            let check = self.checks.iter().find(|check| check.name == family.check())?;
            let cause = check.cause.as_ref()?;
            let message = format!("the {} index is not ready: {}", family.name(), cause.message());
            let error = Error::new(family.not_ready(), message, cause.help()).with("family", family.name());
            let will_pass = cause.retryable() || (repairing && check.heal == Heal::Repair);
            Some(if will_pass { error.transient() } else { error })
        };
        let withheld = || self.checks.iter().find(|check| !check.serving)?.cause.clone();
        families.iter().find_map(not_ready).or_else(withheld)
    }
}

impl Store {
    /// Whether the handle is open, and its health says that it is serving.
    pub fn is_ready(&self) -> Result<bool> {
        match self.health() {
            Err(error) if error.kind() == ErrorKind::Closed => Ok(false),
            health => Ok(health?.serving),
        }
    }

    /// Returns once the brain is serving and the named indexes are whole, or refuses with the reason.
    pub fn when_serving(&self, Serving { families, timeout }: &Serving) -> Result<()> {
        let began = world::now();
        loop {
            let repairing = self.care.repairing.is_locked();
            let Some(refusal) = self.health()?.refusal(families, repairing) else { return Ok(()) };
            let left = timeout
                .map_or(POLL * u32::from(repairing), |timeout| timeout.saturating_sub(world::since(began)));
            if left.is_zero() {
                return Err(refusal);
            }
            world::sleep(left.min(POLL));
            runtime::check()?;
        }
    }
}
