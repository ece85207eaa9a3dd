//! The laws of writing. A transaction applies its ops to a private overlay, so that later ops see
//! earlier ones, and gives one fact for each id: its net result.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use brainlake_sql::{
    Change, Error, ErrorKind, Generation, Map, RecordKind, RecordKind::*, Result, Stamp, Text, Value,
    Version, Visibility, limits, system,
};
use brainlake_store::{Class, EdgeKey, End, Fact, Ledger, Snapshot, Space, VectorId, runtime};
use indexmap::IndexMap;

use super::{Content, IfExists, Op, mint_id, op::check_name};
use crate::vfs;

type Newest = Option<Arc<Version>>;

/// Writes that are not in the snapshot.
#[derive(Default)]
pub(crate) struct Overlay {
    /// Each written id's version from before, and its latest here.
    written: IndexMap<(RecordKind, Text), (Newest, Arc<Version>), hashbrown::DefaultHashBuilder>,
    /// The live relations among those, by their keys from both ends.
    edges: BTreeMap<EdgeKey, Arc<Version>>,
    /// The space of the brain's vectors, if these change it.
    pub(super) space: Option<Space>,
}

impl Overlay {
    fn put(&mut self, kind: RecordKind, previous: Newest, version: Arc<Version>) {
        let (_, latest) =
            self.written.entry((kind, Text::clone(&version.id))).or_insert((previous, Arc::clone(&version)));
        let replaced = std::mem::replace(latest, Arc::clone(&version));
        let has_keys = kind == Relation && (version.is_alive() || !self.edges.is_empty());
        for end in End::BOTH.into_iter().filter(|_| has_keys) {
            let key = EdgeKey::of(&replaced, end);
            if self.edges.get(&key).is_some_and(|holder| holder.id == version.id) {
                self.edges.remove(&key);
            }
            self.edges.extend(version.is_alive().then(|| (EdgeKey::of(&version, end), Arc::clone(&version))));
        }
    }

    pub(super) fn absorb(&mut self, fact: &Fact) {
        self.put(fact.kind, None, Arc::clone(&fact.version));
    }

    /// Brings a list of the live relations whose key starts with `prefix` up to date.
    fn revise(&self, prefix: &EdgeKey, found: &mut Vec<Arc<Version>>) {
        found.retain(|relation| !self.written.contains_key(&(Relation, Text::clone(&relation.id))));
        let own = self.edges.range::<EdgeKey, _>((Bound::Included(prefix), Bound::Unbounded));
        found.extend(
            own.take_while(|(key, _)| key.as_str().starts_with(prefix.as_str()))
                .map(|(_, relation)| Arc::clone(relation)),
        );
    }
}

pub(crate) struct Txn<'a> {
    snapshot: &'a Snapshot,
    /// The transactions ahead of this one in its group.
    earlier: &'a Overlay,
    own: Overlay,
    /// The generation and stamp that the next writes get.
    pub at: (Generation, Stamp),
}

fn alive(version: &Newest) -> Option<&Arc<Version>> {
    version.as_ref().filter(|version| version.is_alive())
}

fn not_found(kind: RecordKind, id: &str) -> Error {
    let (error, help) = match kind {
        Entity => (ErrorKind::EntityNotFound, "check the id, or add the entity first"),
        Relation => (ErrorKind::RelationNotFound, "use the id that relate gave, or find it with related"),
    };
    Error::new(error, format!("there is no {} {id:?}", kind.name()), help).with("id", id)
}

fn check_rev(id: &str, current: Option<&Arc<Version>>, expected: Option<i64>) -> Result<()> {
    let actual = current.map(|version| version.rev);
    let Some(expected) = expected.filter(|expected| actual != Some(*expected)) else { return Ok(()) };
    let found = actual.map_or("is not there".into(), |rev| format!("is at rev {rev}"));
    let error = Error::new(
        ErrorKind::RevisionConflict,
        format!("{id:?} {found}, and rev {expected} was expected"),
        "read it again and redo the change",
    );
    Err(error.with("id", id).with("expected", expected).with("actual", actual))
}

fn check_outside_tree(relation: &Version) -> Result<()> {
    let text = |field| relation.text(field).unwrap_or_default();
    vfs::ids::check_relation(text(system::SOURCE), text(system::VERB), text(system::TARGET))
}

