//! Sessions.

use crate::Profile;

/// The profile.
pub const PROFILE: Profile = Profile { name: "sessions", version: 1, doors: &[] };
