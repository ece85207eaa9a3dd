//! What the file system's reads give.

use brainlake::FileType;
use pyo3::prelude::*;

use crate::values::{Object, datetime, to_python};

/// A file, a folder or a link, as of one generation.
#[pyclass(frozen, eq, module = "brainlake")]
#[derive(PartialEq)]
pub(crate) struct Stat(pub brainlake::Stat);

#[pymethods]
impl Stat {
    /// Where it lies, with no link on the way.
    #[getter]
    fn path(&self) -> &str {
        self.0.path()
    }

    /// The last part of its path.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// "file", "directory" or "symlink".
    #[getter]
    fn r#type(&self) -> &str {
        self.0.type_().name()
    }

    /// The id of its entity, which a rename keeps.
    #[getter]
    fn entity_id(&self) -> &str {
        self.0.entity_id()
    }

    /// The bytes in a file, or in a link's target.
    #[getter]
    fn size(&self) -> u64 {
        self.0.size()
    }

    /// The BLAKE3 hash of a file's contents, in hex.
    #[getter]
    fn hash(&self) -> Option<&str> {
        self.0.hash()
    }

    /// A file's media type.
    #[getter]
    fn mime_type(&self) -> Option<&str> {
        self.0.mime_type()
    }

    /// Its permission bits, which are kept and never enforced.
    #[getter]
    fn mode(&self) -> i64 {
        self.0.mode()
    }

    /// The owner that `chown` gave it, or 0.
    #[getter]
    fn uid(&self) -> i64 {
        self.0.uid()
    }

    /// The group that `chown` gave it, or 0.
    #[getter]
    fn gid(&self) -> i64 {
        self.0.gid()
    }

    /// When it was made, or what `utimes` set. A read never writes.
    #[getter]
    fn atime<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        datetime(py, Some(self.0.atime()))
    }

    /// When its contents were written, or what `utimes` set.
    #[getter]
    fn mtime<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        datetime(py, Some(self.0.mtime()))
    }

    /// When anything about it last changed.
    #[getter]
    fn ctime<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        datetime(py, Some(self.0.ctime()))
    }

    /// When it was made.
    #[getter]
    fn birthtime<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        datetime(py, Some(self.0.birthtime()))
    }

    /// Whether it is a file.
    fn is_file(&self) -> bool {
        self.0.type_() == FileType::File
    }

    /// Whether it is a folder.
    fn is_directory(&self) -> bool {
        self.0.type_() == FileType::Directory
    }

    /// Whether it is a link.
    fn is_symbolic_link(&self) -> bool {
        self.0.type_() == FileType::Symlink
    }

    /// The same under the contract's camelCase names, with times in epoch milliseconds.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_python(py, &self.0.to_dict().into())
    }

    fn __repr__(&self) -> String {
        let Self(stat) = self;
        format!("Stat({:?}, type={:?}, size={})", stat.path(), stat.type_().name(), stat.size())
    }
}

/// One entry of a listing.
#[pyclass(frozen, eq, module = "brainlake")]
#[derive(PartialEq)]
pub(crate) struct Dirent(pub brainlake::Dirent);

#[pymethods]
impl Dirent {
    /// The last part of its path.
    #[getter]
    fn name(&self) -> &str {
        self.0.stat.name()
    }

    /// Where it lies, with no link on the way.
    #[getter]
    fn path(&self) -> &str {
        self.0.stat.path()
    }

    /// "file", "directory" or "symlink".
    #[getter]
    fn r#type(&self) -> &str {
        self.0.stat.type_().name()
    }

    /// The id of its entity, which a rename keeps.
    #[getter]
    fn entity_id(&self) -> &str {
        self.0.stat.entity_id()
    }

    /// Its entity's metadata, if the listing was `with_metadata`.
    #[getter]
    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_python(py, &self.0.metadata().into())
    }

    /// Whether it is a file.
    fn is_file(&self) -> bool {
        self.0.stat.type_() == FileType::File
    }

    /// Whether it is a folder.
    fn is_directory(&self) -> bool {
        self.0.stat.type_() == FileType::Directory
    }

    /// Whether it is a link.
    fn is_symbolic_link(&self) -> bool {
        self.0.stat.type_() == FileType::Symlink
    }

    /// What `lstat` gives for it, with no further read.
    fn stat(&self) -> Stat {
        Stat(self.0.stat.clone())
    }

    /// The same under the contract's camelCase names, with times in epoch milliseconds.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_python(py, &self.0.to_value())
    }

    fn __repr__(&self) -> String {
        format!("Dirent({:?}, type={:?})", self.path(), self.r#type())
    }
}

/// A write that changed a file's contents.
#[pyclass(frozen, eq, module = "brainlake")]
#[derive(PartialEq)]
pub(crate) struct FileVersion(pub brainlake::FileVersion);

#[pymethods]
impl FileVersion {
    /// The generation of the write, for `as_of`.
    #[getter]
    fn generation(&self) -> i64 {
        self.0.generation()
    }

    /// That generation's stamp.
    #[getter]
    fn timestamp<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        datetime(py, Some(self.0.timestamp()))
    }

    /// The path that the file had then.
    #[getter]
    fn path(&self) -> &str {
        self.0.stat.path()
    }

    /// The id of its entity, which a rename keeps.
    #[getter]
    fn entity_id(&self) -> &str {
        self.0.stat.entity_id()
    }

    /// The bytes in a file, or in a link's target.
    #[getter]
    fn size(&self) -> u64 {
        self.0.stat.size()
    }

    /// The BLAKE3 hash of a file's contents, in hex.
    #[getter]
    fn hash(&self) -> Option<&str> {
        self.0.stat.hash()
    }

    /// A file's media type.
    #[getter]
    fn mime_type(&self) -> Option<&str> {
        self.0.stat.mime_type()
    }

    /// The same under the contract's camelCase names, with times in epoch milliseconds.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_python(py, &self.0.to_dict().into())
    }

    fn __repr__(&self) -> String {
        format!("FileVersion({:?}, generation={}, size={})", self.path(), self.generation(), self.size())
    }
}
