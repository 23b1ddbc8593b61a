//! The guest's open files and its current folder.

use super::{
    Errno,
    tree::{Kind, Status, Tree, WORKING_FOLDER, join, writable},
};

/// `AT_FDCWD`.
pub(crate) const CURRENT_FOLDER: i32 = -2;

/// Descriptors below this are stdin, stdout and stderr, which cannot be closed.
const FIRST: i32 = 3;
const MOST_OPEN: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) struct OpenOptions {
    pub read: bool,
    pub write: bool,
    pub append: bool,
    pub create: bool,
    pub exclusive: bool,
    pub truncate: bool,
    pub folder: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Whence {
    Start,
    Current,
    End,
}

struct Open {
    /// `None` is `/dev/null`.
    node: Option<u64>,
    path: String,
    options: OpenOptions,
    position: u64,
    last_listed: String,
}

pub(crate) struct Files {
    pub tree: Tree,
    open: Vec<Option<Open>>,
    current: String,
}

impl Files {
    pub(super) fn new(quota: u64) -> Self {
        Self {
            tree: Tree::new(quota),
            open: Vec::new(),
            current: WORKING_FOLDER.to_owned(),
        }
    }

    pub(crate) fn resolve(&self, at: i32, path: &str) -> Result<String, Errno> {
        join(
            if at == CURRENT_FOLDER {
                &self.current
            } else {
                &self.get(at)?.path
            },
            path,
        )
    }

    pub(crate) fn current_folder(&self) -> &str {
        if self.current.is_empty() {
            "/"
        } else {
            &self.current
        }
    }

    pub(crate) fn change_folder(&mut self, path: &str) -> Result<(), Errno> {
        let path = join(&self.current, path)?;
        self.tree.folder_at(&path)?;
        self.current = path;
        Ok(())
    }

    pub(crate) fn open(&mut self, path: String, options: OpenOptions) -> Result<i32, Errno> {
        let slot = self
            .open
            .iter()
            .position(Option::is_none)
            .unwrap_or(self.open.len());
        if slot >= MOST_OPEN {
            return Err(Errno::TooManyOpen);
        }
        let node = if path == "/dev/null" {
            None
        } else {
            Some(self.open_node(&path, options)?)
        };
        self.open
            .resize_with(self.open.len().max(slot + 1), || None);
        self.open[slot] = Some(Open {
            node,
            path,
            options,
            position: 0,
            last_listed: String::new(),
        });
        Ok(slot as i32 + FIRST)
    }

    fn open_node(&mut self, path: &str, options: OpenOptions) -> Result<u64, Errno> {
        let node = match self.tree.status_at(path) {
            Ok(_) if options.create && options.exclusive => return Err(Errno::Exists),
            Ok(status) if status.kind == Kind::Folder && options.write => {
                return Err(Errno::IsFolder);
            }
            Ok(status) if status.kind != Kind::Folder && options.folder => {
                return Err(Errno::NotFolder);
            }
            Ok(status) if options.write => writable(status.node)?,
            Ok(status) => status.node,
            Err(Errno::NotFound) if options.create => self.tree.create(path, Kind::File)?,
            Err(errno) => return Err(errno),
        };
        if options.truncate {
            self.tree.resize(node, 0)?;
        }
        self.tree.hold(node);
        Ok(node)
    }

    pub(crate) fn close(&mut self, descriptor: i32) -> Result<(), Errno> {
        if !is_stream(descriptor) {
            if let Some(node) = self.get(descriptor)?.node {
                self.tree.release(node);
            }
            self.open[(descriptor - FIRST) as usize] = None;
        }
        Ok(())
    }

    pub(crate) fn status(&self, descriptor: i32) -> Result<Status, Errno> {
        let node = if is_stream(descriptor) {
            None
        } else {
            self.get(descriptor)?.node
        };
        Ok(node.map_or(
            Status {
                node: 0,
                kind: Kind::Stream,
                size: 0,
                modified: 0,
            },
            |node| self.tree.status(node),
        ))
    }

    /// Without an offset, reads at the descriptor's position and moves it. stdin is empty.
    pub(crate) fn read(
        &mut self,
        descriptor: i32,
        offset: Option<u64>,
        buffer: &mut [u8],
    ) -> Result<usize, Errno> {
        let status = self.status(descriptor)?;
        match status.kind {
            Kind::Stream => return Ok(0),
            Kind::Folder => return Err(Errno::IsFolder),
            Kind::File => {}
        }
        let open = self.get(descriptor)?;
        if !open.options.read {
            return Err(Errno::BadDescriptor);
        }
        let rest = &self.tree.contents(status.node)
            [offset.unwrap_or(open.position).min(status.size) as usize..];
        let length = rest.len().min(buffer.len());
        buffer[..length].copy_from_slice(&rest[..length]);
        if offset.is_none() {
            self.get_mut(descriptor)?.position += length as u64;
        }
        Ok(length)
    }

    pub(super) fn write(
        &mut self,
        descriptor: i32,
        offset: Option<u64>,
        bytes: &[u8],
    ) -> Result<(), Errno> {
        if self.get(descriptor)?.node.is_none() {
            return Ok(());
        }
        let node = self.writable_node(descriptor)?;
        let open = self.get(descriptor)?;
        let start = offset.unwrap_or(if open.options.append {
            self.tree.status(node).size
        } else {
            open.position
        });
        self.tree.write(node, start, bytes)?;
        if offset.is_none() {
            self.get_mut(descriptor)?.position = start + bytes.len() as u64;
        }
        Ok(())
    }

    pub(crate) fn writable_node(&self, descriptor: i32) -> Result<u64, Errno> {
        let open = self.get(descriptor)?;
        open.node
            .filter(|_| open.options.write)
            .ok_or(Errno::BadDescriptor)
    }

    pub(crate) fn seek(
        &mut self,
        descriptor: i32,
        whence: Whence,
        offset: i64,
    ) -> Result<i64, Errno> {
        if is_stream(descriptor) {
            return Err(Errno::NotSeekable);
        }
        let size = self.status(descriptor)?.size;
        let open = self.get_mut(descriptor)?;
        let base = match whence {
            Whence::Start => 0,
            Whence::Current => open.position,
            Whence::End => size,
        };
        let position = (base as i64)
            .checked_add(offset)
            .filter(|position| *position >= 0)
            .ok_or(Errno::Invalid)?;
        open.position = position as u64;
        Ok(position)
    }

    pub(crate) fn next_entry(
        &mut self,
        descriptor: i32,
    ) -> Result<Option<(String, Status)>, Errno> {
        let open = self.get(descriptor)?;
        let Some((name, status)) = self.tree.entry_after(&open.path, &open.last_listed) else {
            return Ok(None);
        };
        let name = name.to_owned();
        self.get_mut(descriptor)?.last_listed.clone_from(&name);
        Ok(Some((name, status)))
    }

    fn get(&self, descriptor: i32) -> Result<&Open, Errno> {
        self.open
            .get(descriptor.wrapping_sub(FIRST) as usize)
            .and_then(Option::as_ref)
            .ok_or(Errno::BadDescriptor)
    }

    fn get_mut(&mut self, descriptor: i32) -> Result<&mut Open, Errno> {
        self.open
            .get_mut(descriptor.wrapping_sub(FIRST) as usize)
            .and_then(Option::as_mut)
            .ok_or(Errno::BadDescriptor)
    }
}

fn is_stream(descriptor: i32) -> bool {
    (0..FIRST).contains(&descriptor)
}
