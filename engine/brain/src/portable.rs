//! Views and pieces of scans that can be sent to other processes.

use std::collections::BTreeMap;

use brainlake_sql::{Error, ErrorKind, Generation, RecordKind, Result, Text};
use brainlake_store::{Part, Place, Settings};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Brain, Find, Options, Reader, Results, Select, Table, View};

/// Names a view, and holds nothing that gives access to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Address {
    url: String,
    options: BTreeMap<String, String>,
    brain: String,
    generation: Generation,
    past: bool,
}

pub(crate) fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

pub(crate) fn decode<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| {
        Error::argument(
            format!("the encoded text cannot be read: {cause}"),
            "encode it again, with this version of brainlake",
        )
    })
}

/// serde_json reads 128 levels, and a filter of 64 can have more, as each `anyOf` takes two. So the
/// deep members of such lists are written as JSON text, which a filter never has there.
pub(crate) mod filter {
    use brainlake_sql::{Map, Result, Value};
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    const LEVELS: usize = 32;

    fn members(filter: &mut Map, visit: &mut impl FnMut(&mut Value) -> Result<()>) -> Result<()> {
        let keys: Vec<_> = filter.iter().map(|(key, _)| key.clone()).collect();
        keys.iter().zip(filter.values_mut()).try_for_each(|(key, value)| match (&**key, value) {
            ("not", Value::Dict(inner)) => members(inner, visit),
            ("allOf" | "anyOf", Value::List(items)) => items.iter_mut().try_for_each(&mut *visit),
            _ => Ok(()),
        })
    }

    fn fold(filter: &mut Map, level: usize) -> Result<()> {
        members(filter, &mut |member| match member {
            Value::Dict(inner) if level == LEVELS => {
                *member = inner.to_tagged().into();
                Ok(())
            }
            Value::Dict(inner) => fold(inner, level + 1),
            _ => Ok(()),
        })
    }

    fn unfold(filter: &mut Map, level: usize) -> Result<()> {
        members(filter, &mut |member| match member {
            Value::Str(text) if level == LEVELS => Value::from_tagged(text).map(|inner| *member = inner),
            Value::Dict(inner) => unfold(inner, level + 1),
            _ => Ok(()),
        })
    }

    pub(crate) fn serialize<S: Serializer>(filter: &Option<Map>, out: S) -> Result<S::Ok, S::Error> {
        let mut filter = filter.clone();
        filter.iter_mut().try_for_each(|filter| fold(filter, 1)).map_err(serde::ser::Error::custom)?;
        filter.serialize(out)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Map>, D::Error> {
        let mut filter = Option::<Map>::deserialize(input)?;
        filter.iter_mut().try_for_each(|filter| unfold(filter, 1)).map_err(de::Error::custom)?;
        Ok(filter)
    }
}

impl Address {
    fn of(view: &View) -> Result<Self> {
        let (place, generation) = (view.store().place(), view.pin()?.unwrap_or_default());
        if view.is_what_if() {
            return Err(Error::argument(
                "no other process can open a what-if view",
                "send the view that it was made from, and its ops",
            ));
        }
        if matches!(place, Place::Memory | Place::Store(_)) {
            return Err(Error::argument(
                format!("no other process can open {place}"),
                "keep the brain in a folder or on S3",
            ));
        }
        Ok(Self {
            url: place.to_string(),
            options: place.options(false),
            brain: view.store().brain_id(),
            generation,
            past: view.is_past(),
        })
    }

    /// Opens the brain read-only, with the credentials of a handle on it that this process has open
    /// or else those of the environment.
    fn open(&self) -> Result<View> {
        let place = Reader::open_place(&self.url, &self.brain)
            .map_or_else(|| Place::parse(&self.url, &self.options), Ok)?;
        let brain = Brain::open_at(
            &place,
            Options { settings: Settings { read_only: true, ..Settings::default() }, ..Options::default() },
        )?;
        if brain.store().brain_id() != self.brain {
            let error = Error::new(
                ErrorKind::StoreNotFound,
                format!("{} now holds another brain", self.url),
                "take a new view of it",
            );
            return Err(error.with("url", &*self.url));
        }
        brain.view_again(self.generation, self.past)
    }
}

impl View {
    /// The view's URL and generation as text, without credentials.
    pub fn encode(&self) -> Result<String> {
        encode(&Address::of(self)?)
    }

    /// Opens the view that [`View::encode`] named.
    pub fn decode(text: &str) -> Result<Self> {
        decode::<Address>(text)?.open()
    }
}

enum Origin {
    Here(View),
    /// Not opened until it is read, which may be in yet another process.
    Elsewhere(Address),
}

#[derive(Serialize, Deserialize)]
struct Piece {
    select: Select,
    fields: Option<Vec<Text>>,
    part: Part,
}

/// A share of one `find`, pinned at a generation, that any process can read.
pub struct Partition {
    origin: Origin,
    piece: Piece,
}

impl Reader {
    /// Cuts an unordered `find` into at most `count` partitions, by default of a million rows or
    /// so. There is always at least one, and each matching entity is in exactly one.
    pub fn partitions(
        &self,
        select: &Select,
        fields: Option<&[Text]>,
        count: Option<usize>,
    ) -> Result<Vec<Partition>> {
        if count == Some(0) {
            return Err(Error::argument("count cannot be 0", "ask for one partition or more"));
        }
        self.read(|snapshot| {
            // A wrong filter is refused here, and not on each worker.
            select.bind(snapshot, &snapshot.catalogue(), RecordKind::Entity)?.projection(fields)?;
            let partition = |part| Partition {
                origin: Origin::Here(self.view(snapshot.generation())),
                piece: Piece { select: select.clone(), fields: fields.map(Vec::from), part },
            };
            Ok(snapshot.parts(count)?.into_iter().map(partition).collect())
        })
    }
}

impl Partition {
    /// The generation that it reads.
    pub fn generation(&self) -> Generation {
        match &self.origin {
            Origin::Here(view) => view.generation(),
            Origin::Elsewhere(address) => address.generation,
        }
    }

    /// Reads its rows. All the partitions of one call have the same columns.
    pub fn to_table(&self) -> Result<Table> {
        self.find()?.to_table()
    }

    /// Reads its records.
    pub fn find(&self) -> Result<Results> {
        let find =
            Find { select: self.piece.select.clone(), fields: self.piece.fields.clone(), ..Find::default() };
        let read = |view: &View| view.find_part(&find, &self.piece.part);
        match &self.origin {
            Origin::Here(view) => read(view),
            Origin::Elsewhere(address) => read(&address.open()?),
        }
    }

    /// The partition as text, without credentials.
    pub fn encode(&self) -> Result<String> {
        match &self.origin {
            Origin::Here(view) => encode(&(Address::of(view)?, &self.piece)),
            Origin::Elsewhere(address) => encode(&(address, &self.piece)),
        }
    }

    /// Reads what [`Partition::encode`] wrote.
    pub fn decode(text: &str) -> Result<Self> {
        decode(text).map(|(address, piece)| Self { origin: Origin::Elsewhere(address), piece })
    }
}
