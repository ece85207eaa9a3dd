//! A model's files from the Hugging Face hub, kept in the cache that the hub's own clients use.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use brainlake_sql::{Error, Result};
use brainlake_store::runtime::{Task, Unit};
use tempfile::NamedTempFile;

use super::{
    request::{Reply, Request},
    unavailable,
};

/// How long the hub may say nothing, in seconds, unless `HF_HUB_DOWNLOAD_TIMEOUT` is set.
const PATIENCE: u32 = 30;

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn home() -> Option<PathBuf> {
    let caches =
        || variable("XDG_CACHE_HOME").map(super::expanded).or_else(|| Some(env::home_dir()?.join(".cache")));
    variable("HF_HOME").map(super::expanded).or_else(|| Some(caches()?.join("huggingface")))
}

/// Whether it is safe as one part of both a path and a URL.
pub(super) fn is_plain(part: &str) -> bool {
    let plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    !part.is_empty() && !part.starts_with('.') && part.chars().all(plain)
}

/// One model on the hub, at the commit that was newest when it was first fetched.
pub(super) struct Repository<'a> {
    name: &'a str,
    cache: PathBuf,
    commit: String,
}

impl<'a> Repository<'a> {
    pub(super) fn open(name: &'a str) -> Result<Self> {
        let cache = variable("HF_HUB_CACHE").map(super::expanded).or_else(|| Some(home()?.join("hub")));
        let cache =
            cache.ok_or_else(|| unavailable(name, "there is no home folder to keep it in", "set HF_HOME"))?;
        let cache = cache.join(format!("models--{}", name.replace('/', "--")));
        let main = cache.join("refs/main");
        let commit = fs::read_to_string(&main).unwrap_or_default().trim().to_owned();
        let mut repository = Self { name, cache, commit };
        if !is_plain(&repository.commit) {
            repository.commit = repository.newest_commit()?;
            repository.keep(&main, |file| repository.write(file, repository.commit.as_bytes()))?;
        }
        Ok(repository)
    }

    /// Where a file is, if the model has it. The hub is asked only what the cache does not say.
    pub(super) fn file(&self, file: &str) -> Result<Option<PathBuf>> {
        let [path, absent] =
            ["snapshots", ".no_exist"].map(|folder| self.cache.join(folder).join(&self.commit).join(file));
        if !path.exists() && !absent.exists() {
            match self.ask(&format!("/{}/resolve/{}/{file}", self.name, self.commit), true)? {
                Some(reply) => self.keep(&path, |into| self.download(&reply, into))?,
                None => self.keep(&absent, |_| Ok(()))?,
            }
        }
        Ok(path.exists().then_some(path))
    }

    fn newest_commit(&self) -> Result<String> {
        let mut path = format!("/{}/resolve/main/config.json", self.name);
        // A model that was renamed redirects to its new name.
        for _ in 0..5 {
            let reply = self.ask(&path, false)?.ok_or_else(|| self.unknown())?;
            match (reply.header("x-repo-commit"), reply.header("location")) {
                (Some(commit), _) if is_plain(commit) => return Ok(commit.into()),
                (_, Some(moved)) if moved.starts_with('/') => path = moved.into(),
                _ => break,
            }
        }
        Err(unavailable(self.name, "the answer is not that of a model hub", "check HF_ENDPOINT"))
    }

    fn unknown(&self) -> Error {
        let help = "check the name, and set HF_TOKEN if the model is private or gated";
        unavailable(self.name, "it is no folder, and the hub does not offer it", help)
    }

    fn unreachable(&self, cause: impl std::fmt::Display) -> Error {
        let help = "try again, or pass a folder that holds the model as the embedder";
        unavailable(self.name, format!("fetching it from the hub failed ({cause})"), help).transient()
    }

    /// The hub's answer, or none if it has no such file. Without `body`, redirects are answers too.
    fn ask(&self, path: &str, body: bool) -> Result<Option<Reply>> {
        if variable("HF_HUB_OFFLINE")
            .is_some_and(|value| ["1", "on", "true", "yes"].contains(&&*value.to_lowercase()))
        {
            let cause = format!("it is not all in {}, and HF_HUB_OFFLINE is set", self.cache.display());
            return Err(unavailable(
                self.name,
                cause,
                "unset that, or pass a folder that holds the model as the embedder",
            ));
        }
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let request = Request {
            url: format!("{}{path}", endpoint.trim_end_matches('/')),
            token: variable("HF_TOKEN").or_else(|| fs::read_to_string(home()?.join("token")).ok()),
            patience: Duration::from_secs(
                variable("HF_HUB_DOWNLOAD_TIMEOUT")
                    .and_then(|seconds| seconds.parse().ok())
                    .unwrap_or(PATIENCE)
                    .into(),
            ),
            body,
        };
        let reply = request.send()?.map_err(|cause| self.unreachable(cause))?;
        match reply.status.as_u16() {
            200 => Ok(Some(reply)),
            300..=399 if !body => Ok(Some(reply)),
            404 => Ok(None),
            401 | 403 => Err(self.unknown()),
            _ => Err(self.unreachable(reply.status)),
        }
    }

    fn download(&self, reply: &Reply, into: &mut NamedTempFile) -> Result<()> {
        let size = reply.header("content-length").and_then(|size| size.parse().ok());
        let task = Task::begin("Fetching the embedding model", Unit::Bytes, size);
        while let Some(bytes) = reply.more()?.map_err(|cause| self.unreachable(cause))? {
            self.write(into, &bytes)?;
            task.advance(bytes.len() as u64);
        }
        Ok(())
    }

    fn unwritable(&self, cause: io::Error) -> Error {
        let cause = format!("it cannot be kept in {} ({cause})", self.cache.display());
        unavailable(self.name, cause, "make room there, or set HF_HUB_CACHE to another folder")
    }

    fn write(&self, file: &mut NamedTempFile, bytes: &[u8]) -> Result<()> {
        file.write_all(bytes).map_err(|cause| self.unwritable(cause))
    }

    /// Makes a file appear whole or not at all, so processes may fetch at once.
    fn keep(&self, path: &Path, fill: impl FnOnce(&mut NamedTempFile) -> Result<()>) -> Result<()> {
        // Other users may share the cache, and a temporary file is private by default.
        let create = |path: &Path| fs::File::create_new(path);
        let begun = fs::create_dir_all(path.parent().unwrap_or(path))
            .and_then(|()| tempfile::Builder::new().make_in(&self.cache, create));
        let mut file = begun.map_err(|cause| self.unwritable(cause))?;
        fill(&mut file)?;
        let kept = file.as_file().sync_all().and_then(|()| Ok(file.persist(path)?));
        kept.map(drop).map_err(|cause| self.unwritable(cause))
    }
}
