//! The queries. Each works unchanged on SQLite and PostgreSQL.
//!
//! The table `containers` has each container's head, and `steps` has a row for each of its commits.

use std::io;
use std::time::Duration;

use sqlx::{AnyConnection, AnyPool, query, query_as, query_scalar};
use tokio::sync::Mutex;

use crate::{Error, ids};

pub(super) struct Store {
    pool: AnyPool,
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
    pub(super) aliases: Vec<String>,
    /// An alias that is taken from whichever container has it.
    pub(super) moved_alias: Option<String>,
}

const ADD_ALIAS: &str =
    "INSERT INTO aliases (name, container) VALUES ($1, $2) ON CONFLICT DO NOTHING";
const MOVE_ALIAS: &str = "INSERT INTO aliases (name, container) VALUES ($1, $2)
     ON CONFLICT (name) DO UPDATE SET container = excluded.container";

impl Store {
    pub(super) async fn open(url: Option<&str>) -> Result<Self, Error> {
        Ok(Self {
            pool: super::database::connect(url).await?,
            checking: Mutex::default(),
        })
    }

    pub(super) async fn head(
        &self,
        id: &str,
        owner: &str,
        request: &str,
        now: i64,
    ) -> sqlx::Result<Option<Head>> {
        let head = query_as(
            "SELECT version, expires_at, state, COALESCE(
                 (SELECT response FROM steps WHERE container = $1 AND request = $2 ORDER BY version DESC LIMIT 1), '')
             FROM containers WHERE id = $1 AND owner = $3 AND expires_at > $4",
        );
        let head = head.bind(id).bind(request).bind(owner).bind(now);
        let row: Option<(i64, i64, String, String)> =
            in_time(head.fetch_optional(&self.pool)).await?;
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
        let journals = query_scalar::<_, Vec<u8>>(sql)
            .bind(id)
            .bind(first)
            .bind(last);
        Ok(in_time(journals.fetch_all(&self.pool)).await?.concat())
    }

    pub(super) async fn responses(
        &self,
        id: &str,
        first: i64,
        last: i64,
    ) -> sqlx::Result<Vec<String>> {
        let sql = "SELECT response FROM steps WHERE container = $1 AND version BETWEEN $2 AND $3
                   AND response <> '' ORDER BY version";
        let responses = query_scalar(sql).bind(id).bind(first).bind(last);
        in_time(responses.fetch_all(&self.pool)).await
    }

    pub(super) async fn last_response(
        &self,
        id: &str,
        first: i64,
        last: i64,
    ) -> sqlx::Result<Option<String>> {
        let sql = "SELECT response FROM steps WHERE container = $1 AND version BETWEEN $2 AND $3
                   AND response <> '' ORDER BY version DESC LIMIT 1";
        let response = query_scalar(sql).bind(id).bind(first).bind(last);
        in_time(response.fetch_optional(&self.pool)).await
    }

    /// Stores all of a commit or none of it. False if its version is taken.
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
            let delete = query("DELETE FROM containers WHERE id = $1").bind(&commit.container);
            delete.execute(&mut *transaction).await?;
            transaction.commit().await
        })
        .await
    }

    pub(super) async fn add_alias(&self, name: &str, id: &str) -> sqlx::Result<()> {
        let add = query(ADD_ALIAS).bind(name).bind(id);
        in_time(add.execute(&self.pool)).await.map(drop)
    }

    pub(super) async fn move_alias(&self, name: &str, id: &str) -> sqlx::Result<()> {
        let set = query(MOVE_ALIAS).bind(name).bind(id);
        in_time(set.execute(&self.pool)).await.map(drop)
    }

    pub(super) async fn find_alias(&self, name: &str) -> sqlx::Result<Option<String>> {
        let find = query_scalar("SELECT container FROM aliases WHERE name = $1").bind(name);
        in_time(find.fetch_optional(&self.pool)).await
    }

    /// Finds an alias and removes it, so that only one caller gets it.
    pub(super) async fn take_alias(&self, name: &str) -> sqlx::Result<Option<String>> {
        let take = query_scalar("DELETE FROM aliases WHERE name = $1 RETURNING container");
        Ok(in_time(take.bind(name).fetch_all(&self.pool)).await?.pop())
    }

    /// False if the owner has no such container.
    pub(super) async fn delete(&self, id: &str, owner: &str, now: i64) -> sqlx::Result<bool> {
        let delete =
            query("DELETE FROM containers WHERE id = $1 AND owner = $2 AND expires_at > $3");
        let delete = delete.bind(id).bind(owner).bind(now);
        Ok(in_time(delete.execute(&self.pool)).await?.rows_affected() > 0)
    }

    /// Deletes a batch small enough not to hold up requests. False once none is left.
    pub(super) async fn delete_expired(&self, now: i64) -> sqlx::Result<bool> {
        let delete = query(
            "DELETE FROM containers WHERE expires_at <= $1
             AND id IN (SELECT id FROM containers WHERE expires_at <= $1 LIMIT 100)",
        );
        Ok(in_time(delete.bind(now).execute(&self.pool))
            .await?
            .rows_affected()
            > 0)
    }

    pub(super) async fn close(&self) {
        self.pool.close().await;
    }
}

/// False if the transaction must be rolled back, because another request came first.
async fn write(transaction: &mut AnyConnection, commit: &Commit) -> sqlx::Result<bool> {
    let (id, is_new) = (&commit.container, commit.version == 1);
    let advance = query(if is_new {
        "INSERT INTO containers (id, owner, version, expires_at, state) VALUES ($1, $2, $3, $4, $5)"
    } else {
        "UPDATE containers SET version = $3, expires_at = $4, state = $5
         WHERE id = $1 AND owner = $2 AND version = $3 - 1"
    });
    let advance = advance.bind(id).bind(&commit.owner).bind(commit.version);
    let advance = advance.bind(commit.expires_at).bind(&commit.state);
    if advance.execute(&mut *transaction).await?.rows_affected() == 0 {
        return Ok(false);
    }
    if commit.starts_checkpoint && !is_new {
        let clear =
            query("UPDATE steps SET journal = $2 WHERE container = $1 AND length(journal) > 0");
        let clear = clear.bind(id).bind(Vec::<u8>::new());
        clear.execute(&mut *transaction).await?;
    }
    if commit.replaces_response {
        let clear = query(
            "UPDATE steps SET response = '' WHERE container = $1 AND request = $2 AND response <> ''",
        );
        let clear = clear.bind(id).bind(&commit.request);
        clear.execute(&mut *transaction).await?;
    }
    query("INSERT INTO steps (container, version, request, response, journal) VALUES ($1, $2, $3, $4, $5)")
        .bind(id)
        .bind(commit.version)
        .bind(&commit.request)
        .bind(&commit.response)
        .bind(&commit.journal)
        .execute(&mut *transaction)
        .await?;
    for alias in &commit.aliases {
        let add = query(ADD_ALIAS).bind(alias).bind(id);
        // A copy of this request has already started the same cell in a container of its own.
        if add.execute(&mut *transaction).await?.rows_affected() == 0 && is_new {
            return Ok(false);
        }
    }
    if let Some(alias) = &commit.moved_alias {
        let set = query(MOVE_ALIAS).bind(alias).bind(id);
        set.execute(&mut *transaction).await?;
    }
    Ok(true)
}

/// A database that stops answering is treated as down, since TCP takes minutes to report it.
async fn in_time<T>(query: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    let outcome = tokio::time::timeout(Duration::from_secs(20), query).await;
    outcome.map_err(io::Error::from)?
}
