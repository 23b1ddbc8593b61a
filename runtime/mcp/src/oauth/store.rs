//! The private file that holds the login to one server.

use std::{
    fs::{DirBuilder, File},
    io::{self, Write},
    path::PathBuf,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use reqwest::Url;
use rmcp::transport::auth::StoredCredentials;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A token is renewed this long before it expires, or halfway through a shorter life.
const RENEW_EARLY: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub(super) struct SavedLogin {
    #[serde(flatten)]
    pub(super) credentials: StoredCredentials,
    /// One that the server issued at registration. One from the servers file is not copied here.
    pub(super) client_secret: Option<String>,
}

#[derive(Deserialize)]
struct TokenResponse {
    access_token: String,
    expires_in: Option<u64>,
}

impl SavedLogin {
    fn response(&self) -> Option<TokenResponse> {
        serde_json::from_value(serde_json::to_value(&self.credentials.token_response).ok()?).ok()
    }

    pub(super) fn access_token(&self) -> Option<String> {
        Some(self.response()?.access_token)
    }

    pub(super) fn is_expiring(&self) -> bool {
        let life = self.response().and_then(|response| response.expires_in);
        let Some((life, received)) = life.zip(self.credentials.token_received_at) else {
            return false;
        };
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let (life, age) = (
            Duration::from_secs(life),
            now.saturating_sub(Duration::from_secs(received)),
        );
        life.saturating_sub(age) <= RENEW_EARLY.min(life / 2)
    }
}

/// Named for the server's URL, so that a token is never sent to another.
#[derive(Clone)]
pub(super) struct LoginFile {
    folder: PathBuf,
    pub(super) path: PathBuf,
}

impl LoginFile {
    /// `None` if the user has no home folder.
    pub(super) fn of(url: &Url) -> Option<Self> {
        let folder = dirs::data_local_dir()?.join("toolcell/mcp-logins");
        let name = hex::encode(&Sha256::digest(url.as_str())[..16]);
        let path = folder.join(name).with_extension("json");
        Some(Self { folder, path })
    }

    pub(super) fn read(&self) -> Result<Option<SavedLogin>, String> {
        let read = || {
            let file = File::open(&self.path)?;
            #[cfg(unix)]
            if std::os::unix::fs::MetadataExt::mode(&file.metadata()?) & 0o077 != 0 {
                return Err(io::Error::other(
                    "other users have access to it: run `chmod 600` on it",
                ));
            }
            // serde's message could quote a token.
            serde_json::from_str(&io::read_to_string(file)?)
                .map_err(|_| io::Error::other("it is damaged: log in again"))
        };
        match read() {
            // A service's user may have no folder of its own, and most servers need no login.
            Err(_) if !self.path.exists() => Ok(None),
            read => read.map(Some).map_err(|error| self.fault(error)),
        }
    }

    /// A reader sees the old file or the new one, and only its owner can read either.
    pub(super) fn write(&self, login: &SavedLogin) -> Result<(), String> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&serde_json::to_vec(login)?)?;
            file.as_file().sync_all()?;
            file.persist(&self.path)?;
            Ok(())
        };
        write().map_err(|error| self.fault(error))
    }

    /// Whether there was a login to remove.
    pub(super) fn remove(&self) -> Result<bool, String> {
        match std::fs::remove_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(|error| self.fault(error)),
        }
    }

    /// Held around every change. A refresh token may be good only once, so two processes must not
    /// both use it.
    pub(super) async fn lock(&self) -> Result<File, String> {
        let (folder, path) = (self.folder.clone(), self.path.with_extension("lock"));
        let locking = tokio::task::spawn_blocking(move || {
            let mut builder = DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.recursive(true).create(folder)?;
            let file = File::create(path)?;
            file.lock().map(|()| file)
        });
        let locked = locking.await.map_err(io::Error::other).flatten();
        locked.map_err(|error| self.fault(error))
    }

    fn fault(&self, error: io::Error) -> String {
        format!("cannot use its login in {}: {error}", self.path.display())
    }
}
