//! Sessions on a stand-in engine that is all that wasm is not: it computes elsewhere, its files
//! outlive it, and its replays may differ or never end.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use futures::future::{BoxFuture, pending};
use toolcell_checkpoint::CellStart;

use crate::{
    Catalog, CellResult, Error, FileInfo, Limit, Limits, Policy, Runtime, Session, Step,
    engine::{
        Capture, CellLimits, Engine, Event, Instance, Message, Meter, Parts, Scratch, Stop,
        Workspace,
    },
    lock,
};

#[derive(Default)]
struct Switches {
    replays_diverge: AtomicBool,
    replays_hang: AtomicBool,
    is_dead: AtomicBool,
    /// How many replays hang at present.
    hanging: AtomicUsize,
}

/// The engine, a workspace or its files.
#[derive(Clone, Default)]
struct Fake {
    switches: Arc<Switches>,
    files: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
}

/// A cell is a list of words: `call`, `wait`, `spin`, `hang` or `crash`.
#[derive(Default)]
struct FakeInstance {
    workspace: Fake,
    words: VecDeque<String>,
    is_live: bool,
    is_ready: bool,
    cpu: Duration,
    output: [Capture; 2],
}

impl Engine for Fake {
    fn image_hash(&self) -> [u8; 32] {
        [0; 32]
    }

    fn replays_exactly(&self) -> bool {
        false
    }

    fn workspace(&self) -> Box<dyn Workspace> {
        Box::new(Self {
            switches: self.switches.clone(),
            ..Self::default()
        })
    }
}

impl Workspace for Fake {
    fn instantiate<'a>(
        &'a mut self,
        _: &'a Limits,
    ) -> BoxFuture<'a, Result<Box<dyn Instance>, Error>> {
        let instance: Box<dyn Instance> = Box::new(FakeInstance {
            workspace: self.clone(),
            ..<_>::default()
        });
        Box::pin(async { Ok(instance) })
    }

    fn files(&mut self) -> Option<&mut dyn Scratch> {
        Some(self)
    }
}

impl Scratch for Fake {
    fn put(&mut self, path: &str, contents: &[u8]) -> Result<(), Error> {
        lock(&self.files).insert(path.into(), contents.into());
        Ok(())
    }

    fn get(&mut self, path: &str) -> Result<Vec<u8>, Error> {
        Ok(lock(&self.files)[path].clone())
    }

    fn list(&mut self) -> Result<Vec<FileInfo>, Error> {
        unimplemented!("no test lists files")
    }
}

impl Instance for FakeInstance {
    fn start_cell(&mut self, start: &CellStart, limits: &CellLimits, _: Parts) {
        self.words = start.code.split_whitespace().map(String::from).collect();
        self.output = [(); 2].map(|()| Capture::new(limits.output_bytes));
    }

    fn advance(&mut self) -> Event {
        if !std::mem::take(&mut self.is_ready) {
            return Event::Running;
        }
        let request = |text: &str| Event::Message(Message::Request(text.into()));
        let diverges = !self.is_live && self.workspace.switches.replays_diverge.load(SeqCst);
        match self.words.pop_front().as_deref() {
            _ if diverges => request("call\nfetch\n[[1],{}]"),
            Some("call") => request("call\nfetch\n[[],{}]"),
            Some("wait") => request("wait\n"),
            Some("spin") => {
                self.cpu += Duration::from_secs(1);
                Event::Running
            }
            Some(_) => Event::Stopped(Stop::Crash),
            None => request("done\n0\n"),
        }
    }

    fn ready(&mut self) -> BoxFuture<'_, ()> {
        let switches = &self.workspace.switches;
        if self.words.front().is_some_and(|word| word == "hang")
            || !self.is_live && switches.replays_hang.load(SeqCst)
        {
            switches.hanging.fetch_add(1, SeqCst);
            return Box::pin(pending());
        }
        self.is_ready = true;
        Box::pin(async {})
    }

    fn meter(&mut self) -> Meter {
        Meter {
            cpu: self.cpu,
            memory_bytes: 0,
        }
    }

    fn is_alive(&mut self) -> bool {
        !self.workspace.switches.is_dead.swap(false, SeqCst)
    }

    fn answer(&mut self, _: Parts) {}

    fn lag(&self) -> u64 {
        0
    }

    fn wake(&mut self, _: u64, _: Parts) {}

    fn instant_of(&self, _: u64) -> Instant {
        Instant::now()
    }

    fn end_replay(&mut self) -> Result<(), Error> {
        self.is_live = true;
        Ok(())
    }

    fn refused(&self, _: Limit) -> bool {
        false
    }

    fn output(&mut self) -> &mut [Capture; 2] {
        &mut self.output
    }

    fn files(&mut self) -> &mut dyn Scratch {
        &mut self.workspace
    }
}

