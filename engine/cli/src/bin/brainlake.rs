//! The `brainlake` binary.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    brainlake_cli::brainlake(std::env::args_os().skip(1).collect()).into()
}
