//! What a question to a brain means: values, field addressing, the operator law, aggregates and
//! the SQL dialect, compiled to DataFusion expressions. Nothing here does I/O.

pub mod aggregate;
mod arguments;
mod arithmetic;
mod binder;
mod bounded;
mod catalogue;
pub mod dialect;
mod error;
mod field;
pub mod filter;
pub mod limits;
pub mod time;
mod value;
mod version;

pub use arguments::Arguments;
pub use arithmetic::ExactArithmetic;
pub use binder::{Binder, Expr, Inputs, call};
pub use bounded::bounded;
pub use catalogue::{Catalogue, Scope, Traits};
pub use error::{Error, ErrorKind, Result};
pub use field::{Input, Shape, system};
pub use value::{Kind, Map, Text, Value};
pub use version::{Change, Generation, RecordKind, Retention, Stamp, Tiers, Version, Visibility};
