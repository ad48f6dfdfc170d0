-- +goose Up
CREATE TABLE settings (
    org    TEXT NOT NULL REFERENCES orgs (org),
    kind   TEXT NOT NULL,
    name   TEXT NOT NULL,
    detail BYTEA NOT NULL,
    PRIMARY KEY (org, kind, name)
);

-- A row outlives its branch, so it repeats the name and the labels.
CREATE TABLE branch_usage (
    org          TEXT NOT NULL REFERENCES orgs (org),
    branch       TEXT PRIMARY KEY,
    name         TEXT NOT NULL,
    labels       TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    seconds      DOUBLE PRECISION NOT NULL,
    vcpu_seconds DOUBLE PRECISION NOT NULL,
    gib_seconds  DOUBLE PRECISION NOT NULL
);
