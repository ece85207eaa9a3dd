//! The file system's ids. Their form alone tells them, so other writers are kept off at no cost.

use brainlake_sql::{Error, Result, Text};

/// The id of the root folder.
pub const VFS_ROOT: &str = "00000000-0000-0000-0000-000000000000";

/// The type of the relations that make the tree.
pub(super) const CONTAINS: &str = "contains";

const PREFIX: &str = "vfs:";

pub(super) fn mint() -> Text {
    format!("{PREFIX}{}", brainlake_store::runtime::world::uuid().simple()).into()
}

/// The id of the relation from a folder to whatever has a name in it.
pub(super) fn link(folder: &str, name: &str) -> Text {
    let hash = blake3::Hasher::new().update(folder.as_bytes()).update(name.as_bytes()).finalize();
    format!("{PREFIX}{}", &hash.to_hex()[..32]).into()
}

#[inline]
pub(crate) fn is_own(id: &str) -> bool {
    let is_hex = |rest: &str| rest.bytes().all(|digit| digit.is_ascii_hexdigit());
    id.len() == VFS_ROOT.len() && (id == VFS_ROOT || id.strip_prefix(PREFIX).is_some_and(is_hex))
}

/// Refuses a write from outside the file system to one of its records.
#[inline]
pub(crate) fn check_id(id: &str) -> Result<()> {
    if !is_own(id) {
        return Ok(());
    }
    let help = "change files through vfs, such as with its set_metadata, rename or unlink";
    Err(Error::data(format!("the id {id:?} belongs to the file system"), help).with("id", id))
}

/// Refuses a relation from outside the file system that would pass for a part of its tree.
pub(crate) fn check_relation(from_id: &str, type_: &str, to_id: &str) -> Result<()> {
    if type_ != CONTAINS || !is_own(from_id) || !is_own(to_id) {
        return Ok(());
    }
    let message = format!("only the file system says whether {from_id:?} contains {to_id:?}");
    Err(Error::data(message, "move files with vfs.rename, or give the relation another type")
        .with("id", to_id))
}
