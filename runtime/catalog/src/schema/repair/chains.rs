//! Finds the references that loop without consuming input, or that form too long a chain.

use std::collections::HashSet;

/// The most subschemas that may apply, one inside another, to a single value.
const MAX_HEIGHT: usize = 64;

/// A reference that applies its target to the very value that its own part checks.
pub(super) struct Edge {
    pub(super) target: usize,
    /// Subschemas between the top of the referring part and the target.
    pub(super) levels: usize,
    /// The address of the reference itself.
    pub(super) site: usize,
}

/// Walks the references that consume no input.
pub(super) struct Chains<'a> {
    edges: &'a [Vec<Edge>],
    heights: Vec<Height>,
    unsafe_sites: HashSet<usize>,
}

#[derive(Clone, Copy)]
enum Height {
    Unknown,
    Measuring,
    Known(usize),
}

impl<'a> Chains<'a> {
    /// The references to cut so that no chain loops or is too long, and the longest chain left.
    /// `edges` holds the references of each part.
    pub(super) fn cut(edges: &'a [Vec<Edge>]) -> (HashSet<usize>, usize) {
        let heights = vec![Height::Unknown; edges.len()];
        let mut chains = Chains {
            edges,
            heights,
            unsafe_sites: HashSet::new(),
        };
        let longest = (0..edges.len())
            .filter_map(|part| chains.height(part, 0))
            .max();
        (chains.unsafe_sites, longest.unwrap_or(0))
    }

    /// `None` when the part cannot be entered from `above` levels down a chain.
    fn height(&mut self, part: usize, above: usize) -> Option<usize> {
        match self.heights[part] {
            Height::Known(height) => return (above + height <= MAX_HEIGHT).then_some(height),
            Height::Unknown if above <= MAX_HEIGHT => self.heights[part] = Height::Measuring,
            _ => return None,
        }
        let mut height = 0;
        for edge in &self.edges[part] {
            match self.height(edge.target, above + edge.levels) {
                Some(below) => height = height.max(edge.levels + below),
                None => drop(self.unsafe_sites.insert(edge.site)),
            }
        }
        self.heights[part] = Height::Known(height);
        Some(height)
    }
}
