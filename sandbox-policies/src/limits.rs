//! The limits and their ranges. Their values, and the reason for each, are in `presets/`.

// The ceilings keep deadlines and byte counts far from overflow.
const YEAR: u64 = 365 * 24 * 60 * 60;
const COUNT: u64 = 1_000_000_000;
const TIB_IN_MIB: u64 = 1 << 20;
const GIB_IN_KIB: u64 = 1 << 20;
/// What a 32-bit interpreter can address.
const GUEST_MIB: u64 = 4095;

/// One limit, for code that treats them all alike. Every valid value is exact as an `f64`.
pub(crate) struct Field {
    pub(crate) name: &'static str,
    pub(crate) get: fn(&Limits) -> f64,
    pub(crate) set: fn(&mut Limits, f64),
    whole: bool,
    min: f64,
    max: f64,
}

impl Field {
    pub(crate) fn accepts(&self, value: f64) -> bool {
        (self.min..=self.max).contains(&value) && (!self.whole || value.fract() == 0.0)
    }

    pub(crate) fn range(&self) -> String {
        let kind = if self.whole { "whole number" } else { "number" };
        format!("a {kind} from {} to {}", self.min, self.max)
    }
}

macro_rules! limits {
    (@whole u64) => { true };
    (@whole f64) => { false };
    ($($(#[$doc:meta])* $name:ident: $type:ident in $min:literal..=$max:expr,)*) => {
        /// How much a script may use. Change a field freely; a runtime checks its range.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct Limits {
            $($(#[$doc])* pub $name: $type,)*
        }

        impl Limits {
            /// What the `default` preset is read into.
            pub(crate) const UNSET: Limits = Limits { $($name: 0 as $type,)* };
        }

        pub(crate) const FIELDS: &[Field] = &[$(Field {
            name: stringify!($name),
            get: |limits| limits.$name as f64,
            set: |limits, value| limits.$name = value as $type,
            whole: limits!(@whole $type),
            min: $min as f64,
            max: $max as f64,
        },)*];
    };
}

limits! {
    /// CPU time of one cell. Waiting for tools and sleeping are not counted.
    cpu_seconds: f64 in 0.001..=YEAR,
    /// Time that one cell may sleep in all.
    sleep_seconds: f64 in 0..=YEAR,
    /// Tool calls of one cell.
    calls: u64 in 0..=COUNT,
    /// Unanswered calls of one cell. Further calls queue.
    calls_in_flight: u64 in 1..=COUNT,
    /// Size of one cell's source.
    code_kib: u64 in 1..=GIB_IN_KIB,
    /// What is kept of each of a cell's stdout and stderr: the head and the tail.
    output_kib: u64 in 1..=GIB_IN_KIB,
    /// The inputs of all of one cell's calls, which the host holds.
    total_input_mib: u64 in 1..=TIB_IN_MIB,
    /// Time that one call may go unanswered.
    call_seconds: f64 in 0.001..=YEAR,
    /// Size of one call's input.
    input_mib: u64 in 1..=GUEST_MIB,
    /// Size of one call's result.
    result_mib: u64 in 1..=GUEST_MIB,
    /// Memory of one session, including the interpreter's own 40 MiB or so.
    memory_mib: u64 in 64..=GUEST_MIB,
    /// Scratch files of one session.
    scratch_mib: u64 in 0..=TIB_IN_MIB,
    /// Processes and threads of one session at once, on the native engine.
    processes: u64 in 1..=COUNT,
    /// Size of one session's journal. Past it the session can no longer checkpoint or hibernate.
    journal_mib: u64 in 0..=TIB_IN_MIB,
    /// CPU time of the cells that a replay of one session would repeat. Past it, likewise.
    replay_seconds: f64 in 0..=YEAR,
    /// Tools in one catalog.
    tools: u64 in 0..=COUNT,
    /// Sessions of one runtime that hold an instance. Idle ones past it hibernate.
    live_sessions: u64 in 1..=COUNT,
    /// Memory of all of one runtime's sessions.
    runtime_memory_mib: u64 in 64..=TIB_IN_MIB,
    /// How long work waits for room in a full runtime before it is refused as busy.
    busy_wait_seconds: f64 in 0..=YEAR,
}
