//! The fuzz targets. Each takes any bytes, and panics if brainlake does or if it breaks a law.
//!
//! `make fuzz` runs them under libFuzzer. The test here gives each some seeded noise, and replays any
//! input that is kept in `findings/<target>/`.

mod edits;
mod stored;
mod texts;

use brainlake::{Brain, Content, Embedder, ErrorKind, Map, Options, Result, Value};
pub use stored::{log, manifest};
pub use texts::{cursor, filter, instant, json, sql, token};

/// An answer or a typed refusal will do.
#[track_caller]
fn sound<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Internal, "{error}")).ok()
}

fn options() -> Options {
    let clock = std::sync::Arc::new(|| Ok(1_750_000_000_000));
    let mut options = Options { embedder: Embedder::None, clock: Some(clock), ..Options::default() };
    options.settings.memory_limit = Some(64 << 20);
    options
}

/// Writes every kind of value, some to a layer and some to the tail.
fn fill(brain: &Brain) -> Result<()> {
    let values: [Value; 9] = [
        Value::Null,
        true.into(),
        i64::MAX.into(),
        1.5.into(),
        "open".into(),
        Value::DateTime(1_750_000_000_000_000),
        Value::Date(20_000),
        vec![1.into(), "a".into()].into(),
        Map::from_iter([("k", 1)]).into(),
    ];
    for (at, value) in values.into_iter().enumerate() {
        brain.add(
            Some(&format!("e{at}")),
            Content::new("thing").with("m", value).with("n", at as i64).with("s", "a"),
        )?;
        if at == 5 {
            brain.relate("e0", "e1", Content::default())?;
            brain.update("e0", Content::default().with("n", -1))?;
            brain.tag("t", None, false)?;
            brain.checkpoint()?;
        }
    }
    brain.relate("e1", "e8", Content::default())?;
    brain.update("e1", Content::default().with("s", "b"))?;
    brain.remove("e2")
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use xxhash_rust::xxh3::xxh3_64_with_seed;

    use super::*;

    #[test]
    fn every_target_bears_its_findings_and_some_seeded_noise() {
        let targets = [cursor, filter, instant, json, log, manifest, sql, token];
        let names = ["cursor", "filter", "instant", "json", "log", "manifest", "sql", "token"];
        let mut failed = Vec::new();
        for (name, target) in names.into_iter().zip(targets) {
            let findings = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("findings").join(name));
            let findings = findings.into_iter().flatten().map(|file| fs::read(file.unwrap().path()).unwrap());
            let noise = |seed| (0..seed as u8 / 2).map(|at| xxh3_64_with_seed(&[at], seed) as u8).collect();
            for input in findings.chain((0..200).map(noise)) {
                if std::panic::catch_unwind(|| target(&input)).is_err() {
                    failed.push((name, input));
                }
            }
        }
        assert_eq!(failed, []);
    }
}
