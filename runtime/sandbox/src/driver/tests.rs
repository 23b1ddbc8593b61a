use super::*;
use crate::{Policy, call::Content};

const CALL_TIME: Duration = Duration::from_secs(10);

fn driver() -> Driver {
    let policy = Policy::from_toml("[limits]\ncall_seconds = 10").unwrap();
    Driver::new(&policy.limits)
}

fn free(number: u64) -> Call {
    Call::for_test(number, false)
}

fn held(number: u64) -> Call {
    Call::for_test(number, true)
}

fn pause(calls: &[Call], pending: &[Call]) -> Step {
    Step {
        calls: calls.to_vec(),
        pending: pending.to_vec(),
        ..Step::default()
    }
}

/// A driver whose first step had these calls, with the actions for them done.
fn paused_on(calls: &[Call], now: Instant) -> Driver {
    let mut driver = driver();
    driver.step(Ok(pause(calls, calls)), now).unwrap();
    actions(&mut driver);
    driver
}

fn actions(driver: &mut Driver) -> Vec<String> {
    let describe = |action| match action {
        Action::Ask(call) => format!("ask {}", call.number),
        Action::Start(call) => format!("start {}", call.number),
        Action::Stop { call, timed_out } if timed_out => format!("expire {}", call.number),
        Action::Stop { call, .. } => format!("stop {}", call.number),
        Action::End(_) => "end".to_owned(),
    };
    std::iter::from_fn(|| driver.next_action())
        .map(describe)
        .collect()
}

fn busy() -> Result<Step, Error> {
    Err(Error::Busy { budget: "a budget" })
}

#[test]
fn a_first_step_starts_what_is_pending_and_later_ones_what_is_new() {
    let (mut driver, now) = (driver(), Instant::now());
    let restored = pause(&[], &[held(0), free(1), free(2)]);
    driver.step(Ok(restored), now).unwrap();
    assert_eq!(actions(&mut driver), ["start 1", "start 2", "ask 0"]);
    assert!(driver.next_resume().is_none());

    driver.reply(free(1).reply(&1), now);
    assert_eq!(driver.next_resume().unwrap().len(), 1);
    let step = pause(&[free(3)], &[held(0), free(2), free(3)]);
    driver.step(Ok(step), now).unwrap();
    assert_eq!(actions(&mut driver), ["start 3"]);
}

#[test]
fn a_started_call_can_be_held_for_a_decision() {
    let now = Instant::now();
    let mut driver = paused_on(&[free(0)], now);
    assert!(!driver.hold(&free(1)));
    assert!(driver.hold(&free(0)));
    assert!(driver.decide(&free(0), true, "ada", now));
    assert_eq!(actions(&mut driver), ["start 0"]);
}

#[test]
fn replies_wait_while_the_script_runs_and_count_once() {
    let now = Instant::now();
    let mut driver = paused_on(&[free(0), free(1)], now);
    assert!(driver.reply(free(0).reply(&1), now));
    assert!(!driver.reply(free(0).reply(&2), now));
    assert_eq!(driver.next_resume().unwrap().len(), 1);

    assert!(driver.reply(free(1).reply(&3), now));
    assert!(driver.next_resume().is_none());
    driver
        .step(Ok(pause(&[free(2)], &[free(1), free(2)])), now)
        .unwrap();
    assert!(driver.next_resume().is_none(), "the new call starts first");
    assert_eq!(actions(&mut driver), ["start 2"]);
    assert_eq!(driver.next_resume().unwrap()[0].text(), "3");
}

#[test]
fn a_reply_for_another_sessions_call_is_ignored() {
    let now = Instant::now();
    let mut driver = paused_on(&[free(0)], now);
    let mut other = free(0);
    other.id = "toolu_other".into();
    assert!(!driver.reply(other.reply(&1), now));
    assert_eq!(driver.stage(&free(0)), Some(Stage::Running));
}

#[test]
fn a_yes_starts_the_call_and_its_time_before_the_next_is_asked_about() {
    let (mut driver, now) = (driver(), Instant::now());
    driver
        .step(Ok(pause(&[], &[held(0), held(1)])), now)
        .unwrap();
    assert!(matches!(driver.next_action(), Some(Action::Ask(_))));
    assert_eq!(driver.wake_at(), None);

    let later = now + 100 * CALL_TIME;
    assert!(driver.decide(&held(0), true, "ann", later));
    assert!(
        !driver.decide(&held(0), true, "ann", later),
        "it starts once"
    );
    assert_eq!(actions(&mut driver), ["start 0", "ask 1"]);
    assert_eq!(driver.wake_at(), Some(later + CALL_TIME));

    driver.wake();
    let told = driver.next_resume().unwrap();
    assert!(matches!(told[0].content, Content::TimerStart(since) if since == later));
}

#[test]
fn a_no_fails_the_call_for_good() {
    let now = Instant::now();
    let mut driver = paused_on(&[held(0)], now);
    assert!(driver.decide(&held(0), false, "ann", now));
    assert!(!driver.decide(&held(0), true, "ann", now));
    assert!(actions(&mut driver).is_empty());
    assert!(driver.next_resume().unwrap()[0].text().contains("refused"));
}

