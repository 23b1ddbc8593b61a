//! Skills and their versions.

use axum::body::Bytes;

use super::bundle::Bundle;
use crate::ids;

/// The ids of the skills that the hosted service has built in.
pub(super) const ANTHROPIC_SKILLS: [&str; 4] = ["pptx", "xlsx", "docx", "pdf"];

#[derive(Clone)]
pub(crate) struct Skill {
    pub(crate) id: String,
    pub(crate) display_name: String,
    pub(crate) created_at: i64,
    /// `custom` or `anthropic`.
    pub(crate) source: &'static str,
    /// Only the old beta can delete a skill's last version.
    pub(crate) latest: Option<SkillVersion>,
    pub(super) name: String,
}

#[derive(Clone)]
pub(crate) struct SkillVersion {
    /// It always stands for the same files.
    pub(crate) id: String,
    pub(crate) skill_id: String,
    /// Safe as the name of a folder.
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) created_at: i64,
    pub(super) zip: Zip,
}

#[derive(Clone)]
pub(super) enum Zip {
    Blob(String),
    InMemory(Bytes),
}

impl Skill {
    /// One of the operator's. Its id is its name, and all else follows from its files and its
    /// place in the list, so that replicas agree.
    pub(super) fn offered(bundle: Bundle, created_at: i64) -> Self {
        let name = bundle.about.name;
        let is_anthropics = ANTHROPIC_SKILLS.contains(&name.as_str());
        Self {
            id: name.clone(),
            display_name: name.clone(),
            created_at,
            source: if is_anthropics { "anthropic" } else { "custom" },
            latest: Some(SkillVersion {
                id: format!("skver_{}", ids::digest_of_bytes(&bundle.zip)),
                skill_id: name.clone(),
                name: name.clone(),
                description: bundle.about.description,
                created_at,
                zip: Zip::InMemory(bundle.zip),
            }),
            name,
        }
    }
}

impl SkillVersion {
    /// What the old beta calls it.
    pub(crate) fn timestamp(&self) -> String {
        format!("{:016}", self.created_at)
    }
}
