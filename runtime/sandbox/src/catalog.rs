//! Tools, with what is derived from them once and shared by every session.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, LazyLock, Mutex, OnceLock},
};

use serde_json::{json, value::RawValue};
use toolcell_catalog::{SearchIndex, ToolList};
use toolcell_stubs::{Platform, PromptLimits, Stubs};

use crate::{CatalogError, Convention, Limits, Policy, Ranker, Tool, lock, shapes::Shapes};

/// The tools that scripts may call. Build it once: clones are cheap, and a script starts as fast
/// with thousands of tools as with three.
#[derive(Clone, Default)]
pub struct Catalog {
    shared: Arc<Shared>,
    convention: Convention,
    /// For the prompt. `None` is the default policy's.
    limits: Option<Arc<Limits>>,
    pub(crate) platform: Platform,
    pub(crate) ranker: Option<Arc<dyn Ranker>>,
    pub(crate) shapes: Shapes,
}

#[derive(Default)]
struct Shared {
    list: ToolList,
    stubs: OnceLock<Stubs>,
    index: OnceLock<SearchIndex>,
    names_digest: OnceLock<u32>,
    /// What the last policy left of the list; `None` when it left everything.
    permitted: Mutex<Option<(Policy, Option<Arc<Shared>>)>>,
}

impl Shared {
    fn of(list: ToolList) -> Arc<Self> {
        Arc::new(Self {
            list,
            ..Self::default()
        })
    }
}

impl Catalog {
    /// Where any tool names code execution as a caller, only those that do can be called from code.
    /// Otherwise all can, unless they are marked `direct` only.
    pub fn new(tools: impl IntoIterator<Item = Tool>) -> Result<Self, CatalogError> {
        ToolList::new(tools).map(Self::of)
    }

    /// Reads an array of tools or `{"tools": [...]}`, in Anthropic's, OpenAI's or MCP's format.
    pub fn from_json(text: &str) -> Result<Self, CatalogError> {
        ToolList::from_json(text).map(Self::of)
    }

    /// As [`Catalog::from_json`], but only tools that opt in through `allowed_callers` can be called from code.
    pub fn from_json_opt_in(text: &str) -> Result<Self, CatalogError> {
        ToolList::from_json_opt_in(text).map(Self::of)
    }

