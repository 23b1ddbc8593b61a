use super::*;
use crate::Policy;

const SECOND: Duration = Duration::from_secs(1);

fn limits() -> Limits {
    let policy = "[limits]\ncall_seconds = 10\ncalls_in_flight = 2\nresult_mib = 1";
    Policy::from_toml(policy).unwrap().limits
}

fn accept(cell: &mut Cell, number: u64, input: &str, needs_approval: bool) {
    let input = RawValue::from_string(input.into()).unwrap();
    cell.accept(b"salt", number, "tool", input, needs_approval);
}

/// A cell that has made a call for each item, which says whether it needs approval.
fn paused(needs_approval: &[bool], now: Instant) -> (Cell, Vec<Call>) {
    let mut cell = Cell::new("cell".into());
    for (number, needs_approval) in (0..).zip(needs_approval) {
        accept(&mut cell, number, "{}", *needs_approval);
    }
    cell.issue(&limits(), now);
    let calls = cell.take_step().calls;
    (cell, calls)
}

/// What the script gets when the cell receives `replies` at `now`.
fn deliver(cell: &mut Cell, replies: Vec<Reply>, now: Instant) -> Vec<String> {
    cell.receive(replies, &limits(), now);
    let describe = |(number, kind, _): (u64, ReplyKind, _)| format!("{number} {kind:?}");
    cell.ready.drain(..).map(describe).collect()
}

fn numbers(calls: &[Call]) -> Vec<u64> {
    calls.iter().map(|call| call.number).collect()
}

#[test]
fn calls_leave_in_order_as_room_in_flight_allows() {
    let now = Instant::now();
    let (mut cell, calls) = paused(&[false; 4], now);
    assert_eq!(numbers(&calls), [0, 1]);
    let replies = vec![calls[1].reply(&1), calls[1].fail("again")];
    assert_eq!(deliver(&mut cell, replies, now), ["1 Json"]);
    cell.issue(&limits(), now);
    let step = cell.take_step();
    assert_eq!(numbers(&step.calls), [2]);
    assert_eq!(numbers(&step.pending), [0, 2]);
}

#[test]
fn an_id_depends_on_the_input_and_a_reply_needs_the_right_one() {
    let now = Instant::now();
    let (mut cell, calls) = paused(&[false], now);
    assert_eq!(calls[0].id, paused(&[false], now).1[0].id);

    let mut other = Cell::new("cell".into());
    accept(&mut other, 0, r#"{"x":1}"#, false);
    other.issue(&limits(), now);
    let stranger = other.take_step().calls[0].reply(&1);
    assert!(deliver(&mut cell, vec![stranger], now).is_empty());
}

#[test]
fn a_reply_is_judged_by_when_it_arrived_or_else_by_its_delivery() {
    let now = Instant::now();
    for (arrived, expected) in [
        (Some(9), "0 Json"),
        (Some(10), "0 TimedOut"),
        (None, "0 TimedOut"),
    ] {
        let (mut cell, calls) = paused(&[false], now);
        let mut reply = calls[0].reply(&1);
        if let Some(seconds) = arrived {
            reply = reply.arrived_at(now + seconds * SECOND);
        }
        assert_eq!(
            deliver(&mut cell, vec![reply], now + 60 * SECOND),
            [expected]
        );
        let expired = cell.take_step().cancelled;
        assert_eq!(
            expired.iter().any(|call| call.timed_out),
            arrived != Some(9)
        );
    }
}

#[test]
fn a_call_that_needs_approval_is_timed_from_the_yes() {
    let now = Instant::now();
    let (mut cell, mut calls) = paused(&[true], now);
    let yes = now + 1000 * SECOND;
    assert!(deliver(&mut cell, vec![], yes).is_empty());

    let timer = calls[0].start_timer(&limits(), yes);
    assert!(deliver(&mut cell, vec![timer], yes + 9 * SECOND).is_empty());
    assert_eq!(cell.take_step().wake_at(), Some(yes + 10 * SECOND));
    assert_eq!(
        deliver(&mut cell, vec![], yes + 10 * SECOND),
        ["0 TimedOut"]
    );
}

#[test]
fn the_time_that_the_script_ran_is_not_held_against_a_call() {
    let now = Instant::now();
    let (mut cell, _) = paused(&[false], now);
    cell.take_replies(now + SECOND);
    assert!(deliver(&mut cell, vec![], now + 31 * SECOND).is_empty());
    assert_eq!(cell.take_step().wake_at(), Some(now + 40 * SECOND));
}

#[test]
fn a_result_past_the_limit_is_replaced() {
    let now = Instant::now();
    let (mut cell, calls) = paused(&[false], now);
    let reply = calls[0].reply_text("x".repeat((1 << 20) + 1));
    cell.receive(vec![reply], &limits(), now);
    assert!(cell.take_replies(now)[0].2.starts_with("tool returned"));
    assert!(cell.refusals.contains(&Limit::Result));
}

#[test]
fn the_host_hears_of_a_cancelled_call_only_if_it_had_heard_of_the_call() {
    let now = Instant::now();
    let (mut cell, _) = paused(&[false], now);
    accept(&mut cell, 1, "{}", false);
    accept(&mut cell, 2, "{}", false);
    cell.issue(&limits(), now);
    for number in [0, 1, 2, 99] {
        cell.cancel(number);
    }
    cell.issue(&limits(), now);
    let step = cell.take_step();
    assert!(step.calls.is_empty() && step.pending.is_empty());
    assert_eq!(numbers(&step.cancelled), [0]);
    assert_eq!(numbers(&cell.close().0), [0]);
}

#[test]
fn a_restore_checks_open_calls_again_and_restarts_their_time() {
    let now = Instant::now();
    let (mut cell, _) = paused(&[false; 3], now);
    let later = now + 60 * SECOND;
    cell.reopen(&limits(), later, |call| match call.number {
        0 => Err("denied".into()),
        number => Ok(number == 1),
    });
    assert_eq!(deliver(&mut cell, vec![], later), ["0 Failed"]);
    let step = cell.take_step();
    let expiries: Vec<_> = step.pending.iter().map(|call| call.expires).collect();
    assert_eq!(expiries, [None, Some(later + 10 * SECOND)]);
    assert!(step.calls.is_empty());
}
