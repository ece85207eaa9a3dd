//! One job, with a fault at its first operation, then at its second, and so on to its last.
//!
//! Each time the handle goes on to commit and close, another process opens the brain and commits, and
//! then the power is cut.

use brainlake::Durability;

use crate::{
    in_parallel,
    machine::{Dice, Fault, MILLISECOND, Weather},
    story::{Act, Cargo, Life, Setting, Storage, Story},
};

fn life(acts: &[Act]) -> Life {
    let weather = Weather { latency: MILLISECOND, stall: 100 * MILLISECOND, ..Weather::default() };
    Life { weather, threads: vec![acts.into()], ..Life::default() }
}

/// Gives how many operations the job has.
fn fail_each(before: &Story, job: &[Act], fault: Fault, opens_calmly: bool) -> u64 {
    let is_struck = |at: &u64| {
        let (mut story, mut first) = (before.clone(), Life { opens_calmly, ..life(job) });
        story.name += &format!(", {job:?}, {fault:?} at {at}");
        first.weather.planned = Some((*at, fault));
        // A successor would sync what a close had only claimed to.
        if story.storage() == Storage::Disk(Durability::Window) {
            story.clone().play(vec![vec![first.clone()]]).unwrap();
        }
        story.play(vec![vec![first, life(&[Act::Commit])]]).unwrap();
        story.totals.faults.contains_key(&fault)
    };
    (0..).take_while(is_struck).count() as u64
}

/// Runs a job on a brain that has a past. Without `all`, it leaves out the faults that seldom differ
/// from the others, and the durability mode for jobs that do not depend on it.
pub(crate) fn run(past: &[Act], job: &[Act], all: bool) {
    let on_disk = [Fault::Fail, Fault::FillDisk, Fault::Kill, Fault::CutPower, Fault::LoseReply];
    let in_bucket = [Fault::Fail, Fault::LoseReply, Fault::LandLate, Fault::Kill, Fault::Repeat];
    let mut cases = Vec::new();
    for (storage, faults, least) in [
        (Storage::Disk(Durability::Commit), on_disk, 3),
        (Storage::Disk(Durability::Window), on_disk, if job[0] == Act::Commit { 4 } else { 0 }),
        (Storage::Bucket, in_bucket, 3),
    ] {
        let setting =
            Setting { storage, cargo: Cargo { vectors: all, text: all, bulk: job[0] == Act::Commit } };
        let mut story = Story::new(format!("{storage:?}"), setting, Dice(0));
        if !past.is_empty() {
            story.play(vec![vec![life(past)]]).unwrap();
        }
        cases.extend(
            faults.into_iter().take(if all { usize::MAX } else { least }).map(|fault| (story.clone(), fault)),
        );
    }
    in_parallel(cases.iter(), |(story, fault)| {
        let count = fail_each(story, job, *fault, !past.is_empty() && job[0] != Act::Commit);
        assert!(count > 1, "{}: {job:?} met no {fault:?}", story.name);
        println!("{}, {job:?}: {fault:?} at each of {count} operations", story.name);
    });
}
