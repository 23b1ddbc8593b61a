//! What a session's handle can change while its machine is in use on another thread.

use std::{
    pin::pin,
    sync::{Arc, Mutex},
};

use tokio::sync::Notify;

use crate::{Audit, Catalog, Reply, Stream, budget::Budget, lock, resources::CatalogCharge};

pub(crate) type OutputCallback = Arc<dyn Fn(Stream, &str) + Send + Sync>;

pub(crate) struct Control {
    state: Mutex<State>,
    interrupted: Notify,
}

struct State {
    tools: Catalog,
    /// `None` once the session is closed.
    tools_charge: Option<CatalogCharge>,
    replies: Vec<Reply>,
    on_output: Option<OutputCallback>,
    audit: Audit,
    /// Each `start` takes a serial number, so that a `cancel` stops exactly the cells asked for before it.
    last_serial: u64,
    cancelled_through: u64,
}

impl Control {
    pub(crate) fn new(tools: Catalog, audit: Audit, budget: &Arc<Budget>) -> Self {
        Self {
            state: Mutex::new(State {
                tools_charge: Some(CatalogCharge::new(budget, tools.clone())),
                tools,
                replies: Vec::new(),
                on_output: None,
                audit,
                last_serial: 0,
                cancelled_through: 0,
            }),
            interrupted: Notify::new(),
        }
    }

    pub(crate) fn tools(&self) -> Catalog {
        lock(&self.state).tools.clone()
    }

    pub(crate) fn set_tools(&self, tools: Catalog, budget: &Arc<Budget>) {
        let mut state = lock(&self.state);
        state.tools = tools.with_convention(state.tools.convention());
        if let Some(charge) = &mut state.tools_charge {
            *charge = CatalogCharge::new(budget, tools);
        }
    }

    pub(super) fn update_tools_charge(&self) {
        if let Some(charge) = &lock(&self.state).tools_charge {
            charge.update();
        }
    }

    pub(crate) fn post(&self, replies: impl IntoIterator<Item = Reply>) {
        let replies: Vec<Reply> = replies.into_iter().collect();
        lock(&self.state).replies.extend(replies);
    }

    pub(crate) fn reply_bytes(&self) -> usize {
        let state = lock(&self.state);
        state.replies.iter().map(|reply| reply.text().len()).sum()
    }

    pub(super) fn take_replies(&self) -> Vec<Reply> {
        std::mem::take(&mut lock(&self.state).replies)
    }

    pub(crate) fn set_on_output(&self, callback: OutputCallback) {
        lock(&self.state).on_output = Some(callback);
    }

    pub(super) fn on_output(&self) -> Option<OutputCallback> {
        lock(&self.state).on_output.clone()
    }

    pub(crate) fn set_audit(&self, audit: Audit) {
        lock(&self.state).audit = audit;
    }

    pub(crate) fn audit(&self) -> Audit {
        lock(&self.state).audit.clone()
    }

    pub(crate) fn next_serial(&self) -> u64 {
        let mut state = lock(&self.state);
        state.last_serial += 1;
        state.last_serial
    }

    pub(crate) fn last_serial(&self) -> u64 {
        lock(&self.state).last_serial
    }

    /// A serial that is cancelled as soon as any further cell is.
    pub(super) fn first_uncancelled(&self) -> u64 {
        lock(&self.state).cancelled_through + 1
    }

    pub(crate) fn cancel(&self) {
        let mut state = lock(&self.state);
        state.cancelled_through = state.last_serial;
        drop(state);
        self.interrupted.notify_waiters();
    }

    pub(crate) fn close(&self) {
        lock(&self.state).tools_charge = None;
        self.cancel();
    }

    pub(super) fn is_closed(&self) -> bool {
        lock(&self.state).tools_charge.is_none()
    }

    /// A close cancels everything.
    pub(super) fn is_cancelled(&self, serial: u64) -> bool {
        let state = lock(&self.state);
        serial <= state.cancelled_through || state.tools_charge.is_none()
    }

    pub(crate) async fn cancellation(&self, serial: u64) {
        loop {
            let mut interrupted = pin!(self.interrupted.notified());
            interrupted.as_mut().enable();
            if self.is_cancelled(serial) {
                return;
            }
            interrupted.await;
        }
    }

    /// Drops `work` where it next waits or yields, once this cell is cancelled.
    pub(super) async fn unless_cancelled<T>(
        &self,
        serial: u64,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        tokio::select! {
            biased;
            output = work => Some(output),
            () = self.cancellation(serial) => None,
        }
    }
}
