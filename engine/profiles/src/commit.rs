//! The way that every profile writes: check, commit, and start again after a conflict.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use brainlake::{Brain, ErrorKind, Op, Result, View};

/// How long a write goes on trying.
const PATIENCE: Duration = Duration::from_secs(10);

/// Whether a commit was refused because another writer changed what its check had read.
pub(crate) fn is_conflict(kind: ErrorKind) -> bool {
    use ErrorKind::{EntityExists, EntityNotFound, GenerationConflict, RevisionConflict};
    matches!(kind, EntityExists | EntityNotFound | GenerationConflict | RevisionConflict)
}

/// Runs `check` on the newest state, commits its ops as one transaction, and gives its answer. The
/// ops must guard what the answer rests on, with `if_rev` or by adding an id that was free.
/// A conflict that outlasts [`PATIENCE`] is returned, marked as retryable.
pub(crate) fn commit<T>(brain: &Brain, mut check: impl FnMut(&View) -> Result<(Vec<Op>, T)>) -> Result<T> {
    let (start, mut conflicts) = (Instant::now(), 0);
    loop {
        let (ops, answer) = check(&brain.now()?)?;
        match brain.transact(ops, None, None) {
            Ok(_) => return Ok(answer),
            Err(error) if !is_conflict(error.kind()) => return Err(error),
            Err(error) if start.elapsed() > PATIENCE => return Err(error.transient()),
            Err(_) => sleep(Duration::from_micros(rand::random_range(0..50 << conflicts))),
        }
        conflicts = (conflicts + 1).min(7);
    }
}
