//! Turning text into vectors.

mod model;

pub use model::{DEFAULT_MODEL, Model};
