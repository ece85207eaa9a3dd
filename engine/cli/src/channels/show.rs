//! Answers, as JSON and as text.

use brainlake::{Error, Map, Text, Value};
use brainlake_profiles::channels::{
    Address, Briefing, Channel, ChannelChange, ChannelTree, Code, Entry, Member, Participant, Plain,
    StateRecord, Unread,
};

use crate::output::escaped;

pub(super) struct Answer {
    pub value: Value,
    pub text: String,
}

/// What has a text form.
pub(super) trait Show: Plain {
    /// Users' text is as it was given, and is made safe afterwards.
    fn lines(&self) -> Vec<String>;
}

/// Lines in which no character can drive a terminal, or pass for the start of another line.
fn safe(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| escaped(&line).into_owned()).collect::<Vec<_>>().join("\n")
}

impl Answer {
    fn new(value: impl Into<Value>, lines: impl IntoIterator<Item = String>) -> Self {
        Self { value: value.into(), text: safe(lines) }
    }

    /// Adds a key to the JSON, and lines to the text.
    pub(super) fn with(
        mut self,
        key: &str,
        value: impl Into<Value>,
        lines: impl IntoIterator<Item = String>,
    ) -> Self {
        if let Value::Dict(map) = &mut self.value {
            map.insert(key, value);
        }
        self.text.extend(lines.into_iter().map(|line| format!("\n{}", safe([line]))));
        self
    }
}

pub(super) fn one(record: impl Show) -> Answer {
    Answer::new(record.to_value(), record.lines())
}

/// A list. An empty one says what it is a list of.
pub(super) fn listing(what: &str, items: Vec<impl Show>) -> Answer {
    let mut map = Map::from_iter([("count", Value::Int(items.len() as i64)), ("items", items.to_value())]);
    if items.is_empty() {
        map.insert("entity", what);
        return Answer::new(map, [format!("0 {what} found")]);
    }
    Answer::new(map, items.lines())
}

/// An error, and the exit code for it.
pub(super) fn refusal(error: &Error) -> (Answer, u8) {
    let (code, exit_code) = match (error.fact("code"), error.fact("exit_code")) {
        (Some(code), Some(Value::Int(exit_code))) => (code.clone(), *exit_code as u8),
        _ => (Code::Failure.name().into(), Code::Failure.exit_code()),
    };
    let mut about =
        if let Some(Value::Dict(details)) = error.fact("details") { details.clone() } else { Map::new() };
    let mut lines = vec![format!("error: {}", error.message()), format!("help: {}", error.help())];
    if let Some(Value::List(candidates)) = about.get("candidates") {
        lines.extend(candidates.iter().map(|candidate| format!("candidate: {}", candidate.to_json())));
    }
    about.insert("code", code);
    about.insert("message", error.message());
    about.insert("help", error.help());
    (Answer::new(Map::from_iter([("error", about)]), lines), exit_code)
}

fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}

/// A line for a list, unless that is empty.
fn listed(label: &str, items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    (!items.is_empty()).then(|| format!("{label}: {}", items.join(", ")))
}

impl<T: Show> Show for Vec<T> {
    fn lines(&self) -> Vec<String> {
        self.iter().flat_map(Show::lines).collect()
    }
}

impl Show for Participant {
    fn lines(&self) -> Vec<String> {
        vec![format!("{}  {}  {}  {}", self.id, self.kind.name(), self.status.name(), self.name)]
    }
}

impl Show for Address {
    fn lines(&self) -> Vec<String> {
        let address = listed("  address", self.channel.iter().map(|channel| &channel.handle));
        self.participant.lines().into_iter().chain(address).collect()
    }
}

impl Show for Channel {
    fn lines(&self) -> Vec<String> {
        let Self { handle, kind, type_, state, stats, title, .. } = self;
        vec![format!("{handle}  {}  {type_}  {state}  #{}  {title}", kind.name(), stats.last_seq)]
    }
}

impl Show for ChannelTree {
    fn lines(&self) -> Vec<String> {
        self.channel.lines().into_iter().chain(indented(self.children.lines())).collect()
    }
}

impl Show for Briefing {
    fn lines(&self) -> Vec<String> {
        let channel = &self.channel;
        let facts = [
            listed("id", [&channel.id]),
            listed("purpose", &channel.purpose),
            listed("owner", &channel.owner),
            listed("aliases", &channel.aliases),
            listed("keys", channel.subjects.iter().map(|it| format!("{} {}", it.store, it.native_id))),
            listed("members", channel.members.iter().map(|it| format!("{} ({})", it.participant, it.role))),
            listed("context", &channel.context),
            listed("conventions", &channel.conventions),
            listed("unread", channel.stats.unread),
            listed("views", self.views.iter().map(|view| &view.name)),
            listed("children", self.children.iter().map(|child| &child.handle)),
        ];
        let mut lines = channel.lines();
        lines.extend(facts.into_iter().flatten());
        for (label, section) in [("open:", self.states.lines()), ("pinned:", self.pinned.lines())] {
            lines.extend((!section.is_empty()).then(|| label.into()));
            lines.extend(indented(section));
        }
        lines
    }
}

impl Show for Entry {
    fn lines(&self) -> Vec<String> {
        let Self { channel, seq, author, type_, .. } = self;
        let time = self.created_at.to_value();
        let facts = [
            listed("reply to", self.parent_seq.map(|seq| format!("#{seq}"))),
            listed("tags", &self.tags),
            listed("refs", &self.refs),
        ];
        let head = format!("{channel}#{seq}  {}  {author}  {type_}", time.as_str().unwrap_or_default());
        let head = facts.into_iter().flatten().fold(head, |head, fact| head + "  " + &fact);
        let data = listed("data", self.data.as_ref().map(|data| data.to_value().to_json()));
        [head]
            .into_iter()
            .chain(indented(self.body.lines().map(String::from).chain(data).collect()))
            .collect()
    }
}

impl Show for Member {
    fn lines(&self) -> Vec<String> {
        vec![format!("{} ({}) has read to #{}", self.participant, self.role, self.cursor)]
    }
}

impl Show for Unread {
    fn lines(&self) -> Vec<String> {
        vec![format!("{}  {}", self.handle, self.count)]
    }
}

impl Show for ChannelChange {
    fn lines(&self) -> Vec<String> {
        vec![format!("{}  #{}", self.handle, self.last_seq)]
    }
}

impl Show for StateRecord {
    fn lines(&self) -> Vec<String> {
        let value = self.value.as_ref().map(|value| Text::from(value.to_json()));
        let facts =
            [listed("subject", &self.subject), listed("entry", &self.entry_id), listed("value", value)];
        let head = format!("{}  {}  {}  {}", self.channel_id, self.key, self.kind, self.status.name());
        vec![facts.into_iter().flatten().fold(head, |head, fact| head + "  " + &fact)]
    }
}
