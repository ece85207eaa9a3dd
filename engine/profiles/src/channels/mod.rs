//! Channels.

use crate::Profile;

/// The profile.
pub const PROFILE: Profile = Profile { name: "channels", version: 1, doors: &[] };
