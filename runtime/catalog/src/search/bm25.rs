//! BM25F: BM25 over term counts that are weighted by field and normalised by each field's length.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::{
    fields::{Field, Fields},
    tokens::{Kind, tokenize},
    vocabulary::{Worth, analyse, relatives},
};

/// BM25's `k1`: how slowly repeats of a term stop counting.
const SATURATION: f32 = 1.2;
/// BM25's `b`: how much a long field is discounted.
const LENGTH_DISCOUNT: f32 = 0.4;
/// In the order of [`Field`].
const FIELD_WEIGHTS: [f32; Field::COUNT] = [2.0, 1.0, 0.7, 0.4, 1.0];
const FILLER_WEIGHT: f32 = 0.3;

/// A word that a hit has answered counts this much less for the next hits, so that a request for
/// three things does not get five tools for the first.
const ANSWERED_DISCOUNT: f32 = 0.15;
/// How many of the best tools are reordered in that way.
const REORDERED: usize = 32;

pub(super) struct Bm25 {
    tools: usize,
    ids: HashMap<String, usize>,
    terms: Vec<Term>,
    /// The stems that may stand in for a similar one, sorted.
    variants: Vec<String>,
}

#[derive(Default)]
struct Term {
    /// In catalog order.
    postings: Vec<Posting>,
    is_word: bool,
}

struct Posting {
    tool: u32,
    /// Weighted by field, and saturated to below 1.
    count: f32,
    /// Whether the term is in the name or description, and not only in parameters.
    is_prominent: bool,
}

/// A term that matches a word of the query.
struct Match<'a> {
    term: &'a Term,
    weight: f32,
    /// A synonym or variant does not make a hit when only a parameter has it.
    is_relative: bool,
}

/// One word of a query.
struct Clause<'a> {
    matches: Vec<Match<'a>>,
    /// Whether matching this word is enough to be a hit.
    suffices: bool,
}

impl Bm25 {
    pub(super) fn new(tools: &[Fields]) -> Self {
        let mut index = Self {
            tools: tools.len(),
            ids: HashMap::new(),
            terms: Vec::new(),
            variants: Vec::new(),
        };
        // Stemming is the slow part, and most tokens are repeats.
        let mut analysed = HashMap::new();
        let documents: Vec<_> = tools
            .iter()
            .map(|tool| index.read(tool, &mut analysed))
            .collect();

        // Many tools have no parameters or choices. They must not make the others' look long.
        let average_lengths: [f32; Field::COUNT] = std::array::from_fn(|field| {
            let lengths = documents.iter().map(|fields| fields[field].len());
            lengths.clone().sum::<usize>() as f32 / lengths.filter(|&n| n > 0).count().max(1) as f32
        });
        for (fields, tool) in documents.iter().zip(0..) {
            for (field, ids) in fields.iter().enumerate() {
                let length = ids.len() as f32 / average_lengths[field];
                let count = FIELD_WEIGHTS[field] / (1.0 + LENGTH_DISCOUNT * (length - 1.0));
                let is_prominent = field <= Field::Description as usize;
                for &id in ids {
                    let postings = &mut index.terms[id].postings;
                    match postings.last_mut() {
                        Some(last) if last.tool == tool => last.count += count,
                        _ => postings.push(Posting {
                            tool,
                            count,
                            is_prominent,
                        }),
                    }
                }
            }
        }
        for Posting { count, .. } in index.terms.iter_mut().flat_map(|term| &mut term.postings) {
            *count /= *count + SATURATION;
        }

        index
            .terms
            .iter_mut()
            .for_each(|term| term.postings.shrink_to_fit());

        let words = index.ids.iter().filter(|&(_, &id)| index.terms[id].is_word);
        index.variants = words.map(|(stem, _)| stem.clone()).collect();
        index.variants.sort_unstable();
        index
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let postings = |id: usize| size_of_val(&*self.terms[id].postings);
        self.ids
            .iter()
            .map(|(stem, &id)| 180 + 2 * stem.len() + postings(id))
            .sum()
    }

    /// The term ids in each field of a tool.
    fn read(
        &mut self,
        tool: &Fields,
        analysed: &mut HashMap<String, (usize, Worth)>,
    ) -> [Vec<usize>; Field::COUNT] {
        let mut document: [Vec<usize>; Field::COUNT] = Default::default();
        for (field, text) in tool.pieces() {
            let least = if field == Field::Name {
                Worth::Particle
            } else {
                Worth::Filler
            };
            tokenize(text, |token, kind| {
                let (id, worth) = analysed.get(token).copied().unwrap_or_else(|| {
                    let (stem, worth) = analyse(token);
                    let id = *self.ids.entry(stem).or_insert_with(|| {
                        self.terms.push(Term::default());
                        self.terms.len() - 1
                    });
                    analysed.insert(token.to_owned(), (id, worth));
                    (id, worth)
                });
                if worth >= least {
                    self.terms[id].is_word |= kind == Kind::Word && worth == Worth::Content;
                    document[field as usize].push(id);
                }
            });
        }
        document
    }

