//! The parameters in a request's URL, and the cursors of lists.

use axum::extract::rejection::PathRejection;
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;

use crate::ApiError;
use crate::storage::{Page, Paging};

const CURSOR: &str = "page_";

/// The parts of a path. [`params`] gives a failure the shape of our errors.
pub(super) type Params<T> = Result<Path<T>, PathRejection>;

pub(super) fn params<T>(path: Params<T>) -> Result<T, ApiError> {
    path.map(|Path(params)| params)
        .map_err(|rejection| ApiError::invalid(rejection.body_text()))
}

/// A query string. A name may come several times, and one with an empty value counts as absent.
pub(super) struct Query(Vec<(String, String)>);

impl<S: Sync> FromRequestParts<S> for Query {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let pairs = axum::extract::Query::<Vec<(String, String)>>::try_from_uri(&parts.uri);
        let mut pairs = pairs
            .map_err(|rejection| ApiError::invalid(rejection.body_text()))?
            .0;
        pairs.retain(|(_, value)| !value.is_empty());
        Ok(Self(pairs))
    }
}

impl Query {
    /// The values of `name`, which SDKs write as `name[]` for a list.
    pub(super) fn all(&self, name: &str) -> Vec<&str> {
        let pairs = self
            .0
            .iter()
            .filter(|(key, _)| key.trim_end_matches("[]") == name);
        pairs.map(|(_, value)| value.as_str()).collect()
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.all(name).pop()
    }

    pub(super) fn limit(&self) -> Result<usize, ApiError> {
        let limit = self.get("limit").unwrap_or("20").parse::<usize>().ok();
        let limit = limit.filter(|limit| (1..=1000).contains(limit));
        limit.ok_or_else(|| ApiError::invalid("limit: expected a number from 1 to 1000"))
    }

    /// Reads `limit` and `page`.
    pub(super) fn paging(&self) -> Result<Paging, ApiError> {
        let before = match self.get("page") {
            Some(cursor) => cursor
                .strip_prefix(CURSOR)
                .and_then(|time| time.parse().ok()),
            None => Some(i64::MAX),
        };
        Ok(Paging {
            limit: self.limit()?,
            before: before.ok_or_else(|| {
                ApiError::invalid("page: expected the `next_page` of an earlier response")
            })?,
        })
    }
}

/// The `page` that follows this one.
pub(super) fn next_page<T>(page: &Page<T>, created_at: impl Fn(&T) -> i64) -> Option<String> {
    let last = page.items.last().filter(|_| page.has_more)?;
    Some(format!("{CURSOR}{}", created_at(last)))
}
