//! What a power cut would leave of a real folder, on a disk that promises what POSIX does and no more.
//!
//! Syncing a file makes its bytes durable, and not its name. Syncing a folder makes its entries
//! durable. Of the rest, any sector and any entry may or may not survive, whatever their order. As on
//! Linux, a sync that fails drops what it held: reads still see it, and no later sync writes it.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    io::Write,
};

use bytes::Bytes;

use super::{Dice, Image, Micros, wall_time};

const SECTOR: usize = 512;

type Id = usize;

pub(super) enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
    /// Entries of a folder that change together.
    Name(Vec<(String, Option<Id>)>),
}

#[derive(Clone, Default)]
struct Content {
    bytes: Vec<u8>,
    names: BTreeMap<String, Id>,
}

impl Content {
    fn apply(&mut self, change: &Change, mut survives: impl FnMut() -> bool) {
        match change {
            Change::Write(offset, bytes) => {
                let (mut at, end) = (*offset, offset + bytes.len());
                while at < end {
                    let stop = end.min((at + 1).next_multiple_of(SECTOR));
                    if survives() {
                        self.bytes.extend_from_slice(&vec![0; stop.saturating_sub(self.bytes.len())]);
                        self.bytes[at..stop].copy_from_slice(&bytes[at - offset..stop - offset]);
                    }
                    at = stop;
                }
            }
            _ if !survives() => {}
            Change::Resize(size) => self.bytes.resize(*size, 0),
            Change::Name(entries) => entries.iter().for_each(|(name, id)| match id {
                Some(id) => drop(self.names.insert(name.clone(), *id)),
                None => drop(self.names.remove(name)),
            }),
        }
    }
}

#[derive(Default)]
struct Node {
    is_folder: bool,
    durable: Content,
    unsynced: Vec<Change>,
    written: Micros,
    failed_syncs: u32,
}

pub(crate) struct Disk {
    pub root: String,
    nodes: Vec<Node>,
    /// By their paths now. The root's is empty.
    paths: HashMap<String, Id>,
    /// For each descriptor its file, the path that it was opened by, and the failed syncs that it knows of.
    open: HashMap<i32, (Id, String, u32)>,
}

fn split(path: &str) -> (&str, String) {
    path.rsplit_once('/').map_or(("", path.into()), |(folder, name)| (folder, name.into()))
}

impl Disk {
    /// Fills an empty folder.
    pub(crate) fn mount(root: String, image: &Image) -> Self {
        let nodes = vec![Node { is_folder: true, ..Node::default() }];
        let mut disk = Self { root, nodes, paths: [(String::new(), 0)].into(), open: HashMap::new() };
        for (path, (bytes, written)) in image {
            let (real, is_folder) = (format!("{}/{path}", disk.root), path.ends_with('/'));
            if is_folder {
                fs::create_dir(real).unwrap();
            } else {
                let mut file = fs::File::create(real).unwrap();
                file.write_all(bytes).and_then(|()| file.set_modified(wall_time(*written))).unwrap();
            }
            let id = disk.create(path.trim_end_matches('/'), is_folder);
            (disk.nodes[id].durable.bytes, disk.nodes[id].written) = (bytes.to_vec(), *written);
        }
        (0..disk.nodes.len()).for_each(|id| disk.settle(id));
        disk
    }

    fn settle(&mut self, id: Id) {
        let Node { durable, unsynced, .. } = &mut self.nodes[id];
        unsynced.drain(..).for_each(|change| durable.apply(&change, || true));
    }

    /// Gives some paths in one folder to other files, or to none.
    fn name(&mut self, entries: &[(&str, Option<Id>)]) {
        let folder = split(entries[0].0).0;
        for (path, id) in entries {
            assert_eq!(split(path).0, folder, "a move between folders is not simulated");
            match id {
                Some(id) => self.paths.insert((*path).into(), *id),
                None => self.paths.remove(*path),
            };
        }
        let change = Change::Name(entries.iter().map(|(path, id)| (split(path).1, *id)).collect());
        self.nodes[self.paths[folder]].unsynced.push(change);
    }

    pub(super) fn create(&mut self, path: &str, is_folder: bool) -> Id {
        self.nodes.push(Node { is_folder, ..Node::default() });
        self.name(&[(path, Some(self.nodes.len() - 1))]);
        self.nodes.len() - 1
    }

    pub(super) fn remove(&mut self, path: &str) {
        self.name(&[(path, None)]);
    }

    pub(super) fn rename(&mut self, from: &str, to: &str) {
        self.name(&[(from, None), (to, Some(self.paths[from]))]);
    }

    pub(super) fn link(&mut self, from: &str, to: &str) {
        self.name(&[(to, Some(self.paths[from]))]);
    }

    pub(super) fn open(&mut self, descriptor: i32, path: &str) {
        let id = self.paths.get(path).copied().unwrap_or_else(|| self.create(path, false));
        self.open.insert(descriptor, (id, path.into(), self.nodes[id].failed_syncs));
    }

    pub(super) fn close(&mut self, descriptor: i32) {
        self.open.remove(&descriptor);
    }

    pub(super) fn path_of(&self, descriptor: i32) -> Option<String> {
        self.open.get(&descriptor).map(|(_, path, _)| path.clone())
    }

    pub(super) fn change(&mut self, descriptor: i32, change: Change, now: Micros) {
        let node = &mut self.nodes[self.open[&descriptor].0];
        node.unsynced.push(change);
        node.written = now;
    }

    /// Says whether the sync succeeds. Each descriptor that was open during a failed one hears of it once.
    pub(super) fn sync(&mut self, descriptor: i32, fails: bool) -> bool {
        let (id, _, known) = self.open.get_mut(&descriptor).unwrap();
        let (id, node) = (*id, &mut self.nodes[*id]);
        if fails && !node.is_folder {
            node.unsynced.retain(|change| !matches!(change, Change::Write(..)));
            node.failed_syncs += 1;
        }
        let is_news = std::mem::replace(known, node.failed_syncs) != node.failed_syncs;
        if !fails {
            self.settle(id);
        }
        !fails && !is_news
    }

    /// The paths of the files that there are now.
    pub(crate) fn files(&self) -> impl Iterator<Item = &String> {
        self.paths.iter().filter(|(_, id)| !self.nodes[**id].is_folder).map(|(path, _)| path)
    }

    /// One of the states that the disk could be in after a power cut.
    pub(crate) fn cut(&self, dice: &mut Dice) -> Image {
        let (mut image, mut left) = (Image::new(), vec![(String::new(), 0)]);
        let odds = dice.pick(&[0, 0, 2, 2, 1]);
        while let Some((path, id)) = left.pop() {
            let (node, mut content) = (&self.nodes[id], self.nodes[id].durable.clone());
            node.unsynced.iter().for_each(|change| content.apply(change, || dice.one_in(odds)));
            // Stores through a mapping make no system call.
            if path.ends_with("log/head") && dice.one_in(2) {
                content.bytes = fs::read(format!("{}/{path}", self.root)).unwrap_or_default();
            }
            let slash = |id: Id| if self.nodes[id].is_folder { "/" } else { "" };
            left.extend(content.names.iter().map(|(name, id)| (format!("{path}{name}{}", slash(*id)), *id)));
            image.insert(path, (Bytes::from(content.bytes), node.written));
        }
        image.remove("");
        image
    }
}
