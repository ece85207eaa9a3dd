//! The `brainlake` command and its HTTP host.
//!
//! Both are spellings of one table of `doors`, each of which reads plain arguments, calls the
//! library, and gives an answer that `output` can write in any format. `commands` makes flags of a
//! door's arguments, and `host` makes a route and an OpenAPI operation of it. `channels` is the
//! command line of that profile, which has a contract of its own.

#![warn(missing_docs)]

mod channels;
mod commands;
mod doors;
mod host;
mod output;
mod terminal;

use brainlake::{Brain, Options, Place, Result};
pub use channels::cynapse;
pub use commands::brainlake;
pub use terminal::{ProgressLine, Terminal};

/// Opens a brain, and starts one in an empty place only if that is wanted.
fn open(place: &Place, mut options: Options, may_start: bool) -> Result<Brain> {
    // Read-only, the engine refuses an empty place and leaves it so.
    options.settings.read_only |= !(may_start || options.settings.read_only) && place.is_vacant()?;
    Brain::open_at(place, options)
}
