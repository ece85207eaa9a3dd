//! The time index as a SQL table, whose pages DataFusion prunes by generation and stamp.

use std::sync::{Arc, LazyLock};

use arrow::{
    array::{Int64Array, RecordBatch},
    datatypes::{DataType, Schema, SchemaRef},
};
use async_trait::async_trait;
use brainlake_sql::{Input, Result, Shape, Value};
use datafusion::{
    catalog::{Session, TableProvider},
    common::DFSchema,
    error::Result as Outcome,
    execution::{SendableRecordBatchStream, TaskContext},
    logical_expr::{
        Expr, TableProviderFilterPushDown, TableType, expr_rewriter::unnormalize_col, lit, utils::conjunction,
    },
    physical_optimizer::pruning::PruningPredicate,
    physical_plan::{
        ExecutionPlan,
        stream::RecordBatchStreamAdapter,
        streaming::{PartitionStream, StreamingTableExec},
    },
};

use super::{provider::is_self_contained, prune::Bounds};
use crate::{columns::Column, layer::Commits, snapshot::Snapshot};

static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    Arc::new(Schema::new(vec![
        Input::Generation.field("generation"),
        Input::UpdatedAt.field("timestamp"),
        Shape::Json.field("meta"),
    ]))
});

#[derive(Debug)]
pub struct CommitsTable(pub Snapshot);

#[async_trait]
impl TableProvider for CommitsTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&SCHEMA)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Outcome<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Outcome<Arc<dyn ExecutionPlan>> {
        let mut ranges = Vec::new();
        for index in self.0.time_indexes().filter(|index| index.first <= self.0.stored()) {
            ranges.extend(index.ranges()?.filter(|[generations, _]| generations.0 <= self.0.stored()));
        }
        let of = |name: &str, end: usize| {
            let (at, field) = SCHEMA.column_with_name(name).filter(|(at, _)| *at < 2)?;
            Column::Int(ranges.iter().map(|range| Some([range[at].0, range[at].1][end])).collect())
                .into_array(field.data_type())
                .ok()
        };
        let filter = conjunction(
            filters.iter().filter(|filter| is_self_contained(filter)).cloned().map(unnormalize_col),
        )
        .unwrap_or(lit(true));
        let filter = session.create_physical_expr(filter, &DFSchema::try_from(self.schema())?)?;
        let possible =
            PruningPredicate::try_new(filter, self.schema())?.prune(&Bounds { pages: ranges.len(), of })?;
        let pages = ranges
            .iter()
            .zip(possible)
            .filter(|(_, possible)| *possible)
            .map(|(range, _)| range[0].0)
            .collect();
        let stream = Arc::new(Pages { snapshot: self.0.clone(), pages });
        Ok(Arc::new(StreamingTableExec::try_new(self.schema(), vec![stream], projection, [], false, None)?))
    }
}

/// Some pages, each named by its first generation, and then the tail.
#[derive(Debug)]
struct Pages {
    snapshot: Snapshot,
    pages: Vec<i64>,
}

fn batch(commits: &Commits, snapshot: &Snapshot, through: i64) -> Result<RecordBatch> {
    let row = |generation: i64| (generation - commits.first).clamp(0, commits.stamps.len() as i64) as usize;
    let rows = row(snapshot.horizon())..row(through + 1);
    let meta = rows
        .clone()
        .map(|row| Ok(commits.at(row)?.meta.map(|meta| Value::Dict(meta).to_json())))
        .collect::<Result<Vec<_>>>()?;
    let columns = vec![
        Arc::new(Int64Array::from_iter_values(rows.clone().map(|row| commits.first + row as i64))),
        commits.stamps.slice(&rows).into_array(SCHEMA.field(1).data_type())?,
        Column::from_texts(meta.into_iter())?.into_array(&DataType::Utf8)?,
    ];
    Ok(RecordBatch::try_new(Arc::clone(&SCHEMA), columns)?)
}

impl PartitionStream for Pages {
    fn schema(&self) -> &SchemaRef {
        &SCHEMA
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let snapshot = self.snapshot.clone();
        for index in snapshot.time_indexes() {
            // Only an aid: whatever fails here fails again, with its error, when it is read.
            drop(index.ranges().and_then(|ranges| {
                index.prefetch(
                    ranges
                        .enumerate()
                        .filter(|(_, range)| self.pages.binary_search(&range[0].0).is_ok())
                        .map(|(page, _)| page),
                )
            }));
        }
        let batches = self.pages.clone().into_iter().map(Some).chain([None]).map(move |page| {
            let commits = page.map_or_else(
                || snapshot.shelf.tail.commits(snapshot.generation).map(Arc::new),
                |first| snapshot.time_page(first),
            )?;
            Ok(batch(&commits, &snapshot, page.map_or(snapshot.generation, |_| snapshot.stored()))?)
        });
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&SCHEMA), futures::stream::iter(batches)))
    }
}
