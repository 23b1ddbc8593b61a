//! The queries. Each works unchanged on SQLite and PostgreSQL.

use std::io;
use std::time::Duration;

use sqlx::{AnyPool, query, query_as, query_scalar};

use crate::Error;

pub(super) struct Store(AnyPool);

/// A container's latest state, and what it once answered to the request at hand.
pub(super) struct Head {
    pub(super) version: i64,
    pub(super) expires_at: i64,
    pub(super) state: String,
    pub(super) response: Option<String>,
}

/// One advance of a container.
pub(super) struct Commit<'a> {
    pub(super) container: &'a str,
    pub(super) owner: &'a str,
    /// One more than the version that was read; 1 creates the container.
    pub(super) version: i64,
    pub(super) expires_at: i64,
    pub(super) state: &'a str,
    pub(super) request: &'a str,
    pub(super) response: &'a str,
    pub(super) journal: &'a [u8],
    pub(super) aliases: &'a [String],
    /// An alias that is taken from whichever container has it.
    pub(super) moved_alias: Option<&'a str>,
}

const ADD_ALIAS: &str =
    "INSERT INTO aliases (name, container) VALUES ($1, $2) ON CONFLICT DO NOTHING";
const MOVE_ALIAS: &str = "INSERT INTO aliases (name, container) VALUES ($1, $2)
     ON CONFLICT (name) DO UPDATE SET container = excluded.container";

impl Store {
    pub(super) async fn open(url: Option<&str>) -> Result<Self, Error> {
        super::database::connect(url).await.map(Self)
    }

    pub(super) async fn head(
        &self,
        id: &str,
        owner: &str,
        request: &str,
        now: i64,
    ) -> sqlx::Result<Option<Head>> {
        let row: Option<(i64, i64, String, String)> = query_as(
            "SELECT version, expires_at, state, COALESCE(
                 (SELECT response FROM steps WHERE container = $1 AND request = $2 ORDER BY version DESC LIMIT 1), '')
             FROM containers WHERE id = $1 AND owner = $3 AND expires_at > $4",
        )
        .bind(id)
        .bind(request)
        .bind(owner)
        .bind(now)
        .fetch_optional(&self.0)
        .await?;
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
        let journals: Vec<Vec<u8>> = query_scalar(
            "SELECT journal FROM steps WHERE container = $1 AND version BETWEEN $2 AND $3 ORDER BY version",
        )
        .bind(id)
        .bind(first)
        .bind(last)
        .fetch_all(&self.0)
        .await?;
        Ok(journals.concat())
    }

    /// Stores all of a step or none of it. False if another process took this version first.
    pub(super) async fn commit(&self, step: Commit<'_>) -> sqlx::Result<bool> {
        let creating = step.version == 1;
        let advance = if creating {
            "INSERT INTO containers (id, owner, version, expires_at, state) VALUES ($1, $2, $3, $4, $5)"
        } else {
            "UPDATE containers SET version = $3, expires_at = $4, state = $5
             WHERE id = $1 AND owner = $2 AND version = $3 - 1"
        };
        let mut transaction = self.0.begin().await?;
        let advanced = query(advance)
            .bind(step.container)
            .bind(step.owner)
            .bind(step.version)
            .bind(step.expires_at)
            .bind(step.state)
            .execute(&mut *transaction)
            .await?;
        if advanced.rows_affected() == 0 {
            return Ok(false);
        }
        query("INSERT INTO steps (container, version, request, response, journal) VALUES ($1, $2, $3, $4, $5)")
            .bind(step.container)
            .bind(step.version)
            .bind(step.request)
            .bind(step.response)
            .bind(step.journal)
            .execute(&mut *transaction)
            .await?;
        for alias in step.aliases {
            let added = query(ADD_ALIAS)
                .bind(alias)
                .bind(step.container)
                .execute(&mut *transaction)
                .await?;
            // A copy of this request has already started the same cell in a container of its own.
            if creating && added.rows_affected() == 0 {
                return Ok(false);
            }
        }
        if let Some(alias) = step.moved_alias {
            query(MOVE_ALIAS)
                .bind(alias)
                .bind(step.container)
                .execute(&mut *transaction)
                .await?;
        }
        transaction.commit().await?;
        Ok(true)
    }

    pub(super) async fn add_alias(&self, name: &str, id: &str) -> sqlx::Result<()> {
        query(ADD_ALIAS)
            .bind(name)
            .bind(id)
            .execute(&self.0)
            .await
            .map(drop)
    }

    pub(super) async fn move_alias(&self, name: &str, id: &str) -> sqlx::Result<()> {
        query(MOVE_ALIAS)
            .bind(name)
            .bind(id)
            .execute(&self.0)
            .await
            .map(drop)
    }

    pub(super) async fn find_alias(&self, name: &str) -> sqlx::Result<Option<String>> {
        query_scalar("SELECT container FROM aliases WHERE name = $1")
            .bind(name)
            .fetch_optional(&self.0)
            .await
    }

    /// Finds an alias and removes it, so that only one caller gets it.
    pub(super) async fn take_alias(&self, name: &str) -> sqlx::Result<Option<String>> {
        let taken =
            query_scalar("DELETE FROM aliases WHERE name = $1 RETURNING container").bind(name);
        Ok(taken.fetch_all(&self.0).await?.pop())
    }

    pub(super) async fn delete(&self, id: &str) -> sqlx::Result<()> {
        query("DELETE FROM containers WHERE id = $1")
            .bind(id)
            .execute(&self.0)
            .await
            .map(drop)
    }

    /// Deletes a batch small enough not to hold up requests. False once none is left.
    pub(super) async fn delete_expired(&self, now: i64) -> sqlx::Result<bool> {
        let deleted = query(
            "DELETE FROM containers WHERE expires_at <= $1
             AND id IN (SELECT id FROM containers WHERE expires_at <= $1 LIMIT 100)",
        );
        Ok(deleted.bind(now).execute(&self.0).await?.rows_affected() > 0)
    }

    pub(super) async fn ping(&self) -> sqlx::Result<()> {
        query("SELECT 1 FROM containers LIMIT 1")
            .fetch_all(&self.0)
            .await
            .map(drop)
    }

    pub(super) async fn close(&self) {
        self.0.close().await;
    }
}

/// A database that stops answering is as down as one that refuses, and TCP takes minutes to say so.
pub(super) async fn in_time<T>(query: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    let outcome = tokio::time::timeout(Duration::from_secs(20), query).await;
    outcome.map_err(io::Error::from)?
}
