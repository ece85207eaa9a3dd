//! Versions in columns: the form that pages, loads and results all share.

mod bits;
mod block;
mod column;
mod compare;
mod intern;
mod layout;
mod packed;
mod read;
mod shred;
mod survey;

pub(crate) use bits::{pack, set_rows};
pub use block::Block;
pub(crate) use column::fits;
pub use column::{Column, NONE, Rows};
pub use compare::Pair;
pub(crate) use intern::padded;
pub(crate) use layout::Address;
pub use layout::{Lane, Layout, slot};
pub use read::from_values;
