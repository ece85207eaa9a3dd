//! `find`. Without an order it copies rows straight out of the scan. With one, it sorts just keys
//! and places, and fetches the other columns last. A search does so too, by score.

use std::sync::Arc;

use arrow::{
    array::AsArray,
    datatypes::{DataType, Field, UInt64Type},
};
use brainlake_sql::{Arguments, Binder, Error, Expr, Input, RecordKind, Result, Text, filter, system};
use brainlake_store::{
    Fetched, Located, Part, Snapshot,
    columns::{Block, Rows},
    scan::{Output, Scan, ScanExec, Top},
};
use datafusion::{
    logical_expr::Operator,
    physical_expr::expressions::{Column, lit},
    physical_plan::display::DisplayableExecutionPlan,
    scalar::ScalarValue,
};

use super::{
    Order, Plan, Question, Select, TOP_K,
    cursor::{Cursor, Passed},
    sorted,
};
use crate::{Mode, Rank, Reader, Results, Table, table::Extras};

/// The default `limit` of a search.
const HITS: usize = 10;

/// The arguments of [`Reader::find`].
#[derive(Clone, Debug, Default)]
pub struct Find {
    /// Which entities.
    pub select: Select,
    /// What to search for among them. The best come first.
    pub rank: Rank,
    /// Ties go by id. Without it, a limited read goes by id and any other is in no order.
    pub order_by: Option<Text>,
    /// The direction of `order_by`.
    pub order: Order,
    /// By default, everything, or ten in a search.
    pub limit: Option<usize>,
    /// How many to skip.
    pub offset: usize,
    /// Goes on from [`Results::cursor`].
    pub cursor: Option<String>,
    /// Gives only these fields, and the id.
    pub fields: Option<Vec<Text>>,
    /// Finds among the groups of this defined aggregate, as entities of the type `measurement`.
    pub aggregate: Option<Text>,
    /// Gives each entity's vector too. It cannot be combined with `fields`.
    pub include_vectors: bool,
}

/// The key that a read is ordered by.
struct SortKey {
    expr: Expr,
    input: Input,
    order: Order,
}

impl SortKey {
    fn new(binder: &mut Binder<'_>, name: &str, order: Order) -> Result<Self> {
        binder.check(name, false)?;
        let shape = binder.sort_shape(name);
        let (column, data_type) = binder.column(name, shape.clone());
        // Adding zero makes -0.0 tie with 0.0.
        let expr = if data_type == DataType::Float64 {
            filter::binary(column, Operator::Plus, lit(0.0))
        } else {
            column
        };
        Ok(Self { expr, input: Binder::input(name, shape), order })
    }

    /// Tests that a row sorts after the one row of `last`, leaving ties to `tie`.
    fn after(&self, last: &Block, tie: Expr) -> Result<Expr> {
        let value = match ScalarValue::try_from_array(&last.read(&self.input, &Rows::Range(0..1))?, 0)? {
            ScalarValue::Float64(float) => ScalarValue::Float64(float.map(|float| float + 0.0)),
            other => other,
        };
        let unset = filter::not(filter::is_set(Arc::clone(&self.expr)));
        if value.is_null() {
            return Ok(filter::all(&[unset, tie]));
        }
        let compare = |operator| filter::binary(Arc::clone(&self.expr), operator, lit(value.clone()));
        let beyond = compare(if self.order == Order::Desc { Operator::Lt } else { Operator::Gt });
        Ok(filter::any(&[beyond, unset, filter::all(&[compare(Operator::Eq), tie])]))
    }
}

