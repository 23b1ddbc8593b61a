//! Gets a wake's replies ready for the guest, a piece at a time.

use std::{sync::Arc, task::Poll};

use toolcell_checkpoint::ReplyKind;

use super::protocol;
use crate::{
    Limit,
    engine::Parts,
    marshal::{self, Rewriter},
};

const MARSHAL: &str = "marshal";

pub(super) type Replies = Vec<(u64, ReplyKind, Arc<str>)>;

pub(super) struct Delivery {
    replies: Replies,
    /// Whether the script will see JSON as plain Python values.
    as_values: bool,
    /// The number, kind and size of each reply that is ready.
    heads: Vec<(u64, &'static str, usize)>,
    bodies: Parts,
    rewriter: Option<Box<Rewriter>>,
}

impl Delivery {
    pub(super) fn new(replies: Replies, as_values: bool) -> Self {
        Self {
            replies,
            as_values,
            heads: Vec::new(),
            bodies: Vec::new(),
            rewriter: None,
        }
    }

    /// What it holds beside the replies.
    pub(super) fn bytes(&self) -> usize {
        let rewritten = self.heads.iter().filter(|head| head.1 == MARSHAL);
        let draft = self.rewriter.as_ref().map_or(0, |it| it.bytes.len());
        rewritten.map(|head| head.2).sum::<usize>() + draft
    }

    /// `None` if it stopped because `is_over` said so.
    pub(super) fn advance(&mut self, is_over: impl Fn() -> bool) -> Option<Parts> {
        while let Some((number, kind, text)) = self.replies.get(self.heads.len()) {
            let mut name = name_of(*kind);
            let mut body = Arc::<[u8]>::from(text.clone());
            if self.as_values && *kind == ReplyKind::Json && text.len() >= marshal::SMALLEST {
                if is_over() {
                    return None;
                }
                let new = || Box::new(Rewriter::new(text.len(), 2 * text.len()));
                let mut rewriter = self.rewriter.take().unwrap_or_else(new);
                match rewriter.advance(&body) {
                    Poll::Ready(true) => (name, body) = (MARSHAL, rewriter.bytes.into()),
                    Poll::Ready(false) => {}
                    Poll::Pending => {
                        self.rewriter = Some(rewriter);
                        continue;
                    }
                }
            }
            self.heads.push((*number, name, body.len()));
            self.bodies.push(body);
        }
        self.bodies.insert(0, protocol::json(&self.heads).into());
        Some(std::mem::take(&mut self.bodies))
    }
}

/// As `_toolcell/calls.py` knows it.
fn name_of(kind: ReplyKind) -> &'static str {
    match kind {
        ReplyKind::Json => "json",
        ReplyKind::Text => "text",
        ReplyKind::Failed => "failed",
        ReplyKind::TimedOut => Limit::CallTime.name(),
        ReplyKind::TooLarge => Limit::Result.name(),
    }
}
