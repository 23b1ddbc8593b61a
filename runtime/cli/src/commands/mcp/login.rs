//! `toolcell mcp login` and `logout`: the browser's part in OAuth.

use std::{
    collections::HashMap,
    net::{Ipv4Addr, Ipv6Addr},
    path::PathBuf,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use axum::{Router, extract::Query, http::Uri, routing::get};
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
    time::timeout,
};
use toolcell_mcp::{LoginTarget, McpConfig};

use crate::terminal;

const CONSENT_TIMEOUT: Duration = Duration::from_secs(600);

/// The query with which the browser came back, and where to send the text for it to show.
type Return = (HashMap<String, String>, oneshot::Sender<&'static str>);

#[derive(clap::Args)]
pub(super) struct Server {
    /// The server's name in the servers file, or its URL [default: the file's only hosted server]
    server: Option<String>,
    /// The servers file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Server {
    /// `outer_config` is a `--config` that came before the subcommand.
    pub(super) fn find(self, outer_config: Option<PathBuf>) -> Result<LoginTarget> {
        if let Some(url) = self.server.as_ref().filter(|server| server.contains("://")) {
            let host = url
                .parse::<Uri>()
                .ok()
                .and_then(|url| url.host().map(str::to_owned));
            let file = serde_json::json!({"mcpServers": {host.unwrap_or_default(): {"url": url}}});
            let config = McpConfig::from_json(&file.to_string())?;
            return Ok(LoginTarget::find(&config, None)?);
        }
        let path = self.config.or(outer_config);
        let config = McpConfig::load(path.context("give --config FILE, or the server's URL")?)?;
        Ok(LoginTarget::find(&config, self.server.as_deref())?)
    }
}

pub(super) async fn log_in(target: LoginTarget, open_browser: bool) -> Result<()> {
    let (listener, redirect_uri) = listen(target.redirect_uri()).await?;
    let login = target.begin(&redirect_uri).await?;
    terminal::say(format_args!("to log in, open {}", login.consent_page()));
    terminal::say("if the browser is on another machine, paste here the address at which it ends");
    if open_browser {
        open(login.consent_page());
    }

    let (sender, mut returns) = mpsc::channel::<Return>(1);
    read_pasted_addresses(sender.clone());
    let on_return = async move |Query(query)| {
        let (page, text) = oneshot::channel();
        let _ = sender.send((query, page)).await;
        text.await
            .unwrap_or("This is not the login that toolcell is waiting for.")
    };
    let (stop, stopped) = oneshot::channel::<()>();
    let serving = axum::serve(listener, Router::new().fallback(get(on_return)));
    let serving = tokio::spawn(
        serving
            .with_graceful_shutdown(async { drop(stopped.await) })
            .into_future(),
    );

    // Any page or program can call the port, so a return with another state is no answer.
    let (query, page) = loop {
        let next = timeout(CONSENT_TIMEOUT, returns.recv()).await;
        let (query, page) = next
            .ok()
            .flatten()
            .context("nobody logged in within 10 minutes")?;
        if login.is_answered_by(&query) {
            break (query, page);
        }
    };
    let outcome = login.finish(&query).await;
    let _ = page.send(match outcome {
        Ok(_) => "toolcell is logged in. You can close this page.",
        Err(_) => "The login failed. The terminal says why.",
    });
    drop((stop, returns));
    // Time for the page to reach the browser, which may hold other connections open.
    let _ = timeout(Duration::from_secs(1), serving).await;
    terminal::say(format_args!(
        "logged in; the tokens are in {}",
        outcome?.display()
    ));
    Ok(())
}

pub(super) async fn log_out(target: LoginTarget) -> Result<()> {
    terminal::say(match target.log_out().await? {
        true => "logged out",
        false => "there was no saved login",
    });
    Ok(())
}

/// Listens on loopback, at the address that the entry names or else on a free port.
async fn listen(configured: Option<&str>) -> Result<(TcpListener, String)> {
    let Some(configured) = configured else {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let redirect_uri = format!("http://{}/callback", listener.local_addr()?);
        return Ok((listener, redirect_uri));
    };
    let uri: Uri = configured.parse().unwrap_or_default();
    ensure!(
        uri.scheme_str() == Some("http")
            && matches!(uri.host(), Some("localhost" | "127.0.0.1" | "[::1]")),
        "the \"redirectUri\" {configured:?} must be an http:// address on this machine"
    );
    let port = uri.port_u16().unwrap_or(80);
    let listener = match uri.host() {
        Some("[::1]") => TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await,
        _ => TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await,
    };
    let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
    Ok((listener, configured.to_owned()))
}

fn read_pasted_addresses(returns: mpsc::Sender<Return>) {
    std::thread::spawn(move || {
        for line in std::io::stdin().lines().map_while(Result::ok) {
            let address = line.trim().parse().unwrap_or_default();
            if let Ok(Query(query)) = Query::try_from_uri(&address) {
                let _ = returns.blocking_send((query, oneshot::channel().0));
            }
        }
    });
}

/// The address has been printed, so it does no harm if there is no browser.
fn open(page: &str) {
    let system = if cfg!(target_os = "macos") {
        "open"
    } else {
        "xdg-open"
    };
    let program = std::env::var_os("BROWSER").unwrap_or(system.into());
    let mut command = Command::new(program);
    command
        .arg(page)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    std::thread::spawn(move || command.status());
}
