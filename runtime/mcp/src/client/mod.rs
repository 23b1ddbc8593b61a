//! The client: many servers as one set of tools.

mod connection;
mod content;
mod exact;
mod failure;
mod http;
mod listing;
mod probe;
mod process;
mod repair;
mod requests;
mod stdio;
mod supervisor;

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures::{FutureExt, StreamExt, future::join_all, stream::FuturesUnordered};
use serde_json::value::RawValue;
use tokio::{runtime::Handle, sync::watch, time::timeout};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use toolcell::{BoxFuture, Call, Catalog, Reply, Tool, Tools, lock};

use self::{listing::Listing, supervisor::Server};
use crate::McpConfig;

/// How long the first list of tools waits for the other servers once one is up.
const STRAGGLER_TIMEOUT: Duration = Duration::from_secs(3);

/// Running MCP servers, whose tools are named `server__tool`. Cheap to clone.
///
/// A server that fails takes only its own calls with it, and is started again. Connections live on
/// a thread of their own, so these futures work on any executor. The servers are stopped by
/// [`close`](Self::close), when the last clone is dropped, and when this process ends.
#[derive(Clone)]
pub struct McpServers(Arc<Shared>);

struct Shared {
    servers: Vec<Arc<Server>>,
    executor: Handle,
    /// Merged again only when the receiver shows a change.
    merged: Mutex<(watch::Receiver<()>, Arc<Merged>)>,
    stop: CancellationToken,
    stopped: CancellationToken,
}

#[derive(Default)]
struct Merged {
    catalog: Catalog,
    /// What it was made from, by the server's position.
    listings: Vec<Option<Arc<Listing>>>,
    /// From a tool's name here to its server's position and its name there.
    routes: HashMap<String, (usize, String)>,
    clashes: Vec<String>,
}

/// One server, as a model is told of it.
pub(crate) struct Overview {
    pub(crate) name: String,
    pub(crate) about: String,
    pub(crate) instructions: String,
    pub(crate) is_starting: bool,
    /// `None` if it has never started.
    pub(crate) tools: Option<Vec<Tool>>,
    pub(crate) outage: Option<String>,
}

impl McpServers {
    /// Starts all the servers at once, and waits until each has listed its tools, has failed or has
    /// used up its `startup_seconds`. See [`warnings`](Self::warnings) for those that are not up.
    pub async fn connect(config: &McpConfig) -> Self {
        let servers = Self::start(config, false);
        servers.wait_for_first_starts().await;
        servers
    }

    /// `defer` holds for tools of which the configuration says nothing.
    pub(crate) fn start(config: &McpConfig, defer: bool) -> Self {
        let (listings, changes) = watch::channel(());
        let server =
            |config: &Arc<_>| Arc::new(Server::new(Arc::clone(config), defer, listings.clone()));
        let servers: Vec<_> = config.servers.iter().map(server).collect();
        let (stop, stopped) = (CancellationToken::new(), CancellationToken::new());

        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let runtime = runtime.expect("the system has room for an event loop");
        let executor = runtime.handle().clone();
        let supervisors = join_all(
            servers
                .iter()
                .map(|server| server.clone().supervise(stop.clone())),
        );
        let (stopping, announce_stopped) =
            (stop.clone().cancelled_owned(), stopped.clone().drop_guard());
        std::thread::spawn(move || {
            runtime.block_on(futures::future::join(supervisors, stopping));
            runtime.shutdown_background();
            drop(announce_stopped);
        });
        Self(Arc::new(Shared {
            servers,
            executor,
            merged: Mutex::new((changes, Arc::default())),
            stop,
            stopped,
        }))
    }

    pub(crate) async fn wait_for_first_starts(&self) {
        let servers = self.0.servers.clone();
        let waiting = async move {
            join_all(servers.iter().map(|server| server.wait_for_first_start())).await
        };
        let _ = self.0.executor.spawn(waiting).await;
    }

    /// As [`Self::wait_for_first_starts`], except that a server which lags behind another is left
    /// to join later. This needs a tokio runtime.
    pub(crate) async fn wait_for_most_starts(&self) {
        let listing = self.0.servers.iter().map(|server| server.wait_for_tools());
        let mut listing: FuturesUnordered<_> = listing.collect();
        let stragglers = async {
            listing.next().await;
            while let Ok(Some(())) = timeout(STRAGGLER_TIMEOUT, listing.next()).await {}
        };
        tokio::select! {
            () = stragglers => {}
            () = self.wait_for_first_starts() => {}
        }
    }

    /// Waits for the servers without tools that `is_needed` selects. This needs a tokio runtime.
    pub(crate) async fn wait_for(&self, is_needed: impl Fn(&str) -> bool) {
        let needed = self
            .0
            .servers
            .iter()
            .filter(|server| is_needed(&server.config.name));
        join_all(
            needed
                .map(|server| server.try_to_list())
                .collect::<Vec<_>>(),
        )
        .await;
    }

    /// What each server asks a model to know before it uses its tools, by the server's name.
    /// Servers that say nothing are left out.
    pub fn instructions(&self) -> Vec<(String, String)> {
        let servers = self.overview().into_iter();
        let servers = servers.filter(|server| !server.instructions.is_empty());
        servers
            .map(|server| (server.name, server.instructions))
            .collect()
    }

