-- +goose Up
-- The build cache. A row keeps a step's commit, as a tag would. digest is a keyed hash of all that the step depends on.
CREATE TABLE build_steps (
    org       TEXT NOT NULL REFERENCES orgs (org),
    digest    BYTEA NOT NULL,
    commit_id TEXT NOT NULL REFERENCES commits (id),
    used_at   BIGINT NOT NULL,
    PRIMARY KEY (org, digest)
);
CREATE INDEX build_steps_by_commit ON build_steps (commit_id);
