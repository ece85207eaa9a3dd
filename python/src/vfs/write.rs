//! `vfs`, on a Brain: its writes.

use std::sync::Arc;

use brainlake::{Arguments, Error, FileContent, Mkdir, WriteFile};
use pyo3::{prelude::*, types::PyBytes};

use super::{VfsReader, path_of};
use crate::{
    brain::Brain,
    errors::Outcome,
    gil::Release,
    python_side,
    values::{DATA, Given, Object, from_python, gather, instant, name_of, named, parse},
};

/// A brain's file system. Each write is one generation, or a refusal that changes nothing.
#[pyclass(frozen, extends = VfsReader, module = "brainlake")]
pub(crate) struct Vfs(Arc<brainlake::Brain>);

#[pymethods]
impl Brain {
    /// The file system.
    #[getter]
    fn vfs<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, Vfs>> {
        Bound::new(this.py(), (Vfs(Arc::clone(&this.get().0)), VfsReader(this.as_super().clone().unbind())))
    }
}

/// Reads options among which is metadata, to be stored exactly.
fn options<T>(
    given: &[(&str, Given<'_, '_>)],
    read: impl FnOnce(&mut Arguments) -> brainlake::Result<T>,
) -> Outcome<T> {
    Ok(read(&mut gather(given, DATA)?.into())?)
}

fn flag(name: &str, object: Given<'_, '_>) -> Outcome<bool> {
    parse(&[(name, object)], |given| given.flag(name))
}

fn int(name: &str, object: &Object<'_>) -> Outcome<i64> {
    let int = parse(&[(name, Some(object))], |given| given.int(name))?;
    Ok(int.ok_or_else(|| Error::argument(format!("{name} is None"), "give an int"))?)
}

/// What a file object writes to, until it commits.
#[pyclass(module = "brainlake._brainlake")]
struct Draft {
    brain: Arc<brainlake::Brain>,
    /// Boxed, since its hashers need more alignment than a Python object has.
    content: Box<FileContent>,
    options: WriteFile,
}

#[pymethods]
impl Draft {
    fn push(&mut self, py: Python<'_>, bytes: &[u8]) -> Outcome<()> {
        Ok(py.released(|| self.content.push(bytes))?)
    }

    fn commit(&self, py: Python<'_>) -> Outcome<()> {
        Ok(py.released(|| self.brain.vfs().write_content(&self.content, &self.options))?)
    }
}

