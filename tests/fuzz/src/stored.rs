//! The log and the manifest. An edit gets a right checksum, by docs/format.md, or it would stop there.

use std::sync::{Arc, LazyLock};

use arbitrary::Unstructured;
use brainlake::{Brain, Find, Place, Related, Select, Tiers};
use bytes::Bytes;
use futures::{TryStreamExt, executor::block_on};
use object_store::{ObjectStore, ObjectStoreExt, memory::InMemory, path::Path};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{edits::edit, fill, options, sound};

/// A log file's header and a frame's each have six words.
const HEAD: usize = 48;

static STORE: LazyLock<Arc<InMemory>> = LazyLock::new(|| {
    let store = Arc::new(InMemory::new());
    let brain = Brain::open_at(&Place::Store(store.clone()), options()).unwrap();
    fill(&brain).and_then(|()| brain.close()).unwrap();
    store
});

/// The files of a folder, newest first.
fn files(folder: &str) -> Vec<(Path, Bytes)> {
    let listed: Vec<_> = block_on(STORE.list(Some(&folder.into())).try_collect()).unwrap();
    let read =
        |path: Path| (path.clone(), block_on(async { STORE.get(&path).await?.bytes().await }).unwrap());
    listed.into_iter().map(|file| read(file.location)).filter(|(_, bytes)| bytes.len() > 2 * HEAD).collect()
}

/// Opens the brain with one file replaced, and asks it the plain questions.
fn open_with(path: &Path, bytes: Vec<u8>) {
    let (store, mut options) = (STORE.fork(), options());
    block_on(store.put(path, bytes.into())).unwrap();
    options.settings.read_only = true;
    let Some(brain) = sound(Brain::open_at(&Place::Store(Arc::new(store)), options)) else { return };
    sound(brain.counts(Tiers::ALL).entities());
    sound(brain.find(&Find::default()).and_then(|found| found.to_table()));
    sound(brain.as_of(3, false).and_then(|past| past.count(&Select::default())));
    sound(brain.related(&Related { node: Some("e1".into()), ..Related::default() }));
    sound(brain.transaction_log(None, None, Some(20)));
    for id in ["e1", "e8"] {
        sound(brain.get(id, None));
        sound(brain.history(id, None, None, None));
    }
}

pub fn manifest(input: &[u8]) {
    let ((path, bytes), noise) = (files("manifest").remove(0), &mut Unstructured::new(input));
    let mut body = bytes.splitn(2, |byte| *byte == b'\n').nth(1).unwrap().to_vec();
    while !noise.is_empty() && edit(&mut body, noise).is_ok() {}
    let envelope = format!("{{\"format\":1,\"checksum\":{}}}\n", xxh3_64_with_seed(&body, 1));
    open_with(&path, [envelope.into_bytes(), body].concat());
}

fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(bytes[8 * at..][..8].try_into().unwrap())
}

fn set_word(bytes: &mut [u8], at: usize, word: u64) {
    bytes[8 * at..][..8].copy_from_slice(&word.to_le_bytes());
}

pub fn log(input: &[u8]) {
    let (files, noise) = (files("log"), &mut Unstructured::new(input));
    let Ok((path, bytes)) = noise.choose(&files[..8]) else { return };
    let (mut heads, record) = (bytes[..2 * HEAD].to_vec(), &bytes[2 * HEAD..]);
    let (mut json, mut facts) = (record[8..][..word(record, 0) as usize].to_vec(), Vec::new());
    facts.extend(&record[8 + json.len().next_multiple_of(8)..]);
    let mut later = Vec::new();
    while let Ok(part) = noise.int_in_range(0..=7).map(|part| part * usize::from(!noise.is_empty())) {
        let edited = match part {
            0 => break,
            1..4 => edit(&mut json, noise),
            4..7 => edit(&mut facts, noise),
            _ => noise.arbitrary::<(u8, u64)>().map(|(at, word)| later.push((usize::from(at) % 12, word))),
        };
        if edited.is_err() {
            break;
        }
    }
    let mut record = [&(json.len() as u64).to_le_bytes(), &json[..]].concat();
    record.resize(record.len().next_multiple_of(8), 0);
    record.extend(facts);
    let size = (2 * HEAD + record.len()) as u64;
    for (at, word) in [(3, size), (4, size), (8, record.len() as u64)].into_iter().chain(later) {
        set_word(&mut heads, at, word);
    }
    let mut file = [heads, record].concat();
    let checksums = [xxh3_64(&file[..40]), xxh3_64_with_seed(&file[HEAD + 8..], word(&file, 2))];
    [5, 6].into_iter().zip(checksums).for_each(|(at, checksum)| set_word(&mut file, at, checksum));
    open_with(path, file);
}
