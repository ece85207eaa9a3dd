//! The reads that need no contents: what a path is, what a folder holds, and search.

use brainlake_sql::{Arguments, Error, Map, Result, Tiers, Value, Visibility, system};

use super::{
    FileType, Stat, VfsReader,
    node::key,
    path,
    refusal::{Code, call},
    walk::{self, Last},
};
use crate::{Anchor, Find, Order, Rank, Results, Select};

/// What a listing is in order of. Ties go by path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SortBy {
    /// The path, by code point.
    #[default]
    Name,
    /// [`Stat::size`].
    Size,
    /// [`Stat::mtime`].
    Modified,
    /// [`Stat::birthtime`].
    Created,
}

/// The arguments of [`VfsReader::readdir`].
#[derive(Clone, Debug, Default)]
pub struct Readdir {
    /// Whether [`Dirent::to_value`] is a dict, and not just a name.
    pub with_file_types: bool,
    /// Whether that dict has the entry's metadata.
    pub with_metadata: bool,
    /// Lists the folders within too. It follows no links.
    pub recursive: bool,
    /// Only the entries of this type.
    pub type_: Option<FileType>,
    /// The order.
    pub sort: SortBy,
    /// Its direction.
    pub order: Order,
    /// How many to skip.
    pub offset: usize,
    /// By default, all.
    pub limit: Option<usize>,
}

impl Readdir {
    /// Takes the arguments of the same names.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        let sorts = [
            ("name", SortBy::Name),
            ("size", SortBy::Size),
            ("modified", SortBy::Modified),
            ("created", SortBy::Created),
        ];
        Ok(Self {
            with_file_types: given.flag("with_file_types")?,
            with_metadata: given.flag("with_metadata")?,
            recursive: given.flag("recursive")?,
            type_: given.choice("type", &FileType::ALL)?,
            sort: given.choice("sort", &sorts)?.unwrap_or_default(),
            order: Order::parse(given)?,
            offset: given.count("offset")?.unwrap_or(0),
            limit: given.count("limit")?,
        })
    }
}

/// One entry of a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dirent {
    /// The entry itself, and not what it may link to.
    pub stat: Stat,
    /// How much of its path is the listed folder's.
    prefix: usize,
    with_file_types: bool,
    with_metadata: bool,
}

impl Dirent {
    /// Its path from the folder that was listed, which is its name unless the listing is recursive.
    pub fn relative_path(&self) -> &str {
        self.stat.path().get(self.prefix..).unwrap_or_default()
    }

    /// Its entity's metadata, if the listing asked for it.
    pub fn metadata(&self) -> Option<Map> {
        self.with_metadata.then(|| self.stat.metadata())
    }

    /// The contract's form: a name or, if the listing asked for types, a dict.
    pub fn to_value(&self) -> Value {
        if !self.with_file_types {
            return self.relative_path().into();
        }
        let Self { stat, .. } = self;
        let texts = [
            ("name", stat.name()),
            ("path", stat.path()),
            ("type", stat.type_().name()),
            ("entityId", stat.entity_id()),
        ];
        Map::from_iter(texts)
            .merged(self.metadata().map(|metadata| ("metadata".into(), metadata.into())))
            .into()
    }
}

/// The arguments of [`VfsReader::search`].
#[derive(Clone, Debug, Default)]
pub struct FileSearch {
    /// What to look for.
    pub rank: Rank,
    /// Only the files anywhere within this folder.
    pub path: Option<String>,
    /// A filter on their metadata.
    pub where_: Option<Map>,
    /// By default, ten.
    pub limit: Option<usize>,
}

impl FileSearch {
    /// Takes `path`, `where`, `limit` and the arguments of [`Rank::parse`].
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        Ok(Self {
            rank: Rank::parse(given)?,
            path: given.text("path")?.map(|path| path.to_string()),
            where_: given.dict("where")?,
            limit: given.count("limit")?,
        })
    }
}

