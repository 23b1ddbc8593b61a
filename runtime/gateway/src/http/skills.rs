//! `/v1/skills`.

use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use toolcell_json::{Object, object};

use super::files::attachment;
use super::form::{Limits, Unread, Upload};
use super::guard::{Admitted, App};
use super::query::{Params, Query, next_page, params};
use crate::storage::{Bundle, MAX_SKILL_BYTES, Page, Skill, SkillFile, SkillVersion, Skills, date};
use crate::{ApiError, blocking};

const MAX_DISPLAY_NAME: usize = 255;
const SOURCES: [&str; 4] = ["custom", "anthropic", "anthropic_example", "plugin"];

type Reply = Result<Json<Object>, ApiError>;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route(
            "/v1/skills",
            get(list).post(|Upload { request, body }: Upload| {
                request.spawn(|request| create(request, body))
            }),
        )
        .route(
            "/v1/skills/{id}",
            get(retrieve)
                .delete(|path, request: Admitted| request.spawn(|request| delete(path, request))),
        )
        .route(
            "/v1/skills/{id}/versions",
            get(list_versions).post(|path, Upload { request, body }: Upload| {
                request.spawn(|request| create_version(path, request, body))
            }),
        )
        .route(
            "/v1/skills/{id}/versions/{version}",
            get(retrieve_version).delete(|path, request: Admitted| {
                request.spawn(|request| delete_version(path, request))
            }),
        )
        .route("/v1/skills/{id}/versions/{version}/content", get(download))
}

async fn create(request: Admitted, body: Unread) -> Reply {
    let (bundle, display_name) = read_form(body).await?;
    let (skills, owner) = (&request.gateway.skills, &request.client.owner);
    let skill = skills.create(owner, display_name, bundle).await?;
    Ok(Json(Shape::of(&request).skill(&skill)))
}

async fn list(query: Query, request: Admitted) -> Reply {
    let (shape, source) = (Shape::of(&request), query.get("source"));
    if source.is_some_and(|source| !SOURCES.contains(&source)) {
        return Err(ApiError::invalid(
            "source: expected `custom` or `anthropic`",
        ));
    }
    let (skills, owner) = (&request.gateway.skills, &request.client.owner);
    let page = skills
        .list(owner, source, query.paging()?, shape == Shape::OldBeta)
        .await?;
    Ok(Json(
        shape.list(&page, Shape::skill, |skill| skill.created_at),
    ))
}

async fn retrieve(path: Params<String>, request: Admitted) -> Reply {
    let (shape, skill) = (Shape::of(&request), find(&request, &params(path)?).await?);
    // The current shape cannot describe a skill without a version.
    if skill.latest.is_none() && shape == Shape::Current {
        return Err(Skills::not_found());
    }
    Ok(Json(shape.skill(&skill)))
}

async fn delete(path: Params<String>, request: Admitted) -> Reply {
    let skill = find(&request, &params(path)?).await?;
    request
        .gateway
        .skills
        .delete(&request.client.owner, &skill)
        .await?;
    let deleted = object! {"type": "skill_deleted", "id": skill.id};
    Ok(Json(match Shape::of(&request) {
        Shape::Current => deleted.with("skill_id", &skill.id),
        Shape::OldBeta => deleted,
    }))
}

async fn create_version(path: Params<String>, request: Admitted, body: Unread) -> Reply {
    let skill = find(&request, &params(path)?).await?;
    let (bundle, _) = read_form(body).await?;
    let (skills, owner) = (&request.gateway.skills, &request.client.owner);
    let version = skills.add_version(owner, &skill, bundle).await?;
    Ok(Json(Shape::of(&request).version(&version)))
}

async fn list_versions(path: Params<String>, query: Query, request: Admitted) -> Reply {
    let skill = find(&request, &params(path)?).await?;
    let page = request
        .gateway
        .skills
        .versions(&skill, query.paging()?)
        .await?;
    let shape = Shape::of(&request);
    Ok(Json(
        shape.list(&page, Shape::version, |version| version.created_at),
    ))
}

async fn retrieve_version(path: Params<(String, String)>, request: Admitted) -> Reply {
    let version = find_version(&request, &params(path)?).await?;
    Ok(Json(Shape::of(&request).version(&version)))
}

async fn download(path: Params<(String, String)>, request: Admitted) -> Result<Response, ApiError> {
    let version = find_version(&request, &params(path)?).await?;
    let zip = request.gateway.skills.zip(&version).await?;
    let name = format!("{}.zip", version.name);
    Ok(attachment(
        &name,
        "application/zip",
        zip.len() as u64,
        zip.into(),
    ))
}

