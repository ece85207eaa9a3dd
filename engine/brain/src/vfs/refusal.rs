//! The file system's refusals, under their POSIX names.

use brainlake_sql::{Error, ErrorKind, Result, Value};

#[derive(Clone, Copy)]
pub(super) enum Code {
    Exists,
    Invalid,
    IsFolder,
    Loop,
    Missing,
    NoSpace,
    NotEmpty,
    NotFolder,
    Root,
    Stale,
    TooLong,
}

impl Code {
    /// Its POSIX name, what it says of a path, and the remedy.
    fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Exists => ("EEXIST", "exists", "choose another name, or remove it first"),
            Self::Invalid => ("EINVAL", "is not valid here", "check the arguments"),
            Self::IsFolder => ("EISDIR", "is a folder", "give the path of a file"),
            Self::Loop => {
                ("ELOOP", "leads through more than 20 links", "unlink the one that closes the loop")
            }
            Self::Missing => ("ENOENT", "does not exist", "check the path with readdir, or make it first"),
            Self::NoSpace => {
                ("ENOSPC", "would have more than 1,000,000,000 bytes", "split it into several files")
            }
            Self::NotEmpty => {
                ("ENOTEMPTY", "is not empty", "empty it first, or use rmdir with recursive=True")
            }
            Self::NotFolder => ("ENOTDIR", "is not a folder", "check the path with stat"),
            Self::Root => {
                ("EACCES", "is the root, which cannot be moved or removed", "give a path within it")
            }
            Self::Stale => ("ESTALE", "was replaced, and what it held has been deleted", "open it again"),
            Self::TooLong => ("ENAMETOOLONG", "is too long", "keep a name to 255 bytes and a path to 4,096"),
        }
    }

    pub(super) fn at(self, path: &str) -> Error {
        let (_, what, help) = self.words();
        self.because(path, what, help)
    }

    pub(super) fn because(self, path: &str, what: &str, help: &str) -> Error {
        let (code, shown) = (self.words().0, Value::from(path).brief());
        Error::new(ErrorKind::VFS, format!("{code}: {shown} {what}"), help)
            .with("code", code)
            .with("path", path)
    }

    pub(super) fn is(self, error: &Error) -> bool {
        error.kind() == ErrorKind::VFS && error.fact("code").and_then(Value::as_str) == Some(self.words().0)
    }
}

/// Runs a door, and names its system call in a refusal.
pub(super) fn call<T>(syscall: &'static str, door: impl FnOnce() -> Result<T>) -> Result<T> {
    door().map_err(|error| match error.kind() {
        ErrorKind::VFS if error.fact("syscall").is_none() => error.with("syscall", syscall),
        _ => error,
    })
}

/// The refusal of a question about the past of working state.
pub(super) fn no_history(path: &str) -> Error {
    let message = format!("{path:?} is written with retention=\"latest-only\", so it has no history");
    let help =
        "read it as it is now, or write it with retention=\"history\" to keep its versions from then on";
    Error::new(ErrorKind::WorkingStateHasNoHistory, message, help).with("path", path)
}
