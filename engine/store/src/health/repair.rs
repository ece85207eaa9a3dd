//! The repair: finding the damaged indexes, having them rebuilt, and saying what is left.

use std::{collections::BTreeSet, sync::Arc};

use brainlake_sql::{Arguments, Error, ErrorKind, Generation, Result, Value};
use serde::{Deserialize, Serialize};

use super::{Audit, Family, unless_damaged};
use crate::{
    runtime::{Task, Unit, interrupt, world},
    store::Store,
};

/// What a repair is to do, beyond rebuilding the indexes that it finds damaged.
#[derive(Clone, Debug, Default)]
pub struct Repair {
    /// The indexes to rebuild even where they are sound.
    pub rebuild: Vec<Family>,
    /// Leaves out the walks of the data: hashing it, and counting duplicate relations.
    pub only_providers: bool,
}

impl Repair {
    /// Takes the arguments `rebuild` and `only`.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        let is_provider = |value: &Value| value.as_str() == Some("provider");
        let only_providers = match given.value("only") {
            None => false,
            Some(Value::List(items)) if !items.is_empty() && items.iter().all(is_provider) => true,
            Some(value) if is_provider(&value) => true,
            Some(other) => {
                let message = format!("only cannot be {}", other.brief());
                return Err(Error::new(
                    ErrorKind::BadRepairScope,
                    message,
                    "give [\"provider\"], or leave it out",
                ));
            }
        };
        Ok(Self { rebuild: Family::take(given, "rebuild", &Family::DERIVED)?, only_providers })
    }
}

/// The live relations that share their ends, type and subtype with another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RelationDuplicates {
    /// The generation that was walked.
    pub generation: Generation,
    /// How many relations it has.
    pub relations: i64,
    /// How many identities have more than one.
    pub groups: i64,
    /// How many relations those have together.
    pub duplicated: i64,
}

/// What a repair did.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RepairReport {
    /// What `health` said at the end.
    pub healthy: bool,
    /// The damaged files that are no longer in use.
    pub healed: Vec<String>,
    /// The files that are still damaged: data, and the indexes of damaged data.
    pub unrepaired: Vec<String>,
    /// The families of which any file was rebuilt, whether or not it was damaged.
    pub rebuilt: Vec<Family>,
    /// None if the walks were left out, or the relations cannot be read.
    pub relation_duplicates: Option<RelationDuplicates>,
    /// The outcome in one line.
    pub summary: String,
}

impl Store {
    /// Rebuilds indexes beside those in use, while reads and writes go on. A second repair on this
    /// handle waits for the first. `count` walks the relations.
    pub fn repair(
        self: &Arc<Self>,
        repair: &Repair,
        count: impl FnOnce() -> Result<RelationDuplicates>,
    ) -> Result<RepairReport> {
        self.check_writable()?;
        let (began, mut phase) = (world::now(), "wait");
        let outcome = self.care.until_closed(|| {
            let _task = Task::begin("Repairing", Unit::Steps, None);
            let _alone = interrupt::lock(&self.care.repairing)?;
            let mut enter = |next| interrupt::check_now().map(|()| phase = next);

            enter("verify")?;
            let damaged = self.damaged_indexes()?;

            enter("rebuild")?;
            let is_asked =
                |path: &str| Family::of(path).is_some_and(|family| repair.rebuild.contains(&family));
            let rebuilt = self.rebuild(&|path| is_asked(path) || damaged.contains(path))?;

            let mut relation_duplicates = None;
            if !repair.only_providers {
                enter("data")?;
                self.examine_data()?;
                enter("relations")?;
                relation_duplicates = unless_damaged(count())?;
                relation_duplicates
                    .iter()
                    .try_for_each(|found| self.store_audit(&Audit::Duplicates(found.clone())))?;
            }

            enter("report")?;
            let (health, mut healed) = (self.health()?, BTreeSet::from_iter(damaged));
            for file in self.state.read().shelf.files() {
                healed.remove(&file.path);
            }
            let unrepaired: BTreeSet<String> =
                health.checks.into_iter().flat_map(|check| check.files).collect();
            let healed = Vec::from_iter(healed);
            let summary = format!(
                "repair_index complete in {} ms: {} files healed, {} still damaged",
                world::since(began).as_millis(),
                healed.len(),
                unrepaired.len()
            );
            let unrepaired = unrepaired.into_iter().collect();
            Ok(RepairReport {
                healthy: health.healthy,
                healed,
                unrepaired,
                rebuilt,
                relation_duplicates,
                summary,
            })
        });
        outcome.map_err(|error| {
            let millis = world::since(began).as_millis();
            error
                .within(format_args!("repair_index aborted at phase {phase} after {millis} ms"))
                .with("phase", phase)
        })
    }
}
