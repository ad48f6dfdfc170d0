package mcp

import (
	"cmp"
	"context"
	"slices"

	"github.com/ramet-vm/ramet/api"
)

// networkForSpawns returns the egress rules of a machine that the server spawns from an image, or nil
// for the daemon's default. Unless the user's flags set them, they are the strictest of the machines
// that the user gave, so that a fresh machine is no way out of those.
func (s *session) networkForSpawns(ctx context.Context, image string) (*api.Egress, error) {
	if s.defaultSpawn.Network != nil {
		return s.defaultSpawn.Network, nil
	}
	sources, err := s.networkSources(ctx, image)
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

// networkSources returns the ids of the branches that the user gave. If the user's image or the
// spawn's is a tag, it adds the branch whose settings that tag has.
func (s *session) networkSources(ctx context.Context, image string) ([]string, error) {
	sources := slices.Clone(s.reach.given)
	if image == "" {
		return sources, nil
	}
	if len(sources) == 0 && s.defaultSpawn.Image == "" {
		// The daemon gives a tag's spawn that tag's rules by itself.
		return nil, nil
	}
	tags, err := s.client.ListTags(ctx)
	if err != nil {
		return nil, err
	}
	for _, tag := range tags {
		if tag.Name != image && tag.Name != s.defaultSpawn.Image {
			continue
		}
		tagged, err := s.client.Resolve(ctx, tag)
		if err != nil {
			return nil, err
		}
		sources = append(sources, cmp.Or(tagged.Commit.Via, tagged.Commit.Branch))
	}
	return sources, nil
}