impl<'a> Txn<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot, earlier: &'a Overlay, at: (Generation, Stamp)) -> Self {
        Self { snapshot, earlier, own: Overlay::default(), at }
    }

    pub(super) fn space(&self) -> Option<&Space> {
        self.earlier.space.as_ref().or(self.snapshot.space().map(AsRef::as_ref))
    }

    /// The vectors that entities have now, and did not have before.
    pub(super) fn new_vectors(&self) -> impl Iterator<Item = VectorId> {
        self.own.written.values().filter_map(|(before, latest)| {
            VectorId::of(latest).filter(|id| before.as_deref().and_then(VectorId::of) != Some(*id))
        })
    }

    fn newest(&self, kind: RecordKind, id: &Text) -> Result<Newest> {
        let key = (kind, Text::clone(id));
        match self.own.written.get(&key).or_else(|| self.earlier.written.get(&key)) {
            Some((_, latest)) => Ok(Some(Arc::clone(latest))),
            None => self.snapshot.version(kind, id),
        }
    }

    /// The live relations whose key starts with `prefix`.
    fn relations(&self, prefix: &EdgeKey) -> Result<Vec<Arc<Version>>> {
        let mut found = self.snapshot.edges(prefix)?;
        [self.earlier, &self.own].into_iter().for_each(|overlay| overlay.revise(prefix, &mut found));
        Ok(found)
    }

    /// The version that follows `previous`: one with these fields, or a removal.
    fn next(&self, id: &Text, previous: &Newest, fields: Option<Map>) -> Result<Version> {
        let ((born, stamp), rev) = (self.at, previous.as_ref().map_or(0, |version| version.rev));
        let created_at = alive(previous).map_or(stamp, |version| version.created_at);
        let (change, rev, fields) = match fields {
            Some(fields) => {
                (if alive(previous).is_some() { Change::Updated } else { Change::Added }, rev + 1, fields)
            }
            None => {
                let kept = previous
                    .iter()
                    .flat_map(|version| version.fields.iter())
                    .filter(|(key, _)| system::IDENTITY.contains(&&***key));
                (
                    Change::Removed,
                    rev,
                    Map::from_sorted(kept.map(|(key, value)| (Text::clone(key), value.clone())).collect()),
                )
            }
        };
        limits::RECORD.check(fields.size())?;
        Ok(Version { id: Text::clone(id), born, rev, change, created_at, updated_at: stamp, fields })
    }

    /// Writes a live version, if the rules allow it.
    fn write(&mut self, kind: RecordKind, previous: Newest, version: Version) -> Result<()> {
        let before = alive(&previous).map(|before| &before.fields);
        self.snapshot.declared().check_rules(kind, before, &version.fields)?;
        self.own.put(kind, previous, Arc::new(version));
        Ok(())
    }

    fn created(
        &self,
        kind: RecordKind,
        id: &Text,
        previous: &Newest,
        content: Content,
        defaults: Vec<(&str, Value)>,
    ) -> Result<Version> {
        let (mut fields, _) = content.into_fields(kind)?;
        for (name, value) in
            defaults.into_iter().chain([(system::VISIBILITY, Visibility::Public.name().into())])
        {
            if fields.get(name).is_none() {
                fields.insert(name, value);
            }
        }
        self.next(id, previous, Some(fields))
    }

    fn update(&mut self, kind: RecordKind, id: &Text, content: Content, if_rev: Option<i64>) -> Result<()> {
        let (set, mut unset) = content.into_fields(kind)?;
        let previous = self.newest(kind, id)?;
        let current = alive(&previous).ok_or_else(|| not_found(kind, id))?;
        check_rev(id, Some(current), if_rev)?;
        // A model's vector stands for the text. Where no new one comes with new text, it must go.
        let text = set.get(system::TEXT).map(|text| Some(text) != current.fields.get(system::TEXT));
        if text.unwrap_or_else(|| unset.iter().any(|key| &**key == system::TEXT))
            && set.get(system::VECTOR).is_none()
            && self.space().is_some_and(|space| space.model.is_some())
        {
            unset.push(system::VECTOR.into());
        }
        let mut fields = current.fields.clone();
        fields.remove(system::RETENTION);
        fields = fields.merged(set);
        unset.sort();
        fields.retain(|key, _| unset.binary_search_by(|other| (**other).cmp(key)).is_err());
        let version = self.next(id, &previous, Some(fields))?;
        if kind == Relation {
            check_outside_tree(&version)?;
        }
        if kind == Relation
            && let Some(holder) = self
                .relations(&EdgeKey::of(&version, End::Source))?
                .into_iter()
                .find(|holder| holder.id != *id)
        {
            let message = format!(
                "the relation {:?} already has the ends, type and subtype that {id:?} would move to",
                holder.id
            );
            let error =
                Error::new(ErrorKind::RelationIdentityConflict, message, "unrelate one of the two first");
            return Err(error.with("id", Text::clone(id)).with("existing_id", Text::clone(&holder.id)));
        }
        self.write(kind, previous, version)
    }

    pub(crate) fn remove(&mut self, kind: RecordKind, id: &Text, if_rev: Option<i64>) -> Result<()> {
        let previous = self.newest(kind, id)?;
        check_rev(id, alive(&previous), if_rev)?;
        if alive(&previous).is_some() {
            let removal = self.next(id, &previous, None)?;
            self.own.put(kind, previous, Arc::new(removal));
            if kind == Entity {
                self.cascade(id)?;
            }
        }
        Ok(())
    }

    /// Gives a record of the engine's own these fields and no others, whether or not it is there.
    pub(crate) fn replace(&mut self, kind: RecordKind, id: &Text, fields: Map) -> Result<Arc<Version>> {
        let previous = self.newest(kind, id)?;
        let version = Arc::new(self.next(id, &previous, Some(fields))?);
        self.own.put(kind, previous, Arc::clone(&version));
        Ok(version)
    }

    /// How many ids it has written.
    pub(super) fn written(&self) -> usize {
        self.own.written.len()
    }

    /// Removes every relation of an entity.
    pub(crate) fn cascade(&mut self, id: &str) -> Result<()> {
        for (at, relation) in self.relations(&EdgeKey::around(id))?.into_iter().enumerate() {
            if at % 1024 == 1023 {
                runtime::check()?;
            }
            // A loop is listed from both its ends, and the second removal only repeats the first.
            let (id, previous) = (Text::clone(&relation.id), Some(relation));
            let removal = self.next(&id, &previous, None)?;
            self.own.put(Relation, previous, Arc::new(removal));
        }
        Ok(())
    }

    fn add(&mut self, id: Option<Text>, content: Content, if_exists: IfExists) -> Result<Text> {
        id.as_deref().map_or(Ok(()), |id| check_name("id", id))?;
        let previous = id.as_ref().map(|id| self.newest(Entity, id)).transpose()?.flatten();
        let id = id.unwrap_or_else(mint_id);
        match (alive(&previous), if_exists) {
            (None, _) => {
                let version =
                    self.created(Entity, &id, &previous, content, vec![(system::TYPE, "thing".into())])?;
                self.write(Entity, previous, version)?;
            }
            (Some(_), IfExists::Skip) => drop(content.into_fields(Entity)?),
            (Some(_), IfExists::Merge) => self.update(Entity, &id, content, None)?,
            (Some(_), IfExists::Error) => {
                let help = "update it, or add with if_exists=\"merge\" or \"skip\"";
                return Err(Error::new(ErrorKind::EntityExists, format!("the entity {id:?} exists"), help)
                    .with("id", id));
            }
        }
        Ok(id)
    }

    fn relate(&mut self, from_id: Text, to_id: Text, content: Content) -> Result<Text> {
        for end in [&from_id, &to_id] {
            alive(&self.newest(Entity, end)?).ok_or_else(|| not_found(Entity, end))?;
        }
        let defaults = vec![
            (system::SOURCE, from_id.into()),
            (system::TARGET, to_id.into()),
            (system::VERB, "relatedTo".into()),
            (system::WEIGHT, 1.0.into()),
        ];
        let id = mint_id();
        let version = self.created(Relation, &id, &None, content, defaults)?;
        check_outside_tree(&version)?;
        if let Some(existing) = self.relations(&EdgeKey::of(&version, End::Source))?.first() {
            return Ok(Text::clone(&existing.id));
        }
        self.write(Relation, None, version).map(|()| id)
    }

    /// Applies an op, and gives the id that it is about.
    pub(crate) fn apply(&mut self, op: Op) -> Result<Text> {
        op.id().map_or(Ok(()), vfs::ids::check_id)?;
        match op {
            Op::Add { id, content, if_exists } => self.add(id, content, if_exists),
            Op::Update { id, content, if_rev } => self.update(Entity, &id, content, if_rev).map(|()| id),
            Op::Remove { id, if_rev } => self.remove(Entity, &id, if_rev).map(|()| id),
            Op::Relate { from_id, to_id, content } => self.relate(from_id, to_id, content),
            Op::Unrelate { id, if_rev } => self.remove(Relation, &id, if_rev).map(|()| id),
            Op::UpdateRelation { id, content, if_rev } => {
                self.update(Relation, &id, content, if_rev).map(|()| id)
            }
        }
    }

    /// The net result for each id, in the order first written, and what that does to the counts.
    pub(crate) fn finish(self, tally: &mut Ledger) -> Vec<Fact> {
        let fact = |((kind, _), (before, mut version)): ((RecordKind, Text), (Newest, Arc<Version>))| {
            let change = Change::between(alive(&before).is_some(), version.is_alive())?;
            if version.change != change {
                Arc::make_mut(&mut version).change = change;
            }
            alive(&before).into_iter().for_each(|before| tally.add(Class::of(kind, before), -1));
            tally.add(Class::of(kind, &version), version.is_alive().into());
            Some(Fact { kind, version, ends: before.map(|before| before.born) })
        };
        self.own.written.into_iter().filter_map(fact).collect()
    }
}
