package e2b

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// snapshotMark is the metadata of a snapshot's commit. No other tag is listed, moved or deleted.
var snapshotMark = map[string]string{"e2b": "snapshot"}

// snapshot is a tag.
type snapshot struct {
	ID      string   `json:"snapshotID"`
	Names   []string `json:"names"`
	at      time.Time
	sandbox string
}

func snapshotOf(tag string, c api.Commit) snapshot {
	return snapshot{tag, []string{tag}, c.CreatedAt, c.Branch}
}

// tagOf turns E2B's NAME:VERSION into what a tag can be named.
func tagOf(template string) string {
	return strings.ReplaceAll(strings.TrimSuffix(strings.TrimSpace(template), ":default"), ":", "@")
}

// findSnapshots returns all, or the versions of one name.
func findSnapshots(ctx context.Context, name string) (found []snapshot, err error) {
	commits, err := org(ctx).FindCommits(ctx, "", snapshotMark)
	for _, c := range commits {
		for _, tag := range c.Tags {
			if name == "" || tag == name || strings.HasPrefix(tag, name+"@") {
				found = append(found, snapshotOf(tag, c))
			}
		}
	}
	return found, err
}

func (s *Server) snapshotRoutes() {
	route(s, http.StatusCreated, s.createSnapshot, "POST /sandboxes/{id}/snapshots")
	route(s, http.StatusOK, func(ctx context.Context, c *call, _ empty) (any, error) {
		found, err := findSnapshots(ctx, tagOf(c.URL.Query().Get("name")))
		if err != nil {
			return nil, err
		}
		sandbox := c.URL.Query().Get("sandboxID")
		found = slices.DeleteFunc(found, func(s snapshot) bool { return sandbox != "" && s.sandbox != sandbox })
		return page(c, found, func(s snapshot) (time.Time, string) { return s.at, s.ID })
	}, "GET /snapshots")
	route(s, http.StatusNoContent, func(ctx context.Context, c *call, _ empty) (any, error) {
		name := tagOf(c.PathValue("name"))
		found, err := findSnapshots(ctx, name)
		if err == nil && (name == "" || len(found) == 0) {
			err = fail(http.StatusNotFound, "snapshot %.200q not found", name)
		}
		for i := 0; i < len(found) && err == nil; i++ {
			err = org(ctx).Untag(ctx, found[i].ID)
		}
		return nil, err
	}, "DELETE /templates/{name}")
}

func (s *Server) createSnapshot(ctx context.Context, c *call, in struct {
	memory
	Name string `json:"name"`
},
) (any, error) {
	name := cmp.Or(tagOf(in.Name), "snapshot-"+strings.ToLower(rand.Text()[:12]))
	earlier, err := findSnapshots(ctx, name)
	if err = cmp.Or(in.check(), engine.CheckTag(name), err); err != nil {
		return nil, err
	}
	made, n, err := s.capture(ctx, c, api.CommitRequest{Message: "snapshot " + name, Metadata: snapshotMark})
	if err != nil || n.Paused {
		return nil, cmp.Or(err, error(errPaused))
	}
	_, err = org(ctx).Tag(ctx, api.TagRequest{Ref: made.ID, Name: name, Force: slices.ContainsFunc(earlier, func(s snapshot) bool { return s.ID == name })})
	return snapshotOf(name, made), err
}