impl VfsReader<'_> {
    pub(super) fn node(&self, syscall: &'static str, path: &str, last: Last) -> Result<Stat> {
        call(syscall, || self.reader.read(|snapshot| walk::existing(snapshot, path, last)))
    }

    /// What a path leads to.
    pub fn stat(&self, path: &str) -> Result<Stat> {
        self.node("stat", path, Last::Follow)
    }

    /// The same, but a link at its end is not followed.
    pub fn lstat(&self, path: &str) -> Result<Stat> {
        self.node("lstat", path, Last::Keep)
    }

    /// Whether a path leads to anything.
    pub fn exists(&self, path: &str) -> Result<bool> {
        match self.stat(path) {
            Err(error) if [Code::Missing, Code::NotFolder, Code::Loop].iter().any(|code| code.is(&error)) => {
                Ok(false)
            }
            found => found.map(|_| true),
        }
    }

    /// A link's target, as it was given.
    pub fn readlink(&self, path: &str) -> Result<String> {
        let link = self.node("readlink", path, Last::Keep)?;
        let refuse = || Code::Invalid.because(path, "is not a link", "check it with lstat");
        call("readlink", || link.0.text(key::TARGET).map(String::from).ok_or_else(refuse))
    }

    /// Where a path leads, with no link on the way.
    pub fn realpath(&self, path: &str) -> Result<String> {
        Ok(self.node("realpath", path, Last::Follow)?.path().into())
    }

    /// The entries of a folder.
    pub fn readdir(&self, path: &str, options: &Readdir) -> Result<Vec<Dirent>> {
        let Readdir { with_file_types, with_metadata, .. } = *options;
        let (folder, mut nodes) = call("scandir", || {
            if with_metadata && !with_file_types {
                let what = "cannot be listed with metadata but without types";
                return Err(Code::Invalid.because(path, what, "pass with_file_types=True as well"));
            }
            self.reader.read(|snapshot| {
                let folder = walk::existing(snapshot, path, Last::Follow)?.folder()?;
                let nodes = match options.recursive {
                    true => walk::descendants(snapshot, &folder),
                    false => walk::children(snapshot, std::iter::once(&folder)),
                };
                Ok((folder, nodes?))
            })
        })?;
        nodes.retain(|node| options.type_.is_none_or(|type_| type_ == node.type_()));
        let number = |node: &Stat| match options.sort {
            SortBy::Name => 0,
            SortBy::Size => node.size() as i64,
            SortBy::Modified => node.mtime(),
            SortBy::Created => node.birthtime(),
        };
        let mut order: Vec<_> =
            nodes.iter().enumerate().map(|(at, node)| (number(node), node.path(), at)).collect();
        order.sort_unstable();
        if options.order == Order::Desc {
            order.reverse();
        }
        let prefix = path::prefix(folder.path()).len();
        let entry = |at: usize| Dirent { stat: nodes[at].clone(), prefix, with_file_types, with_metadata };
        let page = order.iter().skip(options.offset).take(options.limit.unwrap_or(usize::MAX));
        Ok(page.map(|place| entry(place.2)).collect())
    }

    /// The entities of the files whose text best matches a query.
    pub fn search(&self, FileSearch { rank, path, where_, limit }: FileSearch) -> Result<Results> {
        if !rank.applies() {
            return Err(Error::argument("there is nothing to search for", "give a query"));
        }
        let folder = self.node("search", path.as_deref().unwrap_or("/"), Last::Follow)?;
        let folder = call("search", || folder.folder())?;
        let mut terms = vec![Map::from_iter([(system::VISIBILITY, Visibility::System.name())])];
        if !folder.is_root() {
            // In order of code point, "0" follows "/".
            let range = [("gte", format!("{}/", folder.path())), ("lt", format!("{}0", folder.path()))];
            terms.push(Map::from_iter([(key::PATH, Map::from_iter(range))]));
        }
        let terms: Vec<Value> = terms.into_iter().chain(where_).map(Value::Dict).collect();
        let tiers = Tiers { internal: false, system: true };
        let select = Select { where_: Some(Map::from_iter([("allOf", terms)])), tiers, ..Select::default() };
        self.reader.find(&Find { select, rank, limit, ..Find::default() })
    }

    /// The entities of the files whose text is nearest in meaning to that of another.
    pub fn find_similar(&self, path: &str, mut search: FileSearch) -> Result<Results> {
        search.rank.near = Some(Anchor::Entity(self.node("search", path, Last::Follow)?.id().clone()));
        self.search(search)
    }
}
