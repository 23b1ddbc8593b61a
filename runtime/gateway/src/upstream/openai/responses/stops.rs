//! `stop_sequences`, which the Responses API lacks, applied to text as it arrives.

#[derive(Default)]
pub(super) struct Stops {
    /// The end of the text so far, if a sequence starts with it.
    held: String,
    pub(super) met: Option<String>,
}

impl Stops {
    /// Returns the text that is now known to come before any of `sequences`.
    pub(super) fn push(&mut self, text: &str, sequences: &[String]) -> String {
        if self.met.is_some() {
            return String::new();
        }
        self.held.push_str(text);
        let sequences = || sequences.iter().filter(|sequence| !sequence.is_empty());
        let found = sequences().filter_map(|stop| Some((self.held.find(stop.as_str())?, stop)));
        if let Some((at, stop)) = found.min_by_key(|(at, stop)| at + stop.len()) {
            self.met = Some(stop.clone());
            self.held.truncate(at);
            return self.flush();
        }
        let mut starts = self.held.char_indices().map(|(at, _)| at);
        let unsure = starts.find(|&at| sequences().any(|stop| stop.starts_with(&self.held[at..])));
        let certain = unsure.unwrap_or(self.held.len());
        self.held.drain(..certain).collect()
    }

    /// What was held back, once the text has ended.
    pub(super) fn flush(&mut self) -> String {
        std::mem::take(&mut self.held)
    }
}
