//! Blobs: writing and reading them as streams, and removing those that nothing keeps.
//!
//! A `remove_at` of 0 means that removal has begun, and then nothing can keep the blob again.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use object_store::PutPayloadMut;

use super::clock::{NEVER, SECOND, now};
use super::objects::{Body, Objects, PIECE_BYTES};
use crate::database::Value::{Int, Text};
use crate::database::{Pool, Value, in_time};
use crate::{ApiError, ids};

/// How often a writer puts off the removal of its blob, and by how much.
const RENEW_EVERY: Duration = Duration::from_secs(5);
const WHILE_WRITING: i64 = 30 * SECOND;
/// How long a whole blob waits for something to keep it.
const ONCE_WRITTEN: i64 = 3600 * SECOND;
/// How long one with a lease does, unless that is renewed. It outlasts a short outage of the database.
pub(super) const LEASE: i64 = 300 * SECOND;
const SWEEP_EVERY: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Blobs {
    pub(super) pool: Pool,
    objects: Arc<Objects>,
    pub(super) quota_mib: u32,
}

pub(crate) struct Blob {
    pub(crate) id: String,
    pub(crate) size: u64,
}

impl Blobs {
    pub(crate) fn new(pool: Pool, objects: Objects, quota_mib: u32) -> Self {
        Self {
            pool,
            objects: Arc::new(objects),
            quota_mib,
        }
    }

    /// Stores a stream. An error of the stream that holds an [`ApiError`] is returned as that.
    pub(super) async fn write(
        &self,
        chunks: impl Stream<Item = io::Result<Bytes>> + Send,
    ) -> Result<Blob, ApiError> {
        self.write_under(None, chunks).await
    }

    /// As [`Self::write`]. With a lease, the blob waits only for as long as that is renewed.
    pub(super) async fn write_under(
        &self,
        lease: Option<&str>,
        chunks: impl Stream<Item = io::Result<Bytes>> + Send,
    ) -> Result<Blob, ApiError> {
        let id = ids::random("blob_");
        let sql = "INSERT INTO blobs (id, size, remove_at) VALUES ($1, 0, $2)";
        self.run(sql, &[Text(&id), Int(now() + WHILE_WRITING)])
            .await?;
        match self.fill(&id, lease, chunks).await {
            Ok(size) => Ok(Blob { id, size }),
            Err(error) => {
                self.discard(&id).await;
                Err(error)
            }
        }
    }

    async fn fill(
        &self,
        id: &str,
        lease: Option<&str>,
        chunks: impl Stream<Item = io::Result<Bytes>> + Send,
    ) -> Result<u64, ApiError> {
        let sql = "UPDATE blobs SET size = $2, remove_at = $3 WHERE id = $1 AND remove_at > 0 RETURNING id";
        let mut copying = pin!(self.copy(id, chunks));
        let size = loop {
            match tokio::time::timeout(RENEW_EVERY, &mut copying).await {
                Ok(copied) => break copied?,
                // If this fails for long enough to matter, so does the last statement.
                Err(_) => drop(
                    self.run(sql, &[Text(id), Int(0), Int(now() + WHILE_WRITING)])
                        .await,
                ),
            }
        };
        let sql = "UPDATE blobs SET size = $2, remove_at = $3, lease = NULLIF($4, '') WHERE id = $1 AND remove_at > 0 RETURNING id";
        let remove_at = now() + lease.map_or(ONCE_WRITTEN, |_| LEASE);
        let whole = [
            Text(id),
            Int(size as i64),
            Int(remove_at),
            Text(lease.unwrap_or_default()),
        ];
        if self.run(sql, &whole).await?.is_empty() {
            return Err(sqlx::Error::RowNotFound.into());
        }
        Ok(size)
    }

    async fn copy(
        &self,
        id: &str,
        chunks: impl Stream<Item = io::Result<Bytes>> + Send,
    ) -> Result<u64, ApiError> {
        let mut chunks = pin!(chunks);
        let (mut piece, mut number, mut size) = (empty_piece(), 0, 0);
        while let Some(chunk) = chunks.next().await {
            let mut chunk = chunk.map_err(source_failed)?;
            size += chunk.len() as u64;
            while !chunk.is_empty() {
                let room = PIECE_BYTES - piece.content_length();
                piece.extend_from_slice(&chunk.split_to(room.min(chunk.len())));
                if piece.content_length() == PIECE_BYTES {
                    let full = std::mem::replace(&mut piece, empty_piece()).freeze();
                    self.objects
                        .put(id, number, full)
                        .await
                        .map_err(store_failed)?;
                    number += 1;
                }
            }
        }
        if !piece.is_empty() {
            self.objects
                .put(id, number, piece.freeze())
                .await
                .map_err(store_failed)?;
        }
        Ok(size)
    }

