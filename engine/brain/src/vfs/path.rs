//! Paths. A canonical one starts with a slash, and has no `.`, `..` or empty part.

use brainlake_sql::Result;

use super::refusal::Code;

const NAME_BYTES: usize = 255;
const PATH_BYTES: usize = 4096;

/// Refuses text that cannot be a path, or the target of a link.
pub(super) fn check(path: &str) -> Result<()> {
    if path.is_empty() || path.contains('\0') {
        return Err(Code::Invalid.because(
            path,
            "is not a path",
            "give one such as \"/notes/today.md\", with no NUL",
        ));
    }
    if path.len() > PATH_BYTES || path.split('/').any(|name| name.len() > NAME_BYTES) {
        return Err(Code::TooLong.at(path));
    }
    Ok(())
}

/// A `..` drops the name before it, even that of a link, and the root is its own parent.
pub(super) fn canonical(path: &str) -> Result<String> {
    check(path)?;
    let mut kept = Vec::new();
    for name in names(path) {
        match name {
            "." => {}
            ".." => drop(kept.pop()),
            name => kept.push(name),
        }
    }
    Ok(format!("/{}", kept.join("/")))
}

pub(super) fn names(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('/').filter(|name| !name.is_empty())
}

/// The folder and the name of a canonical path.
pub(super) fn split(path: &str) -> (&str, &str) {
    let (folder, name) = path.rsplit_once('/').unwrap_or_default();
    (if folder.is_empty() { "/" } else { folder }, name)
}

/// What all the paths within a folder start with.
pub(super) fn prefix(folder: &str) -> String {
    format!("{}/", folder.trim_end_matches('/'))
}

pub(super) fn join(folder: &str, name: &str) -> Result<String> {
    let path = prefix(folder) + name;
    check(&path).map(|()| path)
}
