package catalog

import (
	"context"
	"slices"
)

// A commit's metadata is in its sealed detail, which SQL cannot search. The table commit_metadata
// is an index of it, with a keyed digest of each pair in place of the pair's text.

const metadataDigestSize = 16

func (o *Org) metadataDigest(key, value string) []byte {
	return o.keyedHash("metadata/" + key + "=" + value)[:metadataDigestSize]
}

func (o *Org) indexMetadata(q querier, c Commit) error {
	for key, value := range c.Metadata {
		err := q.execOne(`INSERT INTO commit_metadata (org, digest, commit_id) VALUES ($1, $2, $3)`,
			o.ID, o.metadataDigest(key, value), c.ID)
		if err != nil {
			return err
		}
	}
	return nil
}

// CommitsWith returns the commits whose metadata includes all the given pairs, oldest first.
// It reads the commits that have the rarest pair, and checks the other pairs in memory.
func (o *Org) CommitsWith(ctx context.Context, metadata map[string]string) ([]Commit, error) {
	rarest, err := o.rarestDigest(ctx, metadata)
	if err != nil {
		return nil, err
	}
	const query = selectCommits + `WHERE org = $1 AND id IN (SELECT commit_id FROM commit_metadata WHERE digest = $2)
		ORDER BY created_at, depth`
	candidates, err := queryAll(o.reader(ctx), o.scanCommit, query, o.ID, rarest)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(candidates, func(c Commit) bool { return !c.hasMetadata(metadata) }), nil
}

// rarestDigest returns the digest of the pair that the fewest commits have, or nil if there are no pairs.
func (o *Org) rarestDigest(ctx context.Context, metadata map[string]string) ([]byte, error) {
	var rarest []byte
	var fewest int64
	for key, value := range metadata {
		digest := o.metadataDigest(key, value)
		count, err := queryOne(o.reader(ctx), scanValue[int64], `SELECT COUNT(*) FROM commit_metadata WHERE digest = $1`, digest)
		if err != nil {
			return nil, err
		}
		if rarest == nil || count < fewest {
			rarest = digest
			fewest = count
		}
	}
	return rarest, nil
}

func (c Commit) hasMetadata(pairs map[string]string) bool {
	for key, want := range pairs {
		if got, ok := c.Metadata[key]; !ok || got != want {
			return false
		}
	}
	return true
}
