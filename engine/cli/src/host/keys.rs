//! The keys of single brains. They are kept as hashes, in a brain that no request can name.

use std::sync::OnceLock;

use brainlake::{
    Brain, Content, Embedder, Error, ErrorKind, Find, Options, Record, Result, Table, Text, Value,
};

use super::{Root, root::check_name};
use crate::output::table;

const FOLDER: &str = ".keys";
const PREFIX: &str = "bl_";
const ID_DIGITS: usize = 12;
const MEMORY: usize = 32 << 20;

/// What a key allows.
#[derive(Clone)]
pub(crate) struct Grant {
    pub brain: Text,
    pub writes: bool,
}

impl Grant {
    pub(crate) fn scope(&self) -> &'static str {
        if self.writes { "write" } else { "read" }
    }
}

pub(crate) struct Keys {
    root: Root,
    reading: OnceLock<Brain>,
}

/// 256 random bits, in hex. With so many, a plain hash is as good as a slow one.
pub(crate) fn secret() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::getrandom(&mut bytes).map_err(Error::internal)?;
    Ok(blake3::Hash::from_bytes(bytes).to_string())
}

/// The id in a key, which is `bl_<id>_<secret>`.
pub(super) fn id_of(key: &str) -> Option<&str> {
    key.strip_prefix(PREFIX)?.split_once('_').map(|(id, _)| id).filter(|id| id.len() == ID_DIGITS)
}

fn text<'a>(record: &'a Record, field: &str) -> &'a str {
    record.field(field).and_then(Value::as_str).unwrap_or_default()
}

impl Keys {
    pub(crate) fn new(brains: &Root) -> Result<Self> {
        brains.check_folder()?;
        Ok(Self { root: brains.join(FOLDER)?, reading: OnceLock::new() })
    }

    fn open(&self, read_only: bool) -> Result<Brain> {
        let mut options = Options { embedder: Embedder::None, ..Options::default() };
        (options.settings.read_only, options.settings.memory_limit) = (read_only, Some(MEMORY));
        Brain::open_at(self.root.place(), options)
    }

    /// None until a key has been minted.
    fn stored(&self) -> Result<Option<&Brain>> {
        if let Some(brain) = self.reading.get() {
            return Ok(Some(brain));
        }
        match self.open(true) {
            Err(error) if error.kind() == ErrorKind::StoreNotFound => Ok(None),
            opened => opened.map(|brain| Some(self.reading.get_or_init(|| brain))),
        }
    }

    fn record(&self, id: &str) -> Result<Option<Record>> {
        self.stored()?.map_or(Ok(None), |keys| keys.get(id, None))
    }

    /// Gives the new key's id, and the key.
    pub(crate) fn mint(&self, grant: &Grant, label: Option<&str>) -> Result<(String, String)> {
        check_name("brain", &grant.brain)?;
        let id = secret()?[..ID_DIGITS].to_owned();
        let key = format!("{PREFIX}{id}_{}", secret()?);
        let content = Content::new("key")
            .with("brain", &*grant.brain)
            .with("scope", grant.scope())
            .with("label", label);
        let keys = self.open(false)?;
        keys.add(Some(&id), content.with("hash", blake3::hash(key.as_bytes()).to_string()))?;
        keys.close().map(|()| (id, key))
    }

    pub(crate) fn list(&self, brain: Option<&str>) -> Result<Table> {
        let find = Find { order_by: Some("system.createdAt".into()), ..Find::default() };
        let mut keys = self.stored()?.map_or(Ok(Vec::new()), |keys| keys.find(&find)?.iter().collect())?;
        keys.retain(|key| brain.is_none_or(|brain| text(key, "brain") == brain));
        let row = |key: &Record| {
            let fields = ["brain", "scope", "label"].map(|name| key.field(name).cloned().into());
            let minted = key.created_at().map(|stamp| Value::DateTime(stamp * 1000));
            [key.id().into()].into_iter().chain(fields).chain([minted.into()]).collect()
        };
        table(&["id", "brain", "scope", "label", "createdAt"], keys.iter().map(row))
    }

    pub(crate) fn revoke(&self, id: &str) -> Result<()> {
        let id = id_of(id).unwrap_or(id);
        if self.record(id)?.is_none() {
            let message = format!("there is no key {:?}", id.chars().take(ID_DIGITS).collect::<String>());
            return Err(Error::new(ErrorKind::EntityNotFound, message, "`brainlake key list` gives the ids"));
        }
        let keys = self.open(false)?;
        keys.remove(id).and_then(|()| keys.close())
    }

    /// Reads the newest state each time, so a key ends the moment it is revoked.
    pub(super) fn grant(&self, key: &str) -> Result<Option<Grant>> {
        let record = id_of(key).map_or(Ok(None), |id| self.record(id))?;
        // Hashes compare in constant time.
        let is_right =
            |record: &Record| text(record, "hash").parse().ok() == Some(blake3::hash(key.as_bytes()));
        let grant = |record: Record| Grant {
            brain: text(&record, "brain").into(),
            writes: text(&record, "scope") == "write",
        };
        Ok(record.filter(is_right).map(grant))
    }
}
