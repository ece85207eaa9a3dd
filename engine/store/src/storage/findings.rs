//! What a handle has learned of its files' bytes, by reading them or by hashing them whole.

use std::{collections::HashMap, fmt::Display, time::SystemTime};

use brainlake_sql::Error;
use parking_lot::Mutex;

use crate::health::Family;

/// The refusal for a file in use that is not as it was written, with the remedy for its kind.
pub(crate) fn damage(path: &str, cause: impl Display) -> Error {
    let error = Error::damage(path, cause);
    match Family::derives(path) {
        true => error.advising("it is an index, so repair_index() on a writable brain rebuilds it"),
        false => error,
    }
}

#[derive(Clone, Default)]
pub(crate) enum Verdict {
    #[default]
    Unknown,
    /// It passed its checksum as a whole.
    Sound,
    Damaged(Error),
}

#[derive(Default)]
struct Finding {
    verdict: Verdict,
    /// As the last listing gave it.
    written: Option<SystemTime>,
    /// Whether a read found it missing or of the wrong size, and no listing has said otherwise.
    missed: bool,
}

/// Files of data have an entry only while they are in doubt, since there may be millions of blobs.
#[derive(Default)]
pub(crate) struct Findings(Mutex<HashMap<String, Finding>>);

impl Findings {
    fn note(&self, path: &str, verdict: Verdict) {
        self.0.lock().entry(path.into()).or_default().verdict = verdict;
    }

    pub(super) fn sound(&self, path: &str) {
        if Family::derives(path) { self.note(path, Verdict::Sound) } else { drop(self.0.lock().remove(path)) }
    }

    /// Notes a file that is missing or of the wrong size, and gives the refusal. It is no verdict,
    /// since a listing tells that afresh.
    pub(super) fn missed(&self, path: &str, cause: impl Display) -> Error {
        self.0.lock().entry(path.into()).or_default().missed = true;
        damage(path, cause)
    }

    /// Whether a read has had trouble with any file in a folder.
    pub(crate) fn doubts(&self, folder: &str) -> bool {
        let is_doubted = |finding: &Finding| finding.missed || matches!(finding.verdict, Verdict::Damaged(_));
        self.0.lock().iter().any(|(path, finding)| path.starts_with(folder) && is_doubted(finding))
    }

    /// Notes bytes that fail their checksum, and gives the refusal.
    pub(super) fn torn(&self, path: &str, cause: impl Display) -> Error {
        let error = damage(path, cause);
        self.note(path, Verdict::Damaged(error.clone()));
        error
    }

    pub(crate) fn verdict(&self, path: &str) -> Verdict {
        self.0.lock().get(path).map(|finding| finding.verdict.clone()).unwrap_or_default()
    }

    /// Notes when a listing says that a file was written. One that was written again is no longer
    /// known to be sound. With `cheap`, to hash it again costs too little to trust any older verdict.
    pub(crate) fn listed(&self, path: &str, written: SystemTime, cheap: bool) {
        let mut findings = self.0.lock();
        if !Family::derives(path) && !findings.contains_key(path) {
            return;
        }
        let finding = findings.entry(path.into()).or_default();
        finding.missed = false;
        let before = finding.written.replace(written);
        let was_sound = before.is_some() && matches!(finding.verdict, Verdict::Sound);
        if before != Some(written) && (cheap || was_sound) {
            finding.verdict = Verdict::Unknown;
        }
    }

    pub(crate) fn retain(&self, keep: impl Fn(&str) -> bool) {
        self.0.lock().retain(|path, _| keep(path));
    }
}