fn tools() -> Catalog {
    Catalog::from_json(r#"[{"name": "fetch", "input_schema": {"type": "object"}}]"#).unwrap()
}

/// It has one instance, for which work waits as long as it takes.
fn runtime() -> (Runtime, Arc<Switches>) {
    let limits = "[limits]\nlive_sessions = 1\nbusy_wait_seconds = 3600\ncpu_seconds = 2.5";
    let engine = Fake::default();
    let switches = engine.switches.clone();
    let policy = Policy::from_toml(limits).unwrap();
    (Runtime::with_engine(policy, Box::new(engine)), switches)
}

async fn result_of(session: &Session, code: &str) -> CellResult {
    session.start(code).await.unwrap().result.unwrap()
}

/// A session that has run `code`, and then given up its instance.
async fn hibernated(runtime: &Runtime, code: &str) -> (Session, Step) {
    let session = runtime.session(&tools());
    let step = session.start(code).await.unwrap();
    result_of(&runtime.session(&tools()), "").await;
    (session, step)
}

/// Runs `work`, and `interrupt` once a guest hangs.
async fn interrupted<T>(
    switches: &Switches,
    work: impl Future<Output = T>,
    interrupt: impl FnOnce(),
) -> T {
    let interrupting = async {
        while switches.hanging.swap(0, SeqCst) == 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        interrupt();
    };
    tokio::join!(work, interrupting).0
}

#[tokio::test]
async fn time_spent_off_the_hosts_threads_counts_for_each_cell() {
    let session = runtime().0.session(&tools());
    for _ in 0..2 {
        let result = result_of(&session, "spin spin").await;
        assert_eq!((result.limit, result.usage.cpu.as_secs()), (None, 2));
    }
    assert_eq!(
        result_of(&session, "spin spin spin").await.limit,
        Some(Limit::Cpu)
    );
}

#[tokio::test]
async fn files_that_outlive_a_kill_are_read_without_a_replay() {
    let (runtime, _) = runtime();
    let session = runtime.session(&tools());
    session.write_file("a", b"kept").await.unwrap();
    let stderr = result_of(&session, "crash").await.stderr;
    assert!(
        stderr.ends_with("before this script, and files are kept.\n"),
        "{stderr}"
    );
    assert_eq!(session.read_file("a").await.unwrap(), b"kept");
    assert_eq!(runtime.stats().live_sessions, 0);
}

#[tokio::test]
async fn an_inexact_replay_that_diverges_ends_the_paused_cell_and_repeats_no_call() {
    let (runtime, switches) = runtime();
    let (session, step) = hibernated(&runtime, "call wait").await;
    let saved = session.checkpoint().await.unwrap();
    switches.replays_diverge.store(true, SeqCst);
    let woken = session.resume([step.calls[0].reply(&1)]).await.unwrap();
    let (_, restored) = runtime.restore(&saved, &tools()).await.unwrap();
    for step in [woken, restored] {
        assert!(step.calls.is_empty() && step.pending.is_empty());
        assert_eq!(
            step.result.unwrap().stderr,
            "toolcell: the paused script could not be brought back. All variables are gone, \
             but files are kept; its tool calls (1) are not undone.\n"
        );
    }
}

#[tokio::test]
async fn variables_that_are_lost_between_cells_are_reported_once() {
    let (runtime, switches) = runtime();
    let session = runtime.session(&tools());
    result_of(&session, "").await;
    switches.replays_diverge.store(true, SeqCst);
    switches.is_dead.store(true, SeqCst);
    let result = result_of(&session, "").await;
    assert!(result.return_code == 0 && result.stderr.contains("could not be brought back"));
    assert_eq!(result_of(&session, "").await.stderr, "");
}

#[tokio::test]
async fn a_cancel_stops_the_replay_before_a_cell_or_inside_one() {
    for code in ["", "call wait"] {
        let (runtime, switches) = runtime();
        let (session, paused) = hibernated(&runtime, code).await;
        switches.replays_hang.store(true, SeqCst);
        let waking = async {
            match paused.calls.first() {
                None => session.start("").await,
                Some(call) => session.resume([call.reply(&1)]).await,
            }
        };
        let step = interrupted(&switches, waking, || session.cancel()).await;
        assert_eq!(step.unwrap().result.unwrap().limit, Some(Limit::Cancelled));
        assert_eq!(runtime.stats().live_sessions, 0);

        switches.replays_hang.store(false, SeqCst);
        assert_eq!(result_of(&session, "").await.return_code, 0);
    }
}

#[tokio::test]
async fn a_close_stops_a_replay_and_frees_everything() {
    let (runtime, switches) = runtime();
    let (session, _) = hibernated(&runtime, "").await;
    switches.replays_hang.store(true, SeqCst);
    let outcome = interrupted(&switches, session.start(""), || session.close()).await;
    assert!(matches!(outcome, Err(Error::Closed)));
    assert_eq!(runtime.stats().memory_bytes, 0);
}

#[tokio::test]
async fn a_cancel_stops_a_wait_for_room_and_a_guest_that_computes_elsewhere() {
    let (runtime, switches) = runtime();
    let (running, waiting) = (runtime.session(&tools()), runtime.session(&tools()));
    let cancelling = async {
        interrupted(&switches, async {}, || {}).await;
        let (result, ()) =
            tokio::join!(biased; result_of(&waiting, ""), async { waiting.cancel() });
        running.cancel();
        result
    };
    let (first, second) = tokio::join!(result_of(&running, "hang"), cancelling);
    assert_eq!([first.limit, second.limit], [Some(Limit::Cancelled); 2]);
}

#[tokio::test]
async fn a_session_is_restored_as_cancelled_without_a_replay() {
    let (runtime, switches) = runtime();
    let (session, _) = hibernated(&runtime, "call wait").await;
    switches.replays_hang.store(true, SeqCst);
    let saved = session.checkpoint().await.unwrap();
    let (restored, step) = runtime.restore_cancelled(&saved, &tools()).await.unwrap();
    let result = step.result.unwrap();
    assert!(result.limit == Some(Limit::Cancelled) && result.stderr.contains("calls (1)"));
    let series = [saved, restored.increment().await.unwrap().bytes].concat();
    assert!(crate::inspect(&series).unwrap().cells.is_empty());
}

#[cfg(not(feature = "wasm"))]
#[test]
fn a_build_without_an_engine_names_the_feature() {
    assert!(
        Runtime::new()
            .unwrap_err()
            .to_string()
            .contains("feature `wasm`")
    );
}