    /// The tools of all `parts`, under the first one's convention. Each tool keeps the callers that
    /// it has in its own part. Two tools of one name are an error.
    pub fn merge<'a>(parts: impl IntoIterator<Item = &'a Catalog>) -> Result<Self, CatalogError> {
        let mut parts = parts.into_iter().peekable();
        let convention = parts.peek().map(|part| part.convention).unwrap_or_default();
        let (merged, left_out) =
            Self::merge_keeping_first(parts.map(|part| part.tools().iter().cloned()));
        match left_out.first() {
            Some((_, tool)) => Err(CatalogError::DuplicateName(tool.name().to_owned())),
            None => Ok(Self {
                convention,
                ..merged
            }),
        }
    }

    /// As [`Catalog::merge`], but a tool whose name is taken is left out, and is returned with the
    /// position of its part.
    #[doc(hidden)]
    pub fn merge_keeping_first(
        parts: impl IntoIterator<Item = impl IntoIterator<Item = Tool>>,
    ) -> (Self, Vec<(usize, Tool)>) {
        let (list, left_out) = ToolList::merge(parts);
        (Self::of(list), left_out)
    }

    fn of(list: ToolList) -> Self {
        Self {
            shared: Shared::of(list),
            ..Self::default()
        }
    }

    /// In the order in which they were given.
    pub fn tools(&self) -> &[Tool] {
        self.list().tools()
    }

    /// The tool with this name on the wire.
    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.list().get(name)
    }

    /// Schemas that are enforced only in part, and why.
    pub fn warnings(&self) -> &[String] {
        self.list().warnings()
    }

    /// The tools that `keep` selects.
    pub fn filter(&self, keep: impl Fn(&Tool) -> bool) -> Self {
        Self {
            shared: Shared::of(self.list().filter(keep)),
            ..self.clone()
        }
    }

    /// Without the tools that the policy denies, and with its limits in the prompt.
    pub fn with_policy(&self, policy: &Policy) -> Self {
        let shared = policy
            .has_tool_rules()
            .then(|| self.permitted_by(policy))
            .flatten();
        let shared = shared.unwrap_or_else(|| self.shared.clone());
        Self {
            shared,
            limits: Some(Arc::new(policy.limits.clone())),
            ..self.clone()
        }
    }

    fn permitted_by(&self, policy: &Policy) -> Option<Arc<Shared>> {
        let mut cached = lock(&self.shared.permitted);
        cached.take_if(|(last, _)| last != policy);
        let (_, permitted) = cached.get_or_insert_with(|| {
            let list = self.list().filter(|tool| {
                policy
                    .access(tool.name(), tool.read_only(), tool.destructive())
                    .allowed
            });
            (
                policy.clone(),
                (list.tools().len() < self.tools().len()).then(|| Shared::of(list)),
            )
        });
        permitted.clone()
    }

    /// Sets how scripts call tools: in the prompt and stubs, and in sessions that start with this catalog.
    pub fn with_convention(&self, convention: Convention) -> Self {
        Self {
            convention,
            ..self.clone()
        }
    }

    /// How scripts call these tools.
    pub fn convention(&self) -> Convention {
        self.convention
    }

    /// What a model needs to write scripts: the convention, the limits and the tools that are not deferred.
    ///
    /// It describes the wasm engine with no packages, unless the catalog came from
    /// [`Runtime::catalog`](crate::Runtime::catalog) or a session.
    pub fn prompt(&self) -> String {
        static DEFAULT: LazyLock<Policy> = LazyLock::new(Policy::default);
        let &Limits {
            cpu_seconds,
            sleep_seconds,
            calls,
            memory_mib,
            output_kib,
            ..
        } = self.limits.as_deref().unwrap_or_else(|| &DEFAULT.limits);
        self.stubs().prompt_on(
            &self.platform,
            self.convention,
            &PromptLimits {
                cpu_seconds,
                sleep_seconds,
                calls,
                memory_mib,
                output_kib,
            },
        )
    }

    /// The tools as a `.pyi` file.
    pub fn pyi(&self) -> String {
        self.stubs().pyi(self.convention)
    }

    /// One tool as the prompt shows it, if it can be called from code.
    pub fn definition(&self, tool: &str) -> Option<String> {
        Some(self.stubs().for_tool(tool)?.definition(self.convention))
    }

    /// What scripts call a tool, if they can.
    pub fn python_name(&self, tool: &str) -> Option<&str> {
        Some(self.stubs().for_tool(tool)?.python_name())
    }

    /// The one tool to give a model: `run_python(code)`, described by [`Catalog::prompt`].
    pub fn code_tool(&self) -> Tool {
        let schema = json!({"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]});
        Tool::new("run_python", &self.prompt(), &schema).expect("the name and schema are valid")
    }

    /// By tool, a JSON Schema of what it has returned to this catalog's sessions, for the tools that
    /// have no output schema. It has keys and types, and no values.
    pub fn output_schemas(&self) -> BTreeMap<String, Box<RawValue>> {
        let unknown = (self.tools().iter()).filter(|tool| tool.output_schema().is_none());
        let schemas = unknown.filter_map(|tool| {
            let schema = self.shapes.get(tool.name())?.schema(self.convention);
            Some((tool.name().to_owned(), toolcell_json::to_raw(&schema)))
        });
        schemas.collect()
    }

    /// With the shapes that only this owner's sessions have seen.
    #[doc(hidden)]
    pub fn for_owner(&self, owner: &str) -> Self {
        let mut catalog = self.clone();
        catalog.shapes.owner = owner.into();
        catalog
    }

    /// With the memory of shapes that `other` has.
    #[doc(hidden)]
    pub fn with_shapes_of(&self, other: &Self) -> Self {
        Self {
            shapes: other.shapes.clone(),
            ..self.clone()
        }
    }

    /// With an empty memory of shapes. One that `is_brief` serves one session, and spares it work.
    #[doc(hidden)]
    pub fn with_new_shapes(&self, is_brief: bool) -> Self {
        let mut catalog = self.clone();
        catalog.shapes = Shapes::default();
        catalog.shapes.is_brief = is_brief;
        catalog
    }

    /// Roughly the memory of the tools, and of the stubs, validators, search index and shapes that
    /// there are so far. Reading it takes constant time.
    #[doc(hidden)]
    pub fn memory_bytes(&self) -> usize {
        let Shared {
            list, stubs, index, ..
        } = &*self.shared;
        list.memory_bytes()
            + self.shapes.bytes()
            + stubs.get().map_or(0, Stubs::memory_bytes)
            + index.get().map_or(0, SearchIndex::memory_bytes)
    }

    /// Equal for catalogs that share their memory, as long as one of them lives.
    #[doc(hidden)]
    pub fn memory_id(&self) -> usize {
        Arc::as_ptr(&self.shared).addr()
    }

    pub(crate) fn list(&self) -> &ToolList {
        &self.shared.list
    }

    pub(crate) fn stubs(&self) -> &Stubs {
        self.shared.stubs.get_or_init(|| Stubs::new(self.list()))
    }

    /// Whether the stubs are built, which takes a while for a large catalog.
    #[doc(hidden)]
    pub fn has_stubs(&self) -> bool {
        self.shared.stubs.get().is_some()
    }

    pub(crate) fn index(&self) -> &SearchIndex {
        self.shared
            .index
            .get_or_init(|| SearchIndex::new(self.list()))
    }

    /// Tells whether the globals that an earlier cell was given are still right.
    pub(crate) fn names_digest(&self) -> u32 {
        let digest = || {
            crc32fast::hash(
                self.stubs()
                    .names()
                    .collect::<Vec<_>>()
                    .join("\n")
                    .as_bytes(),
            )
        };
        *self.shared.names_digest.get_or_init(digest)
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_list()
            .entries(self.tools().iter().map(Tool::name))
            .finish()
    }
}
