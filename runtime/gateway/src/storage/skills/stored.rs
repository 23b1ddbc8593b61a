//! The skills that clients upload.

use std::io;

use futures::stream;

use super::bundle::Bundle;
use super::skill::{Skill, SkillVersion, Zip};
use crate::database::Value::{Int, Text};
use crate::database::{Value, in_time};
use crate::storage::blobs::{Blob, Blobs};
use crate::storage::change::Change;
use crate::storage::clock::NEVER;
use crate::storage::page::Paging;
use crate::{ApiError, ids};

/// A query for the skills of owner `$1`, each with its latest version.
macro_rules! select_skills {
    ($rest:literal) => {
        concat!(
            "SELECT s.id, s.name, s.display_name, s.created_at, v.id, v.description, v.created_at, v.blob
             FROM skills s LEFT JOIN skill_versions v ON v.skill = s.id
                 AND v.created_at = (SELECT MAX(created_at) FROM skill_versions WHERE skill = s.id)
             WHERE s.owner = $1 ",
            $rest
        )
    };
}
type SkillRow = (
    String,
    String,
    String,
    i64,
    Option<String>,
    Option<String>,
    Option<i64>,
    Option<String>,
);
type VersionRow = (String, String, i64, String);

/// Methods that take a [`Skill`] trust that it was found for its owner.
#[derive(Clone)]
pub(super) struct Stored(pub(super) Blobs);

impl Stored {
    pub(super) async fn find(&self, owner: &str, id: &str) -> sqlx::Result<Option<Skill>> {
        if !ids::is_id(id) {
            return Ok(None);
        }
        let sql = select_skills!("AND s.id = $2");
        Ok(self.skills(sql, &[Text(owner), Text(id)]).await?.pop())
    }

    pub(super) async fn list(
        &self,
        owner: &str,
        paging: Paging,
        with_empty: bool,
    ) -> sqlx::Result<Vec<Skill>> {
        let sql = select_skills!(
            "AND s.created_at < $2 AND (v.id IS NOT NULL OR $3 = 1) ORDER BY s.created_at DESC LIMIT $4"
        );
        let values = [
            Text(owner),
            Int(paging.before),
            Int(with_empty.into()),
            Int(paging.rows()),
        ];
        self.skills(sql, &values).await
    }

    /// By its id or its timestamp.
    pub(super) async fn version(
        &self,
        skill: &Skill,
        name: &str,
    ) -> sqlx::Result<Option<SkillVersion>> {
        if !ids::is_id(name) {
            return Ok(None);
        }
        let sql = "SELECT id, description, created_at, blob FROM skill_versions
             WHERE skill = $1 AND (id = $2 OR created_at = $3)";
        let values = [Text(&skill.id), Text(name), Int(name.parse().unwrap_or(0))];
        Ok(self.versions_by(skill, sql, &values).await?.pop())
    }

    pub(super) async fn versions(
        &self,
        skill: &Skill,
        paging: Paging,
    ) -> sqlx::Result<Vec<SkillVersion>> {
        let sql = "SELECT id, description, created_at, blob FROM skill_versions
             WHERE skill = $1 AND created_at < $2 ORDER BY created_at DESC LIMIT $3";
        let values = [Text(&skill.id), Int(paging.before), Int(paging.rows())];
        self.versions_by(skill, sql, &values).await
    }

    /// Adds a version, and with the first one the skill itself. `None` if the skill has gone.
    pub(super) async fn add(
        &self,
        owner: &str,
        skill: &Skill,
        is_first: bool,
        bundle: Bundle,
    ) -> Result<Option<SkillVersion>, ApiError> {
        let blob = self
            .0
            .write(stream::iter([io::Result::Ok(bundle.zip)]))
            .await?;
        let added = self
            .record(owner, skill, is_first, bundle.about.description, &blob)
            .await;
        if !matches!(added, Ok(Some(_))) {
            self.0.discard_unless_kept(&blob.id).await;
        }
        added
    }

