//! The record of how several actors coordinate: threads and their rounds, decisions, actions and
//! mandates.
//!
//! Each is an [`Accord`], with a timeline of [`Event`]s. Every write stores the accord and its event in
//! one transaction, so a status and its history never disagree. §17 of the Brainy contract gives the
//! vocabulary, the frozen thread and six refusals. The doors and statuses are our own reading of it.

mod accord;
mod change;
mod doors;
mod file;
mod read;
mod refusal;
mod status;
mod thread;

pub use accord::{Accord, Event};
pub use change::{Changed, Move, decide, transition};
pub use file::{Filing, assign, mandate, open, propose};
pub use read::{Query, Timeline, find, get, inbox};
pub use status::{Kind, Status};
pub use thread::{Round, RoundKind, clear, invite, post, resolve};

use crate::Profile;

/// The profile. A brain must declare it.
pub const PROFILE: Profile = Profile { name: "accords", version: 1, doors: doors::DOORS };
