//! Opening and migrating SQLite or PostgreSQL.

mod sql;

use std::fs::{DirBuilder, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};
use sqlx::{ConnectOptions, Executor, SqlSafeStr};

use sql::BEGIN_ON_POSTGRES;
pub(crate) use sql::{Pool, Transaction, Value, in_time};

use crate::Error;

const IN_MEMORY: &str = "sqlite::memory:";
const SQLITE_MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/sqlite/1_containers.sql"),
    FILES,
];
const POSTGRES_MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/postgres/1_containers.sql"),
    FILES,
];
const FILES: &str = include_str!("../../migrations/2_files.sql");

/// Where the store is.
pub(crate) enum Location {
    Memory,
    File(PathBuf),
    Postgres(Box<PgConnectOptions>),
}

impl Location {
    pub(crate) fn of(url: Option<&str>) -> Result<Self, Error> {
        Ok(match url.map(|url| (url, url.split(':').next())) {
            None => {
                let folder = data_folder();
                let folder =
                    folder.ok_or_else(|| failed("this user has no data folder; pass --store"))?;
                Self::File(folder.join("gateway.db"))
            }
            Some((IN_MEMORY, _)) => Self::Memory,
            Some((url, Some("sqlite"))) => {
                let options: SqliteConnectOptions = url.parse().map_err(failed)?;
                Self::File(options.get_filename().to_owned())
            }
            Some((url, Some("postgres" | "postgresql"))) => {
                Self::Postgres(Box::new(url.parse().map_err(failed)?))
            }
            Some(_) => return Err(failed("its URL must start with sqlite: or postgres:")),
        })
    }
}

pub(crate) async fn connect(location: &Location) -> Result<Pool, Error> {
    let pool = match location {
        Location::Memory => sqlite(IN_MEMORY.parse().map_err(failed)?).await,
        Location::File(path) => sqlite(sqlite_file(path)?).await,
        Location::Postgres(options) => postgres(PgConnectOptions::clone(options)).await,
    };
    pool.map_err(|error| match error {
        sqlx::Error::PoolTimedOut => failed("the database server does not accept connections"),
        error => failed(error),
    })
}

/// One connection, kept for good: SQLite has one writer, and queueing here is fairer than its retries.
async fn sqlite(options: SqliteConnectOptions) -> sqlx::Result<Pool> {
    let pool = SqlitePoolOptions::new()
        .max_connections(1)
        .idle_timeout(None)
        .max_lifetime(None)
        .test_before_acquire(false)
        .acquire_timeout(Duration::from_secs(10))
        .after_connect(|connection, _| {
            // A commit then outlives the process at once, and a power cut after the next WAL checkpoint.
            let pragmas =
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON";
            Box::pin(async move { connection.execute(pragmas).await.map(drop) })
        })
        .connect_with(options.disable_statement_logging())
        .await?;
    migrator(SQLITE_MIGRATIONS).run(&pool).await?;
    Ok(Pool::Sqlite(pool))
}

/// Nothing is left on a server connection between transactions, since a pooler may give it to
/// another client: no named statement, no setting and no lock.
async fn postgres(options: PgConnectOptions) -> sqlx::Result<Pool> {
    let options = options.statement_cache_capacity(0).extra_float_digits(None);
    let pool = PgPoolOptions::new()
        .max_connections(16)
        .acquire_timeout(Duration::from_secs(5))
        .connect_with(options.disable_statement_logging())
        .await?;
    let mut transaction = pool.begin_with(BEGIN_ON_POSTGRES).await?;
    // Replicas that start together migrate one after another.
    transaction
        .execute("SELECT pg_advisory_xact_lock(hashtext('toolcell'))")
        .await?;
    let mut migrator = migrator(POSTGRES_MIGRATIONS);
    migrator.set_locking(false);
    // `run` does the same, but the compiler cannot prove its future `Send` for a transaction.
    migrator.run_direct(None, &mut *transaction, false).await?;
    transaction.commit().await?;
    Ok(Pool::Postgres(pool))
}

fn migrator(migrations: &[&'static str]) -> Migrator {
    let numbered = (1..).zip(migrations).map(|(version, sql)| {
        Migration::new(
            version,
            "toolcell".into(),
            MigrationType::Simple,
            sql.into_sql_str(),
            false,
        )
    });
    Migrator::with_migrations(numbered.collect())
}

/// Our folder in the user's data folder.
pub(crate) fn data_folder() -> Option<PathBuf> {
    Some(dirs::data_local_dir()?.join("toolcell"))
}

fn sqlite_file(path: &Path) -> Result<SqliteConnectOptions, Error> {
    let path =
        create_private(path).map_err(|error| failed(format!("{}: {error}", path.display())))?;
    Ok(SqliteConnectOptions::new().filename(path))
}

/// The store holds tool results. SQLite gives its side files the permissions of this one.
fn create_private(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    create_private_folder(path.parent().unwrap_or(&path))?;
    let mut file = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    file.create(true).append(true).open(&path)?;
    Ok(path)
}

/// Folders that exist keep their permissions.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut folder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(path)
}

fn failed(reason: impl ToString) -> Error {
    Error::Store(reason.to_string())
}