impl Find {
    /// Takes the arguments of the same names, and those of [`Select::parse`] and [`Rank::parse`].
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        Ok(Self {
            select: Select::parse(given)?,
            rank: Rank::parse(given)?,
            order_by: given.text("order_by")?,
            order: Order::parse(given)?,
            limit: given.count("limit")?,
            offset: given.count("offset")?.unwrap_or(0),
            cursor: given.text("cursor")?.map(|cursor| cursor.to_string()),
            fields: given.texts("fields")?,
            aggregate: given.text("aggregate")?,
            include_vectors: given.flag("include_vectors")?,
        })
    }

    fn check_projection(&self) -> Result<()> {
        super::check_projection(self.fields.as_deref(), "include_vectors", self.include_vectors)
    }

    /// A plan that gives the keys and then the place of each row, in order.
    fn ordered(&self, mut question: Question<'_>, after: Option<&Block>) -> Result<Plan> {
        let mut keys = vec![SortKey::new(
            &mut question.binder,
            self.order_by.as_deref().unwrap_or(system::ID),
            self.order,
        )?];
        if keys[0].input != Input::Id {
            keys.push(SortKey::new(&mut question.binder, system::ID, Order::Asc)?);
        }
        if let Some(last) = after {
            question.filters.push(keys.iter().rev().try_fold(lit(false), |tie, key| key.after(last, tie))?);
        }
        // One more than is wanted shows whether there is more.
        let count = self
            .limit
            .map(|limit| limit.saturating_add(self.offset).saturating_add(1))
            .filter(|count| *count <= TOP_K);
        let top = count.map(|count| Top {
            key: Arc::clone(&keys[0].expr),
            options: keys[0].order.options(),
            count,
        });
        let mut columns: Vec<(Field, Expr)> = keys
            .iter()
            .enumerate()
            .map(|(at, key)| (key.input.field(["key", "tie"][at]), Arc::clone(&key.expr)))
            .collect();
        columns.push((Input::Locator.field("place"), question.binder.inputs.add("place", Input::Locator)));
        let order = keys
            .iter()
            .enumerate()
            .map(|(at, key)| (Arc::new(Column::new(columns[at].0.name(), at)) as Expr, key.order))
            .collect();
        Ok(sorted(Arc::new(ScanExec::new(question.scan(), Output::Rows { columns, top })), order, count))
    }
}

impl Question<'_> {
    /// The results of the rows that `fetch` gives, when it is told which fields are needed.
    fn results(
        &self,
        find: &Find,
        fetch: impl FnOnce(Option<&[Text]>) -> Result<Fetched>,
    ) -> Result<Results> {
        let projection = self.projection(find.fields.as_deref())?;
        let rows = fetch(projection.0.as_deref())?;
        let extras = find.include_vectors.then(|| Extras::with_vectors(self.snapshot, &rows)).transpose()?;
        Ok(Results {
            extras: extras.unwrap_or_default(),
            ..Results::new(self.binder.scope.kind, rows, projection)
        })
    }

    /// Every row of a scan, in no order.
    fn records(&self, scan: Scan, find: &Find) -> Result<(Results, Plan)> {
        let scan = ScanExec::new(scan, Output::Rows { columns: Vec::new(), top: None });
        Ok((self.results(find, |fields| scan.fetch_records(fields))?, Arc::new(scan)))
    }
}

/// The places in the last column of what [`Find::ordered`] gives.
fn places(ordered: &Table) -> impl Iterator<Item = Located> {
    let batches = ordered.batches.iter();
    batches
        .flat_map(|batch| batch.column(batch.num_columns() - 1).as_primitive::<UInt64Type>().values())
        .map(|place| Located(*place))
}

impl Reader {
    /// One part of an unordered `find`.
    pub(crate) fn find_part(&self, find: &Find, part: &Part) -> Result<Results> {
        self.read(|snapshot| {
            let catalogue = snapshot.catalogue();
            let mut question = find.select.bind(snapshot, &catalogue, RecordKind::Entity)?;
            for (bound, side) in [(&part.ids.0, Operator::GtEq), (&part.ids.1, Operator::Lt)] {
                question.filters.extend(bound.as_deref().map(|id| {
                    filter::binary(question.binder.inputs.add(system::ID, Input::Id), side, lit(id))
                }));
            }
            let scan = question.scan();
            Ok(question.records(Scan { span: scan.span.born_in(part.born), ..scan }, find)?.0)
        })
    }

    /// The entities that match. A query that cannot be answered is an error, never an empty answer.
    pub fn find(&self, find: &Find) -> Result<Results> {
        find.check_projection()?;
        match &find.aggregate {
            Some(name) => self.measurements(name, find),
            None => self.run_find(find).map(|(results, _)| results),
        }
    }

    /// Runs a `find`, and gives its plan with the pages that it read and skipped.
    pub fn explain(&self, find: &Find) -> Result<String> {
        find.check_projection()?;
        if find.aggregate.is_some() {
            return Err(Error::argument(
                "a defined aggregate is read from its tally, with no plan",
                "leave out aggregate",
            ));
        }
        if let Some(plan) = self.run_find(find)?.1 {
            return Ok(DisplayableExecutionPlan::with_metrics(&*plan).indent(false).to_string());
        }
        let filter =
            self.explain(&Find { select: find.select.clone(), fields: Some(Vec::new()), ..Find::default() })?;
        let mode = Mode::ALL[self.read(|snapshot| Ok(find.rank.mode_in(snapshot)))? as usize].0;
        Ok(format!(
            "Search: mode={mode}, exact={}, top={}\n  {filter}",
            !find.rank.approximate,
            find.limit.unwrap_or(HITS)
        ))
    }

