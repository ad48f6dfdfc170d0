-- +goose Up
-- On Postgres, each transaction writes a token of its own to its writer's row. If the reply
-- to its COMMIT is lost, the row says whether it took effect.
CREATE TABLE write_tokens (
    writer     TEXT PRIMARY KEY,
    token      TEXT NOT NULL,
    written_at BIGINT NOT NULL
);

-- removed is 1 from the moment that an org takes no more work, until its rows are deleted.
ALTER TABLE orgs ADD COLUMN removed BIGINT NOT NULL DEFAULT 0;
