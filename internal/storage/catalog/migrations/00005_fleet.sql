-- +goose Up
-- A row is a lease: all that a host owns is free once its row is deleted. No epoch is used twice.
CREATE TABLE hosts (
    epoch      BIGINT PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    expires_at BIGINT NOT NULL,
    detail     TEXT NOT NULL
);

CREATE TABLE epochs (last BIGINT NOT NULL);
INSERT INTO epochs (last) VALUES (0);

CREATE TABLE locks (
    org   TEXT NOT NULL,
    name  TEXT NOT NULL,
    owner BIGINT NOT NULL REFERENCES hosts (epoch) ON DELETE CASCADE,
    PRIMARY KEY (org, name)
);
CREATE INDEX locks_by_owner ON locks (owner);

ALTER TABLE branches ADD COLUMN owner BIGINT REFERENCES hosts (epoch) ON DELETE SET NULL;
CREATE INDEX branches_by_owner ON branches (owner) WHERE owner IS NOT NULL;
CREATE INDEX branches_without_owner ON branches (created_at) WHERE owner IS NULL AND state <> 'released';

-- only_on is the id of the host that has yet to upload the commit.
ALTER TABLE commits ADD COLUMN only_on TEXT;
CREATE INDEX commits_not_uploaded ON commits (only_on) WHERE only_on IS NOT NULL;

-- revision counts the changes to an org's settings and keys, which hosts keep in memory.
ALTER TABLE orgs ADD COLUMN revision BIGINT NOT NULL DEFAULT 0;
ALTER TABLE orgs ADD COLUMN stored_bytes BIGINT NOT NULL DEFAULT 0;
ALTER TABLE orgs ADD COLUMN swept_bytes BIGINT NOT NULL DEFAULT 0;