    pub(super) async fn read(&self, id: &str) -> Result<Body, ApiError> {
        let sql = "SELECT size FROM blobs WHERE id = $1 AND remove_at > 0";
        let row: Option<(i64,)> = in_time(self.pool.fetch(sql, &[Text(id)])).await?.pop();
        let (size,) = row.ok_or_else(|| ApiError::new(404, "The file has just been deleted."))?;
        let body = self.objects.clone().read(id.into(), size as u64).await;
        body.map_err(store_failed)
    }

    /// For a blob whose size has a small limit.
    pub(super) async fn read_whole(&self, id: &str) -> Result<Vec<u8>, ApiError> {
        let (mut chunks, mut whole) = (self.read(id).await?, Vec::new());
        while let Some(chunk) = chunks.try_next().await.map_err(store_failed)? {
            whole.extend_from_slice(&chunk);
        }
        Ok(whole)
    }

    /// Removes a blob that nothing names. If that fails, a sweep does it later.
    pub(crate) async fn discard(&self, id: &str) {
        let sql = "UPDATE blobs SET remove_at = 0 WHERE id = $1";
        let _ = self.run(sql, &[Text(id)]).await;
        let _ = self.remove(id).await;
    }

    /// Removes a blob that was written, unless it has been kept. A commit that reported an error
    /// may still have happened, so the row decides.
    pub(super) async fn discard_unless_kept(&self, id: &str) {
        let sql =
            "UPDATE blobs SET remove_at = 0 WHERE id = $1 AND charged_to IS NULL RETURNING id";
        let marked = self.run(sql, &[Text(id)]).await;
        if marked.is_ok_and(|rows| !rows.is_empty()) {
            let _ = self.remove(id).await;
        }
    }

    /// Removes blobs as they become due, for as long as it is polled.
    pub(crate) async fn maintain(&self) {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            while matches!(self.sweep().await, Ok(true)) {}
        }
    }

    /// Removes one batch. False once none is left.
    async fn sweep(&self) -> Result<bool, ApiError> {
        // However a container is deleted, the database takes its name off its blobs.
        let sql = "UPDATE blobs SET remove_at = 0 WHERE container IS NULL AND charged_to IS NULL AND remove_at = $1";
        self.run(sql, &[Int(NEVER)]).await?;
        let sql = "UPDATE blobs SET remove_at = 0 WHERE remove_at <= $1 AND id IN
             (SELECT id FROM blobs WHERE remove_at <= $1 ORDER BY remove_at DESC LIMIT 100)
             RETURNING id";
        let due = self.run(sql, &[Int(now())]).await?;
        let mut outcome = Ok(!due.is_empty());
        // One that cannot be removed must not keep the others.
        for (id,) in due {
            if let Err(error) = self.remove(&id).await {
                outcome = Err(error);
            }
        }
        outcome
    }

    /// The blob's `remove_at` should be 0, so that a sweep finishes the work if this fails.
    pub(super) async fn remove(&self, id: &str) -> Result<(), ApiError> {
        self.objects.remove(id).await.map_err(store_failed)?;
        self.run("DELETE FROM blobs WHERE id = $1", &[Text(id)])
            .await?;
        Ok(())
    }

    /// Runs a statement whose rows, if it has any, are one id each.
    pub(super) async fn run(
        &self,
        sql: &'static str,
        values: &[Value<'_>],
    ) -> sqlx::Result<Vec<(String,)>> {
        in_time(self.pool.fetch(sql, values)).await
    }
}

fn empty_piece() -> PutPayloadMut {
    PutPayloadMut::new().with_block_size(256 << 10)
}

fn source_failed(error: io::Error) -> ApiError {
    error.downcast::<ApiError>().unwrap_or_else(|error| {
        tracing::error!(%error, "cannot read what is to be stored");
        ApiError::new(500, "A file could not be read.")
    })
}

fn store_failed(error: io::Error) -> ApiError {
    tracing::error!(%error, "the file store failed");
    if error.kind() == io::ErrorKind::NotFound {
        let message =
            "The file store does not have these bytes. Every replica needs the same --file-store.";
        return ApiError::new(500, message);
    }
    if error.kind() == io::ErrorKind::InvalidData {
        return ApiError::new(500, "The bytes in the file store are damaged.");
    }
    ApiError::retry_soon(
        503,
        "The file store is unavailable. Send the request again.",
    )
}
