//! The queries. Each works unchanged on SQLite and PostgreSQL.
//!
//! The table `containers` has each container's head, and `steps` has a row for each of its commits.

use tokio::sync::Mutex;

use crate::database::Value::{Bytes, Int, Text};
use crate::database::{Pool, Transaction, Value, in_time};
use crate::ids;
use crate::storage::Holding;

pub(super) struct Store {
    pool: Pool,
    /// Anyone may ask for a health check, so checks use one connection at most.
    checking: Mutex<()>,
}

/// A container as of its latest commit, with the response that it remembers for one request.
pub(super) struct Head {
    pub(super) version: i64,
    pub(super) expires_at: i64,
    pub(super) state: String,
    pub(super) response: Option<String>,
}

/// One change to a container.
#[derive(Default)]
pub(super) struct Commit {
    pub(super) container: String,
    pub(super) owner: String,
    /// One more than the version that was read; 1 creates the container.
    pub(super) version: i64,
    pub(super) expires_at: i64,
    pub(super) state: String,
    pub(super) request: String,
    /// Empty for none.
    pub(super) response: String,
    /// Whether the request has an earlier response, which nothing will read again.
    pub(super) replaces_response: bool,
    pub(super) journal: Vec<u8>,
    /// Whether `journal` replaces those of the earlier commits.
    pub(super) starts_checkpoint: bool,
    /// `None` leaves the container's blobs as they are.
    pub(super) blobs: Option<Holding>,
    pub(super) aliases: Vec<String>,
    /// An alias that is taken from whichever container has it.
    pub(super) moved_alias: Option<String>,
}

const ADD_ALIAS: &str =
    "INSERT INTO aliases (name, container) VALUES ($1, $2) ON CONFLICT DO NOTHING";
const MOVE_ALIAS: &str = "INSERT INTO aliases (name, container) VALUES ($1, $2)
     ON CONFLICT (name) DO UPDATE SET container = excluded.container";

impl Store {
    pub(super) fn new(pool: Pool) -> Self {
        Self {
            pool,
            checking: Mutex::default(),
        }
    }

    pub(super) async fn head(
        &self,
        id: &str,
        owner: &str,
        request: &str,
        now: i64,
    ) -> sqlx::Result<Option<Head>> {
        let sql = "SELECT version, expires_at, state, COALESCE(
                 (SELECT response FROM steps WHERE container = $1 AND request = $2 ORDER BY version DESC LIMIT 1), '')
             FROM containers WHERE id = $1 AND owner = $3 AND expires_at > $4";
        let values = [Text(id), Text(request), Text(owner), Int(now)];
        let row: Option<(i64, i64, String, String)> =
            in_time(self.pool.fetch(sql, &values)).await?.pop();
        Ok(row.map(|(version, expires_at, state, response)| Head {
            version,
            expires_at,
            state,
            response: Some(response).filter(|response| !response.is_empty()),
        }))
    }

    /// The journals of these versions, joined into a checkpoint.
    pub(super) async fn checkpoint(
        &self,
        id: &str,
        first: i64,
        last: i64,
    ) -> sqlx::Result<Vec<u8>> {
        let sql = "SELECT journal FROM steps WHERE container = $1 AND version BETWEEN $2 AND $3 ORDER BY version";
        let values = [Text(id), Int(first), Int(last)];
        let journals: Vec<(Vec<u8>,)> = in_time(self.pool.fetch(sql, &values)).await?;
        let journals: Vec<Vec<u8>> = journals.into_iter().map(|(journal,)| journal).collect();
        Ok(journals.concat())
    }

    pub(super) async fn responses(
        &self,
        id: &str,
        first: i64,
        last: i64,
    ) -> sqlx::Result<Vec<String>> {
        let sql = "SELECT response FROM steps WHERE container = $1 AND version BETWEEN $2 AND $3
                   AND response <> '' ORDER BY version";
        self.texts(sql, &[Text(id), Int(first), Int(last)]).await
    }

    pub(super) async fn last_response(
        &self,
        id: &str,
        first: i64,
        last: i64,
    ) -> sqlx::Result<Option<String>> {
        let sql = "SELECT response FROM steps WHERE container = $1 AND version BETWEEN $2 AND $3
                   AND response <> '' ORDER BY version DESC LIMIT 1";
        Ok(self
            .texts(sql, &[Text(id), Int(first), Int(last)])
            .await?
            .pop())
    }

    /// Stores all of a commit or none of it. False if its version is taken, or a blob of it is gone.
    pub(super) async fn commit(&self, commit: &Commit) -> sqlx::Result<bool> {
        in_time(async {
            let mut transaction = self.pool.begin().await?;
            let is_written = write(&mut transaction, commit).await?;
            if is_written {
                transaction.commit().await?;
            }
            Ok(is_written)
        })
        .await
    }

    /// Writes a small container and deletes it in one transaction, which leaves nothing behind.
    /// A read would not do: it succeeds on a full disk and on a read-only database.
    pub(super) async fn check_writing(&self) -> sqlx::Result<()> {
        let commit = Commit {
            container: ids::random("health_"),
            version: 1,
            journal: vec![0; 16 << 10],
            ..Commit::default()
        };
        in_time(async {
            let _checking = self.checking.lock().await;
            let mut transaction = self.pool.begin().await?;
            write(&mut transaction, &commit).await?;
            let sql = "DELETE FROM containers WHERE id = $1";
            transaction.execute(sql, &[Text(&commit.container)]).await?;
            transaction.commit().await
        })
        .await
    }

    pub(super) async fn add_alias(&self, name: &str, id: &str) -> sqlx::Result<()> {
        self.texts(ADD_ALIAS, &[Text(name), Text(id)])
            .await
            .map(drop)
    }

    pub(super) async fn move_alias(&self, name: &str, id: &str) -> sqlx::Result<()> {
        self.texts(MOVE_ALIAS, &[Text(name), Text(id)])
            .await
            .map(drop)
    }

    pub(super) async fn find_alias(&self, name: &str) -> sqlx::Result<Option<String>> {
        let sql = "SELECT container FROM aliases WHERE name = $1";
        Ok(self.texts(sql, &[Text(name)]).await?.pop())
    }

    /// Finds an alias and removes it, so that only one caller gets it.
    pub(super) async fn take_alias(&self, name: &str) -> sqlx::Result<Option<String>> {
        let sql = "DELETE FROM aliases WHERE name = $1 RETURNING container";
        Ok(self.texts(sql, &[Text(name)]).await?.pop())
    }

    pub(super) async fn has_any(&self, owner: &str, now: i64) -> sqlx::Result<bool> {
        let sql = "SELECT id FROM containers WHERE owner = $1 AND expires_at > $2 LIMIT 1";
        Ok(!self.texts(sql, &[Text(owner), Int(now)]).await?.is_empty())
    }

    /// False if the owner has no such container.
    pub(super) async fn delete(&self, id: &str, owner: &str, now: i64) -> sqlx::Result<bool> {
        let sql =
            "DELETE FROM containers WHERE id = $1 AND owner = $2 AND expires_at > $3 RETURNING id";
        Ok(!self
            .texts(sql, &[Text(id), Text(owner), Int(now)])
            .await?
            .is_empty())
    }

    /// Deletes a batch small enough not to hold up requests. False once none is left.
    pub(super) async fn delete_expired(&self, now: i64) -> sqlx::Result<bool> {
        let sql = "DELETE FROM containers WHERE expires_at <= $1
             AND id IN (SELECT id FROM containers WHERE expires_at <= $1 LIMIT 100) RETURNING id";
        Ok(!self.texts(sql, &[Int(now)]).await?.is_empty())
    }

    pub(super) async fn close(&self) {
        self.pool.close().await;
    }

    /// Runs a statement whose rows, if it has any, are one text each.
    async fn texts(&self, sql: &'static str, values: &[Value<'_>]) -> sqlx::Result<Vec<String>> {
        let rows: Vec<(String,)> = in_time(self.pool.fetch(sql, values)).await?;
        Ok(rows.into_iter().map(|(text,)| text).collect())
    }
}

