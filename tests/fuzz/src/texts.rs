//! What callers write: filters, cursors, tokens, instants, JSON and SQL.

use std::sync::LazyLock;

use arbitrary::Unstructured;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use brainlake::{
    Brain, Find, FindDuplicates, Map, Moments, Point, Select, Sql, Step, Timeline, Value, instants,
    parse_json,
};
use brainlake_profiles::channels::{Channels, NewChannel};

use crate::{
    edits::{edit, sentence},
    fill, options, sound,
};

static BRAIN: LazyLock<Brain> = LazyLock::new(|| {
    let brain = Brain::open("memory://", options()).unwrap();
    fill(&brain).unwrap();
    let channel = NewChannel { handle: "c".into(), author: "a".into(), ..NewChannel::default() };
    Channels::new(&brain).create_channel(&channel).unwrap();
    brain
});

const KEYS: &str = "m n s m.k m. system.id system.type system.createdAt system.weight system.x eq ne in gt gte lt \
    lte between contains hasAll exists missing noneOf excludes allOf anyOf not startsWith";

fn value(noise: &mut Unstructured<'_>, depth: usize) -> arbitrary::Result<Value> {
    let length = |noise: &mut Unstructured<'_>| noise.int_in_range(0..=3);
    Ok(match noise.int_in_range(0..=if depth < 70 { 12 } else { 7 })? {
        0 => Value::Null,
        1 => Value::Bool(noise.arbitrary()?),
        2 => Value::Int(noise.arbitrary()?),
        3 => Value::Float(noise.arbitrary()?),
        4 => (*noise.choose(&["", "a", "open", "e1", "thing", "2025-06-15", "2025-06-15T15:06:40Z"])?).into(),
        5 => Value::DateTime(noise.arbitrary()?),
        6 => Value::Date(noise.arbitrary()?),
        7 => Value::Int(noise.int_in_range(-1..=9)?),
        8 | 9 => Value::List((0..length(noise)?).map(|_| value(noise, depth + 1)).collect::<Result<_, _>>()?),
        _ => dict(noise, depth + 1)?.into(),
    })
}

fn dict(noise: &mut Unstructured<'_>, depth: usize) -> arbitrary::Result<Map> {
    let keys: Vec<_> = KEYS.split(' ').collect();
    (0..noise.int_in_range(1..=2)?).map(|_| Ok((*noise.choose(&keys)?, value(noise, depth)?))).collect()
}

/// Every row is in a filter or in its negation, and never in both.
pub fn filter(input: &[u8]) {
    let Ok(filter) = dict(&mut Unstructured::new(input), 0) else { return };
    let count = |where_| sound(BRAIN.count(&Select { where_, ..Select::default() }));
    let (within, without) =
        (count(Some(filter.clone())), count(Some(Map::from_iter([("not", filter.clone())]))));
    if let Some((within, without)) = within.zip(without) {
        assert_eq!(Some(within + without), count(None), "{filter:?}");
    }
}

