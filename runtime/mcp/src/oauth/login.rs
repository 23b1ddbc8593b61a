//! Logs in to a server. The command adds the browser, and the port to which that returns.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, CredentialStore, InMemoryCredentialStore, OAuthClientConfig,
};

use super::{
    discovery::{describe, discover},
    store::{LoginFile, SavedLogin},
};
use crate::{
    McpConfig,
    config::{
        ServerConfig,
        endpoint::{Endpoint, OAuthSettings},
    },
};

/// Why a login or logout failed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LoginError(String);

/// A server that one can log in to.
pub struct LoginTarget {
    config: Arc<ServerConfig>,
    url: Url,
    settings: OAuthSettings,
    file: LoginFile,
}

/// A login that waits for the user's consent.
pub struct Login<'a> {
    target: &'a LoginTarget,
    manager: AuthorizationManager,
    store: InMemoryCredentialStore,
    issued_secret: Option<String>,
    consent_page: Url,
}

impl LoginTarget {
    /// The server of this name, or else the only one with a URL.
    pub fn find(config: &McpConfig, name: Option<&str>) -> Result<Self, LoginError> {
        let is_meant = |server: &&Arc<ServerConfig>| match name {
            Some(name) => server.name == name,
            None => matches!(server.endpoint, Ok(Endpoint::Http(_))),
        };
        let [server] = Vec::from_iter(config.servers.iter().filter(is_meant))[..] else {
            return Err(LoginError(format!("name one of the servers {config:?}")));
        };
        let fault = |cause: &str| LoginError(server.message(cause));
        let remote = match server.endpoint.as_ref().map_err(|cause| fault(cause))? {
            Endpoint::Http(remote) => remote,
            Endpoint::Stdio(_) => return Err(fault(r#"it has no "url", and so no login"#)),
        };
        let settings = remote.oauth.clone().ok_or_else(|| {
            fault(r#"its entry has an "Authorization" header or turns "oauth" off"#)
        })?;
        if !is_private_channel(&remote.url) {
            return Err(fault(
                "its URL must be https, or its tokens could be read on the way",
            ));
        }
        Ok(Self {
            config: server.clone(),
            url: remote.url.clone(),
            settings,
            file: LoginFile::of(&remote.url)
                .ok_or_else(|| fault("there is no home folder to keep a login in"))?,
        })
    }

    /// The address that the entry gives for the browser to return to.
    pub fn redirect_uri(&self) -> Option<&str> {
        self.settings.redirect_uri.as_deref()
    }

    /// Finds the authorization server, and registers with it unless the entry names a client.
    pub async fn begin(&self, redirect_uri: &str) -> Result<Login<'_>, LoginError> {
        let (mut manager, store) = discover(&self.url)
            .await
            .map_err(|error| self.fault(describe(error)))?;
        let asked = Some(self.settings.scopes.clone()).filter(|scopes| !scopes.is_empty());
        let scopes = asked.unwrap_or_else(|| manager.select_scopes(None, &[]));
        let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
        let issued_secret = match &self.settings.client_id {
            Some(id) => {
                let mut client = OAuthClientConfig::new(id, redirect_uri);
                client.client_secret = self.settings.client_secret.clone();
                manager
                    .configure_client(client)
                    .map_err(|error| self.fault(describe(error)))?;
                None
            }
            None => {
                let client = manager
                    .register_client("toolcell", redirect_uri, &scopes)
                    .await;
                let advice =
                    r#"If it takes only known clients, give its entry "oauth": {"clientId": ...}"#;
                client
                    .map_err(|error| self.fault(format!("{}. {advice}", describe(error))))?
                    .client_secret
            }
        };
        let page = manager.get_authorization_url(&scopes).await;
        let page = page.map_err(|error| self.fault(describe(error)))?;
        // The system would open any other kind of URL with some other program.
        let consent_page = Url::parse(&page).ok().filter(is_private_channel);
        Ok(Login {
            consent_page: consent_page
                .ok_or_else(|| self.fault("its login page is not an https URL".into()))?,
            target: self,
            manager,
            store,
            issued_secret,
        })
    }

    /// Removes the saved login, and says whether there was one.
    pub async fn log_out(&self) -> Result<bool, LoginError> {
        let _lock = self.file.lock().await.map_err(|cause| self.fault(cause))?;
        self.file.remove().map_err(|cause| self.fault(cause))
    }

    fn fault(&self, cause: String) -> LoginError {
        LoginError(self.config.message(&cause))
    }
}

impl Login<'_> {
    /// The page for the user to open.
    pub fn consent_page(&self) -> &str {
        self.consent_page.as_str()
    }

    /// Whether the browser's return with this query belongs to this login.
    pub fn is_answered_by(&self, query: &HashMap<String, String>) -> bool {
        let mut sent = self.consent_page.query_pairs();
        sent.any(|(key, state)| {
            key == "state" && query.get("state").is_some_and(|given| *given == state)
        })
    }

    /// Trades the code in `query` for tokens, and gives the file that they are saved in.
    pub async fn finish(self, query: &HashMap<String, String>) -> Result<PathBuf, LoginError> {
        let target = self.target;
        let given = |key| query.get(key).map(String::as_str);
        let Some((code, state)) = given("code").zip(given("state")) else {
            let reason = given("error_description")
                .or(given("error"))
                .unwrap_or("no reason given");
            return Err(target.fault(format!("the login was refused: {reason}")));
        };
        let exchange = async {
            self.manager
                .exchange_code_for_token_with_issuer(code, state, given("iss"))
                .await?;
            self.store
                .load()
                .await?
                .ok_or(AuthError::AuthorizationRequired)
        };
        let login = SavedLogin {
            credentials: exchange
                .await
                .map_err(|error| target.fault(describe(error)))?,
            client_secret: self.issued_secret,
        };
        let _lock = target
            .file
            .lock()
            .await
            .map_err(|cause| target.fault(cause))?;
        target
            .file
            .write(&login)
            .map_err(|cause| target.fault(cause))?;
        Ok(target.file.path.clone())
    }
}

fn is_private_channel(url: &Url) -> bool {
    let is_loopback = url.host_str().is_some_and(toolcell_http::is_loopback);
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback)
}