/// False if the transaction must be rolled back, as when another request came first.
async fn write(transaction: &mut Transaction, commit: &Commit) -> sqlx::Result<bool> {
    let (id, version, request) = (
        Text(&commit.container),
        Int(commit.version),
        Text(&commit.request),
    );
    let is_new = commit.version == 1;
    let sql = if is_new {
        "INSERT INTO containers (id, owner, version, expires_at, state) VALUES ($1, $2, $3, $4, $5)"
    } else {
        "UPDATE containers SET version = $3, expires_at = $4, state = $5
         WHERE id = $1 AND owner = $2 AND version = $3 - 1"
    };
    let head = [
        id,
        Text(&commit.owner),
        version,
        Int(commit.expires_at),
        Text(&commit.state),
    ];
    if transaction.execute(sql, &head).await? == 0 {
        return Ok(false);
    }
    if commit.starts_checkpoint && !is_new {
        let sql = "UPDATE steps SET journal = $2 WHERE container = $1 AND length(journal) > 0";
        transaction.execute(sql, &[id, Bytes(&[])]).await?;
    }
    if commit.replaces_response {
        let sql = "UPDATE steps SET response = '' WHERE container = $1 AND request = $2 AND response <> ''";
        transaction.execute(sql, &[id, request]).await?;
    }
    let sql = "INSERT INTO steps (container, version, request, response, journal) VALUES ($1, $2, $3, $4, $5)";
    let row = [
        id,
        version,
        request,
        Text(&commit.response),
        Bytes(&commit.journal),
    ];
    transaction.execute(sql, &row).await?;
    if let Some(blobs) = &commit.blobs
        && !blobs.write(transaction, &commit.container).await?
    {
        return Ok(false);
    }
    for alias in &commit.aliases {
        // A copy of this request has already started the same cell in a container of its own.
        if transaction.execute(ADD_ALIAS, &[Text(alias), id]).await? == 0 && is_new {
            return Ok(false);
        }
    }
    if let Some(alias) = &commit.moved_alias {
        transaction.execute(MOVE_ALIAS, &[Text(alias), id]).await?;
    }
    Ok(true)
}
