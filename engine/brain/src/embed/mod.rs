//! Turning text into vectors.

mod embedder;
mod model;
mod ops;

pub(crate) use embedder::Embedding;
pub use embedder::{EmbedFunction, Embedder};
pub use model::{DEFAULT_MODEL, Model};
