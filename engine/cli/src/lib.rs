//! The command.

mod channels;

pub use channels::cynapse;

/// Runs the command on the arguments after its name, and gives its exit code.
pub fn brainlake(arguments: Vec<std::ffi::OsString>) -> u8 {
    if arguments.first().is_some_and(|first| first == "channels") {
        cynapse(arguments[1..].to_vec())
    } else {
        2
    }
}
