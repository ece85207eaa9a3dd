//! Keeping the tree whole in a revert, which restores all else but leaves working state as it is.

use brainlake_sql::{
    Generation,
    RecordKind::{Entity, Relation},
    Result, Stamp, system,
};
use brainlake_store::{EdgeKey, End, Fact, Ledger, Snapshot, runtime};

use super::{Stat, ids, node::key, path};
use crate::write::{Overlay, Txn};

/// What a revert must write for the files that were working state at its target. One that is still
/// there goes back to its old path with the contents that it has now, and one that is gone leaves
/// that path free.
pub(crate) fn mend(
    base: &Snapshot,
    target: Generation,
    stamp: Stamp,
    tally: &mut Ledger,
) -> Result<Vec<Fact>> {
    if !base.has_working() {
        return Ok(Vec::new());
    }
    let (past, earlier) = (base.clone().at(target), Overlay::default());
    let mut txn = Txn::new(base, &earlier, (base.generation() + 1, stamp));
    for id in base.working_ended_since(target)?.iter().flatten().filter(|id| ids::is_own(id)) {
        runtime::check()?;
        let links = past.edges(&EdgeKey::at(id, End::Target).then(ids::CONTAINS))?;
        let Some(link) = links.into_iter().find(|link| ids::is_own(&link.id)) else { continue };
        let Some(file) = base.version(Entity, id)?.filter(|file| file.is_alive()).map(Stat) else {
            txn.remove(Relation, &link.id, None)?;
            continue;
        };
        let [folder, name] = [system::SOURCE, key::NAME].map(|field| link.text(field).unwrap_or_default());
        let Some(folder) = past.version(Entity, folder)?.map(Stat) else { continue };
        let mut fields = file.fields();
        fields.insert(key::PATH, path::join(folder.path(), name)?);
        fields.insert(key::NAME, name);
        fields.insert(key::PARENT, folder.entity_id());
        if fields != file.0.fields {
            txn.replace(Entity, file.id(), fields)?;
        }
    }
    Ok(txn.finish(tally))
}
