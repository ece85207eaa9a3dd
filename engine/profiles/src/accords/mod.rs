//! Accords.

use crate::Profile;

/// The profile.
pub const PROFILE: Profile = Profile { name: "accords", version: 1, doors: &[] };
