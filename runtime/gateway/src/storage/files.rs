//! Files: uploads, and what scripts make.

use std::io;
use std::time::Duration;

use axum::body::Bytes;
use futures::{Stream, StreamExt};

use super::blobs::{Blob, Blobs};
use super::change::{self, Change};
use super::clock::{NEVER, SECOND, now};
use super::file_name::Label;
use super::objects::Body;
use super::page::{Page, Paging};
use crate::database::Value::{Int, Text};
use crate::database::{Value, in_time};
use crate::{ApiError, ids};

pub(crate) const MAX_FILE_BYTES: u64 = 500_000_000;
/// How long a file is still described and listed after it has expired.
const REMEMBERED: i64 = 30 * 24 * 3600 * SECOND;
const PREFIX: &str = "file_";

/// A query for the files of owner `$1`.
macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT id, filename, mime_type, size, created_at, expires_at, downloadable, blob FROM files WHERE owner = $1 ",
            $rest
        )
    };
}
type Row = (String, String, String, i64, i64, i64, i64, String);

#[derive(Clone)]
pub(crate) struct Files {
    blobs: Blobs,
    longest_seconds: Option<u32>,
}

#[derive(Clone)]
pub(crate) struct File {
    pub(crate) id: String,
    pub(crate) filename: String,
    pub(crate) mime_type: String,
    pub(crate) size: u64,
    pub(crate) created_at: i64,
    pub(crate) expires_at: i64,
    pub(crate) downloadable: bool,
    blob: String,
}

impl File {
    /// An id starts with its file's time, so that a list can go on after a file that is deleted.
    pub(crate) fn time_in(id: &str) -> Option<i64> {
        i64::from_str_radix(id.strip_prefix(PREFIX)?.get(..14)?, 16).ok()
    }

    /// False for the ids of a model's provider. Anthropic's start as ours do, but have capitals.
    pub(crate) fn may_have_id(id: &str) -> bool {
        id.starts_with(PREFIX) && !id.contains(|c: char| c.is_ascii_uppercase())
    }

    pub(crate) fn too_large() -> ApiError {
        let megabytes = MAX_FILE_BYTES / 1_000_000;
        ApiError::new(413, format!("A file may be {megabytes} MB at most."))
    }
}

impl From<Row> for File {
    fn from(row: Row) -> Self {
        let (id, filename, mime_type, size, created_at, expires_at, downloadable, blob) = row;
        Self {
            id,
            filename,
            mime_type,
            size: size as u64,
            created_at,
            expires_at,
            downloadable: downloadable != 0,
            blob,
        }
    }
}

impl Files {
    pub(crate) fn new(blobs: Blobs, longest_seconds: Option<u32>) -> Self {
        Self {
            blobs,
            longest_seconds,
        }
    }

    /// Stores the bytes of a file to be, and stops as soon as they pass the limit or the quota.
    pub(crate) async fn receive(
        &self,
        owner: &str,
        chunks: impl Stream<Item = io::Result<Bytes>> + Send,
    ) -> Result<Blob, ApiError> {
        let room = change::room(&self.blobs, owner).await?;
        let (over_quota, mut size) = (change::over_quota(&self.blobs), 0);
        let limited = chunks.map(move |chunk: io::Result<Bytes>| {
            size += chunk.as_ref().map_or(0, Bytes::len) as u64;
            if size > MAX_FILE_BYTES {
                Err(io::Error::other(File::too_large()))
            } else if size > room {
                Err(io::Error::other(over_quota.clone()))
            } else {
                chunk
            }
        });
        self.blobs.write(limited).await
    }

    /// Makes a file of what [`Self::receive`] stored.
    pub(crate) async fn add_upload(
        &self,
        owner: &str,
        label: Label,
        blob: &Blob,
        seconds: Option<u32>,
    ) -> Result<File, ApiError> {
        self.add(owner, label, blob, seconds, false).await
    }

    /// Stores a file that a script made. Only these can be downloaded.
    pub(crate) async fn add_generated(
        &self,
        owner: &str,
        filename: &str,
        chunks: impl Stream<Item = io::Result<Bytes>> + Send,
    ) -> Result<File, ApiError> {
        let blob = self.receive(owner, chunks).await?;
        self.add(owner, Label::mended(filename), &blob, None, true)
            .await
    }

