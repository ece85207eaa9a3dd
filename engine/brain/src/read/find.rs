//! `find`. Without an order it copies rows straight out of the scan. With one, it sorts just keys
//! and places, and fetches the other columns last.

use std::sync::Arc;

use arrow::{
    array::AsArray,
    datatypes::{DataType, Field, UInt64Type},
};
use brainlake_sql::{Arguments, Binder, Error, Expr, Input, RecordKind, Result, Text, filter, system};
use brainlake_store::{
    Located, Part, Snapshot,
    columns::{Block, Rows},
    scan::{Output, Scan, ScanExec, Top},
};
use datafusion::{
    logical_expr::Operator,
    physical_expr::expressions::{Column, lit},
    physical_plan::display::DisplayableExecutionPlan,
    scalar::ScalarValue,
};

use super::{Order, Plan, Question, Select, TOP_K, cursor::Cursor, sorted};
use crate::{Reader, Results};

/// The arguments of [`Reader::find`].
#[derive(Clone, Debug, Default)]
pub struct Find {
    /// Which entities.
    pub select: Select,
    /// Ties go by id. Without it, a limited read goes by id and any other is in no order.
    pub order_by: Option<Text>,
    /// The direction of `order_by`.
    pub order: Order,
    /// By default, everything.
    pub limit: Option<usize>,
    /// How many to skip.
    pub offset: usize,
    /// Goes on from [`Results::cursor`].
    pub cursor: Option<String>,
    /// Gives only these fields, and the id.
    pub fields: Option<Vec<Text>>,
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
    /// Takes the arguments of the same names, and those of [`Select::parse`].
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        Ok(Self {
            select: Select::parse(given)?,
            order_by: given.text("order_by")?,
            order: Order::parse(given)?,
            limit: given.count("limit")?,
            offset: given.count("offset")?.unwrap_or(0),
            cursor: given.text("cursor")?.map(|cursor| cursor.to_string()),
            fields: given.texts("fields")?,
        })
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
    /// Every row of a scan, in no order.
    fn records(&self, scan: Scan, find: &Find) -> Result<(Results, Plan)> {
        let (kind, (fields, columns)) = (scan.kind, self.projection(find.fields.as_deref())?);
        let scan = ScanExec::new(scan, Output::Rows { columns: Vec::new(), top: None });
        Ok((
            Results { kind, rows: scan.fetch_records(fields.as_deref())?, columns, fields, cursor: None },
            Arc::new(scan),
        ))
    }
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
        self.run_find(find).map(|(results, _)| results)
    }

    /// Runs a `find`, and gives its plan with the pages that it read and skipped.
    pub fn explain(&self, find: &Find) -> Result<String> {
        Ok(DisplayableExecutionPlan::with_metrics(&*self.run_find(find)?.1).indent(false).to_string())
    }

    fn run_find(&self, find: &Find) -> Result<(Results, Plan)> {
        find.order.check(find.order_by.as_ref())?;
        let Some(cursor) = &find.cursor else {
            return self.read(|snapshot| self.find_in(snapshot, RecordKind::Entity, find, None));
        };
        if find.offset > 0 {
            return Err(Error::argument(
                "a cursor cannot be combined with an offset",
                "drop the offset: the cursor is past it already",
            ));
        }
        let Cursor { generation, last_id } = Cursor::decode(cursor, &self.lineage(), find)?;
        if self.pin()?.is_some_and(|pin| pin != generation) {
            return Err(Cursor::foreign());
        }
        self.read_at(Some(generation), |snapshot| {
            let last = snapshot
                .version(RecordKind::Entity, &last_id)?
                .filter(|_| snapshot.generation() == generation)
                .ok_or_else(Cursor::foreign)?;
            self.find_in(snapshot, RecordKind::Entity, find, Some(&Block::from_versions(&[last])?))
        })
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
        let (fields, columns) = question.projection(find.fields.as_deref())?;
        let plan = find.ordered(question, after)?;
        let ranked = self.execute(&plan)?;
        let places = ranked
            .batches
            .iter()
            .flat_map(|batch| batch.column(batch.num_columns() - 1).as_primitive::<UInt64Type>().values());
        let places: Vec<Located> = places
            .skip(find.offset)
            .take(find.limit.unwrap_or(usize::MAX))
            .map(|place| Located(*place))
            .collect();
        let rows = snapshot.fetch(kind, &places, fields.as_deref())?;
        let mut cursor = None;
        if !places.is_empty() && ranked.len() > find.offset + places.len() {
            let last = Cursor {
                generation: snapshot.generation(),
                last_id: Text::clone(&rows.version(places.len() - 1)?.id),
            };
            cursor = Some(last.encode(&self.lineage(), find)?);
        }
        Ok((Results { kind, rows, columns, fields, cursor }, plan))
    }
}
