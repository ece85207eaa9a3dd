//! Writing a file's contents.
//!
//! The blob is stored and its text embedded with no lock held. If that no longer serves once it is the
//! writer's turn, because a sweep has fenced the blob off or an append's file has changed, it is done
//! again while the other writers wait.

use brainlake_sql::{Arguments, Error, ErrorKind, Map, Result, Text, Value, system};
use brainlake_store::{Blob, BlobSpool, Snapshot, Turn};

use super::{
    FileType, OpenFile, Stat, Vfs,
    node::{self, key},
    refusal::{Code, call},
    walk::{self, Found, Last},
};
use crate::{Content, IfExists, Op, Retention, write::Embedded};

pub(super) const MOST_BYTES: u64 = 1_000_000_000;
/// How much of a text file is its entity's `data`. Listings and moves carry it along.
const TEXT_BYTES: u64 = 8 << 10;

/// Bytes for a file, given a piece at a time. Beyond a few megabytes they wait in a temporary file.
pub struct FileContent {
    path: String,
    spool: BlobSpool,
}

impl FileContent {
    /// No bytes yet, for the file at a path.
    pub fn new(path: &str) -> Self {
        Self { path: path.into(), spool: BlobSpool::default() }
    }

    /// Adds bytes at the end.
    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        call("write", || self.make_room(bytes.len() as u64)).and_then(|()| self.spool.push(bytes))
    }

    fn make_room(&self, bytes: u64) -> Result<()> {
        if self.spool.size() + bytes > MOST_BYTES { Err(Code::NoSpace.at(&self.path)) } else { Ok(()) }
    }

    /// These bytes after those of a file.
    fn after(&self, file: &OpenFile) -> Result<Self> {
        const STEP: u64 = 1 << 20;
        let mut joined = Self::new(&self.path);
        self.make_room(file.stat().size())?;
        file.stream(0, None, |piece| joined.push(piece))?;
        let mut starts = (0..self.spool.size()).step_by(STEP as usize);
        starts.try_for_each(|start| joined.push(&self.spool.read(start..start + STEP)?)).map(|()| joined)
    }

    /// Its opening, if that is text.
    fn text(&self) -> Result<Option<Text>> {
        let head = self.spool.read(0..TEXT_BYTES)?;
        let end = match str::from_utf8(&head) {
            Err(cut) if cut.error_len().is_none() && self.spool.size() > TEXT_BYTES => cut.valid_up_to(),
            _ => head.len(),
        };
        Ok(str::from_utf8(&head[..end]).ok().filter(|text| !text.contains('\0')).map(Text::from))
    }
}

/// The arguments of [`Vfs::write_file`].
#[derive(Clone, Debug, Default)]
pub struct WriteFile {
    /// By default what the file has, or 0o644.
    pub mode: Option<i64>,
    /// Merged into the file's own.
    pub metadata: Map,
    /// Whether the file keeps its versions. A file's first write decides, and every later write to
    /// working state must say which it wants.
    pub retention: Option<Retention>,
    /// Gives its text no vector, so that no model runs.
    pub skip_embedding: bool,
    /// Adds to the end of what the file holds.
    pub append: bool,
    /// Refuses a path that is taken.
    pub exclusive: bool,
}

impl WriteFile {
    /// Takes `mode`, `metadata`, `retention`, `embed`, `append` and `exclusive`.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        let flag = |value| if let Value::Bool(flag) = value { Ok(flag) } else { Err(value) };
        Ok(Self {
            mode: given.int("mode")?,
            metadata: given.dict("metadata")?.unwrap_or_default(),
            retention: given.choice("retention", &Retention::ALL.map(|kept| (kept.name(), kept)))?,
            skip_embedding: given.take("embed", "true or false", flag)? == Some(false),
            append: given.flag("append")?,
            exclusive: given.flag("exclusive")?,
        })
    }

    /// Whether the write is of working state, if it says.
    fn working(&self) -> Option<bool> {
        self.retention.map(|retention| retention == Retention::LatestOnly)
    }

    fn target(&self, snapshot: &Snapshot, path: &str) -> Result<Found> {
        match walk::find(snapshot, path, Last::Follow)? {
            Found::Node(_) if self.exclusive => Err(Code::Exists.at(path)),
            Found::Node(node) => {
                let file = node.file()?;
                check_class(&file, self.working()).map(|()| Found::Node(file))
            }
            vacancy => Ok(vacancy),
        }
    }
}

