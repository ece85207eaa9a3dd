//! The records of an import that have to do with the file system. Their ids depend on the brain's
//! tree, so they are set aside, and each attempt spools them afresh.

use std::collections::BTreeMap;

use brainlake_sql::{Error, Map, RecordKind, Result, Text, Visibility, system};
use brainlake_store::{
    Snapshot,
    columns::{Block, Column, Rows, slot},
    runtime::check,
};

use super::{Spools, marks};
use crate::{
    export::Origin,
    load::{rows::NUMBER, spool::Spool},
    vfs::{Graft, Tree, ids},
};

/// How many records are taken out of their columns at once.
const STEP: usize = 4096;

pub(super) struct Files {
    /// Only an export with contents has one.
    pub tree: Option<Tree>,
    /// The nodes, and the callers' own relations that have one for an end.
    aside: [Spool; 2],
    /// How many of the engine's records came without contents, and so are left out.
    pub skipped: u64,
}

impl Files {
    pub(super) fn new(has_contents: bool, budget: usize) -> Self {
        let aside = [(); 2].map(|()| Spool::new(RecordKind::Entity, budget));
        Self { tree: has_contents.then(Tree::default), aside, skipped: 0 }
    }

    /// Sorts a block's rows into the ordinary ones and those for [`Files::set_aside`]. The rest are left out.
    pub(super) fn sort(&mut self, kind: RecordKind, block: &Block, origin: &Origin) -> Result<[Vec<u32>; 2]> {
        let [tiers, from, type_, to] = [system::VISIBILITY, system::SOURCE, system::VERB, system::TARGET]
            .map(|name| block.text_lane(name));
        let (own, tiers, edge) = (block.column(slot::ID)?, tiers?, [from?, type_?, to?]);
        let mut sorted = [Vec::with_capacity(block.len()), Vec::new()];
        for row in 0..block.len() {
            let (id, [from, type_, to]) = (
                own.text(row).unwrap_or_default(),
                edge.each_ref().map(|lane| lane.text(row).unwrap_or_default()),
            );
            let is_aside = match (tiers.text(row) == Some(Visibility::System.name()), &mut self.tree) {
                (false, _) => {
                    let allowed = ids::check_id(id).and_then(|()| ids::check_relation(from, type_, to));
                    allowed.map(|()| Some(ids::is_own(from) || ids::is_own(to)))
                }
                (true, _) if !ids::is_own(id) => Err(Error::data(
                    "the visibility \"system\" is the engine's own",
                    "use \"public\" or \"internal\"",
                )),
                (true, Some(tree)) if kind == RecordKind::Entity => {
                    tree.add_node(id, &block.fields(row)?).map(|()| Some(true))
                }
                // Links are made anew.
                (true, tree) => {
                    self.skipped += u64::from(tree.is_none());
                    Ok(None)
                }
            };
            if let Some(is_aside) = is_aside.map_err(|error| origin.at_row(error, block, row))? {
                sorted[usize::from(is_aside)].push(row as u32);
            }
        }
        Ok(sorted)
    }

    pub(super) fn set_aside(&mut self, kind: RecordKind, block: Block) -> Result<()> {
        self.aside[kind as usize].push(block)
    }

    pub(super) fn finish(&mut self, origin: &Origin) -> Result<()> {
        let whole = self.tree.as_mut().map_or(Ok(()), Tree::finish);
        whole.map_err(|error| origin.within(error))?;
        self.aside.iter_mut().try_for_each(Spool::finish)
    }

    /// Spools what was set aside, as a graft places it. It gives how many relations it has left out:
    /// those to files that neither the export nor the brain has.
    pub(super) fn spool(
        &self,
        graft: &Graft,
        base: &Snapshot,
        replaces: bool,
        spools: &mut Spools,
    ) -> Result<u64> {
        let mut skipped = 0;
        for (kind, aside) in RecordKind::ALL.into_iter().zip(&self.aside) {
            for piece in 0..aside.pieces() {
                let block = aside.piece(piece)?;
                for start in (0..block.len()).step_by(STEP) {
                    check()?;
                    let (mut kept, mut records) = (Vec::new(), Vec::new());
                    for row in start..block.len().min(start + STEP) {
                        let (id, mut fields) =
                            (block.column(slot::ID)?.text(row).unwrap_or_default(), block.fields(row)?);
                        graft.fit(id, &mut fields);
                        if find_ends(graft, base, &mut fields)? {
                            kept.push(row as u32);
                            records.push((graft.id(id).cloned().unwrap_or_else(|| id.into()), fields));
                        } else {
                            skipped += 1;
                        }
                    }
                    spools.push(kind, block_of(&records, block.column(NUMBER)?.take(&Rows::List(kept))?)?)?;
                }
            }
        }
        for links in graft.links.chunks(STEP) {
            spools.by_id[RecordKind::Relation as usize]
                .push(block_of(links, Column::Absent(links.len()))?)?;
        }
        // Two trees have folders in common, such as the root, and those are no conflict.
        let kept = if replaces { &[] } else { &graft.folders[..] };
        spools.by_id[RecordKind::Entity as usize].push(marks(kept)?).map(|()| skipped)
    }
}

/// Points a relation at the ids that its nodes have in the brain, and says whether they are all there.
fn find_ends(graft: &Graft, base: &Snapshot, fields: &mut Map) -> Result<bool> {
    for name in [system::SOURCE, system::TARGET] {
        let Some(end) = fields.get(name).and_then(|end| end.as_str()).filter(|end| ids::is_own(end)) else {
            continue;
        };
        match graft.id(end) {
            Some(id) => fields.insert(name, Text::clone(id)),
            None if base.version(RecordKind::Entity, end)?.is_some_and(|node| node.is_alive()) => {}
            None => return Ok(false),
        }
    }
    Ok(true)
}

fn block_of(records: &[(Text, Map)], numbers: Column) -> Result<Block> {
    if records.is_empty() {
        return Ok(Block::assemble(0, [], BTreeMap::new()));
    }
    let fixed =
        vec![(slot::ID, Column::from_texts(records.iter().map(|(id, _)| Some(id)))?), (NUMBER, numbers)];
    Block::from_fields(fixed, &records.iter().map(|(_, fields)| fields).collect::<Vec<_>>())
}
