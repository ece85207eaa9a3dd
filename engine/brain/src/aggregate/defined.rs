//! Defined aggregates: durable, and kept up as commits come.

use std::{collections::BTreeMap, sync::Arc};

use brainlake_sql::{Arguments, Error, RecordKind, Result, Text, filter};
use brainlake_store::{Declaration, Measuring, Snapshot, scan::Span};
use datafusion::datasource::memory::MemorySourceConfig;

use super::{Definition, Refine};
use crate::{
    Brain, Reader, Table,
    portable::{decode, encode},
    time::{check_label, unknown},
};

/// Compiles a stored definition. It may name fields that no row has carried yet.
pub(crate) fn compile(snapshot: &Snapshot, definition: &str) -> Result<Measuring> {
    let span = Span::alive_at(snapshot.generation());
    decode::<Definition>(definition)?.compile(snapshot, RecordKind::Entity, span, true)
}

fn definition<'a>(snapshot: &'a Snapshot, name: &str) -> Result<&'a Text> {
    let defined = &snapshot.declared().aggregates;
    defined.get(name).ok_or_else(|| unknown("aggregate", name, defined.keys()))
}

impl Refine {
    /// As [`Refine::parse`], with `where` as a further test of the answer's columns.
    pub fn parse_query(given: &mut Arguments) -> Result<Self> {
        let (where_, refine) = (given.dict("where")?, Self::parse(given)?);
        Ok(Self { having: filter::both(where_, refine.having.clone()), ..refine })
    }
}

impl Reader {
    /// A defined aggregate as of this reader's generation, even one from before it was defined.
    /// The work follows the groups and the commits since it was last read or saved, not the rows.
    pub fn query_aggregate(&self, name: &str, refine: &Refine) -> Result<Table> {
        self.read_declared(|snapshot| self.query_aggregate_in(snapshot, name, refine))
    }

    pub(super) fn query_aggregate_in(
        &self,
        snapshot: &Snapshot,
        name: &str,
        refine: &Refine,
    ) -> Result<Table> {
        let definition = definition(snapshot, name)?;
        let measuring = compile(snapshot, definition)?;
        let groups = self.store().defined(name, definition, &measuring)?;
        let plan =
            MemorySourceConfig::try_new_exec(&[vec![groups.clone()]], Arc::clone(groups.schema_ref()), None)?;
        self.refined(plan, &measuring.grouping, refine)
    }

    /// The defined aggregates, by name.
    pub fn aggregates(&self) -> Result<BTreeMap<Text, Definition>> {
        self.read_declared(|snapshot| {
            let defined = snapshot.declared().aggregates.iter();
            defined.map(|(name, definition)| Ok((Text::clone(name), decode(definition)?))).collect()
        })
    }
}

impl Brain {
    /// Defines an aggregate, in place of any other of that name. It makes no generation.
    pub fn define_aggregate(&self, name: &str, definition: &Definition) -> Result<()> {
        check_label("an aggregate", name)?;
        definition.select.check_timeless()?;
        let text: Text = encode(definition)?.into();
        brainlake_sql::limits::SQL.check(text.len()).map_err(|_| {
            Error::new(
                brainlake_sql::ErrorKind::LimitExceeded,
                "the definition takes more than 1 MiB",
                "shorten its filter",
            )
        })?;
        self.store().declare(|snapshot| {
            if snapshot.declared().aggregates.get(name) == Some(&text) {
                return Ok((None, ()));
            }
            // Its filter is refused as `find` would refuse it.
            definition.select.bind(snapshot, &snapshot.catalogue(), RecordKind::Entity)?;
            compile(snapshot, &text)?;
            Ok((Some(Declaration::Aggregate { name: name.into(), definition: Some(Text::clone(&text)) }), ()))
        })
    }

    /// Drops a defined aggregate, which must exist.
    pub fn remove_aggregate(&self, name: &str) -> Result<()> {
        self.store().declare(|snapshot| {
            let withdrawn = Declaration::Aggregate { name: name.into(), definition: None };
            definition(snapshot, name).map(|_| (Some(withdrawn), ()))
        })
    }
}
