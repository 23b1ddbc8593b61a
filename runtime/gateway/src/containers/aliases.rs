//! The names by which a container is found when a request does not give its id.

use crate::ids;

/// Names the container in which a cell was started.
pub(super) fn cell(owner: &str, cell: &str) -> String {
    ids::digest(["cell", owner, cell])
}

/// Names a container that a failed request made, and whose id the client never got.
pub(super) fn abandoned(owner: &str, request: &str) -> String {
    ids::digest(["request", owner, request])
}

/// Names the container of the latest attempt at a request.
pub(super) fn latest(owner: &str, request: &str) -> String {
    ids::digest(["latest", owner, request])
}
