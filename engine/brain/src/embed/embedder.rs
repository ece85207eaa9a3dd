//! Which model a handle embeds with. None is loaded until there is text to embed.

use std::{path::Path, sync::Arc};

use brainlake_sql::{Error, ErrorKind, Result, Value, limits};
use brainlake_store::{
    ModelRecord, Place, Space, Vector,
    runtime::{Task, Unit, check},
    text_of,
};
use parking_lot::Mutex;

use super::{DEFAULT_MODEL, Model};
use crate::{Origin, Reader};

/// Gives a vector for each text, in order.
pub type EmbedFunction = Arc<dyn Fn(&[&str]) -> Result<Vec<Vector>> + Send + Sync>;

/// What turns a brain's text into vectors. A brain records the first that it uses, and refuses another.
#[derive(Clone, Default)]
pub enum Embedder {
    /// The model that the brain has recorded, or [`DEFAULT_MODEL`] if it has no vectors yet. A
    /// brain that began with its caller's vectors has none.
    #[default]
    Default,
    /// A model on the Hugging Face hub, or in a folder.
    Model(String),
    /// The caller's own.
    Function(EmbedFunction),
    /// Text is found by its words alone.
    None,
}

/// A model's vector for this text is its fingerprint.
const PROBE: &str = "A brain remembers every version of everything.";
const FINGERPRINT: usize = 8;

/// The most texts that an embedder is given at once.
const BATCH: usize = 512;

/// An embedder that is ready to run.
#[derive(Clone)]
pub(crate) struct Runner {
    function: EmbedFunction,
    pub record: ModelRecord,
}

pub(crate) struct Embedding {
    pub(super) chosen: Embedder,
    loaded: Mutex<Option<Runner>>,
}

impl Runner {
    fn of_model(name: &str) -> Result<Self> {
        let model = Model::open(name)?;
        let fingerprint = model.embed(&[PROBE])?.into_iter().take(FINGERPRINT).collect();
        let function =
            move |texts: &[&str]| model.embed(texts)?.chunks(model.dimension()).map(Vector::new).collect();
        Ok(Self {
            function: Arc::new(function),
            record: ModelRecord { name: Some(name.into()), fingerprint },
        })
    }

    /// A vector for each text, all fit to join a space.
    pub(crate) fn embed(&self, texts: &[&str], space: Option<&Space>) -> Result<Vec<Vector>> {
        texts.iter().try_for_each(|text| limits::RECORD.check(text.len()))?;
        let (task, mut vectors) =
            (Task::begin("Embedding", Unit::Rows, Some(texts.len() as u64)), Vec::new());
        for texts in texts.chunks(BATCH) {
            let made = check().and_then(|()| (self.function)(texts))?;
            if made.len() != texts.len() {
                let message = format!("the embedder gave {} vectors for {} texts", made.len(), texts.len());
                return Err(Error::argument(message, "make it give one vector for each text, in order"));
            }
            task.advance(made.len() as u64);
            vectors.extend(made);
        }
        let Some(dimension) =
            space.map(|space| space.dimension).or(vectors.first().map(|first| first.values().len()))
        else {
            return Ok(vectors);
        };
        let space = Space { dimension, model: None };
        let checked = vectors.iter().try_for_each(|vector| space.check_dimension(vector.values().len()));
        checked.map(|()| vectors).map_err(|error| error.within("the embedder"))
    }
}

impl Embedding {
    /// Refuses a model other than the one that a brain has recorded.
    pub(crate) fn new(mut chosen: Embedder, space: Option<&Space>) -> Result<Self> {
        // A folder is recorded in full, so that the brain can be opened from anywhere.
        if let Embedder::Model(name) = &mut chosen
            && let Ok(Place::Folder(folder)) = Place::parse(name, &Default::default())
            && folder.is_dir()
        {
            *name = folder.to_string_lossy().into();
        }
        let embedding = Self { chosen, loaded: Mutex::default() };
        space.map_or(Ok(()), |space| embedding.check(space)).map(|()| embedding)
    }

    /// Refuses a space whose model is not the one that was chosen.
    pub(crate) fn check(&self, space: &Space) -> Result<()> {
        match (&self.chosen, &space.model) {
            (Embedder::Model(name), Some(recorded)) if recorded.name.as_ref() == Some(name) => Ok(()),
            (Embedder::Model(_) | Embedder::Function(_), Some(_)) => self.runner(Some(space)).map(drop),
            _ => Ok(()),
        }
    }