    /// The positions of the best `limit` tools. A tool that matches only filler words is left out.
    pub(super) fn rank(
        &self,
        query: &str,
        limit: usize,
        is_wanted: &dyn Fn(usize) -> bool,
    ) -> Vec<usize> {
        let clauses = self.clauses(query);
        let mut hits = self.score(&clauses);
        hits.retain(|&(tool, _)| is_wanted(tool as usize));
        let order = |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        let depth = limit.max(REORDERED);
        if hits.len() > depth {
            hits.select_nth_unstable_by(depth, order);
            hits.truncate(depth);
        }
        hits.sort_unstable_by(order);
        let mut tools: Vec<_> = hits.into_iter().map(|(tool, _)| tool).collect();
        let head = tools.len().min(REORDERED);
        diversify(&mut tools[..head], &clauses, limit);
        tools
            .into_iter()
            .take(limit)
            .map(|tool| tool as usize)
            .collect()
    }

    fn clauses(&self, query: &str) -> Vec<Clause<'_>> {
        let mut words = IndexMap::<String, (Worth, Kind, f32)>::new();
        tokenize(query, |token, kind| {
            let (stem, mut worth) = analyse(token);
            if kind == Kind::Fragment && worth == Worth::Content {
                worth = Worth::Filler;
            }
            if worth > Worth::Stop {
                let word = words.entry(stem).or_insert((worth, kind, 0.0));
                word.2 += 1.0;
                if worth > word.0 {
                    word.0 = worth;
                }
            }
        });
        // "Find a recipe" is not answered by `find_files`, but a bare "find" is.
        let has_content = words.values().any(|(worth, ..)| *worth == Worth::Content);
        let enough = if has_content {
            Worth::Content
        } else {
            Worth::Filler
        };

        let clause = |(stem, (worth, kind, repeats)): (String, (Worth, Kind, f32))| {
            let weight = repeats.sqrt()
                * if worth == Worth::Content {
                    1.0
                } else {
                    FILLER_WEIGHT
                };
            let term = |stem: &str| self.ids.get(stem).map(|&id| &self.terms[id]);
            let mut stems = vec![(stem.as_str(), 1.0)];
            if worth == Worth::Content && kind == Kind::Word {
                stems.extend(relatives(&stem, &self.variants));
            }
            // A rare relative must not outscore the word itself.
            let ceiling = term(&stem).map_or(f32::MAX, |term| self.rarity(term));
            let matches = stems.into_iter().filter_map(|(stem, likeness)| {
                let term = term(stem)?;
                let weight = weight * likeness * self.rarity(term).min(ceiling);
                Some(Match {
                    term,
                    weight,
                    is_relative: likeness < 1.0,
                })
            });
            Clause {
                matches: matches.collect(),
                suffices: worth >= enough,
            }
        };
        words.into_iter().map(clause).collect()
    }

    /// Inverse document frequency, in the form that is never negative.
    fn rarity(&self, term: &Term) -> f32 {
        ((self.tools as f32 + 1.0) / (term.postings.len() as f32 + 0.5)).ln()
    }

    /// Each clause adds the score of its best term in a tool.
    fn score(&self, clauses: &[Clause<'_>]) -> Vec<(u32, f32)> {
        #[derive(Clone, Default)]
        struct Tally {
            total: f32,
            clause: u32,
            best_of_clause: f32,
            is_hit: bool,
        }
        let mut tallies = vec![Tally::default(); self.tools];
        for (clause, number) in clauses.iter().zip(0..) {
            for found in &clause.matches {
                for posting in &found.term.postings {
                    let tally = &mut tallies[posting.tool as usize];
                    let counted = if tally.clause == number {
                        tally.best_of_clause
                    } else {
                        0.0
                    };
                    tally.clause = number;
                    tally.best_of_clause = counted.max(found.weight * posting.count);
                    tally.total += tally.best_of_clause - counted;
                    tally.is_hit |= clause.suffices && (posting.is_prominent || !found.is_relative);
                }
            }
        }
        let hits = (0..).zip(tallies).filter(|(_, tally)| tally.is_hit);
        hits.map(|(tool, tally)| (tool, tally.total)).collect()
    }
}

impl Clause<'_> {
    fn score(&self, tool: u32) -> f32 {
        let scores = self
            .matches
            .iter()
            .filter_map(|Match { term, weight, .. }| {
                let at = term
                    .postings
                    .binary_search_by_key(&tool, |posting| posting.tool)
                    .ok()?;
                Some(weight * term.postings[at].count)
            });
        scores.fold(0.0, f32::max)
    }
}

/// Fills the first `places` one by one, each with the tool that best matches the words not yet answered.
fn diversify(tools: &mut [u32], clauses: &[Clause<'_>], places: usize) {
    let scores_of = |&tool: &u32| clauses.iter().map(|clause| clause.score(tool)).collect();
    let mut scores: Vec<Vec<f32>> = tools.iter().map(scores_of).collect();
    let peaks: Vec<_> = (0..clauses.len())
        .map(|clause| {
            scores
                .iter()
                .map(|row| row[clause])
                .fold(f32::MIN_POSITIVE, f32::max)
        })
        .collect();
    let mut open = vec![1.0; clauses.len()];
    for place in 0..places.min(tools.len()) {
        let value = |at: usize| {
            scores[at]
                .iter()
                .zip(&open)
                .map(|(a, b)| a * b)
                .sum::<f32>()
        };
        let values = (place..tools.len()).map(|at| (at, value(at)));
        let best = values
            .min_by(|a, b| b.1.total_cmp(&a.1))
            .map_or(place, |(at, _)| at);
        tools[place..=best].rotate_right(1);
        scores[place..=best].rotate_right(1);
        for ((open, score), peak) in open.iter_mut().zip(&scores[place]).zip(&peaks) {
            *open *= 1.0 - ANSWERED_DISCOUNT * score / peak;
        }
    }
}
