//! A request's `container_upload` blocks and `container.skills`, and what the model is told of them.

use std::collections::HashSet;

use super::request::Request;
use super::server_tools::code;
use super::toolset::Toolset;
use crate::ApiError;
use crate::client::Client;
use crate::containers::{ChosenSkill, Container, Upload};
use crate::gateway::Gateway;
use crate::storage::{SkillVersion, Skills};
use crate::wire::{Block, Prompt};

/// The service's figure for a container's disk.
const MOST_NATIVE_BYTES: u64 = 5 << 30;
/// A file system takes 255, and a number may be added.
const LONGEST_NAME_BYTES: usize = 248;

#[derive(Default)]
pub(super) struct Supplies {
    /// Those of the history that are in the container or can be put there.
    uploads: Vec<Upload>,
    skills: Vec<(ChosenSkill, SkillVersion)>,
    has_uploads_in_history: bool,
    /// Whether the tools leave it to an upload to explain the folders.
    explains_folders: bool,
    has_root_folders: bool,
}

impl Supplies {
    /// `container` is the one that the request goes on in, if it has one yet.
    pub(super) async fn resolve(
        gateway: &Gateway,
        client: &Client,
        request: &Request,
        tools: &Toolset,
        container: Option<&Container<'_>>,
    ) -> Result<Self, ApiError> {
        let history = &request.history;
        if !tools.runs_code() {
            let reason = "needs the code execution tool in `tools`";
            if history.uploads.len() > history.earlier_uploads {
                let message = format!("messages: `container_upload` {reason}");
                return Err(ApiError::invalid(message));
            } else if (request.container.skills.as_ref()).is_some_and(|it| !it.is_empty()) {
                let message = format!("container.skills: a skill {reason}");
                return Err(ApiError::invalid(message));
            }
        }
        let (placed, kept) = container.map(|it| (it.uploads(), it.skills())).unzip();
        let jail = gateway.runtime.jail();
        Ok(Self {
            uploads: uploads(gateway, client, request, placed.unwrap_or_default()).await?,
            skills: skills(gateway, client, request, kept.unwrap_or_default()).await?,
            has_uploads_in_history: !history.uploads.is_empty(),
            explains_folders: tools.runs_code() && !tools.explains_folders,
            has_root_folders: jail.is_some_and(|jail| jail.namespaces.is_ok()),
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.uploads.is_empty() && self.skills.is_empty()
    }

    pub(super) fn give_to(&self, container: &mut Container<'_>) {
        container.supply(&self.uploads, &self.skills);
    }

    /// Puts each upload's name in place of its block, and lists the skills after the system prompt.
    pub(super) fn describe(&self, mut prompt: Prompt, tools: &Toolset) -> Prompt {
        let messages = prompt.messages.iter_mut();
        for message in messages.filter(|_| self.has_uploads_in_history) {
            if message.content.iter().any(is_upload) {
                let content = message.content.iter().map(|block| self.for_model(block));
                *message = message.with_content(content.collect());
            }
        }
        if !self.skills.is_empty() && tools.runs_code() {
            let mut system = prompt.parameters.system.clone().unwrap_or_default();
            system.retain(|block| block.as_text() != Some(""));
            system.push(Block::text(&self.list_skills()));
            prompt.parameters = (prompt.parameters).edit(|fields| fields.with("system", &system));
        }
        prompt
    }

    fn for_model(&self, block: &Block) -> Block {
        if !is_upload(block) {
            return block.clone();
        }
        let id = block.fields().text("file_id");
        let text = match self.uploads.iter().position(|it| it.file_id == id) {
            Some(index) => {
                let Upload { name, size, .. } = &self.uploads[index];
                let explains = index == 0 && self.explains_folders;
                let folders = if explains { code::FOLDERS } else { "" };
                let note = format!("[Uploaded: $INPUT_DIR/{name} ({size} bytes)]\n{folders}");
                note.trim_end().to_owned()
            }
            None => "[A file was uploaded here, which is no longer available.]".into(),
        };
        Block::text(&text).edit(|mut fields| {
            fields.set_some("cache_control", block.fields().raw("cache_control"));
            fields
        })
    }

    /// By name, so that the order of a request's list does not cost the prompt cache.
    fn list_skills(&self) -> String {
        let folder = match self.has_root_folders {
            true => "/skills",
            false => "$SKILLS_DIR",
        };
        let line = |(_, skill): &(ChosenSkill, SkillVersion)| {
            let (name, words) = (&skill.name, skill.description.split_whitespace());
            let description = Vec::from_iter(words).join(" ");
            format!("- {name} ({folder}/{name}/SKILL.md): {description}")
        };
        let mut lines = Vec::from_iter(self.skills.iter().map(line));
        lines.sort();
        format!(
            "The sandbox has these skills, each a read-only folder of instructions and scripts. \
             When one fits the task, read its SKILL.md first, and follow it.\n{}",
            lines.join("\n")
        )
    }
}

fn is_upload(block: &Block) -> bool {
    block.name() == "container_upload"
}

/// A file of an earlier turn may be gone, or be the service's. That must not end the conversation.
async fn uploads(
    gateway: &Gateway,
    client: &Client,
    request: &Request,
    placed: &[Upload],
) -> Result<Vec<Upload>, ApiError> {
    let history = &request.history;
    let mut names: HashSet<String> = placed.iter().map(|it| it.name.clone()).collect();
    let (mut uploads, mut bytes) = (Vec::new(), placed.iter().map(|it| it.size).sum::<u64>());
    for (index, id) in history.uploads.iter().enumerate() {
        if let Some(upload) = placed.iter().find(|upload| upload.file_id == *id) {
            uploads.push(upload.clone());
            continue;
        }
        let file = match gateway.files.get(&client.owner, id).await {
            Err(error) if error.status() == 404 && index < history.earlier_uploads => continue,
            found => found?,
        };
        bytes += file.size;
        check_room(gateway, &file.filename, bytes)?;
        uploads.push(Upload {
            name: claim_name(&mut names, &file.filename),
            file_id: file.id,
            size: file.size,
            is_linked: false,
        });
    }
    Ok(uploads)
}

fn check_room(gateway: &Gateway, name: &str, bytes: u64) -> Result<(), ApiError> {
    let (most, advice) = match gateway.runtime.jail() {
        Some(_) => (MOST_NATIVE_BYTES, "Use another container."),
        None => (
            gateway.runtime.policy().limits.scratch_mib << 20,
            "Raise the policy's scratch_mib, or start the gateway with --engine native.",
        ),
    };
    if bytes <= most {
        return Ok(());
    }
    Err(ApiError::invalid(format!(
        "messages: with `{name}`, the container's uploads would be over {} MiB. {advice}",
        most >> 20
    )))
}

/// The file's own name, or `name-2.ext` and so on if another upload has that.
fn claim_name(taken: &mut HashSet<String>, wanted: &str) -> String {
    let dot = wanted
        .rfind('.')
        .filter(|at| *at > 0 && wanted.len() - at <= 16);
    let (stem, extension) = wanted.split_at(dot.unwrap_or(wanted.len()));
    let stem = &stem[..stem.floor_char_boundary(LONGEST_NAME_BYTES - extension.len())];
    let (mut name, mut number) = (format!("{stem}{extension}"), 1);
    while !taken.insert(name.clone()) {
        number += 1;
        name = format!("{stem}-{number}{extension}");
    }
    name
}

/// A request that leaves the list out keeps the container's skills, less any that are deleted.
async fn skills(
    gateway: &Gateway,
    client: &Client,
    request: &Request,
    kept: &[ChosenSkill],
) -> Result<Vec<(ChosenSkill, SkillVersion)>, ApiError> {
    let refuse = |reason: &str| Err(ApiError::invalid(format!("container.skills: {reason}")));
    let given = request.container.skills.as_deref();
    let mut found: Vec<(ChosenSkill, SkillVersion)> = Vec::new();
    for chosen in given.unwrap_or(kept) {
        let (kind, id, version) = (&chosen.kind, &chosen.skill_id, chosen.version.as_str());
        let resolving = (gateway.skills).resolve(&client.owner, kind, id, Some(version));
        let skill = match resolving.await {
            Err(error) if error.status() == 400 && given.is_none() => continue,
            resolved => resolved?,
        };
        if found.iter().any(|(_, other)| other.name == skill.name) {
            return refuse(&format!("two skills are named `{}`", skill.name));
        }
        let version = match client.has_beta(Skills::OLD_BETA) {
            true => skill.timestamp(),
            false => skill.id.clone(),
        };
        let chosen = chosen.clone();
        found.push((ChosenSkill { version, ..chosen }, skill));
    }
    if !found.is_empty() && gateway.runtime.jail().is_none() {
        return refuse("skills need a gateway that was started with --engine native");
    }
    Ok(found)
}
