//! A native session's folders at one moment, and the entries that lead from one moment to another.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use crate::{Entry, Extension, Item, PIECE_BYTES, Piece, extension::stored};

/// A change to a file is stored as the blocks that differ.
const BLOCK_BYTES: usize = 16 << 10;

/// By path, with `/` between names. A folder comes before what it holds.
#[derive(Default)]
pub struct Snapshot(pub BTreeMap<Vec<u8>, Node>);

/// An item with its contents, whose memory is shared with the journal's entries.
pub struct Node {
    /// What it is.
    pub item: Item,
    /// Whether it is a file whose bytes are in blobs.
    pub is_stored: bool,
    /// Each is an encoded `Block` or, if the file is stored, a `Piece`.
    blocks: Vec<Arc<[u8]>>,
}

impl Node {
    /// Shares the blocks that `earlier` has too.
    pub fn new(item: Item, contents: &[u8], earlier: Option<&Self>) -> Self {
        let earlier = earlier.filter(|node| !node.is_stored);
        let block = |(index, bytes): (usize, &[u8])| match earlier
            .and_then(|node| node.blocks.get(index))
        {
            Some(block) if bytes_of(block) == bytes => Arc::clone(block),
            _ => Extension::Block(index).encode(bytes),
        };
        let blocks = contents
            .chunks(BLOCK_BYTES)
            .enumerate()
            .map(block)
            .collect();
        Self {
            item,
            is_stored: false,
            blocks,
        }
    }

    /// A file whose bytes are in blobs.
    pub fn stored(item: Item, pieces: impl Iterator<Item = Piece>) -> Self {
        let encode = |(index, piece)| Extension::Piece(index, piece).encode(&[]);
        let blocks = pieces.enumerate().map(encode).collect();
        Self {
            item,
            is_stored: true,
            blocks,
        }
    }

    /// Those of a stored file, in order.
    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        let blocks = self.blocks.iter().take_while(|_| self.is_stored);
        blocks.filter_map(|block| match postcard::from_bytes(block) {
            Ok(Extension::Piece(_, piece)) => Some(piece),
            _ => None,
        })
    }

    /// The size of the blocks that it does not share with `earlier`.
    pub fn bytes_beyond(&self, earlier: Option<&Self>) -> u64 {
        let new = self.blocks_beyond(earlier);
        new.map(|block| block.len() as u64).sum()
    }

    fn blocks_beyond(&self, earlier: Option<&Self>) -> impl Iterator<Item = &Arc<[u8]>> {
        let is_new = move |(index, block): &(usize, &Arc<[u8]>)| {
            let old = earlier.and_then(|node| node.blocks.get(*index));
            !old.is_some_and(|old| Arc::ptr_eq(old, block) || old == *block)
        };
        self.blocks
            .iter()
            .enumerate()
            .filter(is_new)
            .map(|(_, block)| block)
    }

    /// The bytes of a file that is not stored.
    pub fn contents(&self) -> Vec<u8> {
        Vec::from_iter(self.blocks.iter().map(|block| bytes_of(block))).concat()
    }
}

fn bytes_of(block: &[u8]) -> &[u8] {
    postcard::take_from_bytes::<Extension<'_>>(block).map_or(&[], |(_, bytes)| bytes)
}

impl Snapshot {
    /// The folders after these entries.
    pub fn of(entries: &[Entry]) -> Self {
        let mut snapshot = Self::default();
        snapshot.apply(entries);
        snapshot
    }

    /// Skips the entries that are not about folders.
    pub fn apply(&mut self, entries: &[Entry]) {
        let mut last: &[u8] = &[];
        for entry in entries {
            match (entry.extension(), entry) {
                (Some(Extension::Item(path, item)), _) => {
                    self.set(path, item, false);
                    last = path;
                }
                (Some(Extension::Stored(path, item)), _) => {
                    self.set(path, item, true);
                    last = path;
                }
                (
                    Some(Extension::Block(index) | Extension::Piece(index, _)),
                    Entry::File { contents, .. },
                ) => {
                    if let Some(Node { blocks, .. }) = self.0.get_mut(last) {
                        match blocks.get_mut(index) {
                            Some(block) => *block = contents.clone(),
                            None => blocks.push(contents.clone()),
                        }
                    }
                }
                (Some(Extension::Removed(path)), _) => drop(self.0.remove(path)),
                _ => {}
            }
        }
    }

    fn set(&mut self, path: &[u8], item: Item, is_stored: bool) {
        let earlier = self.0.remove(path).filter(|it| it.is_stored == is_stored);
        let mut blocks = earlier.map_or_else(Vec::new, |it| it.blocks);
        blocks.truncate(match item {
            Item::File { size, .. } if is_stored => (size as usize).div_ceil(PIECE_BYTES),
            Item::File { size, .. } => (size as usize).div_ceil(BLOCK_BYTES),
            _ => 0,
        });
        self.0.insert(
            path.to_vec(),
            Node {
                item,
                is_stored,
                blocks,
            },
        );
    }

    /// The entries that make this of `earlier`.
    pub fn changes_since(&self, earlier: &Self) -> Vec<Entry> {
        let removed = earlier.0.keys().filter(|path| !self.0.contains_key(*path));
        let mut changes = Vec::from_iter(removed.map(|path| Extension::Removed(path).entry()));
        for (path, node) in &self.0 {
            let before = earlier
                .0
                .get(path)
                .filter(|it| it.is_stored == node.is_stored);
            let mut blocks = node.blocks_beyond(before).peekable();
            if blocks.peek().is_some() || before.is_none_or(|it| it.item != node.item) {
                let head = match node.is_stored {
                    true => Extension::Stored(path, node.item.clone()),
                    false => Extension::Item(path, node.item.clone()),
                };
                changes.push(head.entry());
                changes.extend(blocks.map(|block| stored(block.clone())));
            }
        }
        changes
    }

    /// The size of all files.
    pub fn bytes(&self) -> u64 {
        let blocks = self.0.values().flat_map(|node| &node.blocks);
        let sizes = blocks.map(|block| bytes_of(block).len() as u64);
        sizes.chain(self.pieces().map(|it| it.length.into())).sum()
    }

    /// The blobs that its files are in, and their sizes.
    pub fn blobs(&self) -> HashMap<String, u64> {
        HashMap::from_iter(self.pieces().map(|it| (it.blob, it.blob_bytes.into())))
    }

    pub(crate) fn pieces(&self) -> impl Iterator<Item = Piece> {
        self.0.values().flat_map(Node::pieces)
    }
}
