//! The files that an export carries: their folders, and their contents.

use std::collections::BTreeMap;

use brainlake_sql::{RecordKind::Entity, Result, Text, system};
use brainlake_store::{Located, Snapshot, runtime, scan::Mask};
use hashbrown::HashSet;

use super::{OpenFile, Stat, node::key};
use crate::Reader;

/// How many nodes are fetched at once.
const FETCHED: usize = 16_384;

/// For each hash, one file that has those contents.
pub(crate) struct Carried(BTreeMap<Text, Stat>);

impl Carried {
    /// Goes through the `nodes` among some entities, and adds to those the folders that lead to them.
    pub(crate) fn gather(snapshot: &Snapshot, entities: &mut Mask, nodes: &Mask) -> Result<Self> {
        let names = [key::PATH, key::PARENT, key::SIZE, key::STORAGE, system::BLOB].map(Text::from);
        let (mut files, mut folders) = (BTreeMap::new(), HashSet::<Text>::new());
        let mut level: Vec<Located> = nodes.runs().flatten().collect();
        while !level.is_empty() {
            let mut parents = Vec::new();
            for places in level.chunks(FETCHED) {
                let fetched = runtime::check().and_then(|()| snapshot.fetch(Entity, places, Some(&names)))?;
                for at in 0..fetched.len() {
                    let node = Stat(fetched.version(at)?);
                    parents.extend(
                        node.0.text(key::PARENT).map(Text::from).filter(|id| folders.insert(id.clone())),
                    );
                    if let Some(hash) = node.hash().filter(|_| node.size() > 0) {
                        files.insert(hash.into(), node);
                    }
                }
            }
            let found = snapshot
                .locate_each(Entity, parents.len(), |at| Some((&parents[at], snapshot.generation())))?;
            level = found.into_iter().flatten().filter(|place| !entities.has(*place)).collect();
            level.iter().for_each(|place| entities.insert(*place));
        }
        Ok(Self(files))
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.0.values().map(Stat::size).sum()
    }

    /// Hands over each of the contents in turn, a piece at a time, with its hash.
    pub(crate) fn stream(
        &self,
        reader: &Reader,
        snapshot: &Snapshot,
        mut take: impl FnMut(&Text, &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.0.iter().try_for_each(|(hash, file)| {
            let open = OpenFile::new(reader.view_in(snapshot, snapshot.generation()), file.clone());
            open.stream(0, None, |piece| take(hash, piece))
        })
    }
}
