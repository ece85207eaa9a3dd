//! Finding nodes in a snapshot: by path, and by folder.

use brainlake_sql::{
    Error, ErrorKind,
    RecordKind::{Entity, Relation},
    Result, Text, Tiers, system,
};
use brainlake_store::{Adjacency, EdgeKey, End, Snapshot, runtime};

use super::{
    FileType, Stat, VFS_ROOT, ids,
    node::key,
    path,
    refusal::{Code, no_history},
};

const MOST_HOPS: usize = 20;

/// What to do with a link at the end of a path. Those on the way are always followed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Last {
    Follow,
    Keep,
}

/// A path that is free: the last folder on it that exists, the folders that do not, and its last name.
pub(super) struct Vacancy {
    pub folder: Stat,
    pub missing: Vec<String>,
    pub name: String,
}

pub(super) enum Found {
    Node(Stat),
    Vacancy(Vacancy),
}

impl Found {
    pub(super) fn node(&self) -> Option<Stat> {
        if let Self::Node(node) = self { Some(node.clone()) } else { None }
    }
}

impl Vacancy {
    pub(super) fn within(folder: &Stat, name: &str) -> Self {
        Self { folder: folder.clone(), missing: Vec::new(), name: name.into() }
    }

    /// The canonical path that it stands for.
    pub(super) fn path(&self) -> String {
        let folders = self.missing.iter().map(|name| format!("{name}/"));
        path::prefix(self.folder.path()) + &folders.collect::<String>() + &self.name
    }

    /// Itself, if its own folder exists.
    pub(super) fn in_existing_folder(self) -> Result<Self> {
        let Some(first) = self.missing.first() else { return Ok(self) };
        Err(Code::Missing.at(&path::join(self.folder.path(), first)?))
    }
}

pub(super) fn node(snapshot: &Snapshot, id: &str) -> Result<Option<Stat>> {
    Ok(snapshot.version(Entity, id)?.filter(|version| version.is_alive()).map(Stat))
}

/// Whether a node is working state that a snapshot does not have.
fn is_unseen(error: &Error) -> bool {
    error.kind() == ErrorKind::WorkingStateHasNoHistory
}

pub(super) fn child(snapshot: &Snapshot, folder: &Stat, name: &str) -> Result<Option<Stat>> {
    let link = snapshot.version(Relation, &ids::link(folder.id(), name))?.filter(|link| link.is_alive());
    let Some(link) = link else { return Ok(None) };
    node(snapshot, link.text(system::TARGET).unwrap_or_default()).map_err(|error| match is_unseen(&error) {
        true => no_history(&(path::prefix(folder.path()) + name)),
        false => error,
    })
}

pub(super) fn find(snapshot: &Snapshot, path: &str, last: Last) -> Result<Found> {
    let (root, mut left) =
        (node(snapshot, VFS_ROOT)?.unwrap_or_else(Stat::bare_root), path::canonical(path)?);
    'path: for _ in 0..=MOST_HOPS {
        let (names, mut here): (Vec<&str>, _) = (path::names(&left).collect(), root.clone());
        for (at, name) in names.iter().enumerate() {
            let (folder, rest) = (here.folder()?, &names[at + 1..]);
            here = match child(snapshot, &folder, name)? {
                None => {
                    let mut missing: Vec<String> = names[at..].iter().map(|name| (*name).into()).collect();
                    let name = missing.pop().unwrap_or_default();
                    return Ok(Found::Vacancy(Vacancy { folder, missing, name }));
                }
                Some(link)
                    if link.type_() == FileType::Symlink && (last == Last::Follow || !rest.is_empty()) =>
                {
                    let target = link.text(key::TARGET);
                    let from = if target.starts_with('/') { "" } else { folder.path() };
                    left = path::canonical(&format!("{from}/{target}/{}", rest.join("/")))?;
                    continue 'path;
                }
                Some(node) => node,
            };
        }
        return Ok(Found::Node(here));
    }
    Err(Code::Loop.at(path))
}

pub(super) fn existing(snapshot: &Snapshot, path: &str, last: Last) -> Result<Stat> {
    find(snapshot, path, last)?.node().ok_or_else(|| Code::Missing.at(path))
}

/// What is directly in some folders.
pub(super) fn children<'a>(
    snapshot: &Snapshot,
    folders: impl Iterator<Item = &'a Stat> + Clone,
) -> Result<Vec<Stat>> {
    let links = folders.map(|folder| EdgeKey::at(folder.id(), End::Source).then(ids::CONTAINS));
    let (mut adjacency, mut found) = (Adjacency::new(snapshot, Tiers::ALL), Vec::<Text>::new());
    adjacency.prefetch(links.clone())?;
    for prefix in links {
        runtime::check()?;
        adjacency.visit(&prefix, |edge| {
            // A caller may say that a folder contains an entity of their own.
            found.extend(ids::is_own(edge.other).then(|| edge.other.into()));
            Ok(true)
        })?;
    }
    let mut nodes = Vec::with_capacity(found.len());
    for ids in found.chunks(4096) {
        runtime::check()?;
        snapshot.prefetch_versions(Entity, ids.iter().map(|id| &**id))?;
        for id in ids {
            match node(snapshot, id) {
                // A listing of the past leaves working state out, as a scan does.
                Err(error) if is_unseen(&error) && !snapshot.sees_working(snapshot.generation()) => {}
                node => nodes.extend(node?),
            }
        }
    }
    Ok(nodes)
}

/// Everything within a node, each folder before what it holds.
pub(super) fn descendants(snapshot: &Snapshot, top: &Stat) -> Result<Vec<Stat>> {
    let (mut all, mut done) = (children(snapshot, top.is_folder().then_some(top).into_iter())?, 0);
    while done < all.len() {
        let level = std::mem::replace(&mut done, all.len());
        all.extend(children(snapshot, all[level..].iter().filter(|node| node.is_folder()))?);
    }
    Ok(all)
}