async fn delete_version(path: Params<(String, String)>, request: Admitted) -> Reply {
    let (path, shape) = (params(path)?, Shape::of(&request));
    let version = find_version(&request, &path).await?;
    if path.1 == "latest" {
        return Err(ApiError::invalid(
            "A version is deleted by its id, not as `latest`.",
        ));
    }
    // Under the old beta, a program had to delete every version before it could delete the skill.
    let (skills, owner) = (&request.gateway.skills, &request.client.owner);
    skills
        .delete_version(owner, &version, shape == Shape::OldBeta)
        .await?;
    let deleted = object! {"type": "skill_version_deleted"};
    Ok(Json(match shape {
        Shape::Current => deleted
            .with("id", &version.id)
            .with("skill_version_id", &version.id),
        Shape::OldBeta => deleted.with("id", &version.timestamp()),
    }))
}

async fn find(request: &Admitted, id: &str) -> Result<Skill, ApiError> {
    request.gateway.skills.get(&request.client.owner, id).await
}

async fn find_version(
    request: &Admitted,
    (id, version): &(String, String),
) -> Result<SkillVersion, ApiError> {
    let skill = find(request, id).await?;
    request.gateway.skills.version(&skill, version).await
}

/// The skill in a form, and its display name if the form gives one.
async fn read_form(body: Unread) -> Result<(Bundle, Option<String>), ApiError> {
    let megabytes = MAX_SKILL_BYTES / 1_000_000;
    let limits = Limits {
        // Each file has a header in the form or the zip.
        bytes: MAX_SKILL_BYTES + (4 << 20),
        parts: 10_016,
        too_large: ApiError::new(413, format!("A skill may be {megabytes} MB at most.")),
    };
    let mut form = body.form(limits).await?;
    let (mut files, mut display_name) = (Vec::new(), None);
    while let Some(part) = form.next().await? {
        match part.name().as_str() {
            "files[]" | "files" => {
                let path = part.field.file_name().unwrap_or_default().to_owned();
                let contents = part.bytes().await?;
                files.push(SkillFile { path, contents });
            }
            name @ ("display_name" | "display_title") => {
                display_name = checked_display_name(name, &part.text().await?)?;
            }
            _ if part.field.file_name().is_some() => {
                return Err(ApiError::invalid(
                    "files: each file's part must be named `files[]`",
                ));
            }
            _ => drop(part.text().await?),
        }
    }
    if files.is_empty() {
        return Err(ApiError::invalid("files: Field required"));
    }
    let bundle = blocking::run(move || Bundle::uploaded(files)).await?;
    let bundle = bundle.map_err(|reason| ApiError::invalid(format!("files: {reason}")))?;
    Ok((bundle, display_name))
}

fn checked_display_name(field: &str, text: &str) -> Result<Option<String>, ApiError> {
    let text = text.trim();
    if text.chars().count() > MAX_DISPLAY_NAME || text.contains(char::is_control) {
        return Err(ApiError::invalid(format!(
            "{field}: expected one line of at most {MAX_DISPLAY_NAME} characters"
        )));
    }
    Ok((!text.is_empty()).then(|| text.to_owned()))
}

/// Which fields a response has.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Current,
    OldBeta,
}

impl Shape {
    fn of(request: &Admitted) -> Self {
        if request.client.has_beta(Skills::OLD_BETA) {
            Self::OldBeta
        } else {
            Self::Current
        }
    }

    fn skill(self, skill: &Skill) -> Object {
        let latest = skill.latest.as_ref();
        let mut fields = object! {"type": "skill", "id": skill.id};
        fields.extend(match self {
            Self::Current => object! {
                "display_name": skill.display_name,
                "latest_version_id": latest.map(|latest| &latest.id),
                "source": object! {"type": skill.source},
            },
            Self::OldBeta => object! {
                "display_title": skill.display_name,
                "latest_version": latest.map(SkillVersion::timestamp),
                "source": skill.source,
            },
        });
        let updated_at = latest.map_or(skill.created_at, |latest| latest.created_at);
        fields
            .with("created_at", &date(skill.created_at))
            .with("updated_at", &date(updated_at))
    }

    fn version(self, version: &SkillVersion) -> Object {
        let fields = object! {
            "type": "skill_version",
            "id": version.id,
            "skill_id": version.skill_id,
            "name": version.name,
            "description": version.description,
            "created_at": date(version.created_at),
        };
        match self {
            Self::Current => fields,
            Self::OldBeta => fields
                .with("directory", &version.name)
                .with("version", &version.timestamp()),
        }
    }

    fn list<T>(
        self,
        page: &Page<T>,
        describe: fn(Self, &T) -> Object,
        created_at: fn(&T) -> i64,
    ) -> Object {
        let data: Vec<Object> = page.items.iter().map(|item| describe(self, item)).collect();
        let mut fields = object! {"data": data, "next_page": next_page(page, created_at)};
        fields.set_some("has_more", (self == Self::OldBeta).then_some(page.has_more));
        fields
    }
}
