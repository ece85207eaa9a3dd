//! One change to the tree. It is worked out in the writers' turn, so what it checks still holds when
//! it commits.

use brainlake_sql::{
    Map,
    RecordKind::{Entity, Relation},
    Result, Stamp, Text, Value, Visibility, system,
};
use brainlake_store::{Snapshot, Turn, runtime};

use super::{FileType, Stat, Vfs, ids, node::key, path, refusal::call, walk::Vacancy};
use crate::write::{Embedded, Txn};

pub(super) struct Edit<'a, 'b> {
    vfs: Vfs<'a>,
    /// The tree before the change. Reads do not see the change itself.
    pub snapshot: &'a Snapshot,
    txn: &'a mut Txn<'b>,
}

/// The id and fields of the relation that gives a node its name in a folder.
pub(super) fn link(folder: &str, name: &str, node: &str) -> (Text, Map) {
    let fields: [(&str, Value); 6] = [
        (key::NAME, name.into()),
        (system::SOURCE, folder.into()),
        (system::VERB, ids::CONTAINS.into()),
        (system::TARGET, node.into()),
        (system::VISIBILITY, Visibility::System.name().into()),
        (system::WEIGHT, 1.0.into()),
    ];
    (ids::link(folder, name), Map::from_iter(fields))
}

impl Edit<'_, '_> {
    pub(super) fn stamp(&self) -> Stamp {
        self.txn.at.1
    }

    /// Gives a node new fields.
    pub(super) fn rewrite(&mut self, node: &Stat, fields: Map) -> Result<Stat> {
        runtime::check()?;
        if node.is_working_state() && node.0.fields.get(system::BLOB) != fields.get(system::BLOB) {
            self.vfs.brain.store().expect_garbage();
        }
        self.txn.replace(Entity, node.id(), fields).map(Stat)
    }

    /// Removes a node and its relations.
    pub(super) fn remove(&mut self, node: &Stat) -> Result<()> {
        runtime::check()?;
        if node.is_working_state() {
            self.vfs.brain.store().expect_garbage();
        }
        self.txn.remove(Entity, node.id(), None)
    }

    /// Makes the folders that a vacancy lacks, and gives the last.
    fn folder_of(&mut self, vacancy: &Vacancy) -> Result<Stat> {
        let mut folder = vacancy.folder.clone();
        if folder.0.rev == 0 {
            let now = [key::ACCESSED, key::MODIFIED].map(|key| (key.into(), self.stamp().into()));
            folder = self.rewrite(&folder, folder.fields().merged(now))?;
        }
        for name in &vacancy.missing {
            folder =
                self.create(&Vacancy::within(&folder, name), FileType::Directory.fields(self.stamp()))?;
        }
        Ok(folder)
    }

    /// Writes a node with these fields under a name in a folder.
    fn place(&mut self, id: &Text, vacancy: &Vacancy, mut fields: Map) -> Result<Stat> {
        runtime::check()?;
        let (folder, name) = (self.folder_of(vacancy)?, &*vacancy.name);
        fields.insert(key::PATH, path::join(folder.path(), name)?);
        fields.insert(key::NAME, name);
        fields.insert(key::PARENT, folder.entity_id());
        let (node, (link, link_fields)) =
            (self.txn.replace(Entity, id, fields)?, link(folder.id(), name, id));
        self.txn.replace(Relation, &link, link_fields).map(|_| Stat(node))
    }

    pub(super) fn create(&mut self, vacancy: &Vacancy, fields: Map) -> Result<Stat> {
        self.place(&ids::mint(), vacancy, fields)
    }

    /// Moves a node with these fields, but leaves the paths of what it holds.
    pub(super) fn relocate(&mut self, node: &Stat, vacancy: &Vacancy, fields: Map) -> Result<Stat> {
        self.txn.remove(Relation, &ids::link(node.text(key::PARENT), node.name()), None)?;
        self.place(node.id(), vacancy, fields)
    }
}

impl Vfs<'_> {
    /// Makes one attempt at a change. `None` means that the race was lost.
    pub(super) fn attempt(
        &self,
        turn: &mut Turn<'_>,
        snapshot: &Snapshot,
        embedded: &Embedded,
        change: impl FnOnce(&mut Edit<'_, '_>) -> Result<()>,
    ) -> Result<Option<()>> {
        self.brain.commit_own(turn, snapshot, embedded, |txn| change(&mut Edit { vfs: *self, snapshot, txn }))
    }

    /// Commits a change that brings no contents. `long` says that it may take long to work out.
    pub(super) fn edit(
        &self,
        syscall: &'static str,
        long: bool,
        change: impl Fn(&mut Edit<'_, '_>) -> Result<()>,
    ) -> Result<()> {
        let (store, nothing) = (self.brain.store(), Embedded::new(self.brain, None)?);
        let attempt = |turn: &mut Turn<'_>| {
            let snapshot = turn.snapshot();
            self.attempt(turn, &snapshot, &nothing, &change)
        };
        call(syscall, || if long { store.write_bulk(attempt) } else { store.write(attempt) })
    }
}
