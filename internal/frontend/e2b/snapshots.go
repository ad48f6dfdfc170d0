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
	"github.com/ramet-vm/ramet/internal/engine/validate"
)

// snapshotMetadata marks the commit of a snapshot. The tags of other commits are never listed,
// moved or deleted through E2B's API.
var snapshotMetadata = map[string]string{"e2b": "snapshot"}

// snapshot is a tag on a commit that has snapshotMetadata. Its ID is the tag's name.
type snapshot struct {
	ID        string   `json:"snapshotID"`
	Names     []string `json:"names"`
	createdAt time.Time
	sandboxID string
}

func snapshotOf(tag string, c api.Commit) snapshot {
	return snapshot{ID: tag, Names: []string{tag}, createdAt: c.CreatedAt, sandboxID: c.Branch}
}

// tagOf returns the tag for E2B's NAME or NAME:VERSION. That is NAME@VERSION, or just NAME for the
// version "default".
func tagOf(template string) string {
	name := strings.TrimSuffix(strings.TrimSpace(template), ":default")
	return strings.ReplaceAll(name, ":", "@")
}

// findSnapshots returns every version of the snapshot with this name, or all snapshots if name is empty.
func findSnapshots(ctx context.Context, name string) ([]snapshot, error) {
	commits, err := org(ctx).Commits.Find(ctx, "", snapshotMetadata)
	if err != nil {
		return nil, err
	}
	var found []snapshot
	for _, c := range commits {
		for _, tag := range c.Tags {
			if name == "" || tag == name || strings.HasPrefix(tag, name+"@") {
				found = append(found, snapshotOf(tag, c))
			}
		}
	}
	return found, nil
}

func (s *Server) snapshotRoutes() {
	route(s, http.StatusCreated, s.serveCreateSnapshot, "POST /sandboxes/{id}/snapshots")
	route(s, http.StatusOK, serveListSnapshots, "GET /snapshots")
	route(s, http.StatusNoContent, serveDeleteSnapshot, "DELETE /templates/{name}")
}

type snapshotRequest struct {
	memoryOption
	Name string `json:"name"`
}

// randomNameLength is the number of random characters in the name of an unnamed snapshot.
const randomNameLength = 12

func (s *Server) serveCreateSnapshot(ctx context.Context, c *call, in snapshotRequest) (any, error) {
	if err := in.check(); err != nil {
		return nil, err
	}
	name := cmp.Or(tagOf(in.Name), "snapshot-"+strings.ToLower(rand.Text()[:randomNameLength]))
	if err := validate.Tag(name); err != nil {
		return nil, err
	}
	earlier, err := findSnapshots(ctx, name)
	if err != nil {
		return nil, err
	}
	req := api.CommitRequest{Message: "snapshot " + name, Metadata: snapshotMetadata}
	commit, rec, err := s.commitIfRunning(ctx, c.sandboxID(), req)
	if err != nil {
		return nil, err
	}
	if rec.Paused {
		return nil, errPaused
	}
	replacesSnapshot := slices.ContainsFunc(earlier, func(snap snapshot) bool { return snap.ID == name })
	_, err = org(ctx).Commits.Tag(ctx, api.TagRequest{Ref: commit.ID, Name: name, Force: replacesSnapshot})
	return snapshotOf(name, commit), err
}

func serveListSnapshots(ctx context.Context, c *call, _ empty) (any, error) {
	query := c.URL.Query()
	found, err := findSnapshots(ctx, tagOf(query.Get("name")))
	if err != nil {
		return nil, err
	}
	if sandboxID := query.Get("sandboxID"); sandboxID != "" {
		found = slices.DeleteFunc(found, func(snap snapshot) bool { return snap.sandboxID != sandboxID })
	}
	return paginate(c, found, func(snap snapshot) (time.Time, string) { return snap.createdAt, snap.ID })
}

// serveDeleteSnapshot removes every version of a snapshot, unless the path names one version.
func serveDeleteSnapshot(ctx context.Context, c *call, _ empty) (any, error) {
	name := tagOf(c.PathValue("name"))
	found, err := findSnapshots(ctx, name)
	if err != nil {
		return nil, err
	}
	// An empty name has found every snapshot, and must not delete them.
	if name == "" || len(found) == 0 {
		return nil, fail(http.StatusNotFound, "snapshot %.200q not found", name)
	}
	for _, snap := range found {
		if err := org(ctx).Commits.Untag(ctx, snap.ID); err != nil {
			return nil, err
		}
	}
	return nil, nil
}
