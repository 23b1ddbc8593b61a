//! The blobs that hold the files of a native container.
//!
//! A session writes them under a lease, which it renews while it lives. The transaction that commits
//! its journal hands them to the container, and lets go of those that the journal no longer needs.
//! So the store has the blobs of each container's latest commit, and any others only for a short time.

use std::collections::HashSet;
use std::sync::{Arc, Once, mpsc};
use std::time::Duration;

use futures::stream;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use toolcell::{BlobError, BlobStore};

use super::blobs::{Blobs, LEASE};
use super::clock::{NEVER, now};
use crate::database::Transaction;
use crate::database::Value::{Int, Text};
use crate::{ApiError, ids};

const RENEW_EVERY: Duration = Duration::from_secs(30);

/// One session's way to the blobs of its container, and to no others.
pub(crate) struct ContainerBlobs {
    blobs: Blobs,
    container: String,
    lease: String,
    executor: Handle,
    renewing: Once,
    dropped: CancellationToken,
}

/// The blobs that a container has after a commit.
pub(crate) struct Holding {
    lease: String,
    needed: HashSet<String>,
}

impl ContainerBlobs {
    pub(crate) fn new(blobs: &Blobs, container: &str) -> Arc<Self> {
        Arc::new(Self {
            blobs: blobs.clone(),
            container: container.to_owned(),
            lease: ids::random("lease_"),
            executor: Handle::current(),
            renewing: Once::new(),
            dropped: CancellationToken::new(),
        })
    }

    pub(crate) fn holding(&self, needed: HashSet<String>) -> Holding {
        let lease = self.lease.clone();
        Holding { lease, needed }
    }

    fn keep_renewing(&self) {
        let (blobs, lease) = (self.blobs.clone(), self.lease.clone());
        let renewing = async move {
            let sql = "UPDATE blobs SET remove_at = $2 WHERE lease = $1 AND remove_at > 0";
            loop {
                tokio::time::sleep(RENEW_EVERY).await;
                // If this fails for long enough to matter, the next commit is refused.
                let _ = blobs.run(sql, &[Text(&lease), Int(now() + LEASE)]).await;
            }
        };
        let dropped = self.dropped.clone();
        self.executor
            .spawn(dropped.run_until_cancelled_owned(renewing));
    }

    /// The work runs on the gateway's executor, which the connections of both stores belong to.
    fn wait_for<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, ApiError>> + Send + 'static,
    ) -> Result<T, BlobError> {
        let (sender, receiver) = mpsc::channel();
        self.executor
            .spawn(async move { sender.send(work.await).is_ok() });
        let outcome = receiver
            .recv()
            .unwrap_or_else(|_| Err(ApiError::panicked()));
        outcome.map_err(|error| BlobError {
            is_temporary: error.status() == 503,
            message: error.message,
        })
    }
}

impl BlobStore for ContainerBlobs {
    fn put(&self, bytes: Vec<u8>) -> Result<String, BlobError> {
        self.renewing.call_once(|| self.keep_renewing());
        let (blobs, lease) = (self.blobs.clone(), self.lease.clone());
        self.wait_for(async move {
            let chunks = stream::iter([Ok(bytes.into())]);
            Ok(blobs.write_under(Some(&lease), chunks).await?.id)
        })
    }

    fn get(&self, name: &str) -> Result<Vec<u8>, BlobError> {
        let (blobs, id) = (self.blobs.clone(), name.to_owned());
        let (container, lease) = (self.container.clone(), self.lease.clone());
        self.wait_for(async move {
            let sql = "SELECT id FROM blobs WHERE id = $1 AND remove_at > 0 AND (container = $2 OR lease = $3)";
            let values = [Text(&id), Text(&container), Text(&lease)];
            if blobs.run(sql, &values).await?.is_empty() {
                return Err(ApiError::new(500, "The container no longer has its bytes."));
            }
            blobs.read_whole(&id).await
        })
    }
}

impl Drop for ContainerBlobs {
    fn drop(&mut self) {
        self.dropped.cancel();
    }
}

impl Holding {
    /// Part of the container's commit. False if that must be rolled back, because a lease ran out.
    pub(crate) async fn write(
        &self,
        transaction: &mut Transaction,
        container: &str,
    ) -> sqlx::Result<bool> {
        let sql = "UPDATE blobs SET container = $1, lease = NULL, remove_at = $3 WHERE lease = $2 AND remove_at > 0";
        let values = [Text(container), Text(&self.lease), Int(NEVER)];
        transaction.execute(sql, &values).await?;
        let sql = "SELECT id FROM blobs WHERE container = $1 AND remove_at > 0";
        let held: Vec<(String,)> = transaction.fetch(sql, &[Text(container)]).await?;
        let mut missing = self.needed.len();
        for (id,) in held {
            if self.needed.contains(&id) {
                missing -= 1;
            } else {
                let sql = "UPDATE blobs SET remove_at = 0 WHERE id = $1";
                transaction.execute(sql, &[Text(&id)]).await?;
            }
        }
        if missing > 0 {
            tracing::warn!(
                missing,
                "a container's blobs were removed before its commit"
            );
        }
        Ok(missing == 0)
    }
}