    /// Whether text gets vectors. A write may bring the first of its `own`.
    pub(crate) fn applies(&self, space: Option<&Space>, own: bool) -> bool {
        match self.chosen {
            Embedder::Default => space.map_or(!own, |space| space.model.is_some()),
            Embedder::None => false,
            _ => true,
        }
    }

    /// What would embed text, and who chose it.
    pub(crate) fn origin<'a>(&'a self, space: Option<&'a Space>) -> (Origin, &'a str) {
        let recorded = space.map(|space| space.model.as_ref().and_then(|model| model.name.as_deref()));
        match (&self.chosen, recorded) {
            (Embedder::Function(_), _) => (Origin::Caller, "function"),
            (Embedder::Model(name), _) => (Origin::Caller, name),
            (Embedder::Default, None) => (Origin::Default, DEFAULT_MODEL),
            (Embedder::Default, Some(Some(name))) => (Origin::Default, name),
            (Embedder::None | Embedder::Default, _) => (Origin::None, ""),
        }
    }

    pub(crate) fn runner(&self, space: Option<&Space>) -> Result<Runner> {
        let recorded = space.and_then(|space| space.model.as_ref());
        let runner = match (&self.chosen, recorded.map(|recorded| (recorded, recorded.name.as_deref()))) {
            _ if !self.applies(space, false) => {
                let why = match self.chosen {
                    Embedder::None => "the brain was opened with no embedder",
                    _ => "the brain began with vectors of your own, so it has no model to embed text with",
                };
                return Err(Error::argument(
                    why,
                    "open it with an embedder, give a vector, or search with mode=\"text\"",
                ));
            }
            (Embedder::Function(function), _) => Runner {
                function: Arc::clone(function),
                record: ModelRecord { name: None, fingerprint: Vec::new() },
            },
            (Embedder::Model(name), Some((recorded, other)))
                if !other.is_some_and(|other| may_be_one(name, other)) =>
            {
                return Err(recorded.refuse(Some(name)));
            }
            (Embedder::Model(name), _) => self.load(name)?,
            (_, Some((_, Some(name)))) => self.load(name)?,
            (_, Some((_, None))) => {
                let help =
                    "open it with that function as its embedder, give a vector, or search with mode=\"text\"";
                return Err(Error::new(
                    ErrorKind::ModelUnavailable,
                    "this brain's text is embedded by a function",
                    help,
                ));
            }
            (_, None) => self.load(DEFAULT_MODEL)?,
        };
        recorded.map_or(Ok(()), |recorded| recorded.check(&runner.record)).map(|()| runner)
    }

    /// No lock is waited for, as a fork may inherit it held.
    fn load(&self, name: &str) -> Result<Runner> {
        let loaded = self.loaded.try_lock().and_then(|loaded| loaded.clone());
        if let Some(runner) = loaded.filter(|runner| runner.record.name.as_deref() == Some(name)) {
            return Ok(runner);
        }
        let runner = Runner::of_model(name)?;
        self.loaded.try_lock().into_iter().for_each(|mut loaded| *loaded = Some(runner.clone()));
        Ok(runner)
    }
}

/// Whether two names could mean one model. If not, neither is fetched just to be refused.
fn may_be_one(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(Path::new);
    a.is_absolute() || b.is_absolute() || a.file_name() == b.file_name()
}

impl Reader {
    /// The space of the brain's vectors. Once it has a model it never changes, so no request is made.
    pub(crate) fn space(&self) -> Result<Option<Arc<Space>>> {
        match self.store().known_space().filter(|space| space.model.is_some()) {
            None => self.read_declared(|snapshot| Ok(snapshot.space().cloned())),
            settled => Ok(settled),
        }
    }

    /// The vector that adding this `data` would store.
    pub fn embed(&self, data: &Value) -> Result<Vector> {
        Ok(self.embed_batch(std::slice::from_ref(data))?.remove(0))
    }

    /// The same for many, in order.
    pub fn embed_batch(&self, data: &[Value]) -> Result<Vec<Vector>> {
        self.pin().and_then(|_| self.store().check_open())?;
        if let Some(at) = data.iter().position(Value::is_null) {
            return Err(Error::argument(
                format!("item {at} is null, which has no text to embed"),
                "give a string",
            ));
        }
        if data.is_empty() {
            return Ok(Vec::new());
        }
        let (space, texts) = (self.space()?, data.iter().map(text_of).collect::<Vec<_>>());
        self.embedding()
            .runner(space.as_deref())?
            .embed(&texts.iter().map(AsRef::as_ref).collect::<Vec<_>>(), space.as_deref())
    }
}