    async fn add(
        &self,
        owner: &str,
        label: Label,
        blob: &Blob,
        seconds: Option<u32>,
        downloadable: bool,
    ) -> Result<File, ApiError> {
        let seconds = seconds.into_iter().chain(self.longest_seconds).min();
        let added: Result<File, ApiError> = async {
            let mut change = Change::begin(&self.blobs, owner).await?;
            let time = change.time;
            let file = File {
                id: ids::random(&format!("{PREFIX}{time:014x}")),
                filename: label.filename,
                mime_type: label.mime_type,
                size: blob.size,
                created_at: time,
                expires_at: seconds.map_or(NEVER, |seconds| time + i64::from(seconds) * SECOND),
                downloadable,
                blob: blob.id.clone(),
            };
            change.keep(blob, file.expires_at).await?;
            let sql = "INSERT INTO files (owner, id, filename, mime_type, size, created_at, expires_at, downloadable, blob)
                 VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)";
            let row = [
                Text(owner),
                Text(&file.id),
                Text(&file.filename),
                Text(&file.mime_type),
                Int(file.size as i64),
                Int(time),
                Int(file.expires_at),
                Int(downloadable.into()),
                Text(&file.blob),
            ];
            change.run(sql, &row).await?;
            change.commit().await?;
            Ok(file)
        }
        .await;
        if added.is_err() {
            self.blobs.discard_unless_kept(&blob.id).await;
        }
        added
    }

    /// `None` if the file is unknown or another owner's. It may have expired.
    pub(crate) async fn find(&self, owner: &str, id: &str) -> Result<Option<File>, ApiError> {
        if !ids::is_id(id) {
            return Ok(None);
        }
        Ok(self
            .fetch(select!("AND id = $2"), &[Text(owner), Text(id)])
            .await?
            .pop())
    }

    /// As [`Self::find`], with a 404 for `None`.
    pub(crate) async fn describe(&self, owner: &str, id: &str) -> Result<File, ApiError> {
        self.find(owner, id).await?.ok_or_else(not_found)
    }

    /// A file whose bytes can be read.
    pub(crate) async fn get(&self, owner: &str, id: &str) -> Result<File, ApiError> {
        let file = self.describe(owner, id).await?;
        if file.expires_at <= now() {
            let error = ApiError::new(404, format!("The file {id} has expired."));
            return Err(error.with_code("file_expired"));
        }
        Ok(file)
    }

    pub(crate) async fn read(&self, file: &File) -> Result<Body, ApiError> {
        self.blobs.read(&file.blob).await
    }

    /// The caller has checked the file's size.
    pub(crate) async fn read_whole(&self, file: &File) -> Result<Vec<u8>, ApiError> {
        self.blobs.read_whole(&file.blob).await
    }

    pub(crate) async fn list(&self, owner: &str, paging: Paging) -> Result<Page<File>, ApiError> {
        let sql = select!("AND created_at < $2 ORDER BY created_at DESC LIMIT $3");
        let values = [Text(owner), Int(paging.before), Int(paging.rows())];
        Ok(Page::of(self.fetch(sql, &values).await?, paging.limit))
    }

    /// The page that ends just ahead of a time in the list. `has_more` looks further ahead.
    pub(crate) async fn list_newer(
        &self,
        owner: &str,
        than: i64,
        paging: Paging,
    ) -> Result<Page<File>, ApiError> {
        let sql = select!("AND created_at > $2 ORDER BY created_at LIMIT $3");
        let values = [Text(owner), Int(than), Int(paging.rows())];
        let mut page = Page::of(self.fetch(sql, &values).await?, paging.limit);
        page.items.reverse();
        Ok(page)
    }

    pub(crate) async fn delete(&self, owner: &str, id: &str) -> Result<(), ApiError> {
        self.describe(owner, id).await?;
        let mut change = Change::begin(&self.blobs, owner).await?;
        let sql = "DELETE FROM files WHERE id = $1 RETURNING blob";
        if change.release(sql, &[Text(id)]).await? == 0 {
            return Err(not_found());
        }
        change.commit().await
    }

    /// Forgets the files that expired long ago, for as long as it is polled.
    pub(crate) async fn maintain(&self) {
        loop {
            let sql = "DELETE FROM files WHERE id IN (SELECT id FROM files WHERE expires_at <= $1 LIMIT 100) RETURNING id";
            let deleted = self.blobs.run(sql, &[Int(now() - REMEMBERED)]).await;
            if deleted.unwrap_or_default().is_empty() {
                tokio::time::sleep(Duration::from_secs(60)).await;
            }
        }
    }

    async fn fetch(&self, sql: &'static str, values: &[Value<'_>]) -> sqlx::Result<Vec<File>> {
        let rows: Vec<Row> = in_time(self.blobs.pool.fetch(sql, values)).await?;
        Ok(rows.into_iter().map(File::from).collect())
    }
}

fn not_found() -> ApiError {
    ApiError::new(
        404,
        "The file was not found: it was deleted, or belongs to another API key.",
    )
}
