package e2b

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/branch"
)

const baseTemplate = "base"

// docs/e2b.md states these.
const (
	defaultTimeout   = 5 * time.Minute
	maxTimeout       = 365 * 24 * time.Hour
	maxMetadataBytes = 64 << 10
)

// lifetime is the part of a request that gives a timeout.
type lifetime struct {
	Timeout *int64 `json:"timeout"`
}

func (l lifetime) duration() (time.Duration, error) {
	if l.Timeout == nil {
		return defaultTimeout, nil
	} else if *l.Timeout < 0 || *l.Timeout > int64(maxTimeout.Seconds()) {
		return 0, invalid("a timeout is from 0 to %.0f seconds, and not %d", maxTimeout.Seconds(), *l.Timeout)
	}
	return time.Duration(*l.Timeout) * time.Second, nil
}

type size struct {
	CPUCount int32 `json:"cpuCount"`
	MemoryMB int32 `json:"memoryMB"`
}

func (s size) shape() api.Shape {
	return api.Shape{VCPU: int(s.CPUCount), MemoryBytes: int64(s.MemoryMB) << 20}
}

type newSandbox struct {
	lifetime
	size
	TemplateID string            `json:"templateID"`
	Metadata   map[string]string `json:"metadata"`
	EnvVars    map[string]string `json:"envVars"`
	Internet   *bool             `json:"allow_internet_access"`
	Network    network           `json:"network"`
	AutoPause  bool              `json:"autoPause"`
	AutoResume struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`

	AutoPauseMemory *bool `json:"autoPauseMemory"`
	PausedRetention any   `json:"pausedRetentionSeconds"`
	MCP             any   `json:"mcp"`
	IAM             any   `json:"iam"`
	VolumeMounts    []any `json:"volumeMounts"`
}

func isFalse(b *bool) bool { return b != nil && !*b }

// refuseAsked fails for the first feature that is asked for.
func refuseAsked(features map[string]bool) error {
	for _, name := range slices.Sorted(maps.Keys(features)) {
		if features[name] {
			return unserved(name)
		}
	}
	return nil
}

const withoutMemory = "a pause, resume or snapshot without memory"

func (s *Server) createRoutes() {
	route(s, http.StatusCreated, s.create, "POST /sandboxes", "POST /v2/sandboxes")
	route(s, http.StatusCreated, s.fork, "POST /sandboxes/{id}/fork")
}

func (s *Server) create(ctx context.Context, c *call, in newSandbox) (any, error) {
	timeout, err := in.duration()
	egress, egressErr := in.Network.egress(in.Internet)
	if err = cmp.Or(err, egressErr, refuseAsked(map[string]bool{
		withoutMemory: isFalse(in.AutoPauseMemory), "paused retention": in.PausedRetention != nil,
		"the MCP gateway": in.MCP != nil, "workload identity": in.IAM != nil, "volumes": len(in.VolumeMounts) > 0,
	})); err != nil {
		return nil, err
	}
	if text, _ := json.Marshal(in.Metadata); len(text) > maxMetadataBytes {
		return nil, invalid("the metadata has over %d bytes", maxMetadataBytes)
	}
	n := note{
		Template: cmp.Or(strings.TrimSpace(in.TemplateID), baseTemplate), Metadata: in.Metadata, MaskHost: in.Network.MaskRequestHost,
		Timeout: timeout, AutoPause: in.AutoPause, AutoResume: in.AutoResume.Enabled,
	}
	req := api.SpawnRequest{Shape: in.shape()}
	req.Env, req.Labels, req.Network = in.EnvVars, engine.AsLabels(in.Metadata), egress
	text, _ := json.Marshal(in) // it came as JSON
	digest := sha256.Sum256(text)
	row, err := engine.Once(ctx, org(ctx), engine.Call{Key: c.Header.Get("Idempotency-Key"), Digest: digest[:]}, func(ctx context.Context) (api.Branch, error) {
		row, err := s.spawn(ctx, n.Template, req)
		if err == nil {
			err = s.adopt(ctx, row.ID, n, isFalse(in.Network.AllowPublicTraffic))
		}
		return row, err
	})
	b := s.find(row.ID)
	if err != nil || b == nil {
		return nil, cmp.Or(err, error(errNoSandbox))
	}
	return describe(c, b, row), nil
}

// spawn pulls only a name that cannot be one of E2B's own templates.
func (s *Server) spawn(ctx context.Context, template string, req api.SpawnRequest) (api.Branch, error) {
	o, ref := org(ctx), tagOf(template)
	images, err := o.Images(ctx)
	if err != nil {
		return api.Branch{}, err
	}
	req.Image = template
	if slices.ContainsFunc(images, func(img api.Image) bool { return img.Name == template || img.Name == template+":latest" }) {
		return o.Spawn(ctx, req)
	}
	switch found, err := o.Resolve(ctx, ref); {
	case err == nil && (ref != baseTemplate || slices.Contains(found.Commit.Tags, ref)):
		return o.SpawnFrom(ctx, ref, req)
	case ref == baseTemplate:
		req.Image = engine.AccountImage
		if err := s.warm(o.ID(), req.Shape); err != nil {
			return api.Branch{}, err
		}
	case api.CodeOf(err) != api.CodeNotFound && api.CodeOf(err) != api.CodeBranchReleased:
		return api.Branch{}, err
	case strings.ContainsAny(ref, "~^") || strings.HasPrefix(ref, "br-"):
		return api.Branch{}, fail(http.StatusNotFound, "template not found: %v", err)
	case template != "default" && (!strings.ContainsAny(template, ":/") || ref != strings.ReplaceAll(template, ":", "@")):
		return api.Branch{}, fail(http.StatusNotFound, "template %.200q not found. Give base, a snapshot, a commit's id, a stored image, or an OCI reference with its tag.", template)
	}
	return o.Spawn(ctx, req)
}

// warm outlasts a client's timeout, so that its retry finds the image built.
func (s *Server) warm(orgID string, shape api.Shape) error {
	ctx, leave, err := s.engine.Enter(s.life, orgID)
	if err != nil {
		return err
	}
	defer leave()
	return org(ctx).Warm(ctx, engine.AccountImage, shape)
}

// adopt makes a sandbox of a new branch, or else releases that.
func (s *Server) adopt(ctx context.Context, id string, n note, private bool) error {
	ctx = context.WithoutCancel(ctx)
	n.AccessToken, n.TrafficToken, n.Paused, n.StartedAt = rand.Text(), "", false, time.Now().UTC()
	if n.extend(n.Timeout); private {
		n.TrafficToken = rand.Text()
	}
	b := &sandbox{id: id, org: org(ctx).ID(), note: n}
	b.changing.Lock()
	defer b.changing.Unlock()
	s.add(b)
	err := s.save(ctx, b, n)
	if err != nil {
		s.forget(b)
		_, releaseErr := org(ctx).Move(ctx, id, branch.Release)
		err = errors.Join(err, releaseErr)
	}
	return err
}

func (s *Server) fork(ctx context.Context, c *call, in struct {
	lifetime
	Count int `json:"count"`
},
) (any, error) {
	timeout, err := in.duration()
	if err != nil {
		return nil, err
	}
	_, n, err := s.capture(ctx, c, api.CommitRequest{Message: "fork"})
	if err != nil {
		return nil, err
	}
	rows, err := org(ctx).Fork(ctx, api.ForkRequest{Ref: c.PathValue("id"), Count: in.Count})
	n.Timeout = timeout
	results := []map[string]any{}
	for _, row := range rows {
		result := map[string]any{}
		if err := s.adopt(ctx, row.ID, n, n.TrafficToken != ""); err != nil {
			result["error"] = s.explain(ctx, err)
		} else if b := s.find(row.ID); b != nil {
			result["sandbox"] = describe(c, b, row)
		}
		results = append(results, result)
	}
	return results, err
}

// capture commits a sandbox as it is now. Of one that is paused it returns no commit, since its head is one.
func (s *Server) capture(ctx context.Context, c *call, req api.CommitRequest) (made api.Commit, n note, err error) {
	err = s.change(ctx, s.find(c.PathValue("id")), func(ctx context.Context, now note) (err error) {
		if n = now; !n.Paused {
			made, err = org(ctx).Commit(ctx, c.PathValue("id"), req)
		}
		return err
	})
	return made, n, err
}
