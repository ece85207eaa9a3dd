//! Cleanup, which is fenced and not only delayed.
//!
//! A file's name starts with the log position at which its job began. A sweep takes the newest
//! manifest that is a grace period old, and commits that no job which began before it may commit.
//! Only then does it delete the files of such jobs that neither that manifest nor the present lists.

use std::{collections::HashSet, time::Instant};

use brainlake_sql::Result;

use crate::{
    layer,
    log::Notice,
    manifest::{self, Manifest, Name},
    search,
    store::Store,
};

impl Store {
    /// With `again`, it looks for files even if the fence has not moved.
    pub(super) fn sweep(&self, again: bool) -> Result<()> {
        *self.upkeep.swept.lock() = Some(Instant::now());
        let mut listed = self.files.list(manifest::FOLDER)?;
        // The store's clock may be a little ahead of ours.
        listed.retain(|file| file.written.elapsed().unwrap_or_default() >= self.grace());
        let Some(name) =
            listed.iter().find_map(Name::of).filter(|name| again || name.position > self.state.read().fence)
        else {
            return Ok(());
        };
        let Some(old) = Manifest::read(&self.files, name)? else { return Ok(()) };
        self.announce(Notice::Sweep { before: old.position })?;
        let current = self.state.read().to_manifest();
        let kept: HashSet<&str> = old.files().chain(current.files()).map(|file| &*file.path).collect();
        let mut unused = Vec::new();
        for folder in layer::FOLDERS.into_iter().chain(search::FOLDERS).chain([crate::tally::FOLDER]) {
            let begun = |path: &str| path.get(folder.len() + 1..)?.split_once('-')?.0.parse::<u64>().ok();
            let listed = self.files.list_deep(folder)?.into_iter().filter(|file| {
                begun(&file.path).is_some_and(|begun| begun < old.position) && !kept.contains(&*file.path)
            });
            unused.extend(listed.map(|file| file.path));
        }
        self.files.delete_all(self.unleased(&unused))?;
        if self.files.is_remote() && current.stubbed < old.tail {
            self.log()?.stub(current.stubbed..old.tail, current.given_up.max(current.worked))?;
            self.announce(Notice::Stubbed { before: old.tail, given_up: current.given_up })?;
        }
        // Last, so that a sweep that is killed leaves nothing that the next cannot find.
        self.files.delete_all(
            listed
                .iter()
                .filter(|file| Name::of(file).is_some_and(|other| other.position < old.position))
                .map(|file| &file.path),
        )
    }

    /// Deletes whatever has been out of use for the grace period, and starts that period for what
    /// killed jobs have left since the last manifest.
    pub fn cleanup(&self) -> Result<()> {
        self.check_writable()?;
        self.upkeep.wait()?;
        self.announce(Notice::Close)?;
        self.record()?;
        self.sweep(true)
    }
}
