//! The contents that a file has had.

use brainlake_sql::{
    Generation, Map,
    RecordKind::{Entity, Relation},
    Result, Stamp, Text, Value, system,
};
use brainlake_store::{Snapshot, runtime};

use super::{
    FileType, Stat, VFS_ROOT, VfsReader, ids, path,
    refusal::{Code, call, no_history},
    walk::{self, Found, Last},
};
use crate::{Point, time::window};

/// Which versions of a file to give.
#[derive(Clone, Debug, Default)]
pub struct FileHistory {
    /// Only those written after this.
    pub since: Option<Point>,
    /// Only those written up to this.
    pub until: Option<Point>,
    /// Only so many, the newest.
    pub limit: Option<usize>,
}

/// A write that changed a file's contents.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileVersion {
    /// The file as that write left it, under the path that it had then.
    pub stat: Stat,
}

impl FileVersion {
    /// The generation of the write.
    pub fn generation(&self) -> Generation {
        self.stat.0.born
    }

    /// That generation's stamp.
    pub fn timestamp(&self) -> Stamp {
        self.stat.ctime()
    }

    /// The same under the contract's camelCase names, with the time in epoch milliseconds.
    pub fn to_dict(&self) -> Map {
        let mut dict = self.stat.to_dict();
        dict.retain(|key, _| ["path", "entityId", "size", "hash", "mimeType"].contains(&key));
        let when = [("generation", self.generation()), ("timestamp", self.timestamp())];
        dict.merged(when.map(|(key, int)| (key.into(), Value::Int(int))))
    }
}

/// The file that last had a path, with the last generation at which it did.
///
/// Each name's relation tells which nodes have had that name in its folder, and when. So the search
/// goes back through those, and within each one's time looks for the next name.
fn last_holder(snapshot: &Snapshot, path: &str) -> Result<Option<(Stat, Generation)>> {
    let names: Vec<&str> = path::names(path).collect();
    // For each name so far: its folder, and the generations that are left to search.
    let mut trail: Vec<(Text, Generation, Generation)> = vec![(VFS_ROOT.into(), 0, snapshot.generation())];
    while let Some((folder, first, last)) = trail.pop() {
        runtime::check()?;
        let Some(name) = names.get(trail.len()).filter(|_| first <= last) else { continue };
        let link = snapshot.history(Relation, &ids::link(&folder, name), (0, last), 1)?.pop();
        let Some(link) = link.filter(|link| link.born <= last) else { continue };
        trail.push((folder, first, link.born - 1));
        let Some(id) = link.text(system::TARGET).filter(|_| link.is_alive()) else { continue };
        if trail.len() < names.len() {
            trail.push((id.into(), first.max(link.born), last));
            continue;
        }
        match snapshot.history(Entity, id, (0, last), 1)?.pop().filter(|node| node.is_alive()).map(Stat) {
            Some(node) if node.type_() == FileType::File => return Ok(Some((node, last))),
            Some(_) => {}
            None => return Err(no_history(path)),
        }
    }
    Ok(None)
}

/// A file's versions in `(since, until]` whose contents differ from those before.
fn changes(
    snapshot: &Snapshot,
    id: &str,
    (since, until): (Generation, Generation),
    limit: usize,
) -> Result<Vec<FileVersion>> {
    let mut reach = limit.saturating_add(1);
    loop {
        let versions = snapshot.history(Entity, id, (since, until), reach)?;
        let is_whole = versions.len() < reach;
        let mut before = match versions.first().filter(|_| since > 0 || !is_whole) {
            Some(first) => {
                snapshot.history(Entity, id, (0, first.born - 1), 1)?.pop().filter(|it| it.born < first.born)
            }
            None => None,
        }
        .map(Stat);
        let mut changes = Vec::new();
        for stat in versions.into_iter().map(Stat) {
            let earlier = before.replace(stat.clone());
            if stat.0.is_alive() && earlier.is_none_or(|earlier| earlier.hash() != stat.hash()) {
                changes.push(FileVersion { stat });
            }
        }
        if is_whole || changes.len() >= limit {
            return Ok(changes.split_off(changes.len().saturating_sub(limit)));
        }
        reach = reach.saturating_mul(4);
    }
}

impl FileHistory {
    /// `None` if no file has had the path in the history that is kept.
    fn of(&self, snapshot: &Snapshot, path: &str) -> Result<Option<Vec<FileVersion>>> {
        let (since, until) = window(snapshot, self.since.as_ref(), self.until.as_ref())?;
        let holder = match walk::find(snapshot, path, Last::Follow) {
            Ok(Found::Node(node)) => Some((node.file()?, until)),
            Ok(Found::Vacancy(vacancy)) => match last_holder(snapshot, &path::canonical(path)?)? {
                None if vacancy.path() != path => last_holder(snapshot, &vacancy.path())?,
                found => found,
            },
            Err(error) if Code::NotFolder.is(&error) => last_holder(snapshot, &path::canonical(path)?)?,
            Err(error) => return Err(error),
        };
        let Some((file, last)) = holder else { return Ok(None) };
        if file.is_working_state() {
            return Err(no_history(path));
        }
        changes(snapshot, file.id(), (since, until.min(last)), self.limit.unwrap_or(usize::MAX)).map(Some)
    }
}

impl VfsReader<'_> {
    /// The contents that a file has had under any of its names, oldest first. If nothing has the path
    /// now, they are those of the last file that did, until it was moved or removed.
    pub fn history(&self, path: &str, window: &FileHistory) -> Result<Vec<FileVersion>> {
        let never =
            || Code::Missing.because(path, "has no versions in the history that is kept", "check the path");
        call("history", || self.reader.read(|snapshot| window.of(snapshot, path))?.ok_or_else(never))
    }

    /// The same for each of many paths, as of one generation. A path that no file has had has none.
    pub fn histories(
        &self,
        paths: &[impl AsRef<str>],
        window: &FileHistory,
    ) -> Result<Vec<Vec<FileVersion>>> {
        call("history", || {
            self.reader.read(|snapshot| {
                self::window(snapshot, window.since.as_ref(), window.until.as_ref())?;
                let one = |path: &str| runtime::check().and_then(|()| window.of(snapshot, path));
                paths.iter().map(|path| one(path.as_ref()).map(Option::unwrap_or_default)).collect()
            })
        })
    }
}
