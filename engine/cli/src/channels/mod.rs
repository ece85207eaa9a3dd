//! `brainlake channels`, which is also installed as `cynapse`.

use std::ffi::OsString;

/// Runs the command on the arguments after its name, and gives its exit code.
pub fn cynapse(_arguments: Vec<OsString>) -> u8 {
    1
}