    /// A search has no plan.
    fn run_find(&self, find: &Find) -> Result<(Results, Option<Plan>)> {
        let planned = |(results, plan)| (results, Some(plan));
        find.order.check(find.order_by.as_ref())?;
        find.rank.check(find.order_by.is_some())?;
        let Some(cursor) = &find.cursor else {
            return self.read(|snapshot| match find.rank.applies() {
                true => Ok((self.search_in(snapshot, find, find.offset)?, None)),
                false => self.find_in(snapshot, RecordKind::Entity, find, None).map(planned),
            });
        };
        if find.offset > 0 {
            return Err(Error::argument(
                "a cursor cannot be combined with an offset",
                "drop the offset: the cursor is past it already",
            ));
        }
        let Cursor(generation, passed) = Cursor::decode(cursor, &self.lineage(), find)?;
        if self.pin()?.is_some_and(|pin| pin != generation) {
            return Err(Cursor::foreign());
        }
        self.read_at(Some(generation), |snapshot| match &passed {
            _ if snapshot.generation() != generation => Err(Cursor::foreign()),
            Passed::Hits(count) => Ok((self.search_in(snapshot, find, *count)?, None)),
            Passed::Through(id) => {
                let last = snapshot.version(RecordKind::Entity, id)?.ok_or_else(Cursor::foreign)?;
                self.find_in(snapshot, RecordKind::Entity, find, Some(&Block::from_versions(&[last])?))
                    .map(planned)
            }
        })
    }

    fn search_in(&self, snapshot: &Snapshot, find: &Find, offset: usize) -> Result<Results> {
        let (kind, catalogue, end) =
            (RecordKind::Entity, snapshot.catalogue(), offset.saturating_add(find.limit.unwrap_or(HITS)));
        let question = find.select.bind(snapshot, &catalogue, kind)?;
        // One more than is wanted shows whether there is more.
        let hits = self.rank(snapshot, &question, &find.rank, end.saturating_add(1))?;
        let (places, scores): (Vec<_>, _) =
            hits.iter().take(end).skip(offset).map(|hit| (hit.place, hit.score)).unzip();
        let mut results = question.results(find, |fields| snapshot.fetch(kind, &places, fields))?;
        results.extras.scores = Some(scores);
        if !places.is_empty() && hits.len() > end {
            results.cursor =
                Some(Cursor(snapshot.generation(), Passed::Hits(end)).encode(&self.lineage(), find)?);
        }
        Ok(results)
    }

    /// Where the first `count` rows after an id lie, in order of id.
    pub(crate) fn places_after(
        &self,
        mut question: Question<'_>,
        id: Option<&str>,
        count: usize,
    ) -> Result<Vec<Located>> {
        let ids = question.binder.inputs.add(system::ID, Input::Id);
        question.filters.extend(id.map(|id| filter::binary(ids, Operator::Gt, lit(id))));
        let plan = Find { limit: Some(count), ..Find::default() }.ordered(question, None)?;
        Ok(places(&self.execute(&plan)?).take(count).collect())
    }

    pub(crate) fn find_in(
        &self,
        snapshot: &Snapshot,
        kind: RecordKind,
        find: &Find,
        after: Option<&Block>,
    ) -> Result<(Results, Plan)> {
        let catalogue = snapshot.catalogue();
        let question = find.select.bind(snapshot, &catalogue, kind)?;
        if find.order_by.is_none() && find.limit.is_none() && find.offset == 0 && after.is_none() {
            return question.records(question.scan(), find);
        }
        let plan = find.ordered(question.clone(), after)?;
        let ordered = self.execute(&plan)?;
        let places: Vec<_> =
            places(&ordered).skip(find.offset).take(find.limit.unwrap_or(usize::MAX)).collect();
        let mut results = question.results(find, |fields| snapshot.fetch(kind, &places, fields))?;
        if !places.is_empty() && ordered.len() > find.offset + places.len() {
            let last = Passed::Through(Text::clone(&results.rows.version(places.len() - 1)?.id));
            results.cursor = Some(Cursor(snapshot.generation(), last).encode(&self.lineage(), find)?);
        }
        Ok((results, plan))
    }
}
