//! `toolcell serve`: the Messages API gateway and the sessions API.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Context;
use toolcell_gateway::{Config, Server, UpstreamApi};
use toolcell_mcp::{McpConfig, McpServers};

use crate::{engine::EngineArgs, input, terminal};

/// A flag beats its environment variable, which beats the file.
#[derive(clap::Args)]
#[command(
    mut_arg("engine", |flag| flag.env("TOOLCELL_ENGINE")),
    mut_arg("python", |flag| flag.env("TOOLCELL_PYTHON")),
    mut_arg("preload", |flag| flag.env("TOOLCELL_PRELOAD").value_delimiter(',')),
    mut_arg("packages", |flag| flag.env("TOOLCELL_PACKAGES").value_delimiter(','))
)]
pub(crate) struct Args {
    /// A TOML file of these settings, named with underscores
    #[arg(long, env = "TOOLCELL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where to listen; any address but loopback needs API keys [default: 127.0.0.1:8787]
    #[arg(long, env = "TOOLCELL_LISTEN", value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// The model server's base URL; without it only the sessions API works
    #[arg(
        long,
        env = "TOOLCELL_UPSTREAM",
        value_name = "URL",
        hide_env_values = true
    )]
    upstream: Option<String>,
    /// The model server's protocol [default: anthropic]
    #[arg(
        long,
        env = "TOOLCELL_UPSTREAM_API",
        value_name = "anthropic|openai|responses"
    )]
    upstream_api: Option<UpstreamApi>,
    /// The model server's key; prefer the variable, as other users can see a flag
    #[arg(
        long,
        env = "TOOLCELL_UPSTREAM_KEY",
        value_name = "KEY",
        hide_env_values = true
    )]
    upstream_key: Option<String>,
    /// The model to ask for, whichever one a request names
    #[arg(long, env = "TOOLCELL_UPSTREAM_MODEL", value_name = "NAME")]
    upstream_model: Option<String>,
    /// A JSON object of defaults for the fields of each upstream request
    #[arg(
        long,
        env = "TOOLCELL_UPSTREAM_BODY",
        value_name = "JSON",
        hide_env_values = true
    )]
    upstream_body: Option<String>,
    /// The upstream understands defer_loading and tool_reference
    #[arg(long, env = "TOOLCELL_UPSTREAM_DEFERS_TOOLS", value_parser = clap::builder::BoolishValueParser::new())]
    upstream_defers_tools: bool,
    /// How long the upstream may stay silent [default: 600]
    #[arg(long, env = "TOOLCELL_UPSTREAM_TIMEOUT_SECONDS", value_name = "N")]
    upstream_timeout_seconds: Option<u32>,
    /// sqlite:PATH or postgres://... [default: a SQLite file in your data folder]
    #[arg(
        long,
        env = "TOOLCELL_STORE",
        value_name = "URL",
        hide_env_values = true
    )]
    store: Option<String>,
    /// A folder or s3://BUCKET/PREFIX for files and skills [default: a folder beside the SQLite file]
    #[arg(
        long,
        env = "TOOLCELL_FILE_STORE",
        value_name = "DIR|URL",
        hide_env_values = true
    )]
    file_store: Option<String>,
    /// How much the files and skills of one key may take [default: 10240]
    #[arg(long, env = "TOOLCELL_FILE_QUOTA_MIB", value_name = "N")]
    file_quota_mib: Option<u32>,
    /// How long a file is kept at most [default: until it is deleted]
    #[arg(long, env = "TOOLCELL_FILE_TTL_SECONDS", value_name = "N")]
    file_ttl_seconds: Option<u32>,
    /// A skill's folder, or a folder of them, which every key may use; repeat it for more
    #[arg(long, env = "TOOLCELL_SKILLS", value_name = "DIR")]
    skills: Vec<PathBuf>,
    /// A key that clients must present; repeat it, or separate keys by commas
    #[arg(
        long = "api-key",
        env = "TOOLCELL_API_KEYS",
        value_name = "KEY",
        value_delimiter = ',',
        hide_env_values = true
    )]
    api_keys: Vec<String>,
    /// A preset (default, strict, hosted) or a policy file
    #[arg(long, env = "TOOLCELL_POLICY", value_name = "NAME|FILE")]
    policy: Option<PathBuf>,
    /// Who decides on a call that the policy holds for approval [default: client]
    #[arg(
        long,
        env = "TOOLCELL_APPROVALS",
        value_name = "client|refuse|URL",
        hide_env_values = true
    )]
    approvals: Option<String>,
    /// How long the webhook may take before its answer is no [default: 30]
    #[arg(long, env = "TOOLCELL_APPROVAL_TIMEOUT_SECONDS", value_name = "N")]
    approval_timeout_seconds: Option<u32>,
    /// Let scripts call the matching tools that have no allowed_callers; repeat it for more
    #[arg(long, env = "TOOLCELL_CODE_TOOLS", value_name = "GLOB")]
    code_tools: Vec<String>,
    /// An mcpServers file, whose servers requests may name in an mcp_toolset
    #[arg(long, env = "TOOLCELL_MCP", value_name = "FILE")]
    mcp: Option<PathBuf>,
    /// Append a JSON line for each script, call, approval and outcome to this private file
    #[arg(long, env = "TOOLCELL_AUDIT", value_name = "FILE")]
    audit: Option<PathBuf>,
    /// How long an unused container is kept [default: 86400]
    #[arg(long, env = "TOOLCELL_CONTAINER_TTL_SECONDS", value_name = "N")]
    container_ttl_seconds: Option<u32>,
    /// How many idle containers stay in memory [default: 10000]
    #[arg(long, env = "TOOLCELL_CACHED_CONTAINERS", value_name = "N")]
    cached_containers: Option<u32>,
    /// Model turns in one request before pause_turn [default: 10, or 100 on native]
    #[arg(long, env = "TOOLCELL_MAX_MODEL_TURNS", value_name = "N")]
    max_model_turns: Option<u32>,
    /// The largest request body [default: 32]
    #[arg(long, env = "TOOLCELL_MAX_BODY_MIB", value_name = "N")]
    max_body_mib: Option<u32>,
    /// Requests in progress before new ones get 529 [default: 1024]
    #[arg(long, env = "TOOLCELL_MAX_CONCURRENT_REQUESTS", value_name = "N")]
    max_concurrent_requests: Option<u32>,
    /// How long a shutdown waits for requests in progress [default: 30]
    #[arg(long, env = "TOOLCELL_SHUTDOWN_SECONDS", value_name = "N")]
    shutdown_seconds: Option<u32>,
    #[command(flatten)]
    engine: EngineArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<u8> {
    let config = args.into_config()?;
    config.validate()?;
    let policy = input::policy(config.policy.as_deref())?;
    let mcp = config.mcp.as_deref().map(McpConfig::load).transpose()?;
    raise_descriptor_limit();
    let engine = EngineArgs {
        engine: Some(config.engine),
        python: config.python.clone(),
        preload: config.preload.clone(),
        packages: config.packages.clone(),
    };
    let runtime = engine.runtime(policy, config.audit.as_deref()).await?;
    let servers = match &mcp {
        Some(mcp) => Some(McpServers::connect(mcp).await),
        None => None,
    };
    for warning in servers.iter().flat_map(|servers| servers.warnings()) {
        terminal::say(format_args!("warning: {warning}"));
    }
    let stop = stop_signal()?;
    let server = Server::bind(config, runtime, servers.clone()).await?;
    if let Some(warning) = server.warning() {
        terminal::say(format_args!("warning: {warning}"));
    }
    terminal::say(format_args!("listening on http://{}", server.local_addr()));
    server.run(stop).await;
    if let Some(servers) = servers {
        servers.close().await;
    }
    Ok(0)
}

