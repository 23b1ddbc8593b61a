//! Ctrl-C and SIGTERM, which stop the script but let the run report and close its servers.

use std::fmt;

use anyhow::Result;
use tokio::sync::watch;

/// A signal ended the run.
#[derive(Clone, Copy, Debug)]
pub(super) struct Interrupted {
    /// What a shell would report, had the signal ended the process.
    pub(super) exit_code: u8,
}

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}

pub(super) struct Interrupt(watch::Receiver<Option<Interrupted>>);

impl Interrupt {
    pub(super) fn watch() -> Result<Self> {
        let mut signals = Signals::listen()?;
        let (sender, receiver) = watch::channel(None);
        tokio::spawn(async move {
            let exit_code = signals.next().await;
            sender.send_replace(Some(Interrupted { exit_code }));
            // The orderly end can be stuck behind a full pipe, so a second signal is final.
            std::process::exit(signals.next().await.into());
        });
        Ok(Self(receiver))
    }

    /// The outcome of `work`, or [`Interrupted`] if a signal comes first.
    pub(super) async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut receiver = self.0.clone();
        let signal = async { *receiver.wait_for(Option::is_some).await.ok()? };
        tokio::select! {
            biased;
            Some(interrupted) = signal => Err(interrupted.into()),
            outcome = work => outcome,
        }
    }
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn listen() -> Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ]))
    }

    /// The exit code for the next signal.
    async fn next(&mut self) -> u8 {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => 130,
            _ = terminate.recv() => 143,
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn listen() -> Result<Self> {
        Ok(Self(tokio::signal::windows::ctrl_c()?))
    }

    async fn next(&mut self) -> u8 {
        self.0.recv().await;
        130
    }
}