/// A real text in base64 with its bytes edited, or the input as it is.
fn forged(real: &str, input: &[u8]) -> String {
    let (mut bytes, noise) = (BASE64_URL_SAFE_NO_PAD.decode(real).unwrap(), &mut Unstructured::new(input));
    if input.first().is_some_and(|first| first % 8 == 0) {
        return String::from_utf8_lossy(&input[1..]).into();
    }
    while !noise.is_empty() && edit(&mut bytes, noise).is_ok() {}
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

/// A cursor that is accepted gives the page that the real one does.
pub fn cursor(input: &[u8]) {
    let page =
        |cursor| BRAIN.find(&Find { limit: Some(2), order_by: Some("m".into()), cursor, ..Find::default() });
    let real = page(None).unwrap().cursor().unwrap().to_owned();
    let forged = forged(&real, input);
    sound(
        BRAIN.find_duplicates(&FindDuplicates { cursor: Some(forged.clone()), ..FindDuplicates::default() }),
    );
    if let Some(found) = sound(page(Some(forged))) {
        assert_eq!(found.get(0).unwrap(), page(Some(real)).unwrap().get(0).unwrap());
    }
}

pub fn token(input: &[u8]) {
    let channels = Channels::new(&BRAIN);
    let real = channels.changes(None).unwrap().token;
    sound(channels.changes(Some(&format!("cyn1.{}", forged(&real["cyn1.".len()..], input)))));
    sound(channels.changes(Some(&String::from_utf8_lossy(input))));
}

const TIME: &str = "2025-06-15|0000-01-01|0001-01-01|9999-12-31|2024-02-29|2025-03-09|T| |00:00|02:30|23:59|:60|:59|\
    .999999999|.5|Z|+|-|23:59|0530|99|1|0|9223372036854775807|ms|s|m|h|d|w|mo|q|y";

/// An instant reads back from its own spelling.
pub fn instant(input: &[u8]) {
    let text = Value::from(sentence(TIME, "", input));
    let mut timeline = Timeline { timezone: instants::zone("America/New_York").ok(), ..Timeline::default() };
    if let Some(stamp) = sound(Point::instant(&text)) {
        if instants::RANGE.contains(&(stamp * 1000)) {
            assert_eq!(Point::instant(&instants::iso(stamp * 1000).into()).ok(), Some(stamp), "{text:?}");
        }
        sound(BRAIN.as_of(Point::Instant(stamp), true));
        sound(BRAIN.generation_at(stamp));
        timeline.start = sound(timeline.bound(&text));
    } else if let Some(step) = sound(Step::parse("every", &text)) {
        timeline.moments = Moments::Every(step);
    } else {
        return;
    }
    sound(BRAIN.timeline(&timeline));
}

const JSON: &str = r#"{|}|[|]|:|,|"|"a"|"$date"|"$$"|"\u0024infinity"|\|\ud800|1|0|-|.|e|E|999|9007199254740993|null|true|NaN|Infinity| |{"a":"#;

/// Where serde reads the text too, both find the same in it.
pub fn json(input: &[u8]) {
    let text = sentence(JSON, "", input);
    let theirs = serde_json::from_str::<serde_json::Value>(&text);
    if let (Some(ours), Ok(theirs)) = (sound(parse_json(&text)), theirs) {
        assert_eq!(serde_json::from_str::<serde_json::Value>(&ours.to_json()).unwrap(), theirs, "{text}");
    }
}

const SQL: &str = "select|select * from|select count(*) from|from|where|thing|entities|relations|entity_versions|commits|\
    touches|types.thing|history(|diff(|search(|(|)|,|.|*|;|version as of|for system_time as of|timestamp as of|at(|\
    as of|as|t|a|join|left join|on|using|with|recursive|union all|explain|analyze|group by|order by|having|limit|\
    offset|distinct|exists|in|not|and|or|is null|between|like|case when|then|end|cast(|::|int|=|<|+|-|/|%|0|1|3|\
    -1|1.5|9223372036854775807|null|true|'t'|'e1'|'2025-06-15'|'|\"|$1|$a|--|/*|*/|\n|m|n|s|m.k|\"m.k\"|system.id|\
    system.validFrom|system|t.n|a.system.id|count(|sum(|min(|over (|[|]|é|interval|now()|values|lateral|unnest(";

pub fn sql(input: &[u8]) {
    let start = ["", "select * from ", "select n from thing ", "select n from thing where ", "select "];
    let Some((first, rest)) = input.split_first() else { return };
    let text = format!("{}{}", start[usize::from(*first) % start.len()], sentence(SQL, " ", rest));
    // A recursive query may never end, so only the start of an answer is read.
    let batches = sound(BRAIN.sql_batches(&text, &Sql::default())).filter(|_| !text.contains("recursive"));
    for batch in batches.into_iter().flatten().take(4) {
        sound(batch);
    }
}
