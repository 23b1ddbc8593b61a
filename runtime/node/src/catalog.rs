//! Tool definitions. `lib/toolbox.js` pairs them with their implementations.

use napi::Result;
use napi_derive::napi;
use serde::Serialize;
use toolcell::{Convention, Fused, Query, RankerError, Tool};

use crate::{errors, event_loop::EventLoop, operation::Operation, policy::Policy};

/// Merging a tool costs about as much as reading this many bytes.
const BYTES_PER_TOOL: usize = 128;

#[napi]
pub struct Catalog {
    pub(crate) inner: toolcell::Catalog,
}

#[napi]
pub fn parse_catalog(json: String) -> Operation {
    Operation::sized(json.len(), async move {
        let inner = toolcell::Catalog::from_json(&json).map_err(errors::catalog)?;
        Ok(Catalog { inner })
    })
}

/// Each tool keeps the callers that it has in its own part.
#[napi]
pub fn merge_catalogs(parts: Vec<&Catalog>) -> Operation {
    let parts = Vec::from_iter(parts.iter().map(|part| part.inner.clone()));
    let tools: usize = parts.iter().map(|part| part.tools().len()).sum();
    Operation::sized(tools * BYTES_PER_TOOL, async move {
        let merged = toolcell::Catalog::merge(&parts).map_err(errors::catalog)?;
        let inner = merged.with_convention(Convention::default());
        Ok(Catalog { inner })
    })
}

#[napi]
impl Catalog {
    #[napi]
    pub fn with_convention(&self, convention: String) -> Result<Catalog> {
        let convention = convention.parse::<Convention>();
        let convention = convention.map_err(|error| errors::of_class("TypeError", error))?;
        let inner = self.inner.with_convention(convention);
        Ok(Catalog { inner })
    }

    #[napi]
    pub fn with_policy(&self, policy: &Policy) -> Catalog {
        let inner = self.inner.with_policy(&policy.inner);
        Catalog { inner }
    }

    #[napi]
    pub fn with_new_shapes(&self, is_brief: bool) -> Catalog {
        let inner = self.inner.with_new_shapes(is_brief);
        Catalog { inner }
    }

    /// The callback takes a query, and gives a JSON array of names.
    #[napi]
    pub fn with_ranker(&self, event_loop: &EventLoop, callback: u32, fuse: bool) -> Catalog {
        let rank = event_loop.callback(callback);
        let ranker =
            move |query: &str, _: &[Tool]| -> std::result::Result<Vec<String>, RankerError> {
                Ok(serde_json::from_str(&rank(query)?)?)
            };
        let inner = match fuse {
            true => self.inner.with_ranker(Fused::new(ranker)),
            false => self.inner.with_ranker(ranker),
        };
        Catalog { inner }
    }

    #[napi]
    pub fn has(&self, name: String) -> bool {
        self.inner.get(&name).is_some()
    }

    #[napi]
    pub fn definition(&self, name: String) -> Result<String> {
        errors::to_json(&self.inner.get(&name))
    }

    /// The name, Python name and definition of each hit.
    #[napi]
    pub fn search(&self, query: String, limit: u32, regex: bool) -> Operation {
        let catalog = self.inner.clone();
        Operation::on_thread(async move {
            let hits = catalog.find(Query::new(query, limit as usize).regex(regex));
            let hits = hits.map_err(|error| errors::of_class("SearchError", error))?;
            let rows =
                (hits.iter()).map(|hit| (hit.tool.name(), &hit.python_name, &hit.definition));
            errors::to_json(&Vec::from_iter(rows))
        })
    }

    #[napi]
    pub fn tools(&self) -> Operation {
        self.describe(|catalog| catalog.tools().to_vec())
    }

    #[napi]
    pub fn code_tool(&self) -> Operation {
        self.describe(toolcell::Catalog::code_tool)
    }

    #[napi]
    pub fn prompt(&self) -> Operation {
        self.describe(toolcell::Catalog::prompt)
    }

    #[napi]
    pub fn pyi(&self) -> Operation {
        self.describe(toolcell::Catalog::pyi)
    }

    #[napi]
    pub fn warnings(&self) -> Operation {
        self.describe(|catalog| catalog.warnings().to_vec())
    }

    #[napi]
    pub fn output_schemas(&self) -> Operation {
        self.describe(toolcell::Catalog::output_schemas)
    }
}

impl Catalog {
    /// Gives JSON. The first use of a catalog may have to build its stubs or validators.
    fn describe<T: Serialize + 'static>(&self, read: fn(&toolcell::Catalog) -> T) -> Operation {
        let catalog = self.inner.clone();
        Operation::on_thread(async move { errors::to_json(&read(&catalog)) })
    }
}
