package e2b

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/engine/idempotency"
	"github.com/ramet-vm/ramet/internal/engine/validate"
)

// baseTemplate is the name of E2B's default template.
const baseTemplate = "base"

// maxMetadataBytes limits a sandbox's metadata, as JSON. docs/reference/e2b.md states it.
const maxMetadataBytes = 64 << 10

func (s *Server) createRoutes() {
	route(s, http.StatusCreated, s.serveCreate, "POST /sandboxes", "POST /v2/sandboxes")
	route(s, http.StatusCreated, s.serveFork, "POST /sandboxes/{id}/fork")
}

type createRequest struct {
	timeoutOption
	sizeOption
	TemplateID string            `json:"templateID"`
	Metadata   map[string]string `json:"metadata"`
	EnvVars    map[string]string `json:"envVars"`
	Internet   *bool             `json:"allow_internet_access"`
	Network    network           `json:"network"`
	AutoPause  bool              `json:"autoPause"`
	AutoResume struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`

	// The remaining fields are read only so that a request for their features can be refused.
	AutoPauseMemory *bool `json:"autoPauseMemory"`
	PausedRetention any   `json:"pausedRetentionSeconds"`
	MCP             any   `json:"mcp"`
	IAM             any   `json:"iam"`
	VolumeMounts    []any `json:"volumeMounts"`
}

// parse checks the request, and splits it into the sandbox's record and the spawn of its branch.
// The spawn has no image yet.
func (in createRequest) parse() (rec record, spawn api.SpawnRequest, err error) {
	timeout, err := in.duration()
	if err != nil {
		return rec, spawn, err
	}
	egress, err := in.Network.egress(in.Internet)
	if err != nil {
		return rec, spawn, err
	}
	err = refuseFeatures(map[string]bool{
		withoutMemory:       isFalse(in.AutoPauseMemory),
		"paused retention":  in.PausedRetention != nil,
		"the MCP gateway":   in.MCP != nil,
		"workload identity": in.IAM != nil,
		"volumes":           len(in.VolumeMounts) > 0,
	})
	if err != nil {
		return rec, spawn, err
	}
	metadata, err := json.Marshal(in.Metadata)
	if err != nil {
		return rec, spawn, err
	}
	if len(metadata) > maxMetadataBytes {
		return rec, spawn, invalid("the metadata has over %d bytes", maxMetadataBytes)
	}

	rec = record{
		Template:     cmp.Or(strings.TrimSpace(in.TemplateID), baseTemplate),
		Metadata:     in.Metadata,
		PrivatePorts: isFalse(in.Network.AllowPublicTraffic),
		MaskHost:     in.Network.MaskRequestHost,
		Timeout:      timeout,
		AutoPause:    in.AutoPause,
		AutoResume:   in.AutoResume.Enabled,
	}
	spawn.Shape = in.shape()
	spawn.Env = in.EnvVars
	spawn.Labels = validate.OnlyLabels(in.Metadata)
	spawn.Network = egress
	return rec, spawn, nil
}

func (s *Server) serveCreate(ctx context.Context, c *call, in createRequest) (any, error) {
	rec, spawn, err := in.parse()
	if err != nil {
		return nil, err
	}
	request, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256(request)
	keyed := idempotency.Call{Key: c.Header.Get(idempotencyHeader), Digest: digest[:]}
	b, err := idempotency.Once(ctx, org(ctx).Idempotency, keyed, func(ctx context.Context) (api.Branch, error) {
		b, err := s.spawnTemplate(ctx, rec.Template, spawn)
		if err != nil {
			return b, err
		}
		return b, s.register(ctx, b.ID, rec)
	})
	if err != nil {
		return nil, err
	}
	// A repeat of the request may come after the sandbox has ended.
	sb := s.sandboxes.find(b.ID)
	if sb == nil {
		return nil, errNoSandbox
	}
	// It may also come with another API key.
	if err := s.ensureGrant(ctx, sb); err != nil {
		return nil, err
	}
	return describe(c, sb.currentRecord(), b), nil
}

// spawnTemplate starts a branch from what a template names. In order of preference, that is a
// stored image, a ref such as a snapshot's tag, the base template, or an image to pull.
func (s *Server) spawnTemplate(ctx context.Context, template string, req api.SpawnRequest) (api.Branch, error) {
	req.Image = template
	images, err := org(ctx).Images.List(ctx)
	if err != nil {
		return api.Branch{}, err
	}
	isTemplate := func(image api.Image) bool { return image.Name == template || image.Name == template+":latest" }
	if slices.ContainsFunc(images, isTemplate) {
		return org(ctx).Creator.Spawn(ctx, req)
	}

	ref := tagOf(template)
	named, err := org(ctx).Commits.Resolve(ctx, ref)
	// A tag may replace the base template, but a branch that happens to have its name does not.
	if err == nil && (ref != baseTemplate || slices.Contains(named.Commit.Tags, ref)) {
		return org(ctx).Creator.SpawnFrom(ctx, ref, req)
	}
	if ref == baseTemplate {
		if err := s.warmBaseImage(org(ctx).ID, req.Shape); err != nil {
			return api.Branch{}, err
		}
		req.Image = boot.AccountImage
		return org(ctx).Creator.Spawn(ctx, req)
	}
	if code := api.CodeOf(err); code != api.CodeNotFound && code != api.CodeBranchReleased {
		return api.Branch{}, err
	}

	if strings.ContainsAny(ref, "~^") || strings.HasPrefix(ref, "br-") {
		return api.Branch{}, fail(http.StatusNotFound, "template not found: %v", err)
	}
	if !isImageReference(template) {
		return api.Branch{}, fail(http.StatusNotFound, "template %.200q not found. "+
			"Give base, a snapshot, a commit's id, a stored image, or an OCI reference with its tag.", template)
	}
	return org(ctx).Creator.Spawn(ctx, req)
}

// isImageReference reports whether a template names Ramet's default image or an image to pull.
// A bare name, or one with E2B's version :default, could be a template of E2B's own, and must not
// be pulled from a registry.
func isImageReference(template string) bool {
	return template == "default" || (strings.ContainsAny(template, ":/") && !strings.HasSuffix(template, ":default"))
}

// warmBaseImage builds and boots the base template's image. It does not use the request's context,
// so that it outlasts a client that times out, whose retry then finds the image ready.
func (s *Server) warmBaseImage(orgID string, shape api.Shape) error {
	ctx, leave, err := s.gate.Enter(s.life, orgID)
	if err != nil {
		return err
	}
	defer leave()
	return org(ctx).Images.Warm(ctx, boot.AccountImage, shape)
}

// register makes a new branch a running sandbox, with rec's settings and with new tokens for the caller.
// If that fails, it releases the branch.
func (s *Server) register(ctx context.Context, branchID string, rec record) error {
	ctx = context.WithoutCancel(ctx)
	rec.resetTokens(ctx)
	rec.Paused = false
	rec.StartedAt = time.Now().UTC()
	rec.setTimeout(rec.Timeout)

	sb := &sandbox{id: branchID, orgID: org(ctx).ID, record: rec}
	sb.changing.Lock()
	defer sb.changing.Unlock()
	s.sandboxes.add(sb)
	if err := s.save(ctx, sb, rec); err != nil {
		s.sandboxes.remove(sb)
		_, releaseErr := org(ctx).Branches.ChangeState(ctx, branchID, branch.Release)
		return errors.Join(err, releaseErr)
	}
	return nil
}

type forkRequest struct {
	timeoutOption
	Count int `json:"count"`
}

// serveFork replies with one result for each fork, which holds either its sandbox or an error.
func (s *Server) serveFork(ctx context.Context, c *call, in forkRequest) (any, error) {
	timeout, err := in.duration()
	if err != nil {
		return nil, err
	}
	_, rec, err := s.commitIfRunning(ctx, c.sandboxID(), api.CommitRequest{Message: "fork"})
	if err != nil {
		return nil, err
	}
	forks, err := org(ctx).Creator.Fork(ctx, api.ForkRequest{Ref: c.sandboxID(), Count: in.Count})
	if err != nil {
		return nil, err
	}
	rec.Timeout = timeout
	results := []object{}
	for _, fork := range forks {
		result := object{}
		if err := s.register(ctx, fork.ID, rec); err != nil {
			result["error"] = s.failureOf(ctx, err)
		} else if sb := s.sandboxes.find(fork.ID); sb != nil {
			result["sandbox"] = describe(c, sb.currentRecord(), fork)
		}
		results = append(results, result)
	}
	return results, nil
}

// commitIfRunning commits a sandbox as it is now, and returns its record too. For a paused sandbox
// the commit is zero, since its branch's head already holds the machine.
func (s *Server) commitIfRunning(ctx context.Context, id string, req api.CommitRequest) (api.Commit, record, error) {
	var commit api.Commit
	var seen record
	sb, err := s.findOwn(ctx, id)
	if err != nil {
		return commit, seen, err
	}
	err = s.change(ctx, sb, func(ctx context.Context, rec record) (err error) {
		seen = rec
		if !rec.Paused {
			commit, err = org(ctx).Branches.Commit(ctx, id, req)
		}
		return err
	})
	return commit, seen, err
}
