//! Where the store is, and opening it.

use std::{env, path::PathBuf};

use brainlake::{Brain, Clock, Options, Result};

use super::{Code, PROFILE, refusal::adopt};

/// `$CYNAPSE_HOME/cynapse.db`. A home that is unset or empty is `~/.cynapse`.
pub fn resolve_db_path() -> Result<String> {
    let home = env::var_os("CYNAPSE_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    let home = home.or_else(|| Some(env::home_dir()?.join(".cynapse")));
    home.and_then(|home| home.join("cynapse.db").into_os_string().into_string().ok()).ok_or_else(|| {
        Code::Storage.error("the store's home is unknown, or is not UTF-8", "set CYNAPSE_HOME to a folder")
    })
}

/// Opens the brain at a path or URL, by default [`resolve_db_path`], and starts one if nothing is there.
pub fn open_store(path: Option<&str>, clock: Option<Clock>) -> Result<Brain> {
    let open = || {
        let path = path.map_or_else(resolve_db_path, |path| Ok(path.into()))?;
        let brain = Brain::open(&path, Options { clock, ..Options::default() })?;
        PROFILE.is_declared(&brain).map(|_| brain)
    };
    open().map_err(adopt)
}
