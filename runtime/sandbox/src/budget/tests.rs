use futures::future::join_all;

use super::*;

/// Gives up what it holds when it is asked to.
struct Idle<T>(Mutex<Option<T>>);

impl<T: Send> Reclaim for Idle<T> {
    fn reclaim(&self) -> bool {
        let held = lock(&self.0).take();
        held.is_some()
    }
}

impl<T> Idle<T> {
    fn is_holding(&self) -> bool {
        lock(&self.0).is_some()
    }
}

fn budget(live_sessions: u64, busy_wait_seconds: f64) -> Arc<Budget> {
    let mut limits = Limits::default();
    (limits.live_sessions, limits.busy_wait_seconds) = (live_sessions, busy_wait_seconds);
    limits.runtime_memory_mib = 64;
    Budget::new(&limits)
}

fn charge(budget: &Arc<Budget>, mib: usize) -> Result<Charge, Error> {
    let mut charge = budget.charge();
    charge.set(mib << 20).map(|()| charge)
}

async fn busy_session(budget: &Arc<Budget>) -> Result<Permit, Error> {
    budget.admit(Weak::<Idle<Permit>>::new()).await
}

async fn idle_session(budget: &Arc<Budget>) -> Arc<Idle<Permit>> {
    let session = Arc::new(Idle(Mutex::new(None)));
    let permit = budget
        .admit(Arc::downgrade(&session) as Weak<Idle<_>>)
        .await;
    *lock(&session.0) = Some(permit.unwrap());
    session
}

#[tokio::test]
async fn the_session_that_was_used_longest_ago_hibernates() {
    let budget = budget(2, 0.0);
    let (first, second) = (idle_session(&budget).await, idle_session(&budget).await);
    lock(&first.0).as_ref().unwrap().mark_used();
    let _third = idle_session(&budget).await;
    assert_eq!((first.is_holding(), second.is_holding()), (true, false));
    assert_eq!(budget.stats().hibernations, 1);
}

#[tokio::test]
async fn busy_names_the_budget_that_is_full() {
    let name = |outcome| match outcome {
        Err(Error::Busy { budget }) => budget,
        _ => "",
    };
    let budget = budget(1, 0.0);
    let _running = busy_session(&budget).await.unwrap();
    assert_eq!(name(busy_session(&budget).await), "live_sessions");
    let _full = charge(&budget, 62).unwrap();
    assert_eq!(name(busy_session(&budget).await), "runtime_memory_mib");
}

#[tokio::test]
async fn the_embedder_frees_memory_only_when_nothing_can_hibernate() {
    let budget = budget(9, 0.0);
    let session = idle_session(&budget).await;
    let stored = Arc::new(Idle(Mutex::new(charge(&budget, 40).ok())));
    budget.add_reclaimer(Arc::downgrade(&stored) as Weak<Idle<_>>);
    let _first = charge(&budget, 24).unwrap();
    assert_eq!((session.is_holding(), stored.is_holding()), (false, true));
    let _second = charge(&budget, 24).unwrap();
    assert!(!stored.is_holding());
    assert!(charge(&budget, 24).is_err());
    assert_eq!(budget.stats().memory_bytes, 48 << 20);
}

#[tokio::test]
async fn one_release_of_memory_lets_in_all_who_fit_and_in_their_order() {
    let budget = budget(99, 3600.0);
    let mut full = charge(&budget, 64).unwrap();
    let mut waiting = Box::pin(join_all((0..20).map(|_| busy_session(&budget))));
    assert!(futures::poll!(&mut waiting).is_pending());
    full.set(24 << 20).unwrap();
    // Polling alone must do it: no timer fires while this task does not yield.
    let permits = (0..40).find_map(|_| futures::FutureExt::now_or_never(&mut waiting));
    let ids: Vec<_> = (permits.unwrap().iter())
        .map(|it| it.as_ref().unwrap().id)
        .collect();
    assert_eq!(ids, Vec::from_iter(0..20));
}

#[test]
fn shared_memory_is_charged_once_until_its_last_holder_goes() {
    let budget = budget(1, 0.0);
    let [first, second, other] = [1, 1, 2].map(|id| budget.shared_charge(id));
    for charge in [&first, &second, &other] {
        charge.record(100);
    }
    drop(first);
    assert_eq!(budget.stats().memory_bytes, 200);
    drop((second, other));
    assert_eq!(
        (budget.stats().memory_bytes, lock(&budget.shared).len()),
        (0, 0)
    );
}