/// Refuses a write that would change whether a file keeps its versions, unless it asks to keep them.
pub(super) fn check_class(file: &Stat, working: Option<bool>) -> Result<()> {
    match (file.is_working_state(), working) {
        (true, None) => {
            let message = format!("{:?} is working state, and this write does not say so", file.path());
            let help = "write it with retention=\"latest-only\", or with \"history\" to keep its versions from now on";
            Err(Error::new(ErrorKind::WorkingStateHasNoHistory, message, help).with("path", file.path()))
        }
        (false, Some(true)) => {
            let what = "keeps its history, as its first write decided";
            Err(Code::Invalid.because(file.path(), what, "unlink it first to make it \"latest-only\""))
        }
        _ => Ok(()),
    }
}

/// The media type that a name's ending stands for.
pub(super) fn media_type(name: &str) -> Option<&'static str> {
    mime_guess::from_path(name).first_raw()
}

/// What a write has done ahead of its turn.
struct Ready {
    /// The file that it was done for.
    file: Option<Stat>,
    /// For an append to that, the whole of the new contents.
    joined: Option<FileContent>,
    blob: Option<Blob>,
    is_text: bool,
    data: Option<Value>,
    embedded: Embedded,
}

struct Write<'a> {
    vfs: Vfs<'a>,
    content: &'a FileContent,
    options: &'a WriteFile,
    /// The caller's metadata and mode.
    given: Map,
}

/// A blob in use that has some contents: a file's own, or any that lasts.
fn known(snapshot: &Snapshot, file: Option<&Stat>, spool: &BlobSpool) -> Result<Option<Blob>> {
    let own = file.and_then(Stat::blob).filter(|blob| spool.is(blob));
    own.map_or_else(|| snapshot.blob_of(spool), |own| Ok(Some(own)))
}

