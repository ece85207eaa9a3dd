//! Making, removing, moving and copying nodes.

use brainlake_sql::{Arguments, Map, Result, Value};
use brainlake_store::{EdgeKey, Snapshot};
use hashbrown::HashMap;

use super::{
    FileType, Stat, Vfs,
    content::{check_class, media_type},
    edit::Edit,
    node::{self, key},
    path,
    refusal::{Code, call},
    walk::{self, Found, Last, Vacancy},
};

/// The arguments of [`Vfs::mkdir`].
#[derive(Clone, Debug, Default)]
pub struct Mkdir {
    /// Makes missing parents too, and accepts a folder that is there, which still gets the rest.
    pub recursive: bool,
    /// By default 0o755.
    pub mode: Option<i64>,
    /// Merged into the folder's own.
    pub metadata: Map,
}

impl Mkdir {
    /// Takes the arguments of the same names.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        let metadata = given.dict("metadata")?.unwrap_or_default();
        Ok(Self { recursive: given.flag("recursive")?, mode: given.int("mode")?, metadata })
    }
}

/// Where a rename or a copy of a node goes. Nothing may go within itself.
fn destination(snapshot: &Snapshot, source: &Stat, to: &str, last: Last, overwrite: bool) -> Result<Found> {
    let found = match walk::find(snapshot, to, last)? {
        Found::Vacancy(vacancy) => Found::Vacancy(vacancy.in_existing_folder()?),
        Found::Node(taken) if overwrite || taken == *source => Found::Node(taken),
        Found::Node(_) => {
            return Err(Code::Exists.because(to, "exists", "pass overwrite=True to replace it"));
        }
    };
    let path = match &found {
        Found::Node(taken) => taken.path().into(),
        Found::Vacancy(vacancy) => vacancy.path(),
    };
    if path.starts_with(&path::prefix(source.path())) {
        return Err(Code::Invalid.because(
            to,
            &format!("is within {:?}", source.path()),
            "give a path outside it",
        ));
    }
    Ok(found)
}

/// Refuses to put a folder in the place of anything else, or the reverse.
fn check_alike(source: &Stat, taken: &Stat) -> Result<()> {
    if source.is_folder() { taken.clone().folder() } else { taken.clone().file() }.map(drop)
}

/// A node's fields under another name, whose ending may say more of a file's type.
fn renamed(node: &Stat, name: &str) -> Map {
    let mime = media_type(name).filter(|_| node.type_() == FileType::File);
    node.fields().merged(mime.map(|mime| (key::MIME.into(), mime.into())))
}

impl Edit<'_, '_> {
    /// Copies one node, and gives the copy and whether it is new. A folder that is there stays as it is.
    fn copy(&mut self, source: &Stat, to: Found) -> Result<(Stat, bool)> {
        let now = [key::ACCESSED, key::MODIFIED].map(|key| (key.into(), self.stamp().into()));
        let taken = match to {
            Found::Vacancy(to) => {
                return Ok((self.create(&to, renamed(source, &to.name).merged(now))?, true));
            }
            Found::Node(taken) => check_alike(source, &taken).map(|()| taken)?,
        };
        if taken.is_folder() {
            return Ok((taken, false));
        }
        check_class(&taken, source.is_working_state().then_some(true))?;
        let place = [key::PATH, key::NAME, key::PARENT].map(|key| (key.into(), Value::from(taken.text(key))));
        Ok((self.rewrite(&taken, renamed(source, taken.name()).merged(now.into_iter().chain(place)))?, false))
    }
}

