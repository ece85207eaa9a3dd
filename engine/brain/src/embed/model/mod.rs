//! An embedding model that runs in this process, from a folder or from the Hugging Face hub.

mod files;
mod hub;
mod request;

use std::{borrow::Cow, cell::OnceCell, fmt::Display, ops::Range, path::PathBuf, sync::Arc};

use brainlake_encoder::{Encoder, Pooling};
use brainlake_sql::{Error, ErrorKind, Result};
use brainlake_store::runtime;
use parking_lot::Mutex;
use tokenizers::{EncodeOptions, Tokenizer, TruncationParams};

use self::files::{Files, Identity};

/// The model that a brain embeds with unless it is given another.
pub const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// About this many tokens go through the encoder together, which keeps them in the processor's cache.
const BATCH_TOKENS: usize = 240;

/// The texts whose tokens are held at once.
const CHUNK_TEXTS: usize = 4096;

fn unavailable(name: &str, cause: impl Display, help: impl Into<String>) -> Error {
    let message = format!("the embedding model {name:?} is unavailable: {cause}");
    Error::new(ErrorKind::ModelUnavailable, message, help).with("model", name)
}

/// A path, with `~` for the home folder.
fn expanded(path: impl Into<PathBuf>) -> PathBuf {
    let path = path.into();
    path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or(path)
}

/// A sentence-embedding model. Any number of threads may share one.
pub struct Model {
    name: String,
    tokenizer: Tokenizer,
    options: EncodeOptions,
    lower_case: bool,
    encoder: Encoder,
    pooling: Pooling,
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Model({:?})", self.name)
    }
}

impl Model {
    /// Opens the model in a folder or, if there is no such folder, the one of that name on the hub.
    /// A model that the hub's cache holds needs no network.
    pub fn open(name_or_folder: &str) -> Result<Arc<Self>> {
        /// Kept so that the brains of a process share their model, and reopening one is quick.
        static LATEST: Mutex<Option<(Identity, Arc<Model>)>> = Mutex::new(None);

        // The small files come first, so that a model which cannot run is refused before it is fetched.
        let mut files = Files::open(name_or_folder)?;
        let (config, pooling, preparation) = (files.config()?, files.pooling()?, files.preparation()?);
        let (vocabulary, weights) = (files.require("tokenizer.json")?, files.require("model.safetensors")?);
        // A fork may inherit the lock as held, so nothing waits for it.
        if let Some((identity, model)) = LATEST.try_lock().as_deref().and_then(Option::as_ref)
            && *identity == files.found
        {
            return Ok(Arc::clone(model));
        }

        let tokenizer = tokenizers::from_bytes(files.read(&vocabulary)?)
            .map_err(|cause| files.damaged(&vocabulary, cause))?;
        let encoder =
            Encoder::new(&config, &files.read(&weights)?).map_err(|cause| files.damaged(&weights, cause))?;
        let window = preparation.max_seq_length.unwrap_or(usize::MAX).min(encoder.window());
        // Two of the tokens mark a text's start and end.
        if window <= 2 {
            return Err(files.unsupported(format!("its window has {window} tokens")));
        }
        let model = Arc::new(Self {
            name: name_or_folder.into(),
            tokenizer,
            options: EncodeOptions::default()
                .without_padding()
                .with_truncation(TruncationParams::new(window)),
            lower_case: preparation.do_lower_case,
            encoder,
            pooling,
        });
        if let Some(mut latest) = LATEST.try_lock() {
            *latest = Some((files.found, Arc::clone(&model)));
        }
        Ok(model)
    }

    /// The length of its vectors.
    pub fn dimension(&self) -> usize {
        self.encoder.width()
    }

    /// A vector of length 1 for each text, end to end. Text beyond the model's window is left out.
    /// A text's vector is the same whatever it is embedded with.
    pub fn embed(&self, texts: &[&str]) -> Result<Vec<f32>> {
        let mut vectors = Vec::with_capacity(texts.len() * self.dimension());
        for texts in texts.chunks(CHUNK_TEXTS) {
            let tokens = runtime::map(texts.len(), |at| self.tokens(texts[at]))?;
            let tokens: Vec<&[u32]> = tokens.iter().map(Vec::as_slice).collect();
            let batches = batches(&tokens);
            for batch in runtime::map(batches.len(), |at| self.encode(&tokens[batches[at].clone()]))? {
                vectors.extend(batch);
            }
        }
        if vectors.iter().any(|value| !value.is_finite()) {
            return Err(self.broken("its weights give values that are not numbers"));
        }
        Ok(vectors)
    }

    /// Batches share the cores, and one that is alone is shared among them here.
    fn encode(&self, texts: &[&[u32]]) -> Result<Vec<f32>> {
        let stopped = OnceCell::new();
        let spread = |count, job: &(dyn Fn(usize) + Sync)| {
            let each = |(): &mut (), at| {
                job(at);
                Ok(())
            };
            if stopped.get().is_none()
                && let Err(error) = runtime::fold(count, || (), each)
            {
                stopped.get_or_init(|| error);
            }
        };
        let vectors = self.encoder.encode(texts, self.pooling, &spread);
        stopped.into_inner().map_or(Ok(vectors), Err)
    }

    fn broken(&self, cause: impl Display) -> Error {
        unavailable(&self.name, cause, "check that its files are whole and belong together")
    }

    fn tokens(&self, text: &str) -> Result<Vec<u32>> {
        let text = if self.lower_case { Cow::Owned(text.to_lowercase()) } else { Cow::Borrowed(text) };
        let mut tokens = Vec::new();
        let outcome = self.tokenizer.encode_into(text.trim(), &self.options, &mut tokens);
        outcome.map_err(|cause| self.broken(format!("its tokenizer failed ({cause})")))?;
        let ids: Vec<u32> = tokens.into_iter().map(u32::from).collect();
        if ids.len() > self.encoder.window() || ids.iter().any(|id| *id as usize >= self.encoder.vocabulary())
        {
            return Err(self.broken("its tokenizer gives tokens that it has no weights for"));
        }
        Ok(ids)
    }
}

/// Cuts texts into runs of about equal length in tokens. Nothing is padded, so they need no sorting.
fn batches(texts: &[&[u32]]) -> Vec<Range<usize>> {
    let (mut batches, mut start, mut tokens) = (Vec::new(), 0, 0);
    for (at, text) in texts.iter().enumerate() {
        tokens += text.len();
        if tokens >= BATCH_TOKENS || at + 1 == texts.len() {
            batches.push(start..at + 1);
            (start, tokens) = (at + 1, 0);
        }
    }
    batches
}
