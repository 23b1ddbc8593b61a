//! Puts a conversation's uploads and skills in its container.
//!
//! A small upload is copied into the session's own files, so the journal has it. On the native
//! engine, large uploads and skills go in read-only folders, which are filled again after a restore.

use std::io;
use std::path::Path;

use futures::StreamExt;
use tokio::fs;
use tokio::io::AsyncWriteExt;
use toolcell::Session;

use super::Container;
use crate::ApiError;
use crate::containers::state::{ChosenSkill, Upload};
use crate::storage::{File, SkillVersion};

/// A native session's copies of uploads take at most this, and a quarter of its scratch space.
const MOST_COPIED_BYTES: u64 = 16 << 20;

impl Container<'_> {
    /// The uploads that it has been given.
    pub(crate) fn uploads(&self) -> &[Upload] {
        &self.state.uploads
    }

    pub(crate) fn skills(&self) -> &[ChosenSkill] {
        &self.state.skills
    }

    /// Adds these uploads and replaces the skills, by the time that the next cell starts.
    pub(crate) fn supply(&mut self, uploads: &[Upload], skills: &[(ChosenSkill, SkillVersion)]) {
        (self.state.skills, self.wanted_skills) = skills.iter().cloned().unzip();
        self.wanted_uploads = uploads.to_vec();
    }

    pub(crate) fn lacks_uploads(&self) -> bool {
        !self.wanted_uploads.iter().all(|it| self.has_upload(it))
    }

    fn has_upload(&self, upload: &Upload) -> bool {
        (self.state.uploads.iter()).any(|placed| placed.file_id == upload.file_id)
    }

    pub(super) fn wanted_versions(&self) -> Vec<String> {
        self.wanted_skills.iter().map(|it| it.id.clone()).collect()
    }

    /// The session must be loaded, and between cells.
    pub(crate) async fn place_supplies(&mut self) -> Result<(), ApiError> {
        let wanted = Some(self.wanted_versions());
        if self.loaded().skill_versions != wanted {
            self.loaded().skill_versions = None;
            if let Some(session) = self.session() {
                self.unpack_skills(session).await?;
            }
            self.loaded().skill_versions = wanted;
        }
        for mut upload in std::mem::take(&mut self.wanted_uploads) {
            if !self.has_upload(&upload)
                && let Some(file) = self.file_of(&upload).await?
            {
                upload.is_linked = !self.copy(&upload, &file).await?;
                if let Some(session) = self.session().filter(|_| upload.is_linked) {
                    self.download(session, &upload, &file).await?;
                }
                self.state.uploads.push(upload);
            }
        }
        Ok(())
    }

    /// Gives a restored session what its checkpoint lacks, before its scripts are replayed.
    pub(super) async fn refill(&self, session: &Session) -> Result<(), ApiError> {
        if !self.wanted_skills.is_empty() {
            self.unpack_skills(session).await?;
        }
        for upload in &self.state.uploads {
            if upload.is_linked
                && let Some(file) = self.file_of(upload).await?
            {
                self.download(session, upload, &file).await?;
            }
        }
        Ok(())
    }

    /// `None` if it has expired or been deleted.
    async fn file_of(&self, upload: &Upload) -> Result<Option<File>, ApiError> {
        match self.shared.files.get(&self.owner, &upload.file_id).await {
            Err(error) if error.status() == 404 => Ok(None),
            found => found.map(Some),
        }
    }

    /// False if the upload is to be linked instead.
    async fn copy(&mut self, upload: &Upload, file: &File) -> Result<bool, ApiError> {
        let shared = self.shared;
        let may_link = shared.runtime.jail().is_some();
        let most = MOST_COPIED_BYTES.min(shared.runtime.policy().limits.scratch_mib << 18);
        let copied_size = |it: &Upload| if it.is_linked { 0 } else { it.size };
        let copied: u64 = self.state.uploads.iter().map(copied_size).sum();
        if may_link && copied + file.size > most {
            return Ok(false);
        }
        let contents = shared.files.read_whole(file).await?;
        let before = self.begin_change();
        let session = &self.loaded().session;
        let outcome = session.write_input(&upload.name, &contents).await;
        let is_full = matches!(outcome, Err(toolcell::Error::File { .. }));
        match self.end_change(before, outcome) {
            Err(_) if is_full && may_link => Ok(false),
            written => written.map(|()| true),
        }
    }

    async fn download(
        &self,
        session: &Session,
        upload: &Upload,
        file: &File,
    ) -> Result<(), ApiError> {
        let [_, folder] = session.read_only_folders().await?;
        let (path, mut chunks) = (
            folder.join(&upload.name),
            self.shared.files.read(file).await?,
        );
        let written: io::Result<()> = async {
            let mut copy = fs::File::create(&path).await?;
            while let Some(chunk) = chunks.next().await {
                copy.write_all(&chunk?).await?;
            }
            copy.flush().await
        }
        .await;
        if written.is_err() {
            let _ = fs::remove_file(&path).await;
        }
        written.map_err(cannot_fill)
    }

    async fn unpack_skills(&self, session: &Session) -> Result<(), ApiError> {
        let [folder, _] = session.read_only_folders().await?;
        empty(&folder).await.map_err(cannot_fill)?;
        for skill in &self.wanted_skills {
            let place = folder.join(&skill.name);
            self.shared.skills.unpack(skill, &place).await?;
        }
        Ok(())
    }
}

/// The folder itself stays, since the jail has it mounted.
async fn empty(folder: &Path) -> io::Result<()> {
    let mut entries = fs::read_dir(folder).await?;
    while let Some(entry) = entries.next_entry().await? {
        fs::remove_dir_all(entry.path()).await?;
    }
    Ok(())
}

fn cannot_fill(error: io::Error) -> ApiError {
    tracing::error!(%error, "cannot fill a container's folders");
    ApiError::retry_soon(
        503,
        "An upload or a skill could not be put in the container. Send the request again.",
    )
}
