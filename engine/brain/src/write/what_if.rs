//! What-if views: ops applied to a view, and never committed.

use brainlake_sql::Result;

use super::{Op, Overlay, group::Request};
use crate::View;

impl View {
    /// This view as it would be after a transaction of `ops`, which is checked as a real one is and
    /// takes the next generation's number. Nothing is written, and no other view changes.
    pub fn with(&self, ops: Vec<Op>) -> Result<Self> {
        let (request, stamp) = (Request::new(self, ops)?, self.stamp()?);
        let (ids, batch) = self.read_declared(|snapshot| {
            request.apply(snapshot, &Overlay::default(), self.generation(), stamp)
        })?;
        let view = batch.map_or_else(|| self.view(self.generation()), |batch| self.view_after(batch));
        Ok(view.with_receipt(ids, None))
    }
}
