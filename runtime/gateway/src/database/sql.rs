//! Runs a statement on SQLite or PostgreSQL.
//!
//! On PostgreSQL every statement is in a transaction, which does two things. A pooler such as
//! PgBouncer keeps it on one server connection from parsing to running. And its isolation is
//! read committed, whatever the database's default, so a lost race updates no row and is no error.

use std::io;
use std::time::Duration;

use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{Arguments, Encode, FromRow, PgPool, Postgres, Sqlite, SqlitePool, Type};
use sqlx::{query_as_with, query_with};

/// sqlx's `AnyPool` would do, but it cannot leave out a start-up parameter that PgBouncer refuses.
#[derive(Clone)]
pub(crate) enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

/// It is rolled back unless it is committed.
pub(crate) enum Transaction {
    Sqlite(sqlx::Transaction<'static, Sqlite>),
    Postgres(sqlx::Transaction<'static, Postgres>),
}

/// The value of a statement's parameter.
#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    Int(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

pub(super) const BEGIN_ON_POSTGRES: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";

impl Pool {
    pub(crate) async fn begin(&self) -> sqlx::Result<Transaction> {
        Ok(match self {
            Self::Sqlite(pool) => Transaction::Sqlite(pool.begin().await?),
            Self::Postgres(pool) => {
                Transaction::Postgres(pool.begin_with(BEGIN_ON_POSTGRES).await?)
            }
        })
    }

    /// Runs one statement by itself, and returns its rows.
    pub(crate) async fn fetch<Row>(
        &self,
        sql: &'static str,
        values: &[Value<'_>],
    ) -> sqlx::Result<Vec<Row>>
    where
        Row: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin,
    {
        match self {
            Self::Sqlite(pool) => {
                query_as_with(sql, arguments::<Sqlite>(values)?)
                    .fetch_all(pool)
                    .await
            }
            Self::Postgres(_) => {
                let mut transaction = self.begin().await?;
                let rows = transaction.fetch(sql, values).await?;
                transaction.commit().await?;
                Ok(rows)
            }
        }
    }

    pub(crate) async fn close(&self) {
        match self {
            Self::Sqlite(pool) => pool.close().await,
            Self::Postgres(pool) => pool.close().await,
        }
    }
}

impl Transaction {
    /// Returns how many rows the statement changed.
    pub(crate) async fn execute(
        &mut self,
        sql: &'static str,
        values: &[Value<'_>],
    ) -> sqlx::Result<u64> {
        Ok(match self {
            Self::Sqlite(transaction) => {
                let query = query_with(sql, arguments::<Sqlite>(values)?);
                query.execute(&mut **transaction).await?.rows_affected()
            }
            Self::Postgres(transaction) => {
                let query = query_with(sql, arguments::<Postgres>(values)?);
                query.execute(&mut **transaction).await?.rows_affected()
            }
        })
    }

    pub(crate) async fn fetch<Row>(
        &mut self,
        sql: &'static str,
        values: &[Value<'_>],
    ) -> sqlx::Result<Vec<Row>>
    where
        Row: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin,
    {
        match self {
            Self::Sqlite(transaction) => {
                let query = query_as_with(sql, arguments::<Sqlite>(values)?);
                query.fetch_all(&mut **transaction).await
            }
            Self::Postgres(transaction) => {
                let query = query_as_with(sql, arguments::<Postgres>(values)?);
                query.fetch_all(&mut **transaction).await
            }
        }
    }

    pub(crate) async fn commit(self) -> sqlx::Result<()> {
        match self {
            Self::Sqlite(transaction) => transaction.commit().await,
            Self::Postgres(transaction) => transaction.commit().await,
        }
    }
}

/// A database that stops answering is treated as down, since TCP takes minutes to report it.
pub(crate) async fn in_time<T>(query: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    let outcome = tokio::time::timeout(Duration::from_secs(20), query).await;
    outcome.map_err(io::Error::from)?
}

fn arguments<'a, Db: sqlx::Database>(values: &[Value<'a>]) -> sqlx::Result<Db::Arguments>
where
    i64: Encode<'a, Db> + Type<Db>,
    &'a str: Encode<'a, Db> + Type<Db>,
    &'a [u8]: Encode<'a, Db> + Type<Db>,
{
    let mut arguments = Db::Arguments::default();
    for value in values {
        let added = match *value {
            Value::Int(number) => arguments.add(number),
            Value::Text(text) => arguments.add(text),
            Value::Bytes(bytes) => arguments.add(bytes),
        };
        added.map_err(sqlx::Error::Encode)?;
    }
    Ok(arguments)
}
