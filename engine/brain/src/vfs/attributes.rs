//! What a node has beside its contents: metadata, extended attributes, a mode, owners and times.
//! All of these follow links.

use brainlake_sql::{Map, Result, Stamp, Text, Value, limits};

use super::{
    Stat, Vfs, VfsReader,
    node::{self, key},
    refusal::{Code, call},
    walk::{self, Last},
};
use crate::write::settle;

fn attributes(node: &Stat) -> Map {
    if let Some(Value::Dict(all)) = node.0.fields.get(key::ATTRIBUTES) { all.clone() } else { Map::new() }
}

impl VfsReader<'_> {
    /// The metadata of a path's entity: the file system's keys beside the caller's.
    pub fn get_metadata(&self, path: &str) -> Result<Map> {
        Ok(self.stat(path)?.metadata())
    }

    /// The value of an extended attribute, if it is set.
    pub fn getxattr(&self, path: &str, name: &str) -> Result<Option<Value>> {
        Ok(attributes(&self.node("getxattr", path, Last::Follow)?).remove(name))
    }

    /// The names of the extended attributes, in order.
    pub fn listxattr(&self, path: &str) -> Result<Vec<Text>> {
        Ok(attributes(&self.node("listxattr", path, Last::Follow)?)
            .into_iter()
            .map(|(name, _)| name)
            .collect())
    }
}

impl Vfs<'_> {
    /// Writes a node's fields as `change` leaves them, unless that is as they were.
    fn amend(&self, syscall: &'static str, path: &str, change: impl Fn(&Stat) -> Result<Map>) -> Result<()> {
        self.edit(syscall, false, |edit| {
            let node = walk::existing(edit.snapshot, path, Last::Follow)?;
            let fields = change(&node)?;
            if fields == node.0.fields { Ok(()) } else { edit.rewrite(&node, fields).map(drop) }
        })
    }

    fn amend_attributes(&self, syscall: &'static str, path: &str, change: impl Fn(&mut Map)) -> Result<()> {
        self.amend(syscall, path, |node| {
            let (mut fields, mut all) = (node.fields(), attributes(node));
            change(&mut all);
            fields.remove(key::ATTRIBUTES);
            let mut fields = fields.merged((!all.is_empty()).then(|| (key::ATTRIBUTES.into(), all.into())));
            settle(&mut fields).map(|()| fields)
        })
    }

    /// Merges keys into a path's metadata, and drops those in `unset`.
    pub fn set_metadata(&self, path: &str, metadata: Map, unset: &[Text]) -> Result<()> {
        let given = call("setMetadata", || {
            unset.iter().try_for_each(|name| node::check_key(path, name))?;
            if let Some(name) = unset.iter().find(|name| metadata.get(name).is_some()) {
                let what = format!("cannot have {name:?} both set and unset");
                return Err(Code::Invalid.because(path, &what, "leave it out of one of them"));
            }
            node::given(path, metadata, None)
        })?;
        self.amend("setMetadata", path, |node| {
            let mut fields = node.fields().merged(given.clone());
            unset.iter().for_each(|name| drop(fields.remove(name)));
            Ok(fields)
        })
    }

    /// Sets an extended attribute, to any value that metadata holds.
    pub fn setxattr(&self, path: &str, name: &str, value: Value) -> Result<()> {
        limits::NAME.check(name.len())?;
        if name.is_empty() {
            let refusal = Code::Invalid.because(path, "cannot have an attribute with no name", "give it one");
            return call("setxattr", || Err(refusal));
        }
        self.amend_attributes("setxattr", path, |all| all.insert(name, value.clone()))
    }

    /// Drops an extended attribute, if it is set.
    pub fn removexattr(&self, path: &str, name: &str) -> Result<()> {
        self.amend_attributes("removexattr", path, |all| drop(all.remove(name)))
    }

    /// Sets the permission bits, which are kept and never enforced.
    pub fn chmod(&self, path: &str, mode: i64) -> Result<()> {
        self.amend("chmod", path, |node| Ok(node.fields().merged(node::given(path, Map::new(), Some(mode))?)))
    }

    /// Sets the owner and the group. As in POSIX, -1 leaves one as it is.
    pub fn chown(&self, path: &str, uid: i64, gid: i64) -> Result<()> {
        self.amend("chown", path, |node| {
            if uid.min(gid) < -1 {
                let what = format!("cannot belong to {}", uid.min(gid));
                return Err(Code::Invalid.because(
                    path,
                    &what,
                    "give ids that are not negative, or -1 to keep one",
                ));
            }
            let ids = [(key::OWNER, uid), (key::GROUP, gid)].into_iter().filter(|(_, id)| *id >= 0);
            Ok(node.fields().merged(Map::from_iter(ids)))
        })
    }

    /// Sets the times of access and of modification.
    pub fn utimes(&self, path: &str, atime: Stamp, mtime: Stamp) -> Result<()> {
        [atime, mtime]
            .into_iter()
            .try_for_each(|stamp| Value::DateTime(stamp.saturating_mul(1000)).settle(0))?;
        let times = Map::from_iter([(key::ACCESSED, atime), (key::MODIFIED, mtime)]);
        self.amend("utimes", path, |node| Ok(node.fields().merged(times.clone())))
    }
}
