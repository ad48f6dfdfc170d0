-- +goose Up
-- SQLite and Postgres both run this. Times are Unix nanoseconds, and every
-- detail is sealed with the org's data key.

CREATE TABLE orgs (
    org        TEXT PRIMARY KEY,
    data_key   BYTEA NOT NULL,
    created_at BIGINT NOT NULL
);

-- A released branch stays for as long as one of its commits does. Its head may
-- go sooner, so head and base are not foreign keys.
CREATE TABLE branches (
    org        TEXT NOT NULL REFERENCES orgs (org),
    id         TEXT PRIMARY KEY,
    sandbox    TEXT NOT NULL,
    name       TEXT NOT NULL,
    state      TEXT NOT NULL,
    base       TEXT NOT NULL,
    head       TEXT NOT NULL,
    labels     TEXT NOT NULL,
    active_ns  BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    detail     BYTEA NOT NULL
);
CREATE INDEX branches_by_name ON branches (org, name);
CREATE INDEX branches_by_state ON branches (org, state);
CREATE UNIQUE INDEX branches_by_living_name ON branches (org, name) WHERE name <> '' AND state <> 'released';

CREATE TABLE commits (
    org        TEXT NOT NULL REFERENCES orgs (org),
    id         TEXT PRIMARY KEY,
    parent     TEXT REFERENCES commits (id),
    branch     TEXT NOT NULL REFERENCES branches (id),
    kind       TEXT NOT NULL,
    depth      BIGINT NOT NULL,
    output_seq BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    detail     BYTEA NOT NULL
);
CREATE INDEX commits_by_parent ON commits (parent);
CREATE INDEX commits_by_branch ON commits (branch);

CREATE TABLE execs (
    org             TEXT NOT NULL REFERENCES orgs (org),
    branch          TEXT NOT NULL REFERENCES branches (id) ON DELETE CASCADE,
    id              TEXT NOT NULL,
    idempotency_key TEXT,
    state           TEXT NOT NULL,
    started_at      BIGINT NOT NULL,
    detail          BYTEA NOT NULL,
    PRIMARY KEY (branch, id),
    UNIQUE (branch, idempotency_key)
);

CREATE TABLE tags (
    org        TEXT NOT NULL REFERENCES orgs (org),
    name       TEXT NOT NULL,
    commit_id  TEXT NOT NULL REFERENCES commits (id),
    created_at BIGINT NOT NULL,
    PRIMARY KEY (org, name)
);
CREATE INDEX tags_by_commit ON tags (commit_id);

CREATE TABLE templates (
    org    TEXT NOT NULL REFERENCES orgs (org),
    id     TEXT NOT NULL,
    detail BYTEA NOT NULL,
    PRIMARY KEY (org, id)
);
