//! What both formats share: the header, and the names of the engine's fields.

use brainlake_sql::{Error, ErrorKind, Generation, RecordKind, Result, Text, system};
use brainlake_store::Space;
use serde::{Deserialize, Serialize};

use super::Origin;

/// The `kind` of a header, and its key among a Parquet file's metadata.
pub(super) const MARK: &str = "brainlake-export";
const VERSION: u32 = 1;

/// The field that says whether a record is an entity, a relation or [`CONTENT`].
pub(super) const KIND: &str = "system.kind";

/// The kind of a record that holds a piece of a file, and whose id is the hash of the whole.
pub(super) const CONTENT: &str = "content";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    pub generation: Generation,
    pub entities: u64,
    pub relations: u64,
    /// What the entities were cut down to.
    pub fields: Option<Vec<Text>>,
    /// Whether every entity that has a vector comes with it.
    pub vectors: bool,
    /// The dimension and model of those.
    pub space: Option<Space>,
    /// Whether every file comes with its folders and its contents.
    pub content: bool,
}

#[derive(Serialize, Deserialize)]
struct Marked<T> {
    kind: String,
    version: u32,
    #[serde(flatten)]
    header: T,
}

#[derive(Deserialize)]
struct Anything {}

impl Header {
    pub(super) fn encode(&self) -> Result<String> {
        serde_json::to_string(&Marked { kind: MARK.into(), version: VERSION, header: self })
            .map_err(Error::internal)
    }

    pub(super) fn decode(text: &[u8], origin: &Origin) -> Result<Self> {
        let marked =
            serde_json::from_slice::<Marked<Anything>>(text).ok().filter(|marked| marked.kind == MARK);
        let Some(Marked { version, .. }) = marked else {
            let help = "give a whole file that export wrote; load reads any other";
            return Err(origin.refuse("is not a brainlake export: it lacks the header", help));
        };
        if version > VERSION {
            let message =
                format!("{} is an export of version {version}, and this reads {VERSION}", origin.name);
            let error = Error::new(ErrorKind::FormatTooNew, message, "upgrade brainlake");
            return Err(error.with("file", &*origin.name).with("format", i64::from(version)));
        }
        serde_json::from_slice(text).map_err(|cause| {
            origin.refuse(format_args!("has a malformed header: {cause}"), "export it again")
        })
    }

    pub(super) fn check_counts(&self, counts: [u64; 2], origin: &Origin) -> Result<()> {
        let Self { entities, relations, .. } = *self;
        if counts == [entities, relations] {
            return Ok(());
        }
        let fault = format!(
            "was cut short or edited: it has {} entities and {} relations, and its header says {entities} and {relations}",
            counts[0], counts[1]
        );
        Err(origin.refuse(fault, "copy or export it again; after an edit, correct the header"))
    }
}

/// The values that one of the engine's fields takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// A string that is not empty.
    Name,
    Text,
    Number,
    Any,
}

/// One of the engine's fields that is part of a record's content.
pub(super) struct Engine {
    pub name: &'static str,
    /// Its key in JSON, as [`Record::to_dict`](crate::Record::to_dict) has it.
    pub key: &'static str,
    pub form: Form,
    /// The one kind of record that has it, unless both do.
    only: Option<RecordKind>,
}

const fn engine(name: &'static str, key: &'static str, form: Form, only: Option<RecordKind>) -> Engine {
    Engine { name, key, form, only }
}

pub(super) const ENGINE: &[Engine] = &[
    engine(system::TYPE, "type", Form::Name, Some(RecordKind::Entity)),
    engine(system::SOURCE, "from", Form::Name, Some(RecordKind::Relation)),
    engine(system::VERB, "type", Form::Name, Some(RecordKind::Relation)),
    engine(system::TARGET, "to", Form::Name, Some(RecordKind::Relation)),
    engine(system::SUBTYPE, "subtype", Form::Name, None),
    engine(system::VISIBILITY, "visibility", Form::Name, None),
    engine(system::RETENTION, "retention", Form::Name, Some(RecordKind::Entity)),
    engine(system::TEXT, "data", Form::Any, None),
    engine(system::CONFIDENCE, "confidence", Form::Number, None),
    engine(system::WEIGHT, "weight", Form::Number, None),
    engine(system::SERVICE, "service", Form::Text, None),
    engine(system::CREATED_BY, "createdBy", Form::Any, None),
    engine(system::EVIDENCE, "evidence", Form::Any, Some(RecordKind::Relation)),
];

impl Engine {
    pub(super) fn of(kind: RecordKind) -> impl Iterator<Item = &'static Self> {
        ENGINE.iter().filter(move |field| field.only.is_none_or(|only| only == kind))
    }
}

/// What is written for other readers, and which an import sets anew: the name, key and slot of each.
pub(super) const STAMPS: [(&str, &str, usize); 3] = {
    use brainlake_store::columns::slot;
    [
        (system::CREATED_AT, "createdAt", slot::CREATED_AT),
        (system::UPDATED_AT, "updatedAt", slot::UPDATED_AT),
        (system::REV, "_rev", slot::REV),
    ]
};
