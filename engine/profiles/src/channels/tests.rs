//! What only Rust can set up: the schema version of the channels profile.

use brainlake::{Brain, ErrorKind, Options, Result, Value};

use super::{Channels, NewChannel, PROFILE, open_store};

fn channel(handle: &str) -> NewChannel {
    NewChannel { handle: handle.into(), author: "ada".into(), ..NewChannel::default() }
}

#[test]
fn the_first_write_that_succeeds_declares_the_profile() -> Result<()> {
    let brain = Brain::open("memory://", Options::default())?;
    let channels = Channels::new(&brain);
    assert!(channels.create_channel(&channel("no good")).is_err());
    assert_eq!(channels.get_channel("auth", None)?, None);
    assert_eq!(brain.profile_version("channels")?, None);
    channels.create_channel(&channel("auth"))?;
    assert_eq!((brain.profile_version("channels")?, brain.generation()?), (Some(PROFILE.version), 1));
    Ok(())
}

#[test]
fn a_newer_schema_is_refused_and_never_written() -> Result<()> {
    let folder = std::env::temp_dir().join(&*brainlake::mint_id());
    let brain = open_store(folder.to_str(), None)?;
    let channels = Channels::new(&brain);
    channels.create_channel(&channel("auth"))?;
    Brain::open(brain.url(), Options::default())?.record_profile("channels", PROFILE.version + 1)?;
    let refusals = [
        channels.create_channel(&channel("other")).err(),
        channels.changes(None).err(),
        open_store(folder.to_str(), None).err(),
    ];
    for error in refusals.map(Option::unwrap) {
        assert_eq!((error.kind(), error.name().as_str()), (ErrorKind::FormatTooNew, "CynapseError"));
        assert_eq!(error.fact("code"), Some(&Value::from("schema_too_new")));
    }
    assert_eq!((brain.profile_version("channels")?, brain.generation()?), (Some(PROFILE.version + 1), 1));
    brain.close().map(|()| std::fs::remove_dir_all(folder).unwrap())
}
