//! The engine on a simulated machine, whose storage is slow, fails and loses power. See
//! `docs/reliability.md`.

#![cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
#![expect(clippy::unwrap_used, clippy::panic, reason = "a failure here fails a test")]

mod machine;
mod model;
mod one_fault;
mod seeds;
mod story;

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

use story::{Act, Totals};

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().filter(|text| !text.is_empty()).map(|text| text.parse().unwrap())
}

/// Works through some items on every core, until one fails.
fn in_parallel<T>(items: impl Iterator<Item = T> + Send, work: impl Fn(T) + Sync) {
    let (items, has_failed) = (Mutex::new(items), AtomicBool::new(false));
    let next = || items.lock().unwrap().next().filter(|_| !has_failed.load(Relaxed));
    let work_on = || std::iter::from_fn(next).for_each(&work);
    std::thread::scope(|scope| {
        for _ in 0..brainlake_store::runtime::cores() {
            scope.spawn(|| {
                has_failed.fetch_or(
                    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work_on)).is_err(),
                    Relaxed,
                )
            });
        }
    });
    assert!(!has_failed.into_inner());
}

#[test]
fn seeded_stories_agree_with_the_model() {
    let totals = Mutex::new(Totals::default());
    in_parallel(0..200, |seed| {
        let own = seeds::run(seed).unwrap();
        totals.lock().unwrap().add(&own);
    });
    let totals = totals.into_inner().unwrap();
    assert!(totals.generations > 1000 && totals.faults.len() == 8, "too little happened: {totals:?}");
}

#[test]
fn a_seed_replays_exactly() {
    in_parallel(1000..1000 + setting("SEEDS").unwrap_or(10), |seed| {
        assert_eq!(seeds::run(seed), seeds::run(seed), "{seed}")
    });
}

/// Runs `SEEDS` seeds from `SEED` on. Without either it starts anywhere and runs until stopped.
#[test]
#[ignore = "make soak runs it"]
fn soak() {
    let first = setting("SEED").unwrap_or_else(|| brainlake_store::runtime::world::random() >> 16);
    let count = setting("SEEDS").or(setting("SEED").map(|_| 1)).unwrap_or(u64::MAX - first);
    let (began, progress) = (Instant::now(), Mutex::new((0, 0, Totals::default())));
    in_parallel(first..first + count, |seed| {
        let verdict = seeds::run(seed).inspect_err(|why| println!("{why}"));
        let (done, failed, totals) = &mut *progress.lock().unwrap();
        verdict.iter().for_each(|own| totals.add(own));
        (*done, *failed) = (*done + 1, *failed + u64::from(verdict.is_err()));
        if *done % 1000 == 0 || *done == count {
            let (Totals { calls, generations, faults, .. }, seconds) = (totals, began.elapsed().as_secs());
            println!(
                "{done} seeds from {first} in {seconds} s, {failed} failed: {calls} calls, {generations} generations, {faults:?}"
            );
        }
    });
    assert_eq!(progress.into_inner().unwrap().1, 0);
}

fn fail_each_operation(past: &[Act], job: &[Act]) {
    one_fault::run(past, job, setting("ALL_FAULTS").is_some());
}

#[test]
fn starting_a_brain_survives_a_fault_at_each_operation() {
    // The third commit is large, and starts a second log file.
    fail_each_operation(&[], &[Act::Commit; 3]);
}

#[test]
fn a_commit_survives_a_fault_at_each_operation() {
    fail_each_operation(&[Act::Commit], &[Act::Commit; 4]);
}

#[test]
fn a_checkpoint_survives_a_fault_at_each_operation() {
    fail_each_operation(&[Act::Commit], &[Act::Checkpoint, Act::Commit]);
}

#[test]
fn a_load_survives_a_fault_at_each_operation() {
    fail_each_operation(&[Act::Commit], &[Act::LoadLate, Act::Commit]);
}

#[test]
fn a_compaction_survives_a_fault_at_each_operation() {
    fail_each_operation(&[Act::Load, Act::Load], &[Act::Compact, Act::Cleanup]);
}

#[test]
fn a_persist_survives_a_fault_at_each_operation() {
    fail_each_operation(&[Act::Load], &[Act::Persist]);
    if setting("ALL_FAULTS").is_some() {
        fail_each_operation(&[Act::WriteFile, Act::Checkpoint, Act::Commit], &[Act::Restore]);
    }
}

#[test]
fn a_repair_survives_a_fault_at_each_operation() {
    fail_each_operation(&[Act::Commit, Act::Relate, Act::Checkpoint], &[Act::Repair]);
}
