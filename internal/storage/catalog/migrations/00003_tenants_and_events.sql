-- +goose Up
CREATE INDEX branches_by_sandbox ON branches (sandbox);
CREATE INDEX branches_by_id ON branches (org, id);

-- digest is the SHA-256 of the secret, which is not stored.
CREATE TABLE api_keys (
    org        TEXT NOT NULL REFERENCES orgs (org),
    id         TEXT PRIMARY KEY,
    digest     BYTEA NOT NULL,
    created_at BIGINT NOT NULL,
    detail     BYTEA NOT NULL
);

CREATE TABLE receipts (
    org             TEXT NOT NULL REFERENCES orgs (org),
    idempotency_key TEXT NOT NULL,
    created_at      BIGINT NOT NULL,
    detail          BYTEA NOT NULL,
    PRIMARY KEY (org, idempotency_key)
);

CREATE TABLE events (
    org    TEXT NOT NULL REFERENCES orgs (org),
    branch TEXT NOT NULL REFERENCES branches (id) ON DELETE CASCADE,
    seq    BIGINT NOT NULL,
    detail BYTEA NOT NULL,
    PRIMARY KEY (branch, seq)
);

CREATE TABLE webhooks (
    org        TEXT NOT NULL REFERENCES orgs (org),
    id         TEXT PRIMARY KEY,
    created_at BIGINT NOT NULL,
    detail     BYTEA NOT NULL
);
CREATE INDEX webhooks_by_org ON webhooks (org);

-- A row outlives its branch, so it repeats the event.
CREATE TABLE deliveries (
    org        TEXT NOT NULL REFERENCES orgs (org),
    webhook    TEXT NOT NULL REFERENCES webhooks (id) ON DELETE CASCADE,
    id         TEXT PRIMARY KEY,
    state      TEXT NOT NULL,
    next_at    BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    detail     BYTEA NOT NULL
);
CREATE INDEX deliveries_by_age ON deliveries (webhook, created_at, id);
CREATE INDEX deliveries_by_turn ON deliveries (webhook, next_at) WHERE state = 'pending';
