//! A live instance, and the steps that recording and replay must take alike.

use std::{sync::Arc, time::Duration};

use toolcell_checkpoint::CellStart;

use super::{
    delivery::{Delivery, Replies},
    protocol::{self, Ending, Rules},
    slice::Slice,
};
use crate::{
    CellResult, Convention, Error, Limit, Limits,
    budget::{INSTANCE_BYTES, Permit},
    engine::{CellLimits, Event, Instance, Message},
    limit::MIB,
    resources::Resources,
    text::add_lines,
};

/// What a call's request holds besides its input: the verb, the tool's name and the brackets.
const REQUEST_OVERHEAD: u64 = 1024;

pub(super) const LOST_VARIABLES: &str =
    "the variables of earlier scripts could not be brought back. Files are kept.";
pub(super) const CHANGED_VARIABLES: &str = "earlier scripts were run again to bring back their \
    variables, and some values came out differently. Files are as they were.";

pub(super) struct Guest {
    pub instance: Box<dyn Instance>,
    pub permit: Permit,
    /// A message that is to be handled in the next slice, on a worker.
    pub postponed: Option<Message>,
    /// Of the cell that it runs.
    pub rules: Rules,
    /// Delivered in the next slice, so that encoding the replies counts as the script's time.
    wake: Option<(u64, Delivery)>,
    takes_values: bool,
    /// As of the last slice.
    metered_cpu: Duration,
}

impl Guest {
    pub(super) fn new(instance: Box<dyn Instance>, permit: Permit) -> Self {
        Self {
            instance,
            permit,
            postponed: None,
            rules: Rules::CURRENT,
            wake: None,
            takes_values: false,
            metered_cpu: Duration::ZERO,
        }
    }

    /// A cell replays under the limits that it was recorded with, unless the policy's are now lower.
    pub(super) fn start_cell(&mut self, start: &CellStart, convention: &str, limits: &Limits) {
        self.rules = Rules::of(start);
        self.takes_values = matches!(convention.parse(), Ok(Convention::Values));
        let limits = CellLimits {
            memory_bytes: start.memory_bytes.min(limits.memory_mib * MIB),
            scratch_bytes: start.scratch_bytes.min(limits.scratch_mib * MIB),
            output_bytes: limits.output_kib as usize * 1024,
            request_bytes: (start.input_bytes.min(limits.input_mib * MIB) + REQUEST_OVERHEAD)
                as usize,
        };
        let cell = protocol::cell(start, convention).into();
        self.instance.start_cell(start, &limits, cell);
    }

    /// Adds a note to the cell's stderr.
    pub(super) fn tell(&mut self, note: &str) {
        let mut line = String::new();
        add_note(&mut line, note);
        self.instance.output()[1].write(line.as_bytes());
    }

    pub(super) fn advance(&mut self, slice: &Slice) -> Event {
        if let Some((microseconds, delivery)) = &mut self.wake {
            let Some(replies) = delivery.advance(|| slice.is_over()) else {
                return Event::Preempted;
            };
            self.instance.wake(*microseconds, replies);
            self.wake = None;
        }
        match self.postponed.take() {
            Some(message) => Event::Message(message),
            None => self.instance.advance(),
        }
    }

    pub(super) fn answer(&mut self, json: Option<Arc<str>>) {
        (self.instance).answer(json.into_iter().map(Arc::from).collect());
    }

    pub(super) fn wake(&mut self, microseconds: u64, replies: Replies) {
        self.wake = Some((microseconds, Delivery::new(replies, self.takes_values)));
    }

    pub(super) fn take_output(&mut self) -> CellResult {
        let [stdout, stderr] = std::mem::take(self.instance.output()).map(|capture| capture.text());
        CellResult {
            stdout,
            stderr,
            ..CellResult::default()
        }
    }

    /// The result of a cell that ended by itself.
    pub(super) fn take_result(
        &mut self,
        return_code: i32,
        limit: Option<Limit>,
        ending: Ending,
        runtime: &Resources,
    ) -> CellResult {
        let mut result = CellResult {
            return_code,
            limit,
            ..self.take_output()
        };
        if let Some(shown) = ending.shown_after(&result.stdout) {
            result.additions.value = shown.to_owned();
            result.cut_value(runtime.policy.limits.output_kib as usize * 1024);
        }
        (result.value, result.additions.used) = (ending.value.map(Arc::from), ending.used);
        // The other limits raise exceptions in our own words.
        if limit == Some(Limit::Scratch) {
            add_note(&mut result.stderr, &limit_note(Limit::Scratch, runtime));
        }
        result
    }

    /// The processor time of the slice, on this thread and wherever else the guest computes, and
    /// the outcome of [`Guest::update_memory_charge`].
    pub(super) fn end_slice(&mut self, slice: Slice) -> (Duration, Result<(), Error>) {
        let (here, before) = (slice.cpu(), self.metered_cpu);
        let charged = self.update_memory_charge();
        (here + self.metered_cpu.saturating_sub(before), charged)
    }

    /// Charges the guest's memory to the runtime. Fails if it has grown past `runtime_memory_mib`
    /// even after idle sessions have hibernated.
    pub(super) fn update_memory_charge(&mut self) -> Result<(), Error> {
        let meter = self.instance.meter();
        self.metered_cpu = meter.cpu;
        let delivery = self.wake.as_ref().map_or(0, |(_, it)| it.bytes());
        (self.permit.charge).set(meter.memory_bytes.max(INSTANCE_BYTES) + delivery)
    }
}

pub(super) fn limit_note(limit: Limit, runtime: &Resources) -> String {
    let advice = runtime.engine.advice(limit, &runtime.policy.limits);
    format!("limit {limit}: {advice}")
}

/// Adds a line of toolcell's own to a cell's stderr.
pub fn add_note(stderr: &mut String, note: &str) {
    add_lines(stderr, &format!("toolcell: {note}\n"));
}
