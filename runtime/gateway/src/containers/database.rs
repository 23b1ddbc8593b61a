//! Opening and migrating SQLite or PostgreSQL.

use std::fs::{DirBuilder, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AnyPool, ConnectOptions, Executor, SqlSafeStr};

use crate::Error;

const SQLITE_MIGRATIONS: &[&str] = &[include_str!("../../migrations/sqlite/1_containers.sql")];
const POSTGRES_MIGRATIONS: &[&str] = &[include_str!("../../migrations/postgres/1_containers.sql")];

pub(super) async fn connect(url: Option<&str>) -> Result<AnyPool, Error> {
    sqlx::any::install_default_drivers();
    let (pool, options, migrations) = match url.map(|url| (url, url.split(':').next())) {
        None => (
            sqlite_pool(),
            sqlite_file(&default_path()?)?,
            SQLITE_MIGRATIONS,
        ),
        Some((url @ "sqlite::memory:", _)) => (
            sqlite_pool(),
            url.parse().map_err(failed)?,
            SQLITE_MIGRATIONS,
        ),
        Some((url, Some("sqlite"))) => {
            let options: SqliteConnectOptions = url.parse().map_err(failed)?;
            (
                sqlite_pool(),
                sqlite_file(options.get_filename())?,
                SQLITE_MIGRATIONS,
            )
        }
        Some((url, Some("postgres" | "postgresql"))) => {
            let pool = AnyPoolOptions::new()
                .max_connections(16)
                .acquire_timeout(Duration::from_secs(5));
            (pool, url.parse().map_err(failed)?, POSTGRES_MIGRATIONS)
        }
        Some(_) => return Err(failed("its URL must start with sqlite: or postgres:")),
    };
    let pool = pool
        .connect_with(options.disable_statement_logging())
        .await
        .map_err(|error| match error {
            sqlx::Error::PoolTimedOut => failed("the database server does not accept connections"),
            error => failed(error),
        })?;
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
        .run(&pool)
        .await
        .map_err(failed)?;
    Ok(pool)
}

/// One connection, kept for good: SQLite has one writer, and queueing here is fairer than its retries.
fn sqlite_pool() -> AnyPoolOptions {
    AnyPoolOptions::new()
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
}

fn default_path() -> Result<PathBuf, Error> {
    let data = dirs::data_local_dir()
        .ok_or_else(|| failed("this user has no data folder; pass --store"))?;
    Ok(data.join("toolcell").join("gateway.db"))
}

fn sqlite_file(path: &Path) -> Result<AnyConnectOptions, Error> {
    let path =
        create_private(path).map_err(|error| failed(format!("{}: {error}", path.display())))?;
    // sqlx decodes percent signs in the URL that it builds, but does not encode them.
    let escaped = path.to_string_lossy().replace('%', "%25");
    AnyConnectOptions::from_url(&SqliteConnectOptions::new().filename(escaped).to_url_lossy())
        .map_err(failed)
}

/// The store holds tool results. SQLite gives its side files the permissions of this one.
fn create_private(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let (mut folder, mut file) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folder.mode(0o700);
        file.mode(0o600);
    }
    folder
        .recursive(true)
        .create(path.parent().unwrap_or(&path))?;
    file.create(true).append(true).open(&path)?;
    Ok(path)
}

fn failed(reason: impl ToString) -> Error {
    Error::Store(reason.to_string())
}
