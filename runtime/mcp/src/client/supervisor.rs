//! Keeps one server running and its tool list current.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use rmcp::{Peer, RoleClient, ServiceError, model::ErrorCode};
use serde_json::value::RawValue;
use tokio::{
    sync::watch,
    time::{sleep, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{
    connection::Connection,
    content, failure,
    listing::{Introduction, Listing},
    requests,
};
use crate::{
    config::{ServerConfig, endpoint::Endpoint},
    oauth::Tokens,
};

/// A start goes on for this long after we stop waiting for it: `npx` may be downloading.
const LATE_START: Duration = Duration::from_secs(120);
/// A server that is down is started by its next call, or else after a pause that doubles.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// How long a server has to list its tools before it is restarted: ordinarily, and after it has
/// let a call expire or fail in transit. One that is merely busy must not be cut short.
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
const SUSPECT_LIST_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Server {
    pub(super) config: Arc<ServerConfig>,
    defer: bool,
    created: Instant,
    state: watch::Sender<State>,
    /// Shared by all servers, and touched after a listing changes or a first start fails.
    listings: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    status: Status,
    /// Kept while the server is down, so that prompts stay the same and calls can restart it.
    listing: Option<Arc<Listing>>,
    /// Starts that have succeeded or failed.
    starts: u64,
    /// A call is waiting for a restart.
    is_wanted: bool,
    /// Listing the tools again both follows changes and shows that the server is alive.
    checks_requested: u64,
    checks_done: u64,
    /// It has let a call expire or fail in transit, and has not listed its tools since.
    is_suspect: bool,
}

#[derive(Clone, Default)]
enum Status {
    #[default]
    Starting,
    Up(Peer<RoleClient>),
    Down(String),
}

impl Server {
    pub(super) fn new(config: Arc<ServerConfig>, defer: bool, listings: watch::Sender<()>) -> Self {
        Self {
            config,
            defer,
            created: Instant::now(),
            state: watch::Sender::default(),
            listings,
        }
    }

    pub(super) fn listing(&self) -> Option<Arc<Listing>> {
        self.state.borrow().listing.clone()
    }

    /// Why the server cannot be called now.
    pub(super) fn outage(&self) -> Option<String> {
        match &self.state.borrow().status {
            Status::Up(_) => None,
            Status::Starting => Some(self.message("it is still starting")),
            Status::Down(cause) => Some(self.message(cause)),
        }
    }

    pub(super) fn is_starting(&self) -> bool {
        matches!(self.state.borrow().status, Status::Starting)
    }

    pub(super) fn message(&self, text: &str) -> String {
        self.config.message(&self.without_token(text.to_owned()))
    }

    fn without_token(&self, text: String) -> String {
        match &self.config.endpoint {
            Ok(Endpoint::Http(remote)) if let Some(tokens) = Tokens::of(remote) => {
                tokens.redact(text)
            }
            _ => text,
        }
    }

    async fn until(&self, condition: impl FnMut(&State) -> bool) {
        // The sender is ours, so the channel cannot close.
        let _ = self.state.subscribe().wait_for(condition).await;
    }

    /// Waits for the outcome of the first start, but no longer than the configuration says.
    pub(super) async fn wait_for_first_start(&self) {
        let deadline = self.created + self.config.startup;
        let _ = timeout_at(deadline.into(), self.until(|state| state.starts > 0)).await;
    }

    pub(super) async fn wait_for_tools(&self) {
        self.until(|state| state.listing.is_some()).await;
    }

    /// Waits for a server that has never listed its tools. One that has failed is started again,
    /// since its user may have logged in or installed it.
    pub(super) async fn try_to_list(&self) {
        if self.is_starting() {
            self.wait_for_first_start().await;
        } else if self.listing().is_none() && self.config.endpoint.is_ok() {
            let _ = self.peer().await;
        }
    }

    pub(super) async fn call(
        &self,
        tool: &str,
        input: &RawValue,
        expires: Option<Instant>,
    ) -> Result<Box<RawValue>, String> {
        let peer = self.peer().await?;
        let mut check_on_drop = CheckOnDrop {
            server: Some(self),
            expires,
        };
        let outcome = requests::call_tool(&peer, tool, input).await;
        check_on_drop.server = None;
        if let Err(ServiceError::TransportClosed | ServiceError::TransportSend(_)) = outcome {
            self.request_check(true);
        }
        // What this call changed, or showed to be broken, should be known to the next one.
        let requested = self.state.borrow().checks_requested;
        let checked = self.until(|state| {
            state.checks_done >= requested || !matches!(state.status, Status::Up(_))
        });
        let left = expires.map_or(Duration::MAX, |expires| {
            expires.saturating_duration_since(Instant::now())
        });
        let _ = timeout(Duration::from_secs(1).min(left / 2), checked).await;

        let result =
            outcome.map_err(|error| self.message(&failure::of_call(&error, &self.config)))?;
        content::value(&result).map_err(|message| self.config.redact(self.without_token(message)))
    }

    /// The live connection, after a restart if that is needed.
    async fn peer(&self) -> Result<Peer<RoleClient>, String> {
        let live = || match &self.state.borrow().status {
            Status::Up(peer) if !peer.is_transport_closed() => Some(peer.clone()),
            _ => None,
        };
        if live().is_none() {
            let starts = self.state.borrow().starts;
            self.state.send_modify(|state| state.is_wanted = true);
            let _ = timeout(
                self.config.startup.max(FIRST_PAUSE),
                self.until(|state| state.starts > starts),
            )
            .await;
        }
        live().ok_or_else(|| {
            self.outage()
                .unwrap_or_else(|| self.message("it closed the connection"))
        })
    }

    fn request_check(&self, is_suspect: bool) {
        self.state.send_modify(|state| {
            state.checks_requested += 1;
            state.is_suspect |= is_suspect;
        });
    }

    /// Runs the server until `stop`.
    pub(super) async fn supervise(self: Arc<Self>, stop: CancellationToken) {
        if let Err(cause) = &self.config.endpoint {
            return self.finish_start(Status::Down(cause.clone()));
        }
        let mut pause = FIRST_PAUSE;
        loop {
            let mut connection = None;
            let started = Instant::now();
            let cause = stop.run_until_cancelled(self.run(&mut connection)).await;
            let status = Status::Down(cause.unwrap_or_else(|| "it has been closed".into()));
            match self.is_up() {
                true => self.state.send_modify(|state| state.status = status),
                false => self.finish_start(status),
            }
            if let Some(connection) = connection {
                connection.close().await;
            }

            if started.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            let pausing = async {
                sleep(SHORTEST_PAUSE).await;
                timeout(pause, self.until(|state| state.is_wanted)).await
            };
            if stop.run_until_cancelled(pausing).await.is_none() {
                return;
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn is_up(&self) -> bool {
        matches!(self.state.borrow().status, Status::Up(_))
    }

    fn finish_start(&self, status: Status) {
        let is_first_failure = self.is_starting() && matches!(status, Status::Down(_));
        self.state.send_modify(|state| {
            state.status = status;
            state.starts += 1;
            (state.is_wanted, state.is_suspect) = (false, false);
        });
        if is_first_failure {
            self.listings.send_replace(());
        }
    }

    /// Starts the server and follows it until it fails. The caller closes what is left in `slot`.
    async fn run(self: &Arc<Self>, slot: &mut Option<Connection>) -> String {
        let server = self.clone();
        let start = async {
            let connection =
                Connection::open(&self.config, Arc::new(move || server.request_check(false)))
                    .await?;
            let connection = slot.insert(connection);
            let listed = self.list(&connection.peer, connection.introduction()).await;
            listed.map_err(|error| {
                format!(
                    "cannot list its tools: {}",
                    failure::of_request(&error, &self.config)
                )
            })?;
            Ok(connection)
        };
        let connection = match timeout(self.config.startup + LATE_START, start).await {
            Ok(Ok(connection)) => connection,
            Ok(Err(cause)) => return cause,
            Err(_) => return "it did not start in time".into(),
        };
        let (peer, introduction) = (connection.peer.clone(), connection.introduction());
        self.finish_start(Status::Up(peer.clone()));
        tokio::select! {
            cause = connection.lost() => cause,
            cause = self.check_on_request(&peer, &introduction) => cause,
        }
    }

    async fn check_on_request(
        &self,
        peer: &Peer<RoleClient>,
        introduction: &Introduction,
    ) -> String {
        loop {
            self.until(|state| state.checks_requested > state.checks_done)
                .await;
            let overdue = async {
                let _ = timeout(LIST_TIMEOUT, self.until(|state| state.is_suspect)).await;
                sleep(SUSPECT_LIST_TIMEOUT).await;
            };
            tokio::select! {
                () = overdue => return "it stopped answering".into(),
                listed = self.list(peer, introduction.clone()) => match listed {
                    // An error is an answer too. The old list stays.
                    Ok(()) | Err(ServiceError::McpError(_)) => self.state.send_modify(|state| state.is_suspect = false),
                    Err(error) => return failure::of_request(&error, &self.config),
                },
            }
            // A server that announces a change with every list must not keep us spinning.
            sleep(Duration::from_millis(20)).await;
        }
    }

    async fn list(
        &self,
        peer: &Peer<RoleClient>,
        introduction: Introduction,
    ) -> Result<(), ServiceError> {
        let requested = self.state.borrow().checks_requested;
        let definitions = match requests::list_tools(peer).await {
            // It has only prompts or resources.
            Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                Ok(Default::default())
            }
            listed => listed,
        };
        let listed = definitions.map(|definitions| {
            let listing = Listing::new(&self.config, self.defer, introduction, &definitions);
            // In one step, so that whoever has waited for the listing finds it merged.
            self.state.send_modify(|state| {
                state.listing = Some(Arc::new(listing));
                self.listings.send_replace(());
            });
        });
        if let Ok(()) | Err(ServiceError::McpError(_)) = listed {
            self.state
                .send_modify(|state| state.checks_done = requested);
        }
        listed
    }
}

/// Has the server checked if a call is dropped without an answer.
struct CheckOnDrop<'a> {
    server: Option<&'a Server>,
    expires: Option<Instant>,
}

impl Drop for CheckOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(server) = self.server {
            server.request_check(
                self.expires
                    .is_some_and(|expires| expires <= Instant::now()),
            );
        }
    }
}
