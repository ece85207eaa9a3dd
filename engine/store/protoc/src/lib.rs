//! Stands in for the crate of this name, which compiles protoc and needs cmake to do it.

/// The path of a protoc for this platform, or its bare name, for the system to find.
pub fn protoc() -> std::path::PathBuf {
    protoc_bin_vendored::protoc_bin_path().unwrap_or_else(|_| "protoc".into())
}
