-- +goose Up
-- An index of the metadata in commits' details. digest is a keyed hash of one pair.
CREATE TABLE commit_metadata (
    org       TEXT NOT NULL REFERENCES orgs (org),
    digest    BYTEA NOT NULL,
    commit_id TEXT NOT NULL REFERENCES commits (id) ON DELETE CASCADE,
    PRIMARY KEY (commit_id, digest)
);
CREATE INDEX commit_metadata_by_digest ON commit_metadata (digest);
