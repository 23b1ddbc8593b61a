//! Who says yes to a call that the policy holds back. Anything but a yes is a no.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use reqwest::Url;
use serde::Deserialize;
use toolcell::Audit;
use toolcell_json::{Object, object, to_raw};

use crate::{Config, Error};

/// What the model is told of a call of its own that got a no.
pub(crate) const REFUSED: &str = "The tool was not called: it needs approval, which was refused.";
/// After this many timeouts in a row a request stops asking, since a script may call in a loop.
const TIMEOUTS: u32 = 3;
const MAX_ANSWER_BYTES: usize = 64 << 10;

/// The operator's choice.
#[derive(Clone)]
pub(crate) enum Approvals {
    /// The call is handed out with `needs_approval`.
    Client,
    Refuse,
    Webhook(Arc<Webhook>),
}

impl Approvals {
    pub(crate) fn new(config: &Config) -> Result<Self, Error> {
        Ok(match config.approval_webhook()? {
            Some(url) => Self::Webhook(Arc::new(Webhook::new(url, config)?)),
            None if config.approvals == "client" => Self::Client,
            None => Self::Refuse,
        })
    }

    /// For one request. `is_runner` is whether its client runs every call that it is given.
    pub(crate) fn approver(&self, audit: Audit, owner: &str, is_runner: bool) -> Approver {
        Approver {
            approvals: self.clone(),
            audit,
            owner: owner.to_owned(),
            is_runner,
            timeouts: Arc::default(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Approver {
    approvals: Approvals,
    audit: Audit,
    owner: String,
    is_runner: bool,
    timeouts: Arc<AtomicU32>,
}

#[derive(Deserialize)]
struct Decision {
    approved: bool,
    by: Option<String>,
}

impl Approver {
    /// Whether a call may be handed out undecided, for the client to ask about.
    pub(crate) fn is_client(&self) -> bool {
        matches!(self.approvals, Approvals::Client) && !self.is_runner
    }

    /// As [`Self::approves`], for a call of the client's tool that the audit trail does not have yet.
    pub(crate) async fn approves_direct(&self, call: Object) -> bool {
        let (audit, input) = (self.audit.for_owner("", &self.owner), call.object("input"));
        let written = audit.direct_call(&call.text("id"), &call.text("name"), &to_raw(&input));
        let is_recorded = written.is_ok();
        is_recorded && self.approves(call, None).await
    }

    /// Decides on a call, which has the fields `id`, `name`, `input` and `caller`.
    pub(crate) async fn approves(&self, call: Object, container: Option<&str>) -> bool {
        let (id, name) = (call.text("id").into_owned(), call.text("name").into_owned());
        let answer = match &self.approvals {
            Approvals::Webhook(webhook) => self.ask(webhook, call, container).await,
            Approvals::Refuse => Ok(Decision {
                approved: false,
                by: Some("refuse".into()),
            }),
            Approvals::Client => Err("the client cannot be asked: see --approvals".into()),
        };
        let (approved, by) = match answer {
            Ok(Decision { approved, by }) => (approved, by.unwrap_or_else(|| "webhook".into())),
            Err(reason) => {
                tracing::warn!(tool = name, reason, "a call that needs approval is refused");
                (false, "nobody".into())
            }
        };
        let audit = self.audit.for_owner(container.unwrap_or(""), &self.owner);
        audit.approval(&id, &name, approved, &by).is_ok() && approved
    }

    async fn ask(
        &self,
        webhook: &Webhook,
        call: Object,
        container: Option<&str>,
    ) -> Result<Decision, String> {
        if self.timeouts.load(Ordering::Relaxed) >= TIMEOUTS {
            return Err("the webhook has kept timing out".into());
        }
        let mut question = object! {"type": "approval_request"};
        for key in ["id", "name", "input", "caller"] {
            question.set_some(key, call.raw(key));
        }
        question.set_some("container", container);
        question.set("owner", &self.owner);
        let Ok(answer) = tokio::time::timeout(webhook.timeout, webhook.post(&question)).await
        else {
            self.timeouts.fetch_add(1, Ordering::Relaxed);
            return Err("the webhook timed out".into());
        };
        self.timeouts.store(0, Ordering::Relaxed);
        answer
    }
}

pub(crate) struct Webhook {
    http: reqwest::Client,
    url: Url,
    timeout: Duration,
}

impl Webhook {
    fn new(url: Url, config: &Config) -> Result<Self, Error> {
        // An idle connection that the server has closed would turn into a no.
        let http = toolcell_http::client(&url, |http| {
            http.redirect(reqwest::redirect::Policy::none())
                .pool_max_idle_per_host(0)
        });
        Ok(Self {
            http: http.map_err(Error::Config)?,
            url,
            timeout: Duration::from_secs(config.approval_timeout_seconds.into()),
        })
    }

    async fn post(&self, question: &Object) -> Result<Decision, String> {
        // The URL may hold a secret.
        let failed = |error: reqwest::Error| {
            let reason = toolcell_http::root_cause(&error.without_url());
            format!("the connection to the webhook failed: {reason}")
        };
        let sent = self.http.post(self.url.clone()).json(question).send();
        let mut response = sent.await.map_err(failed)?;
        if !response.status().is_success() {
            return Err(format!("the webhook answered {}", response.status()));
        }
        let mut body = Vec::new();
        while let Some(bytes) = response.chunk().await.map_err(failed)? {
            body.extend_from_slice(&bytes);
            if body.len() > MAX_ANSWER_BYTES {
                return Err("the webhook's answer is larger than 64 KiB".into());
            }
        }
        // serde would also read a list as a struct.
        let is_object = body.trim_ascii_start().starts_with(b"{");
        let decision = serde_json::from_slice(&body).ok().filter(|_| is_object);
        decision.ok_or_else(|| r#"the webhook's answer is not like {"approved": true}"#.into())
    }
}
