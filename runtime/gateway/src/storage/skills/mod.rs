//! Skills: each owner's uploads, and the operator's folders, which every owner sees.

mod archive;
mod bundle;
mod folders;
mod front_matter;
mod skill;
mod stored;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use axum::body::Bytes;

pub(crate) use archive::{MAX_SKILL_BYTES, SkillFile};
pub(crate) use bundle::Bundle;
use skill::{ANTHROPIC_SKILLS, Zip};
pub(crate) use skill::{Skill, SkillVersion};
use stored::Stored;

use super::blobs::Blobs;
use super::page::{Page, Paging};
use crate::{ApiError, Error, blocking, ids};

#[derive(Clone)]
pub(crate) struct Skills {
    stored: Stored,
    /// The operator's. Their times count down to 1970, so they are listed after all uploads.
    offered: Arc<[Skill]>,
}

impl Skills {
    /// Under this `anthropic-beta`, skills have other fields and a version goes by its timestamp.
    pub(crate) const OLD_BETA: &str = "skills-2025-10-02";

    pub(crate) async fn new(blobs: Blobs, folders: &[PathBuf]) -> Result<Self, Error> {
        let folders = folders.to_vec();
        let loaded = blocking::run(move || folders::load(&folders)).await;
        let bundles = loaded
            .unwrap_or_else(|error| Err(error.message))
            .map_err(|reason| Error::Config(format!("cannot offer the skills in {reason}")))?;
        let times = (1..=bundles.len() as i64).rev();
        let offered = bundles.into_iter().zip(times);
        Ok(Self {
            stored: Stored(blobs),
            offered: offered
                .map(|(bundle, time)| Skill::offered(bundle, time))
                .collect(),
        })
    }

    /// The version that an item of a request's `container.skills` stands for.
    pub(crate) async fn resolve(
        &self,
        owner: &str,
        kind: &str,
        id: &str,
        version: Option<&str>,
    ) -> Result<SkillVersion, ApiError> {
        let refuse = |reason: String| ApiError::invalid(format!("container.skills: {reason}"));
        let mut version = version.unwrap_or("latest");
        let skill = match (kind, self.find_offered(id)) {
            ("anthropic", Some(skill)) => {
                // Programs pin the dates of the service's versions, and the operator has one copy.
                if version.bytes().all(|byte| byte.is_ascii_digit()) {
                    version = "latest";
                }
                Some(skill.clone())
            }
            ("anthropic", None) if ANTHROPIC_SKILLS.contains(&id) => {
                return Err(refuse(format!(
                    "Anthropic's skill `{id}` does not come with this gateway, as its licence does not allow that. Start the gateway with --skills DIR, where DIR holds a skill named `{id}`, or upload one to /v1/skills and ask for it with the type `custom`."
                )));
            }
            ("anthropic", None) => None,
            ("custom", _) => self.find(owner, id).await?,
            _ => return Err(refuse("a skill's type is `custom` or `anthropic`".into())),
        };
        let skill = skill.ok_or_else(|| refuse(format!("there is no {kind} skill `{id}`")))?;
        let found = self.find_version(&skill, version).await?;
        found.ok_or_else(|| refuse(format!("the skill `{id}` has no version `{version}`")))
    }

    /// The files of a version, by their paths within the skill's folder.
    async fn read(&self, version: &SkillVersion) -> Result<Vec<SkillFile>, ApiError> {
        let zip = self.zip(version).await?;
        let files = blocking::run(move || bundle::files_of(&zip)).await?;
        files.map_err(|reason| ApiError::new(500, format!("A stored skill is damaged: {reason}")))
    }

    /// Writes the files of a version into `folder`, which nothing else may have written to.
    pub(crate) async fn unpack(
        &self,
        version: &SkillVersion,
        folder: &Path,
    ) -> Result<(), ApiError> {
        let (files, folder) = (self.read(version).await?, folder.to_owned());
        let written = blocking::run(move || write_files(&folder, &files)).await?;
        written.map_err(|error| {
            tracing::error!(%error, "cannot unpack a skill");
            ApiError::new(500, "A skill could not be unpacked.")
        })
    }

    pub(crate) async fn zip(&self, version: &SkillVersion) -> Result<Bytes, ApiError> {
        Ok(match &version.zip {
            Zip::Blob(id) => self.stored.0.read_whole(id).await?.into(),
            Zip::InMemory(zip) => zip.clone(),
        })
    }

    /// A 404 if the skill is unknown or another owner's.
    pub(crate) async fn get(&self, owner: &str, id: &str) -> Result<Skill, ApiError> {
        self.find(owner, id).await?.ok_or_else(Self::not_found)
    }

