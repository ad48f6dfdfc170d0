package catalog

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"slices"
)

func (o *Org) pairDigest(key, value string) []byte {
	mac := hmac.New(sha256.New, o.Key[:])
	mac.Write([]byte("metadata/" + key + "=" + value))
	return mac.Sum(nil)[:16]
}

func (o *Org) indexMetadata(t tx, c Commit) error {
	for key, value := range c.Metadata {
		if err := t.execOne(`INSERT INTO commit_metadata (org, digest, commit_id) VALUES ($1, $2, $3)`, o.ID, o.pairDigest(key, value), c.ID); err != nil {
			return err
		}
	}
	return nil
}

// CommitsWith returns the commits that have all of some metadata, oldest first.
func (o *Org) CommitsWith(ctx context.Context, metadata map[string]string) ([]Commit, error) {
	var rarest []byte
	var fewest int64
	for key, value := range metadata {
		digest := o.pairDigest(key, value)
		n, err := first(list(o.read(ctx), scanValue[int64], `SELECT COUNT(*) FROM commit_metadata WHERE digest = $1`, digest))
		if err != nil {
			return nil, err
		}
		if rarest == nil || n < fewest {
			rarest, fewest = digest, n
		}
	}
	found, err := list(o.read(ctx), o.scanCommit,
		selectCommits+`WHERE org = $1 AND id IN (SELECT commit_id FROM commit_metadata WHERE digest = $2) ORDER BY created_at, depth`, o.ID, rarest)
	return slices.DeleteFunc(found, func(c Commit) bool {
		for key, value := range metadata {
			if got, ok := c.Metadata[key]; !ok || got != value {
				return true
			}
		}
		return false
	}), err
}
