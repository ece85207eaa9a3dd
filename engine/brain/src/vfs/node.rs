//! What an entity's fields say of a file, a folder or a link.

use std::sync::Arc;

use brainlake_sql::{Change, Map, RecordKind, Result, Stamp, Text, Value, Version, Visibility, system};
use brainlake_store::Blob;

use super::{VFS_ROOT, refusal::Code};
use crate::{Entity, Record, write::settle};

/// The metadata keys that the file system keeps.
pub(super) mod key {
    pub(crate) const PATH: &str = "path";
    pub(crate) const NAME: &str = "name";
    pub(crate) const PARENT: &str = "parent";
    pub(crate) const TYPE: &str = "vfsType";
    pub(crate) const SIZE: &str = "size";
    pub(crate) const MIME: &str = "mimeType";
    pub(crate) const MODE: &str = "permissions";
    pub(crate) const OWNER: &str = "owner";
    pub(crate) const GROUP: &str = "group";
    pub(crate) const ACCESSED: &str = "accessed";
    pub(crate) const MODIFIED: &str = "modified";
    pub(crate) const STORAGE: &str = "storage";
    pub(crate) const ATTRIBUTES: &str = "attributes";
    pub(crate) const TARGET: &str = "symlinkTarget";
    pub(crate) const WORKING: &str = "workingState";

    pub(crate) const ALL: [&str; 15] = [
        PATH, NAME, PARENT, TYPE, SIZE, MIME, MODE, OWNER, GROUP, ACCESSED, MODIFIED, STORAGE, ATTRIBUTES,
        TARGET, WORKING,
    ];
}

/// What a path leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileType {
    /// Bytes.
    File,
    /// A folder.
    Directory,
    /// Another path.
    Symlink,
}

impl FileType {
    /// Each type, by its name.
    pub const ALL: [(&str, Self); 3] =
        [("file", Self::File), ("directory", Self::Directory), ("symlink", Self::Symlink)];

    /// `file`, `directory` or `symlink`.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }

    /// The fields of a new one, but for where it lies.
    pub(super) fn fields(self, stamp: Stamp) -> Map {
        let (type_, mode) = [("file", 0o644), ("collection", 0o755), ("file", 0o777)][self as usize];
        let texts = [
            (system::TYPE, type_),
            (system::VISIBILITY, Visibility::System.name()),
            (key::TYPE, self.name()),
        ];
        let ints = [key::SIZE, key::OWNER, key::GROUP].map(|key| (key, 0)).into_iter();
        let ints = ints.chain([(key::MODE, mode), (key::ACCESSED, stamp), (key::MODIFIED, stamp)]);
        ints.map(|(key, int)| (key, Value::Int(int)))
            .chain(texts.map(|(key, text)| (key, text.into())))
            .collect()
    }
}

/// Refuses a key that a caller may not set or drop.
pub(super) fn check_key(path: &str, name: &str) -> Result<()> {
    let first = name.split('.').next().unwrap_or_default();
    if first != "system" && !key::ALL.contains(&first) {
        return Ok(());
    }
    let what = format!("cannot be given the metadata key {name:?}, which is the file system's own");
    Err(Code::Invalid.because(path, &what, "rename the key").with("field", name))
}

/// Makes what a caller says of a new or changed node fit to store.
pub(super) fn given(path: &str, mut metadata: Map, mode: Option<i64>) -> Result<Map> {
    metadata.iter().try_for_each(|(name, _)| check_key(path, name))?;
    if let Some(mode) = mode {
        if !(0..=0o7777).contains(&mode) {
            let what = format!("cannot have the mode {mode}");
            return Err(Code::Invalid.because(path, &what, "give permission bits, such as 0o644"));
        }
        metadata.insert(key::MODE, mode);
    }
    settle(&mut metadata).map(|()| metadata)
}

/// A file, a folder or a link, as of one generation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat(pub(super) Arc<Version>);

impl Stat {
    /// The root until the first write stores it.
    pub(super) fn bare_root() -> Self {
        let fields =
            FileType::Directory.fields(0).merged(Map::from_iter([(key::PATH, "/"), (key::NAME, "")]));
        let (id, change) = (VFS_ROOT.into(), Change::Added);
        Self(Arc::new(Version { id, born: 0, rev: 0, change, created_at: 0, updated_at: 0, fields }))
    }

    pub(super) fn text(&self, key: &str) -> &str {
        self.0.text(key).unwrap_or_default()
    }

