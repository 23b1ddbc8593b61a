//! Parts of a list. Lists are newest first, and no two items of one have the same time.

/// Which part of a list is wanted.
#[derive(Clone, Copy)]
pub(crate) struct Paging {
    pub(crate) limit: usize,
    /// Only items that were made before this time.
    pub(crate) before: i64,
}

impl Paging {
    /// One more than the limit, which shows whether the list goes on.
    pub(super) fn rows(self) -> i64 {
        self.limit as i64 + 1
    }
}

pub(crate) struct Page<T> {
    pub(crate) items: Vec<T>,
    pub(crate) has_more: bool,
}

impl<T> Page<T> {
    pub(super) fn of(items: impl IntoIterator<Item = T>, limit: usize) -> Self {
        let mut rest = items.into_iter();
        let items = rest.by_ref().take(limit).collect();
        let has_more = rest.next().is_some();
        Self { items, has_more }
    }
}
