//! Running a plan, so that an interruption stops every operator of it, on whichever thread.

use std::{any::Any, fmt, sync::Arc, task::Poll, time::Duration};

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt32Array},
    compute::take,
};
use brainlake_sql::Result;
use datafusion::{
    common::{
        Statistics,
        tree_node::{Transformed, TreeNode},
    },
    error::Result as Outcome,
    execution::{SendableRecordBatchStream, TaskContext},
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, execute_stream, metrics::MetricsSet,
        stream::RecordBatchStreamAdapter,
    },
};
use futures::{StreamExt, TryStreamExt};

use super::ScanExec;
use crate::runtime::{self, interrupt::Stop, world};

type Plan = Arc<dyn ExecutionPlan>;

/// A plan that runs as its batches are asked for, and stops when this is dropped.
pub struct Execution {
    plan: Plan,
    context: Arc<TaskContext>,
    stream: Option<SendableRecordBatchStream>,
    stop: Stop,
    /// Each stream of an operator has a copy.
    streams: Arc<()>,
}

impl Execution {
    pub fn new(plan: Plan, context: &Arc<TaskContext>) -> Result<Self> {
        Self::in_batches(plan, Arc::clone(context), usize::MAX)
    }

    /// For a plan that is short of memory. No operator is given a batch of more than `rows`.
    pub fn spilling(plan: Plan, context: &TaskContext, rows: usize) -> Result<Self> {
        let config =
            context.session_config().clone().with_batch_size(rows).with_sort_spill_reservation_bytes(2 << 20);
        let context = TaskContext::default().with_runtime(context.runtime_env()).with_session_config(config);
        Self::in_batches(plan, Arc::new(context), rows)
    }

    fn in_batches(mut plan: Plan, context: Arc<TaskContext>, rows: usize) -> Result<Self> {
        let (stop, streams) = (Stop::default(), Arc::new(()));
        if !plan.is::<ScanExec>() {
            let govern = |inner, rows| {
                Arc::new(Governed { inner, rows, stop: stop.clone(), streams: Arc::downgrade(&streams) })
                    as Plan
            };
            let beneath = plan.map_children(|child| {
                child.transform_up(|node| Ok(Transformed::yes(govern(node, Some(rows)))))
            })?;
            plan = govern(beneath.data, None);
        }
        Ok(Self { plan, context, stream: None, stop, streams })
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let alone = self.plan.is::<ScanExec>();
        let next = async {
            runtime::check()?;
            let stream = match &mut self.stream {
                Some(stream) => stream,
                none => none.insert(execute_stream(Arc::clone(&self.plan), Arc::clone(&self.context))?),
            };
            Ok(stream.try_next().await?)
        };
        // A scan alone starts no tasks.
        let wait = || if alone { runtime::block_on(next) } else { runtime::block_on_tasks(next) };
        self.stop.govern(wait)
    }

    pub fn collect(&mut self) -> Result<Vec<RecordBatch>> {
        std::iter::from_fn(|| self.next_batch().transpose()).collect()
    }

    /// Stops the plan, and waits for its operators to give their memory back.
    pub fn abandon(&mut self) -> Result<()> {
        self.stop.set();
        // Some operators keep their tasks and their memory in the plan itself.
        let schema = self.plan.schema();
        (self.stream, self.plan) = (None, Arc::new(datafusion::physical_plan::empty::EmptyExec::new(schema)));
        let began = world::now();
        while Arc::strong_count(&self.streams) > 1 && world::since(began) < Duration::from_secs(5) {
            runtime::check()?;
            world::sleep(Duration::from_millis(1));
        }
        Ok(())
    }
}

impl Drop for Execution {
    fn drop(&mut self) {
        self.stop.set();
    }
}

/// DataFusion charges a batch for the whole of each buffer that it is a slice of, and would run out
/// of memory that it does not use. So a small slice of a large array is copied.
fn tight(batch: RecordBatch, large: usize) -> Outcome<RecordBatch> {
    let is_loose = |array: &ArrayRef| {
        let held = array.get_buffer_memory_size();
        held > large && array.to_data().get_slice_memory_size().is_ok_and(|used| held > 3 * used)
    };
    if !batch.columns().iter().any(is_loose) {
        return Ok(batch);
    }
    let rows = UInt32Array::from_iter_values(0..batch.num_rows() as u32);
    let copy = |array: &ArrayRef| match array.as_string_view_opt() {
        _ if !is_loose(array) => Ok(Arc::clone(array)),
        Some(views) => Ok(Arc::new(views.gc()) as ArrayRef),
        None => take(array, &rows, None),
    };
    let columns = batch.columns().iter().map(copy).collect::<Result<_, _>>()?;
    Ok(RecordBatch::try_new_with_options(
        batch.schema(),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows.len())),
    )?)
}

/// An operator that looks out for a stop before each batch, and keeps its batches small. It does not show in a plan.
#[derive(Clone, Debug)]
struct Governed {
    inner: Plan,
    /// The most that a batch may have. The root's go to the caller as they are.
    rows: Option<usize>,
    stop: Stop,
    streams: std::sync::Weak<()>,
}

impl Governed {
    fn around(&self, inner: Plan) -> Plan {
        Arc::new(Self { inner, ..self.clone() })
    }
}

impl DisplayAs for Governed {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt_as(format, f)
    }
}

impl ExecutionPlan for Governed {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(&*self.inner)
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.inner.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.inner.children()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Outcome<Plan> {
        Ok(self.around(Arc::clone(&self.inner).with_new_children(children)?))
    }

    fn reset_state(self: Arc<Self>) -> Outcome<Plan> {
        Ok(self.around(Arc::clone(&self.inner).reset_state()?))
    }

    fn with_new_state(&self, state: Arc<dyn Any + Send + Sync>) -> Option<Plan> {
        Some(self.around(self.inner.with_new_state(state)?))
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Outcome<Arc<Statistics>> {
        self.inner.partition_statistics(partition)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.inner.metrics()
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Outcome<SendableRecordBatchStream> {
        let (mut stream, stop, counted) =
            (self.inner.execute(partition, context)?, self.stop.clone(), self.streams.upgrade());
        let schema = stream.schema();
        let governed = futures::stream::poll_fn(move |context| {
            let _counted = &counted;
            stop.govern(|| match runtime::check() {
                Ok(()) => stream.poll_next_unpin(context),
                Err(error) => Poll::Ready(Some(Err(error.into()))),
            })
        });
        let Some(most) = self.rows else {
            return Ok(Box::pin(RecordBatchStreamAdapter::new(schema, governed)));
        };
        let large = most.min(16_384) * 64;
        let cut = move |batch: RecordBatch| {
            let (rows, starts) = (batch.num_rows(), (0..batch.num_rows()).step_by(most));
            futures::stream::iter(
                starts.map(move |start| tight(batch.slice(start, most.min(rows - start)), large)),
            )
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, governed.map_ok(cut).try_flatten())))
    }
}
