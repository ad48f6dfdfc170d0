-- +goose Up
-- via is the id of the branch that a tag was made from. It is empty if that branch made the tag's commit.
ALTER TABLE tags ADD COLUMN via TEXT NOT NULL DEFAULT '';
