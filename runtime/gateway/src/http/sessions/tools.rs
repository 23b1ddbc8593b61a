//! A session's tools: read when it is created, and again from the store when it is restored.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toolcell::{Catalog, Convention, Runtime};
use toolcell_json::compact;

use crate::catalogs::Cached;
use crate::error::parse;
use crate::gateway::Gateway;
use crate::{ApiError, blocking, ids};

/// The body of the request that creates a session.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Setup {
    tools: Option<Box<RawValue>>,
    convention: Option<String>,
}

pub(super) struct Tools {
    pub(super) digest: String,
    /// Those that the policy allows.
    pub(super) catalog: Catalog,
    pub(super) prompt: String,
    pub(super) warnings: Vec<String>,
}

impl AsRef<Catalog> for Tools {
    fn as_ref(&self) -> &Catalog {
        &self.catalog
    }
}

/// Reads the JSON of a [`Setup`]. Sessions with equal ones get the same [`Tools`].
pub(super) async fn read(
    gateway: &Gateway,
    json: String,
    most_tools: u64,
) -> Result<(Arc<Setup>, Arc<Cached<Tools>>), ApiError> {
    let bytes = json.len();
    let parsing = blocking::run_if_large(bytes, move || {
        let setup: Setup = parse(&json, "")?;
        let convention = setup.convention()?.to_string();
        let digest = ids::digest(["session", &convention, &compact(setup.tools())]);
        Ok::<_, ApiError>((Arc::new(setup), digest))
    });
    let (setup, digest) = parsing.await??;
    let build = {
        let (setup, digest, runtime) = (setup.clone(), digest.clone(), gateway.runtime.clone());
        move || setup.build(digest, &runtime, most_tools)
    };
    let tools = gateway.containers.catalogs().get(&digest, bytes, build);
    Ok((setup, tools.await?))
}

impl Setup {
    fn tools(&self) -> &str {
        self.tools.as_deref().map_or("[]", RawValue::get)
    }

    fn convention(&self) -> Result<Convention, ApiError> {
        let convention = self.convention.as_deref().map(str::parse::<Convention>);
        let refuse = |error| ApiError::invalid(format!("convention: {error}"));
        Ok(convention.transpose().map_err(refuse)?.unwrap_or_default())
    }

    fn build(&self, digest: String, runtime: &Runtime, most_tools: u64) -> Result<Tools, ApiError> {
        let given = Catalog::from_json(self.tools())
            .map_err(|error| ApiError::invalid(format!("tools: {error}")))?;
        if given.tools().len() as u64 > most_tools {
            return Err(ApiError::invalid(format!(
                "tools: at most {most_tools} tools are allowed"
            )));
        }
        let catalog = runtime.catalog(&given).with_convention(self.convention()?);
        Ok(Tools {
            digest,
            // Applying the policy again fills the catalog's own cache, which each session asks.
            prompt: runtime.catalog(&catalog).prompt(),
            warnings: given.warnings().to_vec(),
            catalog,
        })
    }
}
