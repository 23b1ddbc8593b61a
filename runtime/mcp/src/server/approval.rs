//! Asks the user, through the client, about calls that the policy wants approved.

use std::fmt::Write;

use futures::FutureExt;
use rmcp::{
    Peer, RoleServer,
    model::{
        ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema,
        InputRequest,
    },
};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use toolcell::{BoxFuture, Call, Catalog, Reply, Tools};

use crate::McpServers;

/// An input longer than this would push the buttons off the screen.
const SHOWN_CHARS: usize = 4000;

/// The servers' tools, with approvals passed on as questions.
pub(super) struct Asking {
    pub(super) servers: McpServers,
    pub(super) questions: mpsc::UnboundedSender<Question>,
}

impl Tools for Asking {
    fn catalog(&self) -> Catalog {
        self.servers.catalog()
    }

    fn call<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Reply> {
        self.servers.call(call)
    }

    fn approve<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, bool> {
        let (verdict, answered) = oneshot::channel();
        let _ = self.questions.send(Question {
            call: call.clone(),
            verdict,
        });
        answered.map(|verdict| verdict == Ok(true)).boxed()
    }
}

/// Dropping it is a no.
pub(super) struct Question {
    pub(super) call: Call,
    verdict: oneshot::Sender<bool>,
}

impl Question {
    /// Whether the script has stopped waiting for this call.
    pub(super) fn is_moot(&self) -> bool {
        self.verdict.is_closed()
    }

    /// After a handshake, the server sends a request of its own.
    pub(super) async fn ask(mut self, peer: &Peer<RoleServer>) {
        let asking = peer.create_elicitation(self.form());
        tokio::select! {
            answer = asking => self.settle(answer.ok()),
            () = self.verdict.closed() => {}
        }
    }

    /// Under the stateless revision, the question goes out in a result.
    pub(super) fn to_request(&self) -> InputRequest {
        InputRequest::Elicitation(ElicitRequest::new(self.form()))
    }

    pub(super) fn answer(self, response: Option<&Value>) {
        self.settle(response.and_then(|response| ElicitResult::deserialize(response).ok()));
    }

    fn settle(self, answer: Option<ElicitResult>) {
        let _ = self
            .verdict
            .send(answer.is_some_and(|answer| answer.action == ElicitationAction::Accept));
    }

    /// A form without fields: the client's own accept and decline are the answer.
    fn form(&self) -> ElicitRequestParams {
        let mut message = format!(
            "Allow the script to call {:?} with this input?\n",
            self.call.name
        );
        let mut input = self.call.input.get().chars();
        for c in input.by_ref().take(SHOWN_CHARS) {
            // The script wrote this, and must not be able to break or reorder the dialog's text.
            if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
                let _ = write!(message, "\\u{:04x}", u32::from(c));
            } else {
                message.push(c);
            }
        }
        if let hidden @ 1.. = input.count() {
            let _ = write!(message, "\n({hidden} more characters are not shown)");
        }
        let requested_schema = ElicitationSchema::new(Default::default());
        ElicitRequestParams::FormElicitationParams {
            meta: None,
            message,
            requested_schema,
        }
    }
}
