//! Health, repair and diagnostics. Their answers cross as JSON, into the classes of `_health`.

use brainlake::{Error, Repair, Report, Serving};
use pyo3::prelude::*;

use crate::{
    brain::Brain,
    errors::Outcome,
    gil::Release,
    python_side,
    values::{Given, Object, named, parse},
};

fn report<'py>(py: Python<'py>, class: &str, answer: &impl Report) -> Outcome<Object<'py>> {
    Ok(python_side(py, "_health", class)?.call_method1("_from_json", (answer.to_json(),))?)
}

#[pymethods]
impl Brain {
    /// Grades each named condition of the brain. It lists files, and scans no data.
    fn health<'py>(&self, py: Python<'py>) -> Outcome<Object<'py>> {
        report(py, "Health", &py.released(|| self.0.health())?)
    }

    /// Whether the brain is open, and `health` says that it is serving.
    fn is_ready(&self, py: Python<'_>) -> Outcome<bool> {
        Ok(py.released(|| self.0.is_ready())?)
    }

    /// Returns once the brain is serving and the named indexes are whole, or raises the reason.
    #[pyo3(signature = (families = None, *, timeout = None))]
    fn when_serving(&self, py: Python<'_>, families: Given, timeout: Given) -> Outcome<()> {
        let serving = parse(&named![families, timeout], |given| {
            let timeout = given.seconds("timeout")?;
            Serving::parse(given, timeout)
        })?;
        Ok(py.released(|| self.0.when_serving(&serving))?)
    }

    /// Finds the damaged indexes and rebuilds them, while reads and writes go on.
    #[pyo3(signature = (*, rebuild = None, only = None))]
    fn repair_index<'py>(&self, py: Python<'py>, rebuild: Given, only: Given) -> Outcome<Object<'py>> {
        let repair = parse(&named![rebuild, only], Repair::parse)?;
        report(py, "RepairReport", &py.released(|| self.0.repair_index(&repair))?)
    }

    /// Counts the entries of the touch index that no stored version bears out and, with `apply`,
    /// takes them out.
    #[pyo3(signature = (*, apply = None), text_signature = "($self, *, apply=False)")]
    fn retract_orphaned_index_ids<'py>(&self, py: Python<'py>, apply: Given) -> Outcome<Object<'py>> {
        let apply = parse(&named![apply], |given| given.flag("apply"))?;
        report(py, "OrphanIdRetractionReceipt", &py.released(|| self.0.retract_orphaned_index_ids(apply))?)
    }

    /// The run of that ceremony which this handle has in hand, or else the stored receipt, or None.
    fn orphaned_index_ids_status<'py>(&self, py: Python<'py>) -> Outcome<Option<Object<'py>>> {
        let receipt = py.released(|| self.0.orphaned_index_ids_status())?;
        receipt.map(|receipt| report(py, "OrphanIdRetractionReceipt", &receipt)).transpose()
    }

    /// The work that is owed on indexes and files.
    fn maintenance_debt<'py>(&self, py: Python<'py>) -> Outcome<Object<'py>> {
        report(py, "MaintenanceDebt", &py.released(|| self.0.maintenance_debt())?)
    }

    /// How much of the touch index is there, and how much a repair must rebuild.
    fn touch_index_status<'py>(&self, py: Python<'py>) -> Outcome<Object<'py>> {
        report(py, "TouchIndexStatus", &py.released(|| self.0.touch_index_status())?)
    }

    /// What this handle has read to answer for the histories of ids.
    fn history_counters<'py>(&self, py: Python<'py>) -> Outcome<Object<'py>> {
        report(py, "HistoryCounters", &self.0.history_counters()?)
    }

    /// Describes the handle, its brain and its providers.
    fn diagnostics<'py>(&self, py: Python<'py>) -> Outcome<Object<'py>> {
        report(py, "Diagnostics", &py.released(|| self.0.diagnostics())?)
    }

    /// Raises if any of these providers is missing, or fell back to the engine's default.
    fn require_providers(&self, keys: &Object<'_>) -> Outcome<()> {
        let (py, keys) = (keys.py(), Some(keys));
        let keys = parse(&named![keys], |given| {
            given
                .texts("keys")?
                .ok_or_else(|| Error::argument("keys cannot be None", "give a list of strings"))
        })?;
        Ok(py.released(|| self.0.require_providers(&keys))?)
    }
}
