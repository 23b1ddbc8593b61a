//! A session's scratch files: a tree in memory, under a quota. It has no links.
//!
//! Paths are absolute and normal, and the root is the empty string.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Bound,
    sync::Arc,
};

use super::Errno;

pub(super) const WORKING_FOLDER: &str = "/scratch";
pub(super) const PACKAGES: &str = "/packages";

const MOST_NODES: usize = 10_000;
const LONGEST_NAME: usize = 255;
const LONGEST_PATH: usize = 1024;
const ROOT: u64 = 1;
/// The node of [`PACKAGES`]. Those of what it holds are higher, and a session's own never get so far.
const PACKAGES_NODE: u64 = 1 << 48;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Folder,
    /// stdin, stdout or stderr.
    Stream,
}

#[derive(Clone, Copy)]
pub(crate) struct Status {
    pub node: u64,
    pub kind: Kind,
    pub size: u64,
    pub modified: u64,
}

struct Node {
    kind: Kind,
    contents: Vec<u8>,
    modified: u64,
    /// Its name, and each descriptor that has it open.
    holders: u32,
}

pub(crate) struct Tree {
    pub quota: u64,
    /// Whether the quota has refused anything in this cell.
    pub refused: bool,
    used: u64,
    /// By folder and name, which keeps a folder's entries together and in order.
    entries: BTreeMap<(String, String), u64>,
    nodes: HashMap<u64, Node>,
    last_node: u64,
    time: u64,
    /// The tree that has the nodes under [`PACKAGES`].
    packages: Option<Arc<Tree>>,
}

pub(super) fn writable(node: u64) -> Result<u64, Errno> {
    (node < PACKAGES_NODE)
        .then_some(node)
        .ok_or(Errno::ReadOnly)
}

/// `path` taken from `folder`, in normal form. Nothing is above the root.
pub(super) fn join(folder: &str, path: &str) -> Result<String, Errno> {
    if path.is_empty() {
        return Err(Errno::NotFound);
    }
    let mut joined = if path.starts_with('/') {
        String::new()
    } else {
        folder.to_owned()
    };
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => joined.truncate(joined.rfind('/').unwrap_or(0)),
            _ if name.len() > LONGEST_NAME || joined.len() + name.len() >= LONGEST_PATH => {
                return Err(Errno::NameTooLong);
            }
            _ => joined.extend(["/", name]),
        }
    }
    Ok(joined)
}

fn key(path: &str) -> (String, String) {
    let (folder, name) = path.rsplit_once('/').unwrap_or_default();
    (folder.to_owned(), name.to_owned())
}

fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Tree {
    pub(super) fn new(quota: u64) -> Self {
        let folder = || Node {
            kind: Kind::Folder,
            contents: Vec::new(),
            modified: 0,
            holders: 1,
        };
        Self {
            quota,
            refused: false,
            used: 0,
            entries: [(key(WORKING_FOLDER), 2), (key("/tmp"), 3)].into(),
            nodes: (ROOT..=3).map(|node| (node, folder())).collect(),
            last_node: 3,
            time: 0,
            packages: None,
        }
    }

    /// A tree to fill with `add`, and then to `mount`.
    pub(super) fn for_packages() -> Self {
        let mut tree = Self::new(0);
        tree.last_node = PACKAGES_NODE - 1;
        tree.add(PACKAGES, None, 0);
        tree
    }

    /// Adds a file, or without contents a folder, and checks nothing.
    pub(super) fn add(&mut self, path: &str, contents: Option<Vec<u8>>, modified: u64) -> u64 {
        let node = Node {
            kind: contents.as_ref().map_or(Kind::Folder, |_| Kind::File),
            contents: contents.unwrap_or_default(),
            modified,
            holders: 1,
        };
        self.last_node += 1;
        self.nodes.insert(self.last_node, node);
        self.entries.insert(key(path), self.last_node);
        self.last_node
    }

    pub(super) fn mount(&mut self, packages: Arc<Self>) {
        self.entries.insert(key(PACKAGES), PACKAGES_NODE);
        self.packages = Some(packages);
    }

    fn tree_of(&self, path: &str) -> &Self {
        let packages = self.packages.as_deref();
        (packages.filter(|_| is_within(path, PACKAGES))).unwrap_or(self)
    }

    fn node(&self, node: u64) -> &Node {
        let packages = self.packages.as_deref();
        &(packages.filter(|_| node >= PACKAGES_NODE))
            .unwrap_or(self)
            .nodes[&node]
    }

    /// Stamps differ by at least a microsecond: Python's importer tells changes by them, as floats.
    pub(super) fn set_time(&mut self, now: u64) {
        self.time = now.max(self.time.saturating_add(1000));
    }

    pub(super) fn footprint(&self) -> usize {
        self.used as usize + self.nodes.len() * 256
    }

    pub(super) fn status(&self, node: u64) -> Status {
        let Node {
            kind,
            contents,
            modified,
            ..
        } = self.node(node);
        Status {
            node,
            kind: *kind,
            size: contents.len() as u64,
            modified: *modified,
        }
    }

    pub(crate) fn status_at(&self, path: &str) -> Result<Status, Errno> {
        if path.is_empty() {
            return Ok(self.status(ROOT));
        }
        let (key, entries) = (key(path), &self.tree_of(path).entries);
        match entries.get(&key) {
            Some(node) => Ok(self.status(*node)),
            None if entries
                .get(&self::key(&key.0))
                .is_some_and(|node| self.node(*node).kind == Kind::File) =>
            {
                Err(Errno::NotFolder)
            }
            None => Err(Errno::NotFound),
        }
    }

    pub(super) fn folder_at(&self, path: &str) -> Result<u64, Errno> {
        let status = self.status_at(path)?;
        if status.kind == Kind::Folder {
            Ok(status.node)
        } else {
            Err(Errno::NotFolder)
        }
    }

    pub(crate) fn create(&mut self, path: &str, kind: Kind) -> Result<u64, Errno> {
        if self.status_at(path).is_ok() {
            return Err(Errno::Exists);
        }
        let parent = writable(self.folder_at(&key(path).0)?)?;
        if self.nodes.len() >= MOST_NODES {
            return Err(self.refuse());
        }
        self.set_modified(parent, None);
        Ok(self.add(path, (kind == Kind::File).then(Vec::new), self.time))
    }

    pub(crate) fn remove(&mut self, path: &str, kind: Kind) -> Result<(), Errno> {
        let status = self.status_at(path)?;
        writable(status.node)?;
        match (kind, status.kind) {
            (Kind::File, Kind::Folder) => return Err(Errno::IsFolder),
            (Kind::Folder, Kind::File) => return Err(Errno::NotFolder),
            _ if path.is_empty() || self.entry_after(path, "").is_some() => {
                return Err(Errno::NotEmpty);
            }
            _ => {}
        }
        let key = key(path);
        self.set_modified(self.folder_at(&key.0)?, None);
        self.entries.remove(&key);
        self.release(status.node);
        Ok(())
    }

    pub(crate) fn rename(&mut self, from: &str, to: &str) -> Result<(), Errno> {
        let moved = self.status_at(from)?;
        if from == to {
            return Ok(());
        }
        if is_within(to, from) {
            return Err(Errno::Invalid);
        }
        let parents = [self.folder_at(&key(from).0)?, self.folder_at(&key(to).0)?];
        writable(moved.node).and(writable(parents[1]))?;
        let below: Vec<_> = match moved.kind {
            Kind::Folder => self
                .entries
                .keys()
                .filter(|(folder, _)| is_within(folder, from))
                .cloned()
                .collect(),
            _ => Vec::new(),
        };
        if below
            .iter()
            .any(|(folder, name)| folder.len() - from.len() + to.len() + name.len() >= LONGEST_PATH)
        {
            return Err(Errno::NameTooLong);
        }
        if self.status_at(to).is_ok() {
            self.remove(to, moved.kind)?;
        }
        let renamed = below.into_iter().map(|old| {
            (
                (format!("{to}{}", &old.0[from.len()..]), old.1.clone()),
                old,
            )
        });
        for (new, old) in renamed.chain([(key(to), key(from))]) {
            let node = self.entries.remove(&old);
            self.entries.extend(node.map(|node| (new, node)));
        }
        for parent in parents {
            self.set_modified(parent, None);
        }
        Ok(())
    }

    pub(super) fn entry_after(&self, folder: &str, name: &str) -> Option<(&str, Status)> {
        let after = Bound::Excluded((folder.to_owned(), name.to_owned()));
        let (key, node) = self
            .tree_of(folder)
            .entries
            .range((after, Bound::Unbounded))
            .next()?;
        (key.0 == folder).then(|| (key.1.as_str(), self.status(*node)))
    }

    pub(crate) fn contents(&self, node: u64) -> &[u8] {
        &self.node(node).contents
    }

    pub(crate) fn resize(&mut self, node: u64, size: u64) -> Result<(), Errno> {
        let status = self.status(writable(node)?);
        if status.kind != Kind::File {
            return Err(Errno::IsFolder);
        }
        let used = (self.used - status.size).saturating_add(size);
        if used > self.quota && size > status.size {
            return Err(self.refuse());
        }
        self.used = used;
        let contents = &mut self.changed(node).contents;
        contents.resize(size as usize, 0);
        contents.shrink_to(2 * size as usize);
        Ok(())
    }

    pub(super) fn write(&mut self, node: u64, offset: u64, bytes: &[u8]) -> Result<(), Errno> {
        let end = offset.saturating_add(bytes.len() as u64);
        self.resize(node, end.max(self.status(node).size))?;
        self.changed(node).contents[offset as usize..end as usize].copy_from_slice(bytes);
        Ok(())
    }

    /// `None` is now.
    pub(crate) fn set_modified(&mut self, node: u64, time: Option<u64>) {
        if let Some(node) = self.nodes.get_mut(&node) {
            node.modified = time.unwrap_or(self.time);
        }
    }

    pub(super) fn hold(&mut self, node: u64) {
        self.nodes.entry(node).and_modify(|node| node.holders += 1);
    }

    pub(super) fn release(&mut self, node: u64) {
        self.nodes.entry(node).and_modify(|node| node.holders -= 1);
        if self.node(node).holders == 0 {
            self.used -= self.status(node).size;
            self.nodes.remove(&node);
        }
    }

    /// The host's path for a file: inside the working folder, or else written from `/files/`.
    fn host_path(path: &str) -> Result<String, Errno> {
        let joined = join(WORKING_FOLDER, path)?;
        let top = match path.starts_with("/files/") {
            true => "/files",
            false => WORKING_FOLDER,
        };
        let is_inside = joined.len() > top.len() && is_within(&joined, top);
        if is_inside && !path.contains('\0') {
            Ok(joined)
        } else {
            Err(Errno::Invalid)
        }
    }

    pub(crate) fn get(&self, path: &str) -> Result<&[u8], Errno> {
        let status = self.status_at(&Self::host_path(path)?)?;
        if status.kind == Kind::File {
            Ok(self.contents(status.node))
        } else {
            Err(Errno::IsFolder)
        }
    }

    /// Writes a whole file and the folders above it, or changes nothing.
    pub(crate) fn put(&mut self, path: &str, contents: &[u8], now: u64) -> Result<(), Errno> {
        // A refused write is not journalled, so it must not move the time of later stamps either.
        let before = self.time;
        self.set_time(now);
        (self.write_whole(path, contents)).inspect_err(|_| self.time = before)
    }

    fn write_whole(&mut self, path: &str, contents: &[u8]) -> Result<(), Errno> {
        let path = Self::host_path(path)?;
        let folders = path.match_indices('/').skip(1).map(|(end, _)| &path[..end]);
        let missing: Vec<&str> = folders
            .filter(|folder| self.status_at(folder).is_err())
            .collect();
        let existing = self.status_at(&path).ok();
        if self.used - existing.map_or(0, |status| status.size) + contents.len() as u64 > self.quota
            || self.nodes.len() + missing.len() + usize::from(existing.is_none()) > MOST_NODES
        {
            return Err(Errno::NoSpace);
        }
        for folder in missing {
            self.create(folder, Kind::Folder)?;
        }
        let node =
            existing.map_or_else(|| self.create(&path, Kind::File), |status| Ok(status.node))?;
        self.resize(node, 0)?;
        self.write(node, 0, contents)
    }

    /// The files in the working folder, as relative paths and sizes.
    pub(crate) fn files(&self) -> impl Iterator<Item = (String, u64)> {
        self.entries.iter().filter_map(|((folder, name), node)| {
            let status = self.status(*node);
            let is_listed = status.kind == Kind::File && is_within(folder, WORKING_FOLDER);
            is_listed.then(|| {
                (
                    format!("{folder}/{name}").split_off(WORKING_FOLDER.len() + 1),
                    status.size,
                )
            })
        })
    }

    /// The names and contents of the files at the top of a folder, in order.
    pub(crate) fn files_in<'a>(
        &'a self,
        folder: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        let next = move |name: &str| self.entry_after(folder, name);
        std::iter::successors(next(""), move |(name, _)| next(name))
            .filter(|(_, status)| status.kind == Kind::File)
            .map(|(name, status)| (name, self.contents(status.node)))
    }

    fn changed(&mut self, node: u64) -> &mut Node {
        self.set_modified(node, None);
        self.nodes
            .get_mut(&node)
            .expect("a node lives while it has a name or a descriptor")
    }

    fn refuse(&mut self) -> Errno {
        self.refused = true;
        Errno::NoSpace
    }
}
