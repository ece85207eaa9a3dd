//! Stories that a seed makes up.
//!
//! Each seed leaves out some kinds of call and of fault, and so goes deeper into the others than an
//! even mix of all would.

use brainlake::Durability;

use crate::{
    machine::{Dice, Fault, MILLISECOND, Weather},
    story::{Act, Cargo, Life, Setting, Storage, Story, Totals, Verdict},
};

const READS: [Act; 6] = [Act::Ask, Act::Ask, Act::TakeView, Act::AskView, Act::AskView, Act::Idle];

/// Each with its weight, and one in how many seeds has it.
const ACTS: [(Act, usize, u64); 19] = [
    (Act::Commit, 6, 1),
    (Act::Transact, 4, 1),
    (Act::Relate, 3, 3),
    (Act::Load, 1, 2),
    (Act::LoadTimed, 1, 4),
    (Act::LoadLate, 1, 3),
    (Act::Revert, 1, 3),
    (Act::WriteFile, 3, 3),
    (Act::Tag, 1, 6),
    (Act::Define, 1, 5),
    (Act::Flush, 1, 3),
    (Act::Checkpoint, 2, 1),
    (Act::Compact, 2, 2),
    (Act::Cleanup, 3, 1),
    (Act::GiveUpHistory, 2, 3),
    (Act::Repair, 1, 6),
    (Act::Verify, 1, 6),
    (Act::Persist, 1, 5),
    (Act::Restore, 1, 8),
];

fn weather(dice: &mut Dice, storage: Storage) -> Weather {
    let (latency, kinds) = match storage {
        Storage::Bucket => (40 * MILLISECOND, [Fault::LandLate, Fault::Repeat]),
        Storage::Disk(_) => (2 * MILLISECOND, [Fault::FillDisk, Fault::Kill]),
    };
    let kinds =
        [Fault::Stall, Fault::Stall, Fault::Fail, Fault::LoseReply, Fault::Kill].into_iter().chain(kinds);
    // A disk has several operations where a bucket has one.
    let scale = if storage == Storage::Bucket { 1 } else { 3 };
    let odds = |fault| {
        let rarity = if matches!(fault, Fault::Kill | Fault::FillDisk) { 4 } else { 1 };
        (fault, dice.pick(&[0, 0, 0, 0, 10, 30, 100]) * scale * rarity)
    };
    let faults = kinds.map(odds).filter(|(_, odds)| *odds > 0).collect();
    Weather { latency, stall: 40 * latency, faults, planned: None }
}

pub(crate) fn run(seed: u64) -> Verdict<Totals> {
    let dice = &mut Dice(seed).fork();
    let [commit, window] = [Durability::Commit, Durability::Window].map(Storage::Disk);
    let storage = dice.pick(&[Storage::Bucket, Storage::Bucket, Storage::Bucket, commit, window]);
    let cargo = Cargo { vectors: dice.one_in(16), text: dice.one_in(32), bulk: dice.one_in(4) };
    let mut story = Story::new(format!("SEED={seed} ({storage:?})"), Setting { storage, cargo }, dice.fork());
    let chosen = ACTS.into_iter().filter(|(_, _, odds)| dice.one_in(*odds));
    let menu: Vec<Act> = chosen.flat_map(|(act, weight, _)| vec![act; weight]).chain(READS).collect();
    let episodes = if storage == Storage::Bucket { 1 } else { 1 + dice.below(2) };
    for _ in 0..episodes {
        let mut weather = weather(dice, storage);
        if storage != Storage::Bucket && !dice.one_in(3) {
            weather.planned = Some((dice.below(150), Fault::CutPower));
        }
        let (grace, skew) = (dice.pick(&[0, 0, 0, weather.stall / 4]), dice.pick(&[0, 0, weather.stall]));
        let length = if dice.one_in(40) { 100 } else { dice.pick(&[8, 14, 24]) } / episodes;
        let life = |dice: &mut Dice| {
            let read_only = dice.one_in(8);
            let acts = |dice: &mut Dice| -> Vec<Act> {
                (0..=dice.below(length)).map(|_| dice.pick(if read_only { &READS } else { &menu })).collect()
            };
            let threads = (0..dice.pick(&[1, 1, 2, 3])).map(|_| acts(dice)).collect();
            let (weather, skew, vanishes) = (weather.clone(), dice.below(skew), dice.one_in(8));
            Life { weather, skew, grace, read_only, opens_calmly: false, vanishes, threads }
        };
        let clients = (0..2 + dice.below(2)).map(|_| (0..=dice.below(2)).map(|_| life(dice)).collect());
        story.play(clients.collect())?;
    }
    // A window's lost records may leave files that are named for positions yet to come.
    if dice.one_in(4) && storage != window {
        story.play(vec![vec![Life { threads: vec![vec![Act::Commit, Act::Tidy]], ..Life::default() }]])?;
    }
    Ok(story.totals)
}
