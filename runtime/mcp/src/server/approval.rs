//! Asks the user, through the client, about calls that the policy wants approved.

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
use toolcell_json::escape_unsafe;

use crate::McpServers;

/// An input longer than this would push the buttons off the screen.
const SHOWN_CHARS: usize = 4000;

/// The servers' tools, with each approval sent to the request that is attending to the script.
pub(super) struct ApprovedTools {
    pub(super) servers: McpServers,
    /// The policy's `calls` limits its length.
    pub(super) approvals: mpsc::UnboundedSender<Approval>,
}

impl Tools for ApprovedTools {
    fn catalog(&self) -> Catalog {
        self.servers.catalog()
    }

    fn call<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Reply> {
        self.servers.call(call)
    }

    fn approve<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, bool> {
        let (verdict, answered) = oneshot::channel();
        let _ = self.approvals.send(Approval {
            call: call.clone(),
            verdict,
        });
        answered.map(|verdict| verdict == Ok(true)).boxed()
    }
}

/// A call that waits for the user's yes or no. Dropping it is a no.
pub(super) struct Approval {
    pub(super) call: Call,
    verdict: oneshot::Sender<bool>,
}

impl Approval {
    /// Whether the script has stopped waiting for this call.
    pub(super) fn is_abandoned(&self) -> bool {
        self.verdict.is_closed()
    }

    /// After a handshake, the server sends a request of its own.
    pub(super) async fn ask(mut self, peer: &Peer<RoleServer>) {
        let asking = peer.create_elicitation(self.form());
        tokio::select! {
            answer = asking => self.decide(answer.ok()),
            () = self.verdict.closed() => {}
        }
    }

    /// Under the stateless revision, the request for approval goes out in a result.
    pub(super) fn to_request(&self) -> InputRequest {
        InputRequest::Elicitation(ElicitRequest::new(self.form()))
    }

    pub(super) fn answer(self, response: Option<&Value>) {
        self.decide(response.and_then(|response| ElicitResult::deserialize(response).ok()));
    }

    fn decide(self, answer: Option<ElicitResult>) {
        let _ = self
            .verdict
            .send(answer.is_some_and(|answer| answer.action == ElicitationAction::Accept));
    }

    /// A form without fields: the client's own accept and decline are the answer.
    fn form(&self) -> ElicitRequestParams {
        let (name, mut input) = (&self.call.name, self.call.input.get().chars());
        let shown: String = input.by_ref().take(SHOWN_CHARS).collect();
        // The script wrote this, and must not be able to break or reorder the dialog's text.
        let shown = escape_unsafe(&shown);
        let mut message = format!("Allow the script to call {name:?} with this input?\n{shown}");
        if let hidden @ 1.. = input.count() {
            message += &format!("\n({hidden} more characters are not shown)");
        }
        let requested_schema = ElicitationSchema::new(Default::default());
        ElicitRequestParams::FormElicitationParams {
            meta: None,
            message,
            requested_schema,
        }
    }
}