impl Args {
    fn into_config(self) -> anyhow::Result<Config> {
        let mut config = self
            .config
            .as_deref()
            .map_or_else(|| Ok(Config::default()), read_config)?;
        config.has_own_turn_limit |= self.max_model_turns.is_some();
        macro_rules! prefer_given {
            ($($setting:ident),*) => {$(
                if let Some(value) = self.$setting {
                    config.$setting = value.into();
                }
            )*};
        }
        prefer_given!(
            listen,
            upstream,
            upstream_api,
            upstream_key,
            upstream_model,
            upstream_body,
            upstream_timeout_seconds
        );
        prefer_given!(
            store,
            policy,
            mcp,
            audit,
            container_ttl_seconds,
            cached_containers
        );
        prefer_given!(
            max_model_turns,
            max_body_mib,
            max_concurrent_requests,
            shutdown_seconds
        );
        prefer_given!(file_store, file_quota_mib, file_ttl_seconds);
        if !self.skills.is_empty() {
            config.skills = self.skills;
        }
        config.engine = self.engine.engine.unwrap_or(config.engine);
        config.python = self.engine.python.or(config.python);
        if !self.engine.preload.is_empty() {
            config.preload = self.engine.preload;
        }
        if !self.engine.packages.is_empty() {
            config.packages = self.engine.packages;
        }
        prefer_given!(approvals, approval_timeout_seconds);
        if !self.code_tools.is_empty() {
            config.code_tools = self.code_tools;
        }
        config.upstream_defers_tools |= self.upstream_defers_tools;
        if !self.api_keys.is_empty() {
            config.api_keys = self
                .api_keys
                .iter()
                .map(|key| key.trim().to_owned())
                .collect();
        }
        Ok(config)
    }
}

fn read_config(path: &Path) -> anyhow::Result<Config> {
    Config::from_toml(&input::text(path)?).with_context(|| path.display().to_string())
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.replacen("localhost:", "127.0.0.1:", 1)
        .parse()
        .map_err(|_| "expected an address and a port, such as 127.0.0.1:8787")
}

/// Each conversation takes two sockets, and the usual soft limit is 1,024.
fn raise_descriptor_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: maximum.or(Some(10_240)),
                maximum,
            },
        );
    }
}

#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
