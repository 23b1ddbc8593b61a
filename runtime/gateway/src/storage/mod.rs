//! Files, skills and containers' files. Their bytes are blobs in the file store, and all else is in the database.
//!
//! A blob's row is written before its first byte and deleted after its last. So whatever fails,
//! and whenever the process is killed, some row says what is left to remove.

mod blobs;
mod bucket;
mod change;
mod clock;
mod container_blobs;
mod file_name;
mod files;
mod objects;
mod page;
mod skills;

pub(crate) use blobs::{Blob, Blobs};
pub(crate) use clock::date;
pub(crate) use container_blobs::{ContainerBlobs, Holding};
pub(crate) use file_name::Label;
pub(crate) use files::{File, Files, MAX_FILE_BYTES};
pub(crate) use objects::Objects;
pub(crate) use page::{Page, Paging};
pub(crate) use skills::{Bundle, MAX_SKILL_BYTES, Skill, SkillFile, SkillVersion, Skills};