    /// `name` is an id, a timestamp or `latest`.
    pub(crate) async fn version(
        &self,
        skill: &Skill,
        name: &str,
    ) -> Result<SkillVersion, ApiError> {
        let found = self.find_version(skill, name).await?;
        found.ok_or_else(|| ApiError::new(404, "The skill has no such version."))
    }

    /// `with_empty` includes the skills that have no version.
    pub(crate) async fn list(
        &self,
        owner: &str,
        source: Option<&str>,
        paging: Paging,
        with_empty: bool,
    ) -> Result<Page<Skill>, ApiError> {
        let mut skills = self.stored.list(owner, paging, with_empty).await?;
        skills.extend(self.offered.iter().cloned());
        skills.retain(|skill| {
            skill.created_at < paging.before && source.is_none_or(|source| source == skill.source)
        });
        Ok(Page::of(skills, paging.limit))
    }

    pub(crate) async fn versions(
        &self,
        skill: &Skill,
        paging: Paging,
    ) -> Result<Page<SkillVersion>, ApiError> {
        let versions = match self.find_offered(&skill.id) {
            Some(_) => Vec::from_iter(skill.latest.clone()),
            None => self.stored.versions(skill, paging).await?,
        };
        Ok(Page::of(versions, paging.limit))
    }

    pub(crate) async fn create(
        &self,
        owner: &str,
        display_name: Option<String>,
        bundle: Bundle,
    ) -> Result<Skill, ApiError> {
        let name = bundle.about.name.clone();
        let mut skill = Skill {
            id: ids::random("skill_"),
            display_name: display_name.unwrap_or_else(|| name.clone()),
            created_at: 0,
            source: "custom",
            latest: None,
            name,
        };
        let version = self.stored.add(owner, &skill, true, bundle).await?;
        let version = version.ok_or_else(Self::not_found)?;
        (skill.created_at, skill.latest) = (version.created_at, Some(version));
        Ok(skill)
    }

    pub(crate) async fn add_version(
        &self,
        owner: &str,
        skill: &Skill,
        bundle: Bundle,
    ) -> Result<SkillVersion, ApiError> {
        self.check_changeable(&skill.id)?;
        if bundle.about.name != skill.name {
            return Err(ApiError::invalid(format!(
                "files: SKILL.md: `name` must stay `{}` in every version of this skill",
                skill.name
            )));
        }
        let version = self.stored.add(owner, skill, false, bundle).await?;
        version.ok_or_else(Self::not_found)
    }

    pub(crate) async fn delete(&self, owner: &str, skill: &Skill) -> Result<(), ApiError> {
        self.check_changeable(&skill.id)?;
        self.stored.delete(owner, skill).await
    }

    pub(crate) async fn delete_version(
        &self,
        owner: &str,
        version: &SkillVersion,
        may_be_last: bool,
    ) -> Result<(), ApiError> {
        self.check_changeable(&version.skill_id)?;
        self.stored
            .delete_version(owner, version, may_be_last)
            .await
    }

    pub(crate) fn not_found() -> ApiError {
        ApiError::new(
            404,
            "The skill was not found: it was deleted, or belongs to another API key.",
        )
    }

    async fn find(&self, owner: &str, id: &str) -> sqlx::Result<Option<Skill>> {
        match self.find_offered(id) {
            Some(skill) => Ok(Some(skill.clone())),
            None => self.stored.find(owner, id).await,
        }
    }

    async fn find_version(&self, skill: &Skill, name: &str) -> sqlx::Result<Option<SkillVersion>> {
        match &skill.latest {
            Some(latest) if name == "latest" || name == latest.id || name == latest.timestamp() => {
                Ok(Some(latest.clone()))
            }
            _ => self.stored.version(skill, name).await,
        }
    }

    fn find_offered(&self, id: &str) -> Option<&Skill> {
        self.offered.iter().find(|skill| skill.id == id)
    }

    fn check_changeable(&self, id: &str) -> Result<(), ApiError> {
        match self.find_offered(id) {
            Some(_) => Err(ApiError::new(
                403,
                "This skill is the operator's, and cannot be changed.",
            )),
            None => Ok(()),
        }
    }
}

fn write_files(folder: &Path, files: &[SkillFile]) -> io::Result<()> {
    for file in files {
        let path = folder.join(&file.path);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(&path, &file.contents)?;
        // An upload cannot say which of its files are programs.
        #[cfg(unix)]
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    }
    Ok(())
}
