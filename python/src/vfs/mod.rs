//! `vfs`, on a Brain or a View: its reads.

mod answers;
mod write;

pub(crate) use answers::{Dirent, FileVersion, Stat};
use brainlake::{Error, FileHistory, FileSearch, OpenFile, Readdir, Text};
use pyo3::{
    prelude::*,
    types::{PyBytes, PyDict, PyString},
};
pub(crate) use write::Vfs;

use crate::{
    brain::items,
    errors::{Failure, Outcome},
    gil::Release,
    python_side,
    reader::Reader,
    tables::Results,
    values::{Given, Object, name_of, named, parse, to_dict, to_python},
};

/// The files as of one generation, to read. Paths start at the root, "/".
#[pyclass(frozen, subclass, module = "brainlake")]
pub(crate) struct VfsReader(Py<Reader>);

#[pymethods]
impl Reader {
    /// The file system.
    #[getter]
    fn vfs(this: Py<Self>) -> VfsReader {
        VfsReader(this)
    }
}

fn is_path(object: &Object<'_>) -> PyResult<bool> {
    Ok(object.is_instance_of::<PyString>() || object.hasattr("__fspath__")?)
}

fn path_of(object: &Object<'_>) -> Outcome<Text> {
    let is_object = !object.is_instance_of::<PyString>() && is_path(object)?;
    let path = if is_object { &object.call_method0("__fspath__")? } else { object };
    let path = parse(&[("path", Some(path))], |given| given.text("path"))?;
    Ok(path.ok_or_else(|| Error::argument("the path is None", "give a string"))?)
}

/// Reads straight into a new bytes object. The outer error is the engine's, for it to act on.
fn bytes(file: &OpenFile, offset: u64, length: Option<u64>) -> brainlake::Result<PyResult<Py<PyBytes>>> {
    Python::attach(|py| {
        let mut read = Ok(0);
        let bytes = PyBytes::new_with(py, file.available(offset, length) as usize, |buffer| {
            read = py.released(|| file.read_at(offset, buffer));
            Ok(())
        });
        read.map(|_| bytes.map(Bound::unbind))
    })
}

/// What a file object reads from.
#[pyclass(frozen, module = "brainlake._brainlake")]
struct Contents(OpenFile);

#[pymethods]
impl Contents {
    #[getter]
    fn size(&self) -> u64 {
        self.0.stat().size()
    }

    fn read(&self, offset: u64, length: Option<u64>) -> Outcome<Py<PyBytes>> {
        Ok(bytes(&self.0, offset, length)??)
    }
}

