//! What a runtime shares with its sessions.

use std::sync::{Arc, Mutex};

use toolcell_stubs::Platform;

use crate::{
    Audit, Catalog, Policy,
    budget::{Budget, SharedCharge},
    engine::Engine,
};

pub(crate) struct Resources {
    pub policy: Policy,
    pub budget: Arc<Budget>,
    pub engine: Box<dyn Engine>,
    /// For new sessions.
    pub audit: Mutex<Audit>,
    pub platform: Platform,
}

impl Resources {
    pub(crate) fn catalog(&self, tools: &Catalog) -> Catalog {
        let mut tools = tools.with_policy(&self.policy);
        tools.platform = self.platform.clone();
        tools
    }
}

/// Counts a catalog against the budget, once for all who use it or a clone of it.
pub(crate) struct CatalogCharge {
    charge: Arc<SharedCharge>,
    /// Dropped after the charge, whose id another catalog could otherwise get.
    catalog: Catalog,
}

impl CatalogCharge {
    pub(crate) fn new(budget: &Arc<Budget>, catalog: Catalog) -> Self {
        let charge = budget.shared_charge(catalog.memory_id());
        let new = Self { charge, catalog };
        new.update();
        new
    }

    /// A catalog grows as its stubs, validators and index are built.
    pub(crate) fn update(&self) {
        self.charge.record(self.catalog.memory_bytes());
    }
}
