//! Reading one generation: look-ups by index, and questions compiled to DataFusion plans.

mod counts;
pub(crate) mod cursor;
mod find;
mod lookup;
mod sql;

use std::sync::Arc;

use brainlake_sql::{
    Arguments, Binder, Catalogue, Error, ErrorKind, Expr, Inputs, Map, RecordKind, Result, Scope, Text,
    Tiers, filter, system,
};
use brainlake_store::{
    Snapshot,
    scan::{Execution, Scan, Span},
};
pub use counts::Counts;
use datafusion::{
    arrow::compute::SortOptions,
    physical_expr::{LexOrdering, PhysicalSortExpr},
    physical_plan::{ExecutionPlan, sorts::sort::SortExec},
};
pub use find::Find;
pub use sql::{Batches, Params, Sql};

use crate::{Connected, Reader, Table};

pub(crate) type Plan = Arc<dyn ExecutionPlan>;

/// Past this many rows, a full sort is quicker than keeping the best so far.
const TOP_K: usize = 100_000;

/// Which rows a read is about. What is `None` does not narrow it.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Select {
    /// A filter, by the operator law.
    #[serde(with = "crate::portable::filter")]
    pub where_: Option<Map>,
    /// Any of these types.
    pub type_: Option<Vec<Text>>,
    /// Any of these subtypes.
    pub subtype: Option<Vec<Text>>,
    /// Any of these services.
    pub service: Option<Vec<Text>>,
    /// Only the entities that a walk reaches.
    pub connected: Option<Connected>,
    /// The hidden tiers to include.
    pub tiers: Tiers,
}

/// The direction of an ordering. Nulls come last either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// Least first.
    #[default]
    Asc,
    /// Greatest first.
    Desc,
}

impl Order {
    pub(crate) fn parse(given: &mut Arguments) -> Result<Self> {
        Ok(given.choice("order", &[("asc", Self::Asc), ("desc", Self::Desc)])?.unwrap_or_default())
    }

    fn options(self) -> SortOptions {
        SortOptions { descending: self == Self::Desc, nulls_first: false }
    }

    pub(crate) fn check(self, order_by: Option<&Text>) -> Result<()> {
        match (self, order_by) {
            (Self::Desc, None) => Err(Error::argument(
                "order is \"desc\", but there is nothing to order by",
                "give order_by as well",
            )),
            _ => Ok(()),
        }
    }
}

/// A [`Select`], compiled.
#[derive(Clone)]
pub(crate) struct Question<'a> {
    snapshot: &'a Snapshot,
    pub binder: Binder<'a>,
    pub filters: Vec<Expr>,
}

impl Select {
    /// Takes `where`, `type`, `subtype`, `service`, `connected`, `include_internal` and `include_system`.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        let [type_, subtype, service] = ["type", "subtype", "service"].map(|name| given.texts(name));
        Ok(Self {
            where_: given.dict("where")?,
            type_: type_?,
            subtype: subtype?,
            service: service?,
            connected: given
                .dict("connected")?
                .map(Connected::parse)
                .transpose()
                .map_err(|error| error.within("connected"))?,
            tiers: given.tiers()?,
        })
    }

    pub(crate) fn bind<'a>(
        &self,
        snapshot: &'a Snapshot,
        catalogue: &'a Catalogue,
        kind: RecordKind,
    ) -> Result<Question<'a>> {
        self.bind_with(snapshot, Binder::new(catalogue, self.scope(snapshot, kind)))
    }

    /// Refuses a walk, which holds for one generation, in a read that spans many.
    pub(crate) fn check_timeless(&self) -> Result<()> {
        let help = "use aggregate or find on a view, or filter on the ids that neighbors gives";
        self.connected
            .as_ref()
            .map_or(Ok(()), |_| Err(Error::argument("connected does not apply over time", help)))
    }

    pub(crate) fn scope(&self, snapshot: &Snapshot, kind: RecordKind) -> Scope {
        Scope { kind, generation: snapshot.generation(), tiers: self.tiers, types: self.type_.clone() }
    }

    pub(crate) fn bind_with<'a>(
        &self,
        snapshot: &'a Snapshot,
        mut binder: Binder<'a>,
    ) -> Result<Question<'a>> {
        let mut filters = binder.scope_terms()?;
        for (field, names) in [(system::SUBTYPE, &self.subtype), (system::SERVICE, &self.service)] {
            filters.extend(names.as_ref().map(|names| binder.among(field, names)).transpose()?);
        }
        filters.extend(self.where_.as_ref().map(|clause| filter::compile(clause, &mut binder)).transpose()?);
        filters.extend(self.connected.as_ref().map(|walk| walk.filter(snapshot, &mut binder)).transpose()?);
        Ok(Question { snapshot, binder, filters })
    }
}

impl Question<'_> {
    /// The stored names behind a read's `fields`, and the columns of its table.
    pub(crate) fn projection(&self, fields: Option<&[Text]>) -> Result<(Option<Arc<[Text]>>, Inputs)> {
        let Some(fields) = fields else { return Ok((None, self.binder.table(false))) };
        let fields = self.binder.projected(fields)?;
        let columns = self.binder.projection(&fields);
        Ok((Some(fields.into()), columns))
    }

    pub(crate) fn scan(&self) -> Scan {
        let Scope { kind, generation, .. } = self.binder.scope;
        Scan {
            snapshot: self.snapshot.clone(),
            kind,
            span: Span::alive_at(generation),
            inputs: self.binder.inputs.clone(),
            filters: self.filters.clone(),
        }
    }
}

/// Refuses `fields` beside an option that adds to a whole record.
pub(crate) fn check_projection(fields: Option<&[Text]>, option: &str, given: bool) -> Result<()> {
    if fields.is_none() || !given {
        return Ok(());
    }
    let message = format!("fields cannot be combined with {option}");
    Err(Error::new(ErrorKind::ProjectionConflict, message, "leave out one of the two").with("option", option))
}

/// Sorts by the keys, keeping only the first `count` rows where that is quicker.
pub(crate) fn sorted(input: Plan, keys: Vec<(Expr, Order)>, count: Option<usize>) -> Plan {
    match LexOrdering::new(keys.into_iter().map(|(expr, order)| PhysicalSortExpr::new(expr, order.options())))
    {
        Some(ordering) => Arc::new(
            SortExec::new(ordering, input).with_fetch(count.filter(|count| (1..=TOP_K).contains(count))),
        ),
        None => input,
    }
}

impl Reader {
    pub(crate) fn execute(&self, plan: &Plan) -> Result<Table> {
        let batches = Execution::new(Arc::clone(plan), &self.store().context()?)?.collect()?;
        Ok(Table { schema: plan.schema(), batches })
    }
}
