//! The file system. Each file, folder and link is a system-tier entity, its `node`, and `contains`
//! relations make the tree. A relation's id comes from its folder and the entry's name, so the touch
//! index can `walk` a path at any generation. Contents lie in blobs.

mod attributes;
mod carried;
mod content;
mod edit;
mod graft;
mod history;
pub(crate) mod ids;
mod node;
mod open;
mod path;
mod read;
mod refusal;
pub(crate) mod revert;
mod tree;
mod walk;

use std::ops::Deref;

pub(crate) use carried::Carried;
pub use content::{FileContent, WriteFile};
pub(crate) use graft::{Graft, Tree};
pub use history::{FileHistory, FileVersion};
pub use ids::VFS_ROOT;
pub use node::{FileType, Stat};
pub use open::OpenFile;
pub use read::{Dirent, FileSearch, Readdir, SortBy};
pub use tree::Mkdir;

use crate::{Brain, Reader};

/// The reads of the file system, as of a reader's generation. Paths start at the root, `/`.
#[derive(Clone, Copy)]
pub struct VfsReader<'a> {
    reader: &'a Reader,
}

/// A brain's file system. Each write is one generation, or a refusal that changes nothing.
#[derive(Clone, Copy)]
pub struct Vfs<'a> {
    brain: &'a Brain,
    reads: VfsReader<'a>,
}

impl Reader {
    /// The files, to read.
    pub fn vfs(&self) -> VfsReader<'_> {
        VfsReader { reader: self }
    }
}

impl Brain {
    /// The files, to read and write.
    pub fn vfs(&self) -> Vfs<'_> {
        Vfs { brain: self, reads: Reader::vfs(self) }
    }
}

impl<'a> Deref for Vfs<'a> {
    type Target = VfsReader<'a>;

    fn deref(&self) -> &Self::Target {
        &self.reads
    }
}