impl VfsReader {
    /// Answers a question about a path.
    fn ask<T: Send>(
        &self,
        path: &Object<'_>,
        question: impl FnOnce(brainlake::VfsReader<'_>, &str) -> brainlake::Result<T> + Send,
    ) -> Outcome<T> {
        let (py, path) = (path.py(), path_of(path)?);
        self.0.get().run(py, |reader| question(reader.vfs(), &path))
    }
}

#[pymethods]
impl VfsReader {
    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("{}.vfs", self.0.bind(py).repr()?))
    }

    /// A file's bytes, or with an `encoding` its text. `as_of` follows the path as it was then.
    #[pyo3(signature = (path, *, as_of = None, encoding = None, offset = None, length = None))]
    #[pyo3(text_signature = "($self, path, *, as_of=None, encoding=None, offset=0, length=None)")]
    fn read_file<'py>(
        &self,
        path: &Object<'py>,
        as_of: Given,
        encoding: Given<'_, 'py>,
        offset: Given,
        length: Given,
    ) -> Outcome<Object<'py>> {
        let (py, as_of) = (path.py(), self.0.get().maybe_point(as_of)?);
        let (offset, length) =
            parse(&named![offset, length], |given| Ok((given.count("offset")?, given.count("length")?)))?;
        let read =
            |file: &OpenFile| bytes(file, offset.unwrap_or(0) as u64, length.map(|length| length as u64));
        let bytes = self.ask(path, |vfs, path| vfs.read_with(path, as_of.as_ref(), read))??.into_bound(py);
        Ok(match encoding {
            Some(encoding) => python_side(py, "_files", "decode")?.call1((bytes, encoding))?,
            None => bytes.into_any(),
        })
    }

    /// A file object, which streams. The mode is "r", "w", "a" or "x", with "b" for bytes. What is
    /// written is committed on closing, and is dropped if a `with` block fails.
    #[pyo3(signature = (path, mode = None, *, as_of = None, encoding = None, newline = None, metadata = None, retention = None, embed = None))]
    #[pyo3(
        text_signature = "($self, path, mode='rb', *, as_of=None, encoding=None, newline=None, metadata=None, retention=None, embed=True)"
    )]
    fn open<'py>(
        this: &Bound<'py, Self>,
        path: &Object<'py>,
        mode: Given<'_, 'py>,
        as_of: Given<'_, 'py>,
        encoding: Given<'_, 'py>,
        newline: Given<'_, 'py>,
        metadata: Given<'_, 'py>,
        retention: Given<'_, 'py>,
        embed: Given<'_, 'py>,
    ) -> Outcome<Object<'py>> {
        let given = PyDict::new(this.py());
        for (name, value) in named![mode, as_of, encoding, newline, metadata, retention, embed] {
            value.map_or(Ok(()), |value| given.set_item(name, value))?;
        }
        Ok(python_side(this.py(), "_files", "open_file")?.call((this, &*path_of(path)?), Some(&given))?)
    }

    fn _contents(&self, path: &Object<'_>, as_of: Given) -> Outcome<Contents> {
        let as_of = self.0.get().maybe_point(as_of)?;
        self.ask(path, |vfs, path| vfs.open(path, as_of.as_ref())).map(Contents)
    }

    /// The names in a folder, or `with_file_types` a Dirent for each. A recursive listing's names are
    /// paths from that folder.
    #[pyo3(signature = (path, *, with_file_types = None, with_metadata = None, recursive = None, r#type = None, sort = None, order = None, limit = None, offset = None))]
    #[pyo3(
        text_signature = "($self, path, *, with_file_types=False, with_metadata=False, recursive=False, type=None, sort='name', order='asc', limit=None, offset=0)"
    )]
    fn readdir<'py>(
        &self,
        path: &Object<'py>,
        with_file_types: Given,
        with_metadata: Given,
        recursive: Given,
        r#type: Given,
        sort: Given,
        order: Given,
        limit: Given,
        offset: Given,
    ) -> Outcome<Vec<Object<'py>>> {
        let given = named![with_file_types, with_metadata, recursive, r#type, sort, order, limit, offset];
        let (py, options) = (path.py(), parse(&given, Readdir::parse)?);
        let entry = |entry: brainlake::Dirent| match options.with_file_types {
            true => Ok(Bound::new(py, Dirent(entry))?.into_any()),
            false => Ok(PyString::new(py, entry.relative_path()).into_any()),
        };
        self.ask(path, |vfs, path| vfs.readdir(path, &options))?.into_iter().map(entry).collect()
    }

    /// What a path leads to.
    fn stat(&self, path: &Object<'_>) -> Outcome<Stat> {
        self.ask(path, |vfs, path| vfs.stat(path)).map(Stat)
    }

    /// The same, but a link at its end is not followed.
    fn lstat(&self, path: &Object<'_>) -> Outcome<Stat> {
        self.ask(path, |vfs, path| vfs.lstat(path)).map(Stat)
    }

    /// Whether a path leads to anything.
    fn exists(&self, path: &Object<'_>) -> Outcome<bool> {
        self.ask(path, |vfs, path| vfs.exists(path))
    }

    /// A link's target, as it was given.
    fn readlink(&self, path: &Object<'_>) -> Outcome<String> {
        self.ask(path, |vfs, path| vfs.readlink(path))
    }

    /// Where a path leads, with no link on the way.
    fn realpath(&self, path: &Object<'_>) -> Outcome<String> {
        self.ask(path, |vfs, path| vfs.realpath(path))
    }

    /// The metadata of a path's entity: the file system's keys beside your own.
    fn get_metadata<'py>(&self, path: &Object<'py>) -> Outcome<Bound<'py, PyDict>> {
        Ok(to_dict(path.py(), self.ask(path, |vfs, path| vfs.get_metadata(path))?.iter())?)
    }

    /// The value of an extended attribute, or None if it is not set.
    fn getxattr<'py>(&self, path: &Object<'py>, name: &Object<'py>) -> Outcome<Object<'py>> {
        let name = name_of(name)?;
        Ok(to_python(path.py(), &self.ask(path, |vfs, path| vfs.getxattr(path, &name))?.unwrap_or_default())?)
    }

    /// The names of the extended attributes, in order.
    fn listxattr(&self, path: &Object<'_>) -> Outcome<Vec<String>> {
        Ok(self.ask(path, |vfs, path| vfs.listxattr(path))?.iter().map(ToString::to_string).collect())
    }

    /// The contents that a file has had, oldest first, or for a list of paths a dict of those. A path
    /// that is gone answers for the last file that had it.
    #[pyo3(signature = (path, *, since = None, until = None, limit = None))]
    fn history<'py>(
        &self,
        path: &Object<'py>,
        since: Given,
        until: Given,
        limit: Given,
    ) -> Outcome<Object<'py>> {
        let (py, reader) = (path.py(), self.0.get());
        let limit = parse(&named![limit], |given| given.count("limit"))?;
        let window =
            FileHistory { since: reader.maybe_point(since)?, until: reader.maybe_point(until)?, limit };
        let wrap = |versions: Vec<_>| versions.into_iter().map(FileVersion).collect::<Vec<_>>();
        if is_path(path)? {
            return Ok(wrap(self.ask(path, |vfs, path| vfs.history(path, &window))?).into_pyobject(py)?);
        }
        let paths = items(path, "the paths")?.iter().map(path_of).collect::<Result<Vec<_>, Failure>>()?;
        let all = PyDict::new(py);
        for (path, versions) in
            paths.iter().zip(reader.run(py, |reader| reader.vfs().histories(&paths, &window))?)
        {
            all.set_item(&**path, wrap(versions))?;
        }
        Ok(all.into_any())
    }

    /// The entities of the files whose text best matches a query, anywhere within the folder `path`.
    #[pyo3(signature = (query, *, path = None, r#where = None, limit = None, mode = None, threshold = None))]
    #[pyo3(text_signature = "($self, query, *, path='/', where=None, limit=10, mode=None, threshold=None)")]
    fn search<'py>(
        &self,
        query: &Object<'py>,
        path: Given,
        r#where: Given,
        limit: Given,
        mode: Given,
        threshold: Given,
    ) -> Outcome<Bound<'py, Results>> {
        let (py, query) = (query.py(), Some(query));
        let mut search = parse(&named![query, r#where, limit, mode, threshold], FileSearch::parse)?;
        search.path = path.map(path_of).transpose()?.map(|path| path.to_string());
        Results::wrap(py, self.0.get().run(py, |reader| reader.vfs().search(search))?)
    }

    /// The entities of the files whose text is nearest in meaning to that of another.
    #[pyo3(signature = (path, *, r#where = None, limit = None, threshold = None))]
    #[pyo3(text_signature = "($self, path, *, where=None, limit=10, threshold=None)")]
    fn find_similar<'py>(
        &self,
        path: &Object<'py>,
        r#where: Given,
        limit: Given,
        threshold: Given,
    ) -> Outcome<Bound<'py, Results>> {
        let search = parse(&named![r#where, limit, threshold], FileSearch::parse)?;
        Results::wrap(path.py(), self.ask(path, |vfs, path| vfs.find_similar(path, search))?)
    }
}