    async fn record(
        &self,
        owner: &str,
        skill: &Skill,
        is_first: bool,
        description: String,
        blob: &Blob,
    ) -> Result<Option<SkillVersion>, ApiError> {
        let mut change = Change::begin(&self.0, owner).await?;
        let (id, time) = (ids::random("skver_"), change.time);
        change.keep(blob, NEVER).await?;
        if is_first {
            let sql = "INSERT INTO skills (id, owner, created_at, name, display_name) VALUES ($1, $2, $3, $4, $5)";
            let row = [
                Text(&skill.id),
                Text(owner),
                Int(time),
                Text(&skill.name),
                Text(&skill.display_name),
            ];
            change.run(sql, &row).await?;
        }
        let sql = "INSERT INTO skill_versions (id, skill, created_at, description, blob)
             SELECT $1, id, $3, $4, $5 FROM skills WHERE id = $2 RETURNING id";
        let row = [
            Text(&id),
            Text(&skill.id),
            Int(time),
            Text(&description),
            Text(&blob.id),
        ];
        if change.run(sql, &row).await?.is_empty() {
            return Ok(None);
        }
        change.commit().await?;
        Ok(Some(version_of(
            skill,
            (id, description, time, blob.id.clone()),
        )))
    }

    pub(super) async fn delete(&self, owner: &str, skill: &Skill) -> Result<(), ApiError> {
        let mut change = Change::begin(&self.0, owner).await?;
        let id = [Text(&skill.id)];
        change
            .release(
                "DELETE FROM skill_versions WHERE skill = $1 RETURNING blob",
                &id,
            )
            .await?;
        change.run("DELETE FROM skills WHERE id = $1", &id).await?;
        change.commit().await
    }

    pub(super) async fn delete_version(
        &self,
        owner: &str,
        version: &SkillVersion,
        may_be_last: bool,
    ) -> Result<(), ApiError> {
        let mut change = Change::begin(&self.0, owner).await?;
        let sql = "DELETE FROM skill_versions WHERE id = $1 RETURNING blob";
        change.release(sql, &[Text(&version.id)]).await?;
        let sql = "SELECT id FROM skill_versions WHERE skill = $1 LIMIT 1";
        if !may_be_last
            && change
                .run(sql, &[Text(&version.skill_id)])
                .await?
                .is_empty()
        {
            return Err(ApiError::invalid(
                "This is the skill's only version. Delete the skill instead.",
            ));
        }
        change.commit().await
    }

    async fn skills(&self, sql: &'static str, values: &[Value<'_>]) -> sqlx::Result<Vec<Skill>> {
        let rows: Vec<SkillRow> = in_time(self.0.pool.fetch(sql, values)).await?;
        Ok(rows.into_iter().map(skill_of).collect())
    }

    async fn versions_by(
        &self,
        skill: &Skill,
        sql: &'static str,
        values: &[Value<'_>],
    ) -> sqlx::Result<Vec<SkillVersion>> {
        let rows: Vec<VersionRow> = in_time(self.0.pool.fetch(sql, values)).await?;
        Ok(rows.into_iter().map(|row| version_of(skill, row)).collect())
    }
}

fn skill_of(row: SkillRow) -> Skill {
    let mut skill = Skill {
        id: row.0,
        name: row.1,
        display_name: row.2,
        created_at: row.3,
        source: "custom",
        latest: None,
    };
    if let (Some(id), Some(description), Some(time), Some(blob)) = (row.4, row.5, row.6, row.7) {
        skill.latest = Some(version_of(&skill, (id, description, time, blob)));
    }
    skill
}

fn version_of(skill: &Skill, (id, description, created_at, blob): VersionRow) -> SkillVersion {
    SkillVersion {
        id,
        skill_id: skill.id.clone(),
        name: skill.name.clone(),
        description,
        created_at,
        zip: Zip::Blob(blob),
    }
}