#[test]
fn a_call_that_the_script_gave_up_on_does_not_start_on_a_late_yes() {
    let now = Instant::now();
    let mut driver = paused_on(&[held(0), held(1), free(2)], now);
    driver.wake();
    driver.next_resume().unwrap();
    driver.decide(&held(0), true, "ann", now);
    let step = Step {
        cancelled: vec![held(0), held(1)],
        ..pause(&[], &[free(2)])
    };
    driver.step(Ok(step), now).unwrap();
    assert!(!driver.decide(&held(1), true, "ann", now));
    assert_eq!(actions(&mut driver), ["stop 0", "stop 1"]);
}

#[test]
fn the_end_comes_after_every_open_call_is_stopped() {
    let now = Instant::now();
    let mut driver = paused_on(&[free(0), free(1), held(2)], now);
    let mut expired = free(1);
    expired.timed_out = true;
    let step = Step {
        cancelled: vec![expired],
        result: Some(CellResult::default()),
        ..Step::default()
    };
    assert_eq!(step.wake_at(), None);
    driver.step(Ok(step), now).unwrap();
    assert_eq!(
        actions(&mut driver),
        ["expire 1", "stop 0", "stop 2", "end"]
    );
    driver.wake();
    assert!(driver.next_resume().is_none());
}

#[test]
fn it_wakes_at_the_earliest_timer_or_expiry_or_at_once_with_nothing_pending() {
    let (now, second) = (Instant::now(), Duration::from_secs(1));
    let mut call = free(0);
    call.expires = Some(now + 2 * second);
    for (deadline, expected) in [(None, 2), (Some(1), 1), (Some(3), 2)] {
        let mut driver = driver();
        let step = Step {
            deadline: deadline.map(|seconds| now + seconds * second),
            ..pause(&[], &[call.clone(), held(1)])
        };
        driver.step(Ok(step), now).unwrap();
        assert_eq!(driver.wake_at(), Some(now + expected * second));
    }
    assert!(paused_on(&[], now).next_resume().is_some());
}

#[test]
fn a_busy_runtime_is_retried_for_the_time_of_a_call() {
    let now = Instant::now();
    let mut driver = paused_on(&[free(0)], now);
    driver.reply(free(0).reply(&1), now);
    driver.next_resume().unwrap();
    for time in [now, now + CALL_TIME / 2] {
        driver.step(busy(), time).unwrap();
        assert!(driver.next_resume().is_none());
        assert_eq!(driver.wake_at(), Some(time + BUSY_RETRY));
        driver.wake();
        assert!(driver.next_resume().unwrap().is_empty());
    }
    assert!(driver.step(busy(), now + CALL_TIME).is_err());
}

#[test]
fn a_step_renews_the_time_for_retries() {
    let now = Instant::now();
    let mut driver = paused_on(&[free(0)], now);
    driver.step(busy(), now).unwrap();
    driver.step(Ok(pause(&[], &[free(0)])), now).unwrap();
    assert!(driver.step(busy(), now + 2 * CALL_TIME).is_ok());
    assert!(driver.step(Err(Error::Closed), now).is_err());
}

fn write(number: u64) -> Call {
    Call {
        is_write: true,
        ..free(number)
    }
}

fn ended(return_code: i32, cancelled: &[Call]) -> Result<Step, Error> {
    let result = CellResult {
        return_code,
        calls: cancelled.to_vec(),
        ..CellResult::default()
    };
    Ok(Step {
        cancelled: cancelled.to_vec(),
        result: Some(result),
        ..Step::default()
    })
}

#[test]
fn a_failure_waits_a_while_for_writes_and_tells_the_session_how_they_ended() {
    let (calls, now) = ([write(0), free(1), write(2)], Instant::now());
    let mut driver = paused_on(&calls, now);
    driver.step(ended(1, &calls), now).unwrap();
    assert_eq!(actions(&mut driver), ["stop 1"]);
    assert!(driver.reply(write(0).reply(&1), now));
    assert!(!driver.can_resume() && actions(&mut driver).is_empty());
    assert_eq!(driver.wake_at(), Some(now + GRACE));

    driver.wake();
    assert_eq!(actions(&mut driver), ["stop 2"]);
    assert_eq!(driver.next_resume().unwrap()[0].id(), calls[0].id);
    driver.step(ended(1, &[]), now).unwrap();
    assert_eq!(actions(&mut driver), ["end"]);
}

#[test]
fn a_write_that_is_given_up_on_outlasts_only_an_error_and_only_for_a_while() {
    let (calls, now) = ([free(0), write(1)], Instant::now());
    let gave_up = |reply: Reply| {
        let mut driver = paused_on(&calls, now);
        driver.reply(reply, now);
        driver.next_resume().unwrap();
        let cancelled = vec![write(1)];
        let step = Step {
            cancelled,
            ..pause(&[], &[held(2)])
        };
        driver.step(Ok(step), now).unwrap();
        driver
    };
    assert_eq!(actions(&mut gave_up(free(0).reply(&1))), ["stop 1"]);

    let mut driver = gave_up(free(0).fail("no"));
    assert!(actions(&mut driver).is_empty());
    assert_eq!(driver.wake_at(), Some(now + GRACE));
    (driver.step(Ok(pause(&[], &[held(2)])), now + GRACE)).unwrap();
    assert_eq!(actions(&mut driver), ["stop 1"]);

    let mut driver = gave_up(free(0).fail("no"));
    driver.step(ended(0, &[]), now).unwrap();
    assert_eq!(actions(&mut driver), ["stop 1", "end"]);
}
