package build

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/build/dockerfile"
	"github.com/ramet-vm/ramet/internal/engine/build/tree"
	"github.com/ramet-vm/ramet/internal/engine/build/workshop"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/network/scrub"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// runAction carries out a RUN.
type runAction struct {
	noAction
	job  *job
	step dockerfile.Step
	// bound has the files of each bind mount, by the mount's index. inputs sets it.
	bound map[int]*source
}

// inputs has which secrets the build was given, but not their values, and so a new token changes nothing.
func (a *runAction) inputs(ctx context.Context) (any, error) {
	all := []any{a.job.req.Network}
	a.bound = map[int]*source{}
	for i, m := range a.step.Run.Mounts {
		switch m.Type {
		case dockerfile.MountBind:
			a.bound[i] = &source{job: a.job, stage: m.From, query: tree.Query{Paths: []string{m.Source}, Literal: true}}
			digest, err := a.bound[i].digest(ctx)
			if err != nil {
				return nil, err
			}
			all = append(all, digest)
		case dockerfile.MountSecret:
			_, isGiven := a.job.req.Secrets[m.ID]
			all = append(all, isGiven)
		default:
		}
	}
	return all, nil
}

func (a *runAction) do(ctx context.Context, w *work) error {
	var held repo.Holds
	defer held.Release()
	program, err := a.program(ctx, &held)
	if err != nil {
		return err
	}
	shop, err := w.open(ctx)
	if err != nil {
		return err
	}
	swaps := secretSwaps(a.job.req.Secrets)
	outputs := map[api.Stream]*scrub.Writer{}
	for _, stream := range []api.Stream{api.Stdout, api.Stderr} {
		outputs[stream] = scrub.NewWriter(stepOutput{ctx: ctx, work: w, stream: stream}, swaps)
	}
	program.Print = func(stream api.Stream, data []byte) error {
		_, err := outputs[stream].Write(data)
		return err
	}

	w.detail.StartedAt = time.Now().UTC()
	result, err := shop.Run(ctx, program)
	if err != nil {
		return err
	}
	w.detail.Invocation.Cwd = program.Cwd
	w.detail.Invocation.User = program.User
	w.detail.Outcome = result.Outcome
	w.detail.Connections = result.Connections
	if *result.ExitCode != 0 {
		w.failure = runFailure(result)
		w.env = a.arguments()
	}
	return errors.Join(outputs[api.Stdout].Close(), outputs[api.Stderr].Close())
}

func runFailure(result workshop.Result) *api.Error {
	failure := api.Errorf(api.CodeBuildFailed, "the command exited with %d", *result.ExitCode)
	switch {
	case result.OutOfMemory:
		return failure.WithHint("It ran out of memory: build with more --memory.")
	case len(result.Refused) > 0:
		return failure.WithHint("The network rules refused it a connection to %s.", result.Refused[0].Target)
	}
	return failure
}

// arguments returns the variables that the command had and its image lacks.
func (a *runAction) arguments() map[string]string {
	arguments := map[string]string{}
	for _, pair := range a.step.Run.Env {
		if !slices.Contains(a.step.Settings.Env, pair) {
			name, value, _ := strings.Cut(pair, "=")
			arguments[name] = value
		}
	}
	return arguments
}

// proxyArgs are the arguments that a RUN gets without an ARG, as in Docker. No cache key has them.
var proxyArgs = []string{"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "NO_PROXY", "ALL_PROXY"}

// program returns what the workshop is to run, and adds the disks of its mounts to held.
func (a *runAction) program(ctx context.Context, held *repo.Holds) (p workshop.Program, err error) {
	run, req := a.step.Run, a.job.req
	added := repo.Overlay(a.job.cfg.Rules.Placeholders())
	for name, value := range req.Args {
		if slices.Contains(proxyArgs, strings.ToUpper(name)) {
			added[name] = value
		}
	}
	for i, planned := range run.Mounts {
		if planned.Type == dockerfile.MountSecret {
			value, isGiven := req.Secrets[planned.ID]
			if isGiven && planned.Variable != "" {
				added[planned.Variable] = value
			}
			if !isGiven || planned.Target == "" {
				continue
			}
		}
		m, err := a.mount(ctx, planned, a.bound[i], held)
		if err != nil {
			return p, fmt.Errorf("the mount at %s: %w", planned.Target, err)
		}
		p.Mounts = append(p.Mounts, m)
	}
	p.Step = guestproto.Step{
		Argv:    run.Argv,
		Env:     catalog.Image{Env: run.Env}.Environment(added),
		Cwd:     a.step.Settings.WorkDir,
		User:    a.step.Settings.User,
		Offline: run.Offline,
	}
	return p, nil
}

// mount prepares one mount. bound is nil unless it is a bind mount.
func (a *runAction) mount(ctx context.Context, planned dockerfile.Mount, bound *source, held *repo.Holds) (m workshop.Mount, err error) {
	m.StepMount = guestproto.StepMount{
		Target:   planned.Target,
		ReadOnly: planned.ReadOnly,
		Mode:     planned.Mode,
		UID:      planned.UID,
		GID:      planned.GID,
		Bytes:    planned.Bytes,
	}
	switch planned.Type {
	case dockerfile.MountTmpfs:
		m.Kind = guestproto.MountTmpfs
	case dockerfile.MountScript:
		m.Kind = guestproto.MountData
		m.Data = planned.Script
	case dockerfile.MountSecret:
		m.Kind = guestproto.MountData
		m.Data = a.job.req.Secrets[planned.ID]
	case dockerfile.MountCache:
		cache := a.job.cfg.Cache
		m.Disk, err = cache.openMount(ctx, planned.ID, held)
		m.Keep = func(content store.Volume) error { return cache.saveMount(ctx, planned.ID, content) }
	case dockerfile.MountBind:
		err = a.bind(ctx, &m, bound, held)
	}
	return m, err
}

// bind gives a mount a stage's whole disk, or an empty disk with a copy of the files from the folder.
func (a *runAction) bind(ctx context.Context, m *workshop.Mount, bound *source, held *repo.Holds) error {
	files, err := bound.files(ctx)
	if err != nil {
		return err
	}
	if bound.stage != nil {
		m.Disk = a.job.built[bound.stage].Disk
		m.Source = files.Path()
		return nil
	}
	empty, err := a.job.cfg.Repo.EmptyVolume(ctx)
	if err != nil {
		return err
	}
	*held = append(*held, empty)
	m.Disk = empty.Volume()
	m.Source = "/files"
	m.Fill = layerWriter(tree.Empty(), func(l *tree.Layer) error { return l.Add(ctx, files, tree.Placement{To: m.Source}) })
	return nil
}

// stepOutput takes one of a RUN's outputs to the step's log, and to the build's client.
type stepOutput struct {
	ctx    context.Context
	work   *work
	stream api.Stream
}

func (o stepOutput) Write(data []byte) (int, error) {
	log := o.work.rows.Log
	if err := log.Reserve(o.ctx); err != nil {
		return 0, err
	}
	data = bytes.Clone(data)
	log.Append("", o.stream, data)
	o.work.job.reportStep(o.work.step, api.BuildProgress{State: api.BuildOutput, Data: data})
	return len(data), nil
}
