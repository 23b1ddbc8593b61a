//! Asks the user, through the client, about calls that the policy wants approved.

use std::collections::{HashMap, HashSet};

use rmcp::{
    Peer, RoleServer,
    model::{
        ClientResult, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction,
        ElicitationSchema, InputRequest, InputRequiredResult, InputResponses, ServerRequest,
    },
    service::{PeerRequestOptions, RequestContext},
};
use serde::Deserialize;
use tokio::sync::{mpsc, oneshot};
use toolcell::Call;
use toolcell_json::escape_unsafe;

/// An input longer than this would push the buttons off the screen.
const SHOWN_CHARS: usize = 4000;
/// The official clients fail a request that is answered with more rounds than this, and the model
/// would never learn what the script had done.
const MAX_ROUNDS: usize = 10;
const MAX_APPROVALS_IN_A_ROUND: usize = 256;
/// The form's one field.
const ALLOW_THE_REST: &str = "allow_the_rest";

const CANNOT_ASK: &str = "The policy wants the user's approval for a call, and this MCP client cannot ask for it \
    (it has no elicitation). Do not retry: tell the user.";

const OUT_OF_ROUNDS: &str = "This client can ask for approval only 10 times in one script, so later calls were refused \
    without asking the user. The calls before them were made. Run another script for what is left, \
    with asyncio.gather so that they are asked for together.";

/// A call that waits for the user's yes or no. Dropping it is a no.
pub(super) struct Approval {
    pub(super) call: Call,
    pub(super) verdict: oneshot::Sender<bool>,
}

/// The approvals of one script.
pub(super) struct Approvals {
    /// The policy's `calls` limits its length.
    incoming: mpsc::UnboundedReceiver<Approval>,
    /// Those of the round that the client has yet to answer. The first id is the `requestState`.
    asked: Vec<Approval>,
    rounds: usize,
    /// How often the user has been asked about each tool.
    counts: HashMap<String, u64>,
    /// The tools that the user has allowed for the rest of the script.
    allowed: HashSet<String>,
    /// For the model, if a call was refused that the user was not asked about.
    pub(super) note: Option<&'static str>,
}

impl Approvals {
    pub(super) fn new(incoming: mpsc::UnboundedReceiver<Approval>) -> Self {
        Self {
            incoming,
            asked: Vec::new(),
            rounds: 0,
            counts: HashMap::new(),
            allowed: HashSet::new(),
            note: None,
        }
    }

    /// Asks for approvals as they come. After a handshake the server sends requests of its own, and
    /// this never returns. Under the stateless revision it returns the result that asks for a round.
    pub(super) async fn ask(
        &mut self,
        context: &RequestContext<RoleServer>,
    ) -> InputRequiredResult {
        let elicitation = context
            .client_capabilities()
            .and_then(|client| client.elicitation);
        let can_ask = elicitation.is_some_and(|elicitation| elicitation.supports_form());
        let is_stateless = context
            .protocol_version()
            .is_some_and(|version| !version.has_initialize());

        let mut batch = Vec::new();
        while self
            .incoming
            .recv_many(&mut batch, MAX_APPROVALS_IN_A_ROUND)
            .await
            > 0
        {
            let mut requests = Vec::new();
            for mut approval in batch
                .drain(..)
                .filter(|approval| !approval.verdict.is_closed())
            {
                if self.allowed.contains(&approval.call.name) {
                    let _ = approval.verdict.send(true);
                } else if !can_ask {
                    self.note = Some(CANNOT_ASK);
                } else if !is_stateless {
                    let answer =
                        elicit(&context.peer, self.request(&approval.call), &mut approval).await;
                    self.decide(approval, answer);
                } else if self.rounds == MAX_ROUNDS {
                    self.note = Some(OUT_OF_ROUNDS);
                } else {
                    let request = InputRequest::Elicitation(self.request(&approval.call));
                    requests.push((approval.call.id.clone(), request));
                    self.asked.push(approval);
                }
            }
            if let Some(state) = self.request_state().map(str::to_owned) {
                self.rounds += 1;
                return InputRequiredResult::new(Some(requests.into_iter().collect()), Some(state));
            }
        }
        std::future::pending().await
    }

    pub(super) fn request_state(&self) -> Option<&str> {
        Some(&self.asked.first()?.call.id)
    }

    /// Takes the client's answers to a round.
    pub(super) fn answer(&mut self, answers: &InputResponses) {
        for approval in std::mem::take(&mut self.asked) {
            let answer = answers.get(&approval.call.id);
            self.decide(
                approval,
                answer.and_then(|answer| ElicitResult::deserialize(answer).ok()),
            );
        }
    }

    fn decide(&mut self, approval: Approval, answer: Option<ElicitResult>) {
        let yes = answer.filter(|answer| answer.action == ElicitationAction::Accept);
        let fields = yes.as_ref().and_then(|yes| yes.content.as_ref());
        if fields.is_some_and(|fields| fields[ALLOW_THE_REST] == true) {
            self.allowed.insert(approval.call.name);
        }
        let _ = approval.verdict.send(yes.is_some());
    }

    /// The client's own accept and decline are the answer. From a tool's second call on, which shows
    /// a loop, the form has a box to allow the rest.
    fn request(&mut self, call: &Call) -> ElicitRequest {
        let (name, mut input) = (&call.name, call.input.get().chars());
        let shown: String = input.by_ref().take(SHOWN_CHARS).collect();
        // The script wrote this, and must not be able to break or reorder the dialog's text.
        let shown = escape_unsafe(&shown);
        let mut message = format!("Allow the script to call {name:?} with this input?\n{shown}");
        if let hidden @ 1.. = input.count() {
            message += &format!("\n({hidden} more characters are not shown)");
        }
        let count = self.counts.entry(name.clone()).or_default();
        *count += 1;
        let mut form = ElicitationSchema::builder();
        if *count > 1 {
            let title = format!("Also allow this script's later calls of {name:?}, with any input");
            form = form.optional_bool_with(ALLOW_THE_REST, |field| {
                field.title(title).with_default(false)
            });
        }
        ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
            meta: None,
            message,
            requested_schema: form.build_unchecked(),
        })
    }
}

/// The client is told to close the dialog if the script stops waiting for the call.
async fn elicit(
    peer: &Peer<RoleServer>,
    request: ElicitRequest,
    approval: &mut Approval,
) -> Option<ElicitResult> {
    let request = ServerRequest::ElicitRequest(request);
    let sent = peer.send_cancellable_request(request, PeerRequestOptions::no_options());
    let sent = sent.await.ok()?;
    let mut dialog = CancelOnDrop(Some((peer.clone(), sent.id.clone())));
    let answer = tokio::select! {
        answer = sent.await_response() => answer,
        () = approval.verdict.closed() => return None,
    };
    dialog.0 = None;
    match answer {
        Ok(ClientResult::ElicitResult(answer)) => Some(answer),
        _ => None,
    }
}

struct CancelOnDrop(Option<(Peer<RoleServer>, rmcp::model::RequestId)>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(((peer, id), runtime)) = self
            .0
            .take()
            .zip(tokio::runtime::Handle::try_current().ok())
        {
            let cancelled = rmcp::model::CancelledNotificationParam::new(Some(id), None);
            runtime.spawn(async move { peer.notify_cancelled(cancelled).await });
        }
    }
}
