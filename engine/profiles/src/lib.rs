//! Five record profiles, built on the public API of the `brainlake` crate alone.
//!
//! A profile gives a shape to ordinary entities and relations, so its records have SQL, time travel,
//! S3 and `persist` as any others do. Each is a module with a typed API, and a table of [`Door`]s
//! that offers the same calls over plain values, for Python and HTTP.

#![warn(missing_docs)]

pub mod accords;
pub mod channels;
mod commit;
mod door;
pub mod journal;
pub mod memory;
mod profile;
pub mod sessions;
mod stored;

pub use door::{Call, Door, Param, Shape};
pub use profile::{PROFILES, Profile};
