//! Servers of one API disagree on what a request may hold. Each is sent the usual form first, and
//! the words of its refusal choose the change that it needs.

use crate::ApiError;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Remedy {
    /// `max_tokens` becomes `max_completion_tokens`.
    RenameMaxTokens,
    /// Reasoning is turned off in a request with tools.
    NoReasoningWithTools,
    /// A system message that is not first becomes the user's, in its place.
    SystemAsUser,
    /// A short assistant message goes before a user's that follows a tool's or a user's.
    AlternateRoles,
    /// Of a message's state, only reasoning that this server wrote goes back.
    OnlyOwnReasoning,
    /// Messages without `reasoning_content` get a blank one.
    BlankReasoning,
    /// Calls without a thought signature get Gemini's documented stand-in.
    StandInSignature,
    /// No summary of the reasoning is asked for, so none is shown as thinking.
    NoReasoningSummary,
    /// Nothing about reasoning is asked for.
    NoReasoningOptions,
    /// A found tool is declared as any other, and named in text.
    NoToolReferences,
}

/// Remedies, each with lower-case words that must all be in a refusal to call for it.
pub(super) type Remedies = &'static [(Remedy, &'static [&'static str])];

pub(super) fn called_for(remedies: Remedies, refusal: &ApiError) -> Vec<Remedy> {
    // A chat template that raises an exception gives a 500.
    if !matches!(refusal.status(), 400 | 422 | 500) {
        return Vec::new();
    }
    let said = refusal.message.to_lowercase();
    let matching = remedies
        .iter()
        .filter(|(_, words)| words.iter().all(|word| said.contains(word)));
    matching.map(|(remedy, _)| *remedy).collect()
}