    fn int(&self, key: &str) -> i64 {
        if let Some(Value::Int(int)) = self.0.fields.get(key) { *int } else { 0 }
    }

    pub(super) fn id(&self) -> &Text {
        &self.0.id
    }

    pub(super) fn fields(&self) -> Map {
        self.0.fields.clone()
    }

    pub(super) fn blob(&self) -> Option<Blob> {
        Blob::of(&self.0)
    }

    pub(super) fn is_root(&self) -> bool {
        self.entity_id() == VFS_ROOT
    }

    pub(super) fn is_folder(&self) -> bool {
        self.type_() == FileType::Directory
    }

    /// Itself, if it is a folder.
    pub(super) fn folder(self) -> Result<Self> {
        if self.is_folder() { Ok(self) } else { Err(Code::NotFolder.at(self.path())) }
    }

    /// Itself, unless it is a folder.
    pub(super) fn file(self) -> Result<Self> {
        if self.is_folder() { Err(Code::IsFolder.at(self.path())) } else { Ok(self) }
    }

    /// Whether it is a file that is written with the retention `latest-only`.
    pub fn is_working_state(&self) -> bool {
        self.0.fields.get(key::WORKING).is_some()
    }

    /// The id of its entity, which a rename keeps.
    pub fn entity_id(&self) -> &str {
        self.id()
    }

    /// Its entity, as `get` gives it.
    pub fn entity(&self) -> Entity {
        Record::new(RecordKind::Entity, Arc::clone(&self.0), None)
    }

    /// Its entity's metadata: the file system's keys beside the caller's.
    pub fn metadata(&self) -> Map {
        let mut fields = self.fields();
        fields.retain(|key, _| !system::is_reserved(key));
        fields
    }

    /// Where it lies, with no link on the way.
    pub fn path(&self) -> &str {
        self.text(key::PATH)
    }

    /// The last part of its path.
    pub fn name(&self) -> &str {
        self.text(key::NAME)
    }

    /// What it is.
    pub fn type_(&self) -> FileType {
        let name = self.text(key::TYPE);
        FileType::ALL.into_iter().find(|known| known.0 == name).map_or(FileType::File, |known| known.1)
    }

    /// The bytes in a file, or in a link's target.
    pub fn size(&self) -> u64 {
        self.int(key::SIZE) as u64
    }

    /// The BLAKE3 hash of a file's contents, in hex.
    pub fn hash(&self) -> Option<&str> {
        let Value::Dict(storage) = self.0.fields.get(key::STORAGE)? else { return None };
        storage.get("hash")?.as_str()
    }

    /// A file's media type.
    pub fn mime_type(&self) -> Option<&str> {
        self.0.text(key::MIME)
    }

    /// Its permission bits, which are kept and never enforced.
    pub fn mode(&self) -> i64 {
        self.int(key::MODE)
    }

    /// The owner that `chown` gave it, or 0.
    pub fn uid(&self) -> i64 {
        self.int(key::OWNER)
    }

    /// The group that `chown` gave it, or 0.
    pub fn gid(&self) -> i64 {
        self.int(key::GROUP)
    }

    /// When it was made, or what `utimes` set. A read never writes.
    pub fn atime(&self) -> Stamp {
        self.int(key::ACCESSED)
    }

    /// When its contents were written, or what `utimes` set. A folder's entries do not move it.
    pub fn mtime(&self) -> Stamp {
        self.int(key::MODIFIED)
    }

    /// When anything about it last changed.
    pub fn ctime(&self) -> Stamp {
        self.0.updated_at
    }

    /// When it was made.
    pub fn birthtime(&self) -> Stamp {
        self.0.created_at
    }

    /// The same under the contract's camelCase names, with times in epoch milliseconds.
    pub fn to_dict(&self) -> Map {
        let entries: [(&str, Value); 13] = [
            ("path", self.path().into()),
            ("entityId", self.entity_id().into()),
            ("type", self.type_().name().into()),
            ("size", self.int(key::SIZE).into()),
            ("hash", self.hash().into()),
            ("mimeType", self.mime_type().into()),
            ("mode", self.mode().into()),
            ("uid", self.uid().into()),
            ("gid", self.gid().into()),
            ("atime", self.atime().into()),
            ("mtime", self.mtime().into()),
            ("ctime", self.ctime().into()),
            ("birthtime", self.birthtime().into()),
        ];
        entries.into_iter().filter(|(_, value)| !value.is_null()).collect()
    }
}
