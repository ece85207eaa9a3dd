//! Where bytes live and how they are reached: folders, buckets, and the caches in front of them.

pub(crate) mod cache;
mod disk_cache;
mod extents;
mod files;
mod findings;
mod folders;
mod outgoing;
mod outside;
mod place;
mod replies;
mod s3;
mod transfer;
mod wire;

pub use disk_cache::CacheDir;
pub(crate) use extents::Extent;
pub use files::IoStats;
pub(crate) use files::{Files, Listed, failed};
pub(crate) use findings::{Verdict, damage};
pub(crate) use folders::{sync_folder, sync_path};
pub use outgoing::Outgoing;
pub use outside::{Found, Outside};
pub use place::Place;