impl Write<'_> {
    /// The file as it is now, the contents that an append gives it, and a blob that has them already.
    fn survey(&self) -> Result<(Option<Stat>, Option<FileContent>, Option<Blob>)> {
        let brain = self.vfs.brain;
        brain.read(|snapshot| {
            let file = self.options.target(snapshot, &self.content.path)?.node();
            let extended = file.clone().filter(|_| self.options.append);
            let open = extended.map(|file| OpenFile::new(brain.view(snapshot.generation()), file));
            let joined = open.map(|open| self.content.after(&open)).transpose()?;
            let blob = known(snapshot, file.as_ref(), &joined.as_ref().unwrap_or(self.content).spool)?;
            Ok((file, joined, blob))
        })
    }

    fn prepare(&self) -> Result<Ready> {
        let (file, joined, known) = loop {
            match self.survey() {
                Err(error) if Code::Stale.is(&error) => {}
                surveyed => break surveyed?,
            }
        };
        let (whole, brain) = (joined.as_ref().unwrap_or(self.content), self.vfs.brain);
        let text = whole.text()?;
        let is_searched = |text: &Text| !text.trim().is_empty() && self.options.working() != Some(true);
        let data = text.clone().filter(is_searched).map(Value::Str);
        let op = data.clone().filter(|_| !self.options.skip_embedding).map(|data| Op::Add {
            id: file.as_ref().map(|file| file.id().clone()),
            content: Content { data: Some(data), ..Content::default() },
            if_exists: IfExists::Merge,
        });
        let embedded = Embedded::new(brain, op)?;
        let blob =
            (whole.spool.size() > 0).then(|| brain.store().put_blob(&whole.spool, known)).transpose()?;
        Ok(Ready { file, joined, blob, is_text: text.is_some(), data, embedded })
    }

    /// A file's fields once it has the new contents.
    fn fields(&self, mut fields: Map, name: &str, ready: &Ready, blob: Option<Blob>, now: i64) -> Map {
        let spool = &ready.joined.as_ref().unwrap_or(self.content).spool;
        let mime =
            media_type(name).unwrap_or(if ready.is_text { "text/plain" } else { "application/octet-stream" });
        let is_media = ["image/", "audio/", "video/"].iter().any(|kind| mime.starts_with(kind));
        let type_ = if is_media {
            "media"
        } else if ready.is_text {
            "document"
        } else {
            "file"
        };
        // A handle with no model leaves the vector of a text that has not changed.
        let keeps = fields.get(system::TEXT) == ready.data.as_ref() && !self.options.skip_embedding;
        let vector =
            ready.embedded.vector().or_else(|| fields.get(system::VECTOR).filter(|_| keeps).cloned());
        let working = self.options.working() == Some(true);
        let own: [(&str, Value); 10] = [
            (system::TYPE, type_.into()),
            (system::TEXT, ready.data.clone().into()),
            (system::VECTOR, vector.into()),
            (system::BLOB, blob.map(|blob| blob.to_string()).into()),
            (system::RETENTION, working.then_some(Retention::LatestOnly.name()).into()),
            (key::WORKING, working.then_some(true).into()),
            (key::SIZE, (spool.size() as i64).into()),
            (key::MIME, mime.into()),
            (key::MODIFIED, now.into()),
            (key::STORAGE, Map::from_iter([("type", "blob".into()), ("hash", spool.hash())]).into()),
        ];
        for (name, value) in own {
            if value.is_null() { drop(fields.remove(name)) } else { fields.insert(name, value) }
        }
        fields.merged(self.given.clone())
    }

    /// Commits, or gives false if what is ready no longer serves. `None` means that the race was lost.
    fn attempt(&self, turn: &mut Turn<'_>, ready: &Ready) -> Result<Option<bool>> {
        let snapshot = turn.snapshot();
        let target = self.options.target(&snapshot, &self.content.path)?;
        let file = target.node();
        if self.options.append && file.as_ref().map(Stat::hash) != ready.file.as_ref().map(Stat::hash) {
            return Ok(Some(false));
        }
        let spool = &ready.joined.as_ref().unwrap_or(self.content).spool;
        let blob = match ready.blob {
            Some(blob) if !turn.admits(&blob) => match known(&snapshot, file.as_ref(), spool)? {
                None => return Ok(Some(false)),
                in_use => in_use,
            },
            young => young,
        };
        let landed = self.vfs.attempt(turn, &snapshot, &ready.embedded, |edit| {
            let now = edit.stamp();
            match &target {
                Found::Node(file) => {
                    edit.rewrite(file, self.fields(file.fields(), file.name(), ready, blob, now))
                }
                Found::Vacancy(vacancy) => edit.create(
                    vacancy,
                    self.fields(FileType::File.fields(now), &vacancy.name, ready, blob, now),
                ),
            }
            .map(drop)
        });
        Ok(landed?.map(|()| true))
    }

    fn run(&self) -> Result<()> {
        let (store, mut ready) = (self.vfs.brain.store(), self.prepare()?);
        if store.write(|turn| self.attempt(turn, &ready))? {
            return Ok(());
        }
        store.write_bulk(|turn| {
            let mut landed = self.attempt(turn, &ready)?;
            if landed == Some(false) {
                ready = self.prepare()?;
                landed = self.attempt(turn, &ready)?;
            }
            Ok(landed.filter(|landed| *landed).map(drop))
        })
    }
}

impl Vfs<'_> {
    /// Writes contents to their file, and makes the folders that it lacks.
    ///
    /// The first 8 KiB of a text are its entity's `data`, which is searched and embedded as any is.
    pub fn write_content(&self, content: &FileContent, options: &WriteFile) -> Result<()> {
        self.brain.store().check_writable()?;
        call("write", || {
            let given = node::given(&content.path, options.metadata.clone(), options.mode)?;
            Write { vfs: *self, content, options, given }.run()
        })
    }

    /// Refuses now what a write to a path would refuse once its contents had been gathered.
    pub fn check_write(&self, path: &str, options: &WriteFile) -> Result<()> {
        self.brain.store().check_writable()?;
        call("open", || {
            node::given(path, options.metadata.clone(), options.mode)?;
            self.brain.read(|snapshot| options.target(snapshot, path).map(drop))
        })
    }

    /// The same as [`Vfs::write_content`], for bytes that are all at hand.
    pub fn write_file(&self, path: &str, bytes: impl AsRef<[u8]>, options: &WriteFile) -> Result<()> {
        let mut content = FileContent::new(path);
        content.push(bytes.as_ref()).and_then(|()| self.write_content(&content, options))
    }

    /// Adds bytes to the end of a file, or makes it. The whole is stored again, as a new blob.
    pub fn append_file(&self, path: &str, bytes: impl AsRef<[u8]>, options: &WriteFile) -> Result<()> {
        self.write_file(path, bytes, &WriteFile { append: true, ..options.clone() })
    }
}
