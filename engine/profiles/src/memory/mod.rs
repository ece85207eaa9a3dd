//! Memory.

use crate::Profile;

/// The profile.
pub const PROFILE: Profile = Profile { name: "memory", version: 1, doors: &[] };
