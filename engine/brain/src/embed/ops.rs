//! Giving the `data` of ops its vectors, before they wait for their turn to commit.

use brainlake_sql::{Error, RecordKind, Result, Text, Value, system};
use brainlake_store::{ModelRecord, Snapshot, VectorId, text_of};
use indexmap::IndexSet;

use crate::{Content, Embedder, IfExists, Op, Reader};

/// Content that has data and needs a vector, and the entity that may have both already.
type Pending<'a> = (Option<&'a Text>, &'a mut Content);

fn pending(op: &mut Op) -> Option<Pending<'_>> {
    let (id, content) = match op {
        Op::Add { id, content, if_exists } => {
            (id.as_ref().filter(|_| *if_exists != IfExists::Error), content)
        }
        Op::Update { id, content, .. } => (Some(&*id), content),
        _ => return None,
    };
    let declined = content.vector.is_some() || content.unset.iter().any(|key| &**key == system::VECTOR);
    (content.data.as_ref().is_some_and(|data| !data.is_null()) && !declined).then_some((id, content))
}

/// Gives content whose data has not changed the vector that it has. The op then carries it, in case
/// another writer changes the entity first.
fn keep_unchanged(snapshot: &Snapshot, pending: &mut [Pending<'_>]) -> Result<()> {
    snapshot
        .prefetch_versions(RecordKind::Entity, pending.iter().filter_map(|(id, _)| Some(&***id.as_ref()?)))?;
    let (mut contents, mut ids) = (Vec::new(), Vec::new());
    for (id, content) in pending {
        let current = id.map(|id| snapshot.version(RecordKind::Entity, id)).transpose()?.flatten();
        let same = current.filter(|current| current.fields.get(system::TEXT) == content.data.as_ref());
        if let Some(id) = same.and_then(|current| VectorId::of(&current)) {
            contents.push(content);
            ids.push(id);
        }
    }
    contents
        .into_iter()
        .zip(snapshot.vectors(&ids)?)
        .for_each(|(content, vector)| content.vector = Some(vector));
    Ok(())
}

impl Reader {
    /// Embeds the data that comes with no vector, and gives the model if it ran.
    pub(crate) fn embed_ops(&self, ops: &mut [Op]) -> Result<Option<ModelRecord>> {
        let own = ops.iter().any(|op| op.vector().is_some());
        let mut pending: Vec<_> = ops.iter_mut().filter_map(pending).collect();
        if pending.is_empty() || matches!(self.embedding().chosen, Embedder::None) {
            return Ok(None);
        }
        let space = self.space()?;
        if !self.embedding().applies(space.as_deref(), own) {
            return Ok(None);
        }
        if space.is_some() && pending.iter().any(|(id, _)| id.is_some()) {
            self.read(|snapshot| keep_unchanged(snapshot, &mut pending))?;
            pending.retain(|(_, content)| content.vector.is_none());
        }
        if pending.is_empty() {
            return Ok(None);
        }
        let (runner, mut texts) = (self.embedding().runner(space.as_deref())?, IndexSet::new());
        let place = |(_, content): &'_ Pending<'_>| {
            texts.insert_full(text_of(content.data.as_ref().unwrap_or(&Value::Null)).into_owned()).0
        };
        let places: Vec<usize> = pending.iter().map(place).collect();
        let vectors = runner
            .embed(&texts.iter().map(String::as_str).collect::<Vec<_>>(), space.as_deref())
            .map_err(Error::of_data)?;
        pending
            .into_iter()
            .zip(places)
            .for_each(|((_, content), at)| content.vector = Some(vectors[at].clone()));
        Ok(Some(runner.record))
    }
}
