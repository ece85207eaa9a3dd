//! The `cynapse` binary.

fn main() -> std::process::ExitCode {
    brainlake_cli::cynapse(std::env::args_os().skip(1).collect()).into()
}
