//! What a session's handle can change while a worker has its machine.

use std::{
    pin::pin,
    sync::{Arc, Mutex},
};

use tokio::sync::Notify;

use crate::{Catalog, Reply, Stream, lock};

pub(crate) type Listener = Arc<dyn Fn(Stream, &str) + Send + Sync>;

pub(crate) struct Control {
    state: Mutex<State>,
    interrupted: Notify,
}

#[derive(Default)]
struct State {
    tools: Catalog,
    inbox: Vec<Reply>,
    listener: Option<Listener>,
    /// Each `start` takes a ticket, so that a `cancel` stops exactly the cells asked for before it.
    tickets: u64,
    cancelled_through: u64,
    closed: bool,
}

impl Control {
    pub(crate) fn new(tools: Catalog) -> Self {
        Self {
            state: Mutex::new(State {
                tools,
                ..State::default()
            }),
            interrupted: Notify::new(),
        }
    }

    pub(crate) fn tools(&self) -> Catalog {
        lock(&self.state).tools.clone()
    }

    pub(crate) fn set_tools(&self, tools: Catalog) {
        let mut state = lock(&self.state);
        state.tools = tools.with_convention(state.tools.convention());
    }

    pub(crate) fn post(&self, replies: impl IntoIterator<Item = Reply>) {
        let replies: Vec<Reply> = replies.into_iter().collect();
        lock(&self.state).inbox.extend(replies);
    }

    pub(super) fn take_replies(&self) -> Vec<Reply> {
        std::mem::take(&mut lock(&self.state).inbox)
    }

    pub(crate) fn set_listener(&self, listener: Listener) {
        lock(&self.state).listener = Some(listener);
    }

    pub(super) fn listener(&self) -> Option<Listener> {
        lock(&self.state).listener.clone()
    }

    pub(crate) fn next_ticket(&self) -> u64 {
        let mut state = lock(&self.state);
        state.tickets += 1;
        state.tickets
    }

    pub(crate) fn last_ticket(&self) -> u64 {
        lock(&self.state).tickets
    }

    pub(crate) fn cancel(&self) {
        let mut state = lock(&self.state);
        state.cancelled_through = state.tickets;
        drop(state);
        self.interrupted.notify_waiters();
    }

    pub(crate) fn close(&self) {
        lock(&self.state).closed = true;
        self.cancel();
    }

    pub(super) fn is_closed(&self) -> bool {
        lock(&self.state).closed
    }

    pub(super) fn is_cancelled(&self, ticket: u64) -> bool {
        ticket <= lock(&self.state).cancelled_through
    }

    pub(crate) async fn cancellation(&self, ticket: u64) {
        loop {
            let mut interrupted = pin!(self.interrupted.notified());
            interrupted.as_mut().enable();
            if self.is_cancelled(ticket) {
                return;
            }
            interrupted.await;
        }
    }
}