impl Vfs {
    /// Makes a change at a path.
    fn change(
        &self,
        path: &Object<'_>,
        change: impl FnOnce(brainlake::Vfs<'_>, &str) -> brainlake::Result<()> + Send,
    ) -> Outcome<()> {
        let (py, path) = (path.py(), path_of(path)?);
        Ok(py.released(|| change(self.0.vfs(), &path))?)
    }

    fn draft(&self, path: &Object<'_>, options: WriteFile) -> Outcome<Draft> {
        self.change(path, |vfs, path| vfs.check_write(path, &options))?;
        Ok(Draft { brain: Arc::clone(&self.0), content: FileContent::new(&path_of(path)?).into(), options })
    }

    fn write(
        &self,
        path: &Object<'_>,
        data: &Object<'_>,
        encoding: Given<'_, '_>,
        options: WriteFile,
    ) -> Outcome<()> {
        let py = path.py();
        let whole = match data.is_instance_of::<PyBytes>() && encoding.is_none() {
            true => data.clone(),
            false => python_side(py, "_files", "encode")?.call1((data, encoding, options.append))?,
        };
        if let Ok(bytes) = whole.cast::<PyBytes>().map(|bytes| bytes.as_bytes()) {
            return self.change(path, |vfs, path| vfs.write_file(path, bytes, &options));
        }
        let mut draft = self.draft(path, options)?;
        for piece in whole.try_iter()? {
            draft.push(py, piece?.cast::<PyBytes>().map_err(PyErr::from)?.as_bytes())?;
        }
        draft.commit(py)
    }
}

#[pymethods]
impl Vfs {
    /// Writes a file, and makes the folders that it lacks. `data` is bytes, text, a file object or an
    /// iterable of pieces. The start of a text is searchable, and is embedded unless `embed` is False.
    #[pyo3(signature = (path, data, *, encoding = None, mode = None, metadata = None, retention = None, embed = None, exclusive = None))]
    #[pyo3(
        text_signature = "($self, path, data, *, encoding=None, mode=None, metadata=None, retention=None, embed=True, exclusive=False)"
    )]
    fn write_file(
        &self,
        path: &Object<'_>,
        data: &Object<'_>,
        encoding: Given,
        mode: Given,
        metadata: Given,
        retention: Given,
        embed: Given,
        exclusive: Given,
    ) -> Outcome<()> {
        self.write(
            path,
            data,
            encoding,
            options(&named![mode, metadata, retention, embed, exclusive], WriteFile::parse)?,
        )
    }

    /// Adds to the end of a file, or makes it. The whole is stored again.
    #[pyo3(signature = (path, data, *, encoding = None, mode = None, metadata = None, retention = None, embed = None))]
    #[pyo3(
        text_signature = "($self, path, data, *, encoding=None, mode=None, metadata=None, retention=None, embed=True)"
    )]
    fn append_file(
        &self,
        path: &Object<'_>,
        data: &Object<'_>,
        encoding: Given,
        mode: Given,
        metadata: Given,
        retention: Given,
        embed: Given,
    ) -> Outcome<()> {
        let options = options(&named![mode, metadata, retention, embed], WriteFile::parse)?;
        self.write(path, data, encoding, WriteFile { append: true, ..options })
    }

    #[pyo3(signature = (path, *, append, exclusive, metadata = None, retention = None, embed = None))]
    fn _draft(
        &self,
        path: &Object<'_>,
        append: Given,
        exclusive: Given,
        metadata: Given,
        retention: Given,
        embed: Given,
    ) -> Outcome<Draft> {
        self.draft(path, options(&named![append, exclusive, metadata, retention, embed], WriteFile::parse)?)
    }

    /// Makes a folder. `recursive` makes missing parents too, and accepts a folder that is there.
    #[pyo3(signature = (path, *, recursive = None, mode = None, metadata = None))]
    #[pyo3(text_signature = "($self, path, *, recursive=False, mode=None, metadata=None)")]
    fn mkdir(&self, path: &Object<'_>, recursive: Given, mode: Given, metadata: Given) -> Outcome<()> {
        let options = options(&named![recursive, mode, metadata], Mkdir::parse)?;
        self.change(path, |vfs, path| vfs.mkdir(path, options))
    }

    /// Removes an empty folder or, with `recursive`, any folder and all that it holds.
    #[pyo3(signature = (path, *, recursive = None), text_signature = "($self, path, *, recursive=False)")]
    fn rmdir(&self, path: &Object<'_>, recursive: Given) -> Outcome<()> {
        let recursive = flag("recursive", recursive)?;
        self.change(path, |vfs, path| vfs.rmdir(path, recursive))
    }

    /// Removes a file or a link. Its history stays.
    fn unlink(&self, path: &Object<'_>) -> Outcome<()> {
        self.change(path, |vfs, path| vfs.unlink(path))
    }

    /// Moves a file, a link, or a folder with all that it holds, in one generation. With `overwrite`,
    /// it takes the place of a file, a link or an empty folder.
    #[pyo3(signature = (path, to, *, overwrite = None), text_signature = "($self, path, to, *, overwrite=False)")]
    fn rename(&self, path: &Object<'_>, to: &Object<'_>, overwrite: Given) -> Outcome<()> {
        let (to, overwrite) = (path_of(to)?, flag("overwrite", overwrite)?);
        self.change(path, |vfs, path| vfs.rename(path, &to, overwrite))
    }

    /// The same as `rename`.
    #[pyo3(name = "move", signature = (path, to, *, overwrite = None))]
    #[pyo3(text_signature = "($self, path, to, *, overwrite=False)")]
    fn move_(&self, path: &Object<'_>, to: &Object<'_>, overwrite: Given) -> Outcome<()> {
        self.rename(path, to, overwrite)
    }

    /// Copies a file, or a folder with all that it holds, in one generation. No contents are stored
    /// again. With `overwrite`, a file that is there gets a new version, and folders merge.
    #[pyo3(signature = (path, to, *, overwrite = None), text_signature = "($self, path, to, *, overwrite=False)")]
    fn copy(&self, path: &Object<'_>, to: &Object<'_>, overwrite: Given) -> Outcome<()> {
        let (to, overwrite) = (path_of(to)?, flag("overwrite", overwrite)?);
        self.change(path, |vfs, path| vfs.copy(path, &to, overwrite))
    }

    /// Makes a link at `path`. A `target` that does not start with "/" is relative to the link's folder.
    fn symlink(&self, target: &Object<'_>, path: &Object<'_>) -> Outcome<()> {
        let target = path_of(target)?;
        self.change(path, |vfs, path| vfs.symlink(&target, path))
    }

    /// Merges keys into a path's metadata, and drops those in `unset`.
    #[pyo3(signature = (path, metadata = None, *, unset = None))]
    fn set_metadata(&self, path: &Object<'_>, metadata: Given, unset: Given) -> Outcome<()> {
        let read = |given: &mut Arguments| Ok((given.dict("metadata")?, given.texts("unset")?));
        let (metadata, unset) = options(&named![metadata, unset], read)?;
        self.change(path, |vfs, path| {
            vfs.set_metadata(path, metadata.unwrap_or_default(), &unset.unwrap_or_default())
        })
    }

    /// Sets an extended attribute, to any value that metadata holds.
    fn setxattr(&self, path: &Object<'_>, name: &Object<'_>, value: &Object<'_>) -> Outcome<()> {
        let (name, value) = (name_of(name)?, from_python(value, DATA)?);
        self.change(path, |vfs, path| vfs.setxattr(path, &name, value))
    }

    /// Drops an extended attribute, if it is set.
    fn removexattr(&self, path: &Object<'_>, name: &Object<'_>) -> Outcome<()> {
        let name = name_of(name)?;
        self.change(path, |vfs, path| vfs.removexattr(path, &name))
    }

    /// Sets the permission bits, which are kept and never enforced.
    fn chmod(&self, path: &Object<'_>, mode: &Object<'_>) -> Outcome<()> {
        let mode = int("mode", mode)?;
        self.change(path, |vfs, path| vfs.chmod(path, mode))
    }

    /// Sets the owner and the group. -1 leaves one as it is.
    fn chown(&self, path: &Object<'_>, uid: &Object<'_>, gid: &Object<'_>) -> Outcome<()> {
        let (uid, gid) = (int("uid", uid)?, int("gid", gid)?);
        self.change(path, |vfs, path| vfs.chown(path, uid, gid))
    }

    /// Sets the times of access and of modification, to instants.
    fn utimes(&self, path: &Object<'_>, atime: &Object<'_>, mtime: &Object<'_>) -> Outcome<()> {
        let (atime, mtime) = (instant(atime)?, instant(mtime)?);
        self.change(path, |vfs, path| vfs.utimes(path, atime, mtime))
    }
}
