//! The Python bindings. They convert values and release the GIL; all logic is in `brainlake`.

#![expect(clippy::too_many_arguments, reason = "each mirrors a Python signature")]

mod aggregates;
mod brain;
mod counts;
mod display;
mod errors;
mod export;
mod feed;
mod gil;
mod graph;
mod health;
mod history;
mod loads;
mod open;
mod portable;
mod profiles;
mod reader;
mod records;
mod rules;
mod search;
mod source;
mod sql;
mod stream;
mod tables;
mod tags;
mod values;
mod vfs;
mod view;
mod watcher;

use pyo3::prelude::*;

/// The system allocator returns large buffers to the kernel at once, and pays for each page again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A class or function of the package's Python modules.
fn python_side<'py>(py: Python<'py>, module: &str, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import(format!("brainlake.{module}"))?.getattr(name)
}

#[pymodule]
mod _brainlake {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        brain::Brain,
        counts::Counts,
        feed::{Changes, Delivery, Fact, FactBatch, FactOp, FactScan},
        loads::{Entities, Relations},
        open::{open, restore},
        portable::{Partition, restore_partition, restore_view},
        profiles::call_door,
        reader::Reader,
        records::{Entity, Record, Relation, Version, restore_record, restore_version},
        tables::{Diff, History, Results, Sequential, Table, Tabular},
        vfs::{Dirent, FileVersion, Stat, Vfs, VfsReader},
        view::View,
    };

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "Python's name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const VFS_ROOT: &str = brainlake::VFS_ROOT;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::watcher::install(module).and_then(|()| crate::gil::install(module))
    }

    /// The major version of the Brainy API contract that brainlake follows.
    #[pyfunction]
    fn contract_version() -> u32 {
        brainlake::contract_version()
    }

    /// Runs the `brainlake` or `cynapse` command in this process, and gives its exit code.
    #[pyfunction]
    fn run_command(py: Python<'_>, program: &str, arguments: Vec<std::ffi::OsString>) -> u8 {
        let run = if program == "cynapse" { brainlake_cli::cynapse } else { brainlake_cli::brainlake };
        py.detach(|| run(arguments))
    }

    /// A new UUIDv7.
    #[pyfunction]
    fn mint_id() -> String {
        brainlake::mint_id().to_string()
    }
}
