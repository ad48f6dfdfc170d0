package mcp

import (
	"cmp"
	"context"
	"slices"

	"github.com/ramet-vm/ramet/api"
)

// networkForSpawns returns the egress rules of the machines that the server spawns, or nil for the
// daemon's default. Unless the user's flags set them, they are the strictest of the machines that
// the user gave, so that a fresh machine is no way out of those.
func (s *session) networkForSpawns(ctx context.Context) (*api.Egress, error) {
	if s.defaultSpawn.Network != nil {
		return s.defaultSpawn.Network, nil
	}
	sources, err := s.networkSources(ctx)
	if err != nil {
		return nil, err
	}
	var strictest *api.Egress
	for _, id := range sources {
		b, err := s.client.GetBranch(ctx, id)
		if api.CodeOf(err) == api.CodeNotFound {
			// The branch was released and collected, and its rules may have been these.
			return &api.Egress{Mode: api.EgressNone}, nil
		}
		if err != nil {
			return nil, err
		}
		if strictest != nil {
			b.Network = api.Stricter(*strictest, b.Network)
		}
		strictest = &b.Network
	}
	return strictest, nil
}

// networkSources returns the ids of the branches that the user gave and, if the image is a tag, of
// the branch whose settings that has.
func (s *session) networkSources(ctx context.Context) ([]string, error) {
	sources := slices.Clone(s.reach.given)
	if s.defaultSpawn.Image == "" {
		return sources, nil
	}
	tags, err := s.client.ListTags(ctx)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(tags, func(tag api.Tag) bool { return tag.Name == s.defaultSpawn.Image })
	if at < 0 {
		return sources, nil
	}
	tagged, err := s.client.Resolve(ctx, tags[at])
	return append(sources, cmp.Or(tagged.Commit.Via, tagged.Commit.Branch)), err
}
