//! `find_duplicates`: a walk through the entities in order of id, a bounded page at a time.

use std::{
    ops::RangeInclusive,
    time::{Duration, Instant},
};

use brainlake_sql::{Arguments, Error, Generation, RecordKind, Result, Text, system};
use brainlake_store::{Cut, Hit, Snapshot, runtime};
use hashbrown::HashSet;

use super::ranking::anchor;
use crate::{Entity, Reader, Record, Select, read::cursor};

/// How many of its nearest each entity is compared with.
const NEAREST: usize = 20;
/// How many ids are listed at a time.
const STEP: usize = 1024;

/// The arguments of [`Reader::find_duplicates`].
#[derive(Clone, Debug)]
pub struct FindDuplicates {
    /// The least cosine similarity of a duplicate. By default 0.85.
    pub threshold: f64,
    /// Only entities of these types are examined or matched.
    pub type_: Option<Vec<Text>>,
    /// The most groups on a page. By default 100.
    pub limit: usize,
    /// The most entities to examine, from 1 to 50,000. By default 200.
    pub scan: usize,
    /// After how many milliseconds to stop, from 100 to 60,000. By default 2,000.
    pub budget_ms: usize,
    /// Goes on from [`Duplicates::cursor`].
    pub cursor: Option<String>,
}

impl Default for FindDuplicates {
    fn default() -> Self {
        Self { threshold: 0.85, type_: None, limit: 100, scan: 200, budget_ms: 2000, cursor: None }
    }
}

/// An entity, and those that are nearly the same.
#[derive(Clone, Debug)]
pub struct DuplicateGroup {
    /// The one that was examined.
    pub entity: Entity,
    /// Nearest first. The score of each is its similarity.
    pub duplicates: Vec<Entity>,
}

/// A page of a search for duplicates.
#[derive(Clone, Debug)]
pub struct Duplicates {
    /// In order of id.
    pub groups: Vec<DuplicateGroup>,
    /// The generation that the page was read at.
    pub generation: Generation,
    /// How many entities were examined.
    pub scanned: usize,
    /// Where to go on from, unless the walk is complete. It outlasts writes.
    pub cursor: Option<String>,
}

impl FindDuplicates {
    /// Takes the arguments of the same names.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        let default = Self::default();
        Ok(Self {
            threshold: given.number("threshold")?.unwrap_or(default.threshold),
            type_: given.texts("type")?,
            limit: given.count("limit")?.unwrap_or(default.limit),
            scan: given.count("scan")?.unwrap_or(default.scan),
            budget_ms: given.count("budget_ms")?.unwrap_or(default.budget_ms),
            cursor: given.text("cursor")?.map(|cursor| cursor.to_string()),
        })
    }

    fn check(&self) -> Result<()> {
        fn within<T: PartialOrd + std::fmt::Display>(
            name: &str,
            value: T,
            range: RangeInclusive<T>,
        ) -> Result<()> {
            let help = || format!("give a number from {} to {}", range.start(), range.end());
            if range.contains(&value) {
                Ok(())
            } else {
                Err(Error::argument(format!("{name} cannot be {value}"), help()))
            }
        }
        within("threshold", self.threshold, -1.0..=1.0)?;
        within("limit", self.limit, 1..=i64::MAX as usize)?;
        within("scan", self.scan, 1..=50_000)?;
        within("budget_ms", self.budget_ms, 100..=60_000)
    }
}

impl Reader {
    /// One page of the groups of public entities whose vectors are nearly the same. An entity that
    /// is in a group starts no other on that page.
    pub fn find_duplicates(&self, options: &FindDuplicates) -> Result<Duplicates> {
        options.check()?;
        let (deadline, walk) = (
            Instant::now() + Duration::from_millis(options.budget_ms as u64),
            ("duplicates", self.store().brain_id()),
        );
        let foreign = || {
            Error::argument(
                "the cursor is not one of find_duplicates on this brain",
                "pass the cursor of its last page",
            )
        };
        let after: Option<Text> =
            options.cursor.as_ref().map(|text| cursor::open(text, &walk).ok_or_else(foreign)).transpose()?;
        self.read(|snapshot| {
            let (groups, scanned, last) = self.walk(snapshot, options, after.clone(), deadline)?;
            let cursor = last.map(|last| cursor::seal(&last, &walk)).transpose()?;
            Ok(Duplicates { groups, generation: snapshot.generation(), scanned, cursor })
        })
    }

    /// Gives the groups, how many entities were examined, and the last of them if more follow.
    fn walk(
        &self,
        snapshot: &Snapshot,
        options: &FindDuplicates,
        mut last: Option<Text>,
        deadline: Instant,
    ) -> Result<(Vec<DuplicateGroup>, usize, Option<Text>)> {
        let (kind, catalogue) = (RecordKind::Entity, snapshot.catalogue());
        let question =
            Select { type_: options.type_.clone(), ..Select::default() }.bind(snapshot, &catalogue, kind)?;
        let (mut mask, cut) = (question.scan().mask()?, Cut { count: NEAREST, floor: options.threshold });
        let (mut groups, mut matched, mut scanned) = (Vec::new(), HashSet::new(), 0);
        loop {
            let places =
                self.places_after(question.clone(), last.as_deref(), STEP.min(options.scan + 1 - scanned))?;
            let rows = snapshot.fetch(kind, &places, Some(&[system::ID.into()]))?;
            for (at, candidate) in places.iter().enumerate() {
                runtime::check()?;
                if scanned == options.scan
                    || groups.len() == options.limit
                    || (scanned > 0 && Instant::now() >= deadline)
                {
                    return Ok((groups, scanned, last));
                }
                let id = &*last.insert(Text::clone(&rows.version(at)?.id));
                scanned += 1;
                let Some((vector, place)) =
                    (!matched.contains(candidate)).then(|| anchor(snapshot, id)).transpose()?.flatten()
                else {
                    continue;
                };
                let hits = mask.without(place, |mask| snapshot.nearest(mask, &vector, cut, false))?;
                if !hits.is_empty() {
                    let members: Vec<_> = hits.iter().map(|hit| hit.place).chain([place]).collect();
                    let found = snapshot.fetch(kind, &members, None)?;
                    let record =
                        |at: usize| found.version(at).map(|version| Record::new(kind, version, None));
                    let duplicate = |(at, hit): (usize, &Hit)| Ok(record(at)?.with(Some(hit.score), None));
                    let duplicates = hits.iter().enumerate().map(duplicate).collect::<Result<_>>()?;
                    groups.push(DuplicateGroup { entity: record(hits.len())?, duplicates });
                    matched.extend(members);
                }
            }
            if places.len() < STEP {
                return Ok((groups, scanned, None));
            }
        }
    }
}
