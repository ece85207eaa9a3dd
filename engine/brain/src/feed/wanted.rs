//! What a reader wants of each after-image.

use std::sync::Arc;

use brainlake_sql::{
    Arguments, Binder, Error, Generation, Input, Inputs, RecordKind, Result, Scope, Text, Tiers, system,
};
use brainlake_store::Snapshot;

use super::fact::kind_name;
use crate::read::check_projection;

/// What each fact is to hold.
#[derive(Clone, Debug, Default)]
pub struct FactOptions {
    /// The kinds of record whose ops it has. By default both.
    pub kinds: Option<Vec<RecordKind>>,
    /// Reads only these fields of each record, beside its id and type.
    pub fields: Option<Vec<Text>>,
    /// Gives each entity its vector.
    pub include_vectors: bool,
}

impl FactOptions {
    /// Takes the arguments of the same names. A kind is `noun` or `entity`, or `verb` or `relation`.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        let kind = |name: &Text| {
            let is_named = |kind: &RecordKind| [kind_name(*kind), kind.name()].contains(&&**name);
            RecordKind::ALL.into_iter().find(is_named).ok_or_else(|| {
                Error::argument(format!("kinds cannot hold {name:?}"), "give \"noun\", \"verb\" or both")
            })
        };
        Ok(Self {
            kinds: given.texts("kinds")?.map(|names| names.iter().map(kind).collect()).transpose()?,
            fields: given.texts("fields")?,
            include_vectors: given.flag("include_vectors")?,
        })
    }
}

/// The options, bound for one kind of record.
pub(super) struct Wanted {
    pub vectors: bool,
    /// The stored names that records are cut down to, and those that are read for that.
    pub fields: Option<Arc<[Text]>>,
    pub reads: Option<Vec<Text>>,
    pub columns: Inputs,
}

impl Wanted {
    /// For entities and for relations. Only a reader that offers tables gives the generation whose
    /// columns they have.
    pub(super) fn of(
        options: &FactOptions,
        snapshot: &Snapshot,
        tables_at: Option<Generation>,
    ) -> Result<Arc<[Self; 2]>> {
        check_projection(options.fields.as_deref(), "include_vectors", options.include_vectors)?;
        let (catalogue, generation) = (snapshot.catalogue(), tables_at.unwrap_or(snapshot.generation()));
        let binders = RecordKind::ALL
            .map(|kind| Binder::new(&catalogue, Scope { kind, generation, tiers: Tiers::ALL, types: None }));
        // An engine field need only be one that either kind has.
        for name in options.fields.iter().flatten() {
            binders[1].projected(&[name]).or_else(|_| binders[0].projected(&[name]))?;
        }
        let [entities, relations] = binders.map(|binder| Self::bind(options, &binder, tables_at.is_some()));
        Ok(Arc::new([entities?, relations?]))
    }

    fn bind(options: &FactOptions, binder: &Binder<'_>, has_table: bool) -> Result<Self> {
        let kind = binder.scope.kind;
        let project = |names: &Vec<Text>| {
            let own = names.iter().map(|name| &**name).filter(|name| binder.projected(&[name]).is_ok());
            binder.projected(&std::iter::once(kind.type_field()).chain(own).collect::<Vec<_>>())
        };
        let fields = options.fields.as_ref().map(project).transpose()?;
        let reads = fields
            .clone()
            .map(|names| [names, [system::GENERATION, system::CHANGE].map(Text::from).into()].concat());
        let all = has_table
            .then(|| reads.as_ref().map_or_else(|| binder.table(true), |names| binder.projection(names)));
        let mut columns = Inputs::default();
        for (name, input) in all.iter().flat_map(Inputs::iter) {
            match input {
                Input::UntilGeneration | Input::ValidTo => {}
                // A step back's copies are its own ops.
                Input::Origin => drop(columns.add(name, Input::Generation)),
                _ => drop(columns.add(name, input.clone())),
            }
        }
        let vectors = options.include_vectors && kind == RecordKind::Entity;
        Ok(Self { vectors, fields: fields.map(Arc::from), reads, columns })
    }
}
