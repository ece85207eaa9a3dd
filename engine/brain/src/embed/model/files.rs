//! What a model's files say, in the layout of sentence-transformers.

use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use brainlake_encoder::{Config, Pooling};
use brainlake_sql::{Error, Result};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value as Json;

use super::{
    hub::{Repository, is_plain},
    unavailable,
};

enum Source<'a> {
    Folder(PathBuf),
    Hub(Repository<'a>),
}

/// Each file that a model was made from, with its size and time.
pub(super) type Identity = Vec<(PathBuf, Option<(u64, SystemTime)>)>;

pub(super) struct Files<'a> {
    name: &'a str,
    source: Source<'a>,
    pub(super) found: Identity,
}

#[derive(Deserialize)]
struct Module {
    path: String,
    #[serde(rename = "type")]
    class: String,
}

/// `sentence_bert_config.json`.
#[derive(Default, Deserialize)]
pub(super) struct Preparation {
    pub(super) max_seq_length: Option<usize>,
    #[serde(default)]
    pub(super) do_lower_case: bool,
}

impl<'a> Files<'a> {
    pub(super) fn open(name: &'a str) -> Result<Self> {
        let folder = super::expanded(name);
        let source = if folder.is_dir() {
            Source::Folder(folder)
        } else if name.split('/').count() <= 2 && name.split('/').all(is_plain) {
            Source::Hub(Repository::open(name)?)
        } else {
            let help = format!("give a model's folder, or a hub name such as {:?}", super::DEFAULT_MODEL);
            return Err(unavailable(name, "there is no such folder", help));
        };
        Ok(Self { name, source, found: Vec::new() })
    }

    pub(super) fn damaged(&self, path: &Path, cause: impl Display) -> Error {
        let help = match self.source {
            Source::Folder(_) => "replace that file",
            Source::Hub(_) => "delete that file, and it will be fetched again",
        };
        unavailable(self.name, format!("{} is unreadable: {cause}", path.display()), help)
    }

    pub(super) fn unsupported(&self, cause: impl Display) -> Error {
        unavailable(
            self.name,
            cause,
            "choose another model, or pass a callable that runs this one as the embedder",
        )
    }

    fn find(&mut self, file: &str) -> Result<Option<PathBuf>> {
        let path = match &self.source {
            Source::Folder(folder) => Some(folder.join(file)).filter(|path| path.exists()),
            Source::Hub(repository) => repository.file(file)?,
        };
        let stamp = |path: &Path| fs::metadata(path).and_then(|file| Ok((file.len(), file.modified()?))).ok();
        self.found.extend(path.iter().map(|path| (path.clone(), stamp(path))));
        Ok(path)
    }

    pub(super) fn require(&mut self, file: &str) -> Result<PathBuf> {
        self.find(file)?.ok_or_else(|| self.unsupported(format!("it has no {file}")))
    }

    pub(super) fn read(&self, path: &Path) -> Result<Vec<u8>> {
        fs::read(path).map_err(|cause| self.damaged(path, cause))
    }

    fn parse<T: DeserializeOwned>(&self, path: &Path) -> Result<T> {
        serde_json::from_slice(&self.read(path)?).map_err(|cause| self.damaged(path, cause))
    }

    pub(super) fn config(&mut self) -> Result<Config> {
        let path = self.require("config.json")?;
        let settings: Json = self.parse(&path)?;
        Config::check_type(settings["model_type"].as_str().unwrap_or_default())
            .map_err(|cause| self.unsupported(cause))?;
        let config: Config = self.parse(&path)?;
        config.check().map(|()| config).map_err(|cause| self.unsupported(cause))
    }

    pub(super) fn preparation(&mut self) -> Result<Preparation> {
        self.find("sentence_bert_config.json")?
            .map_or_else(|| Ok(Preparation::default()), |path| self.parse(&path))
    }

    /// A bare transformer, which names no pooling, takes the mean.
    pub(super) fn pooling(&mut self) -> Result<Pooling> {
        let Some(path) = self.find("modules.json")? else { return Ok(Pooling::Mean) };
        let modules: Vec<Module> = self.parse(&path)?;
        let classes: Vec<&str> =
            modules.iter().filter_map(|module| module.class.rsplit('.').next()).collect();
        let known =
            matches!(classes[..], ["Transformer", "Pooling"] | ["Transformer", "Pooling", "Normalize"]);
        if !known || !modules[0].path.is_empty() || !is_plain(&modules[1].path) {
            let cause =
                format!("its modules are {classes:?}, not a transformer in its top folder and then pooling");
            return Err(self.unsupported(cause));
        }
        let path = self.require(&format!("{}/config.json", modules[1].path))?;
        let config: serde_json::Map<String, Json> = self.parse(&path)?;
        let modes =
            config.iter().filter_map(|(key, value)| match (key.strip_prefix("pooling_mode")?, value) {
                ("", Json::String(mode)) => Some(&**mode),
                (mode, Json::Bool(true)) => mode.strip_prefix('_'),
                _ => None,
            });
        match modes.collect::<Vec<_>>()[..] {
            ["cls" | "cls_token"] => Ok(Pooling::First),
            ["lasttoken"] => Ok(Pooling::Last),
            ["max" | "max_tokens"] => Ok(Pooling::Max),
            ["mean" | "mean_tokens" | "mean_sqrt_len_tokens"] => Ok(Pooling::Mean),
            ref modes => Err(self
                .unsupported(format!("it pools by {modes:?}, not by one of mean, max, cls and lasttoken"))),
        }
    }
}
