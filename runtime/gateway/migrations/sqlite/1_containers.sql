-- Times are milliseconds since 1970.
CREATE TABLE containers (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    version BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    state TEXT NOT NULL
);
CREATE INDEX containers_by_expiry ON containers (expires_at);

-- Append-only. The journals of a container, in order, are its checkpoint.
CREATE TABLE steps (
    container TEXT NOT NULL REFERENCES containers ON DELETE CASCADE,
    version BIGINT NOT NULL,
    request TEXT NOT NULL,
    response TEXT NOT NULL,
    journal BLOB NOT NULL,
    PRIMARY KEY (container, version)
);
CREATE INDEX steps_by_request ON steps (container, request, version);

-- Other ways to find a container: by one of its cells, or by a request that failed in it.
CREATE TABLE aliases (
    name TEXT PRIMARY KEY,
    container TEXT NOT NULL REFERENCES containers ON DELETE CASCADE
);
CREATE INDEX aliases_by_container ON aliases (container);
