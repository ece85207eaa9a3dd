//! Journal.

use crate::Profile;

/// The profile.
pub const PROFILE: Profile = Profile { name: "journal", version: 1, doors: &[] };