impl Vfs<'_> {
    /// Makes a folder.
    pub fn mkdir(&self, path: &str, Mkdir { recursive, mode, metadata }: Mkdir) -> Result<()> {
        let given = call("mkdir", || node::given(path, metadata, mode))?;
        let last = if recursive { Last::Follow } else { Last::Keep };
        self.edit("mkdir", false, |edit| match walk::find(edit.snapshot, path, last)? {
            Found::Node(folder) if recursive && folder.is_folder() => {
                let fields = folder.fields().merged(given.clone());
                if fields == folder.0.fields { Ok(()) } else { edit.rewrite(&folder, fields).map(drop) }
            }
            Found::Node(_) => Err(Code::Exists.at(path)),
            Found::Vacancy(vacancy) => {
                let vacancy = if recursive { vacancy } else { vacancy.in_existing_folder()? };
                edit.create(&vacancy, FileType::Directory.fields(edit.stamp()).merged(given.clone()))
                    .map(drop)
            }
        })
    }

    /// Removes an empty folder or, with `recursive`, any folder and all that it holds.
    pub fn rmdir(&self, path: &str, recursive: bool) -> Result<()> {
        self.edit("rmdir", recursive, |edit| {
            let folder = walk::existing(edit.snapshot, path, Last::Keep)?.folder()?;
            if folder.is_root() {
                return Err(Code::Root.at(path));
            }
            if !recursive && !walk::children(edit.snapshot, std::iter::once(&folder))?.is_empty() {
                return Err(Code::NotEmpty.at(path));
            }
            let within = if recursive { walk::descendants(edit.snapshot, &folder)? } else { Vec::new() };
            edit.snapshot.prefetch_edges(within.iter().map(|node| EdgeKey::around(node.id())))?;
            // From the leaves up, so that each node has few relations left.
            within.iter().rev().chain([&folder]).try_for_each(|node| edit.remove(node))
        })
    }

    /// Removes a file or a link. Its history stays.
    pub fn unlink(&self, path: &str) -> Result<()> {
        self.edit("unlink", false, |edit| {
            edit.remove(&walk::existing(edit.snapshot, path, Last::Keep)?.file()?)
        })
    }

    /// Makes a link at `path`. A `target` that does not start with `/` is relative to the link's folder.
    pub fn symlink(&self, target: &str, path: &str) -> Result<()> {
        self.edit("symlink", false, |edit| {
            path::check(target)?;
            let Found::Vacancy(vacancy) = walk::find(edit.snapshot, path, Last::Keep)? else {
                return Err(Code::Exists.at(path));
            };
            let own: [(_, Value); 2] =
                [(key::TARGET, target.into()), (key::SIZE, (target.len() as i64).into())];
            let fields = FileType::Symlink.fields(edit.stamp()).merged(Map::from_iter(own));
            edit.create(&vacancy.in_existing_folder()?, fields).map(drop)
        })
    }

    /// Moves a file, a link, or a folder with all that it holds, in one generation. With `overwrite`,
    /// it takes the place of a file, a link or an empty folder.
    pub fn rename(&self, from: &str, to: &str, overwrite: bool) -> Result<()> {
        self.edit("rename", true, |edit| {
            let (snapshot, source) = (edit.snapshot, walk::existing(edit.snapshot, from, Last::Keep)?);
            if source.is_root() {
                return Err(Code::Root.at(from));
            }
            let vacancy = match destination(snapshot, &source, to, Last::Keep, overwrite)? {
                Found::Vacancy(vacancy) => vacancy,
                Found::Node(taken) if taken == source => return Ok(()),
                Found::Node(taken) => {
                    check_alike(&source, &taken)?;
                    if !walk::children(snapshot, std::iter::once(&taken))?.is_empty() {
                        return Err(Code::NotEmpty.at(to));
                    }
                    edit.remove(&taken)?;
                    let folder = walk::existing(snapshot, &format!("{}/..", taken.path()), Last::Keep)?;
                    Vacancy::within(&folder, taken.name())
                }
            };
            let moved = edit.relocate(&source, &vacancy, renamed(&source, &vacancy.name))?;
            for node in walk::descendants(snapshot, &source)? {
                let (mut fields, within) = (node.fields(), node.path().get(source.path().len() + 1..));
                fields.insert(key::PATH, path::join(moved.path(), within.unwrap_or_default())?);
                edit.rewrite(&node, fields)?;
            }
            Ok(())
        })
    }

    /// The same as [`Vfs::rename`].
    pub fn move_(&self, from: &str, to: &str, overwrite: bool) -> Result<()> {
        self.rename(from, to, overwrite)
    }

    /// Copies a file, or a folder with all that it holds, in one generation. The copies share the
    /// contents' blobs. With `overwrite`, a file that is there gets a new version, and folders merge.
    pub fn copy(&self, from: &str, to: &str, overwrite: bool) -> Result<()> {
        self.edit("copyfile", true, |edit| {
            let (snapshot, source) = (edit.snapshot, walk::existing(edit.snapshot, from, Last::Follow)?);
            let top = destination(snapshot, &source, to, Last::Follow, overwrite)?;
            if matches!(&top, Found::Node(taken) if *taken == source) {
                return Err(Code::Invalid.because(to, "is the very thing to be copied", "give another path"));
            }
            let mut folders =
                HashMap::<String, _>::from([(source.entity_id().into(), edit.copy(&source, top)?)]);
            for node in walk::descendants(snapshot, &source)? {
                let Some((folder, is_new)) = folders.get(node.text(key::PARENT)) else { continue };
                let taken = if *is_new { None } else { walk::child(snapshot, folder, node.name())? };
                let to =
                    taken.map_or_else(|| Found::Vacancy(Vacancy::within(folder, node.name())), Found::Node);
                let copy = edit.copy(&node, to)?;
                if node.is_folder() {
                    folders.insert(node.entity_id().into(), copy);
                }
            }
            Ok(())
        })
    }
}
