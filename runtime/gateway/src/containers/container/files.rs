//! The scratch files of a container's session.

use tokio_util::sync::CancellationToken;
use toolcell::FileInfo;

use super::Container;
use crate::ApiError;

impl Container<'_> {
    pub(crate) async fn list_files(&mut self) -> Result<Vec<FileInfo>, ApiError> {
        let stop = self.stop_signal()?;
        let listing = self.loaded().session.list_files();
        let listed = stop.run_until_cancelled(listing).await;
        Ok(self.unless_stopped(listed)??)
    }

    pub(crate) async fn read_file(&mut self, path: &str) -> Result<Vec<u8>, ApiError> {
        let stop = self.stop_signal()?;
        let reading = self.loaded().session.read_file(path);
        let read = stop.run_until_cancelled(reading).await;
        self.unless_stopped(read)?.map_err(|error| match error {
            toolcell::Error::File { .. } => ApiError::new(404, error.to_string()),
            error => error.into(),
        })
    }

    pub(crate) async fn write_file(&mut self, path: &str, contents: &[u8]) -> Result<(), ApiError> {
        let (stop, before) = (self.stop_signal()?, self.begin_change());
        let writing = self.loaded().session.write_file(path, contents);
        let written = stop.run_until_cancelled(writing).await;
        let outcome = self.unless_stopped(written)?;
        self.end_change(before, outcome)
    }

    /// A hibernated session is replayed to reach its files, and a cancel must not wait for that.
    /// One that has outgrown its journal is never replayed, so it is never stopped.
    fn stop_signal(&self) -> Result<CancellationToken, ApiError> {
        if self.state.journal_full {
            Ok(CancellationToken::new())
        } else if self.place.interrupted.is_cancelled() {
            Err(ApiError::lost_race())
        } else {
            Ok(self.place.interrupted.clone())
        }
    }

    /// Dropping the session ends its replay. The request is tried again after the cancel.
    fn unless_stopped<T>(&mut self, outcome: Option<T>) -> Result<T, ApiError> {
        outcome.ok_or_else(|| {
            *self.loaded = None;
            ApiError::lost_race()
        })
    }
}
