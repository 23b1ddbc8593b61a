//! Custom rankers, and their fusion with BM25.

use std::collections::BTreeMap;

use crate::{RankerError, Tool};

/// Orders tools for a query in place of BM25 or, inside [`Fused`], together with it.
///
/// Closures with the signature of [`rank`](Ranker::rank) are rankers.
pub trait Ranker: Send + Sync {
    /// The names of the relevant tools, best first.
    ///
    /// Names that are not among `tools` are ignored, so a ranker that was prepared for a whole
    /// catalog also serves any part of it. The call may block.
    fn rank(&self, query: &str, tools: &[Tool]) -> Result<Vec<String>, RankerError>;

    /// Whether the order is merged with BM25's.
    fn is_fused(&self) -> bool {
        false
    }
}

impl<F> Ranker for F
where
    F: Fn(&str, &[Tool]) -> Result<Vec<String>, RankerError> + Send + Sync,
{
    fn rank(&self, query: &str, tools: &[Tool]) -> Result<Vec<String>, RankerError> {
        self(query, tools)
    }
}

/// A ranker whose order is merged with BM25's by reciprocal rank fusion.
pub struct Fused<R>(R);

impl<R: Ranker> Fused<R> {
    /// Fuses `ranker` with BM25, at equal weight.
    pub fn new(ranker: R) -> Self {
        Self(ranker)
    }
}

impl<R: Ranker> Ranker for Fused<R> {
    fn rank(&self, query: &str, tools: &[Tool]) -> Result<Vec<String>, RankerError> {
        self.0.rank(query, tools)
    }

    fn is_fused(&self) -> bool {
        true
    }
}

/// How many tools of each ranking take part in fusion.
pub(super) const FUSION_DEPTH: usize = 100;

/// Added to each rank: the larger it is, the more agreement counts against a single first place.
/// The customary 60 lets tools that both rankings put tenth push either's first out of five hits.
const RANK_OFFSET: f64 = 2.0;

pub(super) fn fuse(rankings: [Vec<usize>; 2]) -> Vec<usize> {
    let mut scores = BTreeMap::<usize, f64>::new();
    for ranking in rankings {
        for (position, rank) in ranking.into_iter().zip(1..) {
            *scores.entry(position).or_default() += 1.0 / (RANK_OFFSET + f64::from(rank));
        }
    }
    let mut fused: Vec<_> = scores.into_iter().collect();
    fused.sort_by(|a, b| b.1.total_cmp(&a.1));
    fused.into_iter().map(|(position, _)| position).collect()
}
