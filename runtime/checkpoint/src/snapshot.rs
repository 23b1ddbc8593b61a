//! A native session's folders at one moment, and the entries that lead from one moment to another.

use std::{collections::BTreeMap, sync::Arc};

use crate::{Entry, Extension, Item, extension::stored};

/// A change to a file is stored as the blocks that differ.
const BLOCK_BYTES: usize = 16 << 10;

/// By path, with `/` between names. A folder comes before what it holds.
#[derive(Default)]
pub struct Snapshot(pub BTreeMap<Vec<u8>, Node>);

/// An item with its contents, whose memory is shared with the journal's entries.
pub struct Node {
    /// What it is.
    pub item: Item,
    blocks: Vec<Arc<[u8]>>,
}

impl Node {
    /// Shares the blocks that `earlier` has too.
    pub fn new(item: Item, contents: &[u8], earlier: Option<&Self>) -> Self {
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
        Self { item, blocks }
    }

    /// A file's bytes.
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
                    let mut blocks = self.0.remove(path).map_or_else(Vec::new, |it| it.blocks);
                    blocks.truncate(match item {
                        Item::File { size, .. } => (size as usize).div_ceil(BLOCK_BYTES),
                        _ => 0,
                    });
                    self.0.insert(path.to_vec(), Node { item, blocks });
                    last = path;
                }
                (Some(Extension::Block(index)), Entry::File { contents, .. }) => {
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

    /// The entries that make this of `earlier`.
    pub fn changes_since(&self, earlier: &Self) -> Vec<Entry> {
        let removed = earlier.0.keys().filter(|path| !self.0.contains_key(*path));
        let mut changes = Vec::from_iter(removed.map(|path| Extension::Removed(path).entry()));
        for (path, node) in &self.0 {
            let before = earlier.0.get(path);
            let is_new = |(index, block): &(usize, &Arc<[u8]>)| {
                let old = before.and_then(|node| node.blocks.get(*index));
                !old.is_some_and(|old| Arc::ptr_eq(old, block) || old == *block)
            };
            let mut blocks = node.blocks.iter().enumerate().filter(is_new).peekable();
            if blocks.peek().is_some() || before.is_none_or(|it| it.item != node.item) {
                changes.push(Extension::Item(path, node.item.clone()).entry());
                changes.extend(blocks.map(|(_, block)| stored(block.clone())));
            }
        }
        changes
    }

    /// The size of all files.
    pub fn bytes(&self) -> u64 {
        let blocks = self.0.values().flat_map(|node| &node.blocks);
        blocks.map(|block| bytes_of(block).len() as u64).sum()
    }
}
