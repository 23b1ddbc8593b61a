-- The same on SQLite and PostgreSQL. Times in these tables are microseconds since 1970.

-- A change to an owner's files or skills locks this row. `clock` is the time of the latest.
CREATE TABLE owners (
    id TEXT PRIMARY KEY,
    clock BIGINT NOT NULL
);

-- Bytes in the file store, until `remove_at`. Those of a file or a skill are charged to its owner.
-- Those of a container's own files are under the lease of a session until a commit gives them to it.
CREATE TABLE blobs (
    id TEXT PRIMARY KEY,
    size BIGINT NOT NULL,
    remove_at BIGINT NOT NULL,
    charged_to TEXT,
    lease TEXT,
    container TEXT REFERENCES containers ON DELETE SET NULL
);
CREATE INDEX blobs_by_removal ON blobs (remove_at);
CREATE INDEX blobs_by_owner ON blobs (charged_to, remove_at, size);
CREATE INDEX blobs_by_lease ON blobs (lease);
CREATE INDEX blobs_by_container ON blobs (container, charged_to, remove_at);

-- A row outlives its blob when the file expires.
CREATE TABLE files (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    filename TEXT NOT NULL,
    mime_type TEXT NOT NULL,
    size BIGINT NOT NULL,
    downloadable BIGINT NOT NULL,
    blob TEXT NOT NULL
);
CREATE INDEX files_by_owner ON files (owner, created_at);
CREATE INDEX files_by_expiry ON files (expires_at);

CREATE TABLE skills (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    name TEXT NOT NULL,
    display_name TEXT NOT NULL
);
CREATE INDEX skills_by_owner ON skills (owner, created_at);

-- The blob is a zip.
CREATE TABLE skill_versions (
    id TEXT PRIMARY KEY,
    skill TEXT NOT NULL REFERENCES skills ON DELETE CASCADE,
    created_at BIGINT NOT NULL,
    description TEXT NOT NULL,
    blob TEXT NOT NULL
);
CREATE INDEX skill_versions_by_skill ON skill_versions (skill, created_at);