    /// A line for each server that is not up, and for each tool that is left out or misconfigured.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for server in &self.0.servers {
            warnings.extend(server.outage());
            if let Some(listing) = server.listing() {
                warnings.extend(
                    listing
                        .warnings
                        .iter()
                        .map(|warning| server.message(warning)),
                );
            }
        }
        warnings.extend_from_slice(&self.merged().clashes);
        warnings
    }

    /// The enabled tools of one server, named `server__tool`: none if it has never started, and
    /// `None` if there is no such server.
    pub fn server_tools(&self, server: &str) -> Option<Vec<Tool>> {
        let position = self
            .0
            .servers
            .iter()
            .position(|known| known.config.name == server)?;
        Some(self.merged().tools_of(position))
    }

    /// Calls `server__tool`, and gives the value that a script would get or the error's message.
    ///
    /// No policy, schema check or time limit applies here. Dropping the future cancels the call.
    pub async fn call_tool(&self, name: &str, input: &RawValue) -> Result<Box<RawValue>, String> {
        self.call_until(name, input, None).await
    }

    /// As [`call_tool`](Self::call_tool). A server that lets the call pass `expires` is checked
    /// sooner for being hung. The caller still has to drop the future then.
    #[doc(hidden)]
    pub async fn call_until(
        &self,
        name: &str,
        input: &RawValue,
        expires: Option<Instant>,
    ) -> Result<Box<RawValue>, String> {
        let Some((position, tool)) = self.merged().routes.get(name).cloned() else {
            let owner = self
                .0
                .servers
                .iter()
                .find(|server| name.starts_with(&format!("{}__", server.config.name)));
            return Err(match owner {
                Some(server) => server
                    .outage()
                    .unwrap_or_else(|| server.message(&format!("it has no tool {name:?}"))),
                None => format!("no MCP server has a tool {name:?}"),
            });
        };
        let (server, input) = (self.0.servers[position].clone(), input.to_owned());
        let call = self
            .0
            .executor
            .spawn(async move { server.call(&tool, &input, expires).await });
        let outcome = AbortOnDropHandle::new(call).await;
        outcome.unwrap_or_else(|_| Err(self.0.servers[position].message("it has been closed")))
    }

    /// Stops every server and waits until they have ended. Later calls fail.
    pub async fn close(&self) {
        self.0.stop.cancel();
        self.0.stopped.cancelled().await;
    }

    /// Marked as changed whenever a server lists its tools anew.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        let mut changes = lock(&self.0.merged).0.clone();
        changes.mark_changed();
        changes
    }

    pub(crate) fn overview(&self) -> Vec<Overview> {
        let merged = self.merged();
        let overview = |(position, server): (usize, &Arc<Server>)| {
            let listing = merged.listings.get(position).cloned().flatten();
            let said = listing.as_ref().map(|listing| listing.introduction.clone());
            let said = said.unwrap_or_default();
            let about = server.config.description.clone().unwrap_or(said.about);
            Overview {
                name: server.config.name.clone(),
                about: server.config.redact(about),
                instructions: server.config.redact(said.instructions),
                is_starting: server.is_starting(),
                tools: listing.map(|_| merged.tools_of(position)),
                outage: server.outage(),
            }
        };
        self.0.servers.iter().enumerate().map(overview).collect()
    }

    fn merged(&self) -> Arc<Merged> {
        let (changes, merged) = &mut *lock(&self.0.merged);
        if changes.borrow_and_update().has_changed() {
            let mut new = Merged::of(&self.0.servers);
            new.catalog = new.catalog.with_shapes_of(&merged.catalog);
            *merged = Arc::new(new);
        }
        merged.clone()
    }
}

impl Merged {
    fn of(servers: &[Arc<Server>]) -> Self {
        let listings: Vec<_> = servers.iter().map(|server| server.listing()).collect();
        let tools = listings.iter().map(|listing| {
            let tools = listing.iter().flat_map(|listing| listing.tools.values());
            tools.cloned()
        });
        let (catalog, left_out) = Catalog::merge_keeping_first(tools);
        let clash = |(position, tool): (usize, Tool)| {
            let name = tool.name();
            servers[position].message(&format!(
                "{name:?} is left out: an earlier server has that name too"
            ))
        };
        let mut routes = HashMap::new();
        for (position, listing) in listings.iter().enumerate() {
            for (own_name, tool) in listing.iter().flat_map(|listing| &listing.tools) {
                routes
                    .entry(tool.name().to_owned())
                    .or_insert((position, own_name.clone()));
            }
        }
        Self {
            catalog,
            listings,
            routes,
            clashes: left_out.into_iter().map(clash).collect(),
        }
    }

    fn tools_of(&self, position: usize) -> Vec<Tool> {
        let tools = self.catalog.tools().iter();
        tools
            .filter(|tool| self.routes[tool.name()].0 == position)
            .cloned()
            .collect()
    }
}

impl Tools for McpServers {
    /// The tools as the servers list them now.
    fn catalog(&self) -> Catalog {
        self.merged().catalog.clone()
    }

    fn call<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Reply> {
        let reply = |outcome: Result<Box<RawValue>, String>| match outcome {
            // As text, it has no quotes around it under the hosted convention.
            Ok(value) => serde_json::from_str::<String>(value.get())
                .map_or_else(|_| call.reply(&value), |text| call.reply_text(text)),
            Err(message) => call.fail(message),
        };
        self.call_until(&call.name, &call.input, call.expires)
            .map(reply)
            .boxed()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

impl fmt::Debug for McpServers {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_list()
            .entries(self.0.servers.iter().map(|server| &server.config.name))
            .finish()
    }
}
