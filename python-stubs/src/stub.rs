//! One tool as a Python function. `render` writes it, and `bind` reads calls of it.

use std::{
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use serde_json::value::RawValue;
use toolcell_catalog::{InputError, Tool};

use crate::interface::Interface;

/// One tool as a Python function.
pub struct Stub {
    python_name: String,
    tool: Tool,
    interface: OnceLock<Box<Interface>>,
    /// The memory of all the stubs of its list, to which it adds what it builds.
    memory_bytes: Arc<AtomicUsize>,
    is_validator_counted: OnceLock<()>,
}

impl Stub {
    pub(crate) fn new(python_name: String, tool: Tool, memory_bytes: &Arc<AtomicUsize>) -> Stub {
        Stub {
            python_name,
            tool,
            interface: OnceLock::new(),
            memory_bytes: memory_bytes.clone(),
            is_validator_counted: OnceLock::new(),
        }
    }

    /// The name by which scripts call it.
    pub fn python_name(&self) -> &str {
        &self.python_name
    }

    /// The tool that it calls.
    pub fn tool(&self) -> &Tool {
        &self.tool
    }

    /// Each parameter's Python name and whether it is required, in positional order.
    pub fn parameters(&self) -> impl Iterator<Item = (&str, bool)> {
        self.interface()
            .parameters
            .iter()
            .map(|parameter| (&*parameter.python_name, parameter.field.required))
    }

    pub(crate) fn interface(&self) -> &Interface {
        self.interface.get_or_init(|| {
            let interface = Interface::of(&self.tool);
            self.memory_bytes
                .fetch_add(interface.memory_bytes(), Relaxed);
            Box::new(interface)
        })
    }

    pub(crate) fn validate(&self, input: &RawValue) -> Result<(), InputError> {
        let verdict = self.tool.validate(input);
        self.is_validator_counted.get_or_init(|| {
            self.memory_bytes
                .fetch_add(self.tool.validator_bytes(), Relaxed);
        });
        verdict
    }
}

impl fmt::Debug for Stub {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Stub")
            .field(&self.python_name)
            .finish()
    }
}
