package engine

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path"
	"strconv"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

const (
	keptSurveys    = 256
	maxSurveyBytes = 64 << 20
)

// Survey is a commit as the host can read it. It must be closed.
type Survey struct {
	Store *store.Store
	// Disk has all that the guest had not yet written out, and Report the rest, as
	// guestproto.SurveyArgument describes. Neither is to be trusted.
	Disk, Report store.Volume
	// Warning is set if the commit's memory could not be loaded.
	Warning string
	held    holds
}

// Close lets its volumes go.
func (s *Survey) Close() { s.held.release() }

// share returns a Survey with holds of its own.
func (s Survey) share() *Survey {
	s.held = nil
	s.held.add(s.Store, s.Disk, s.Report)
	return &s
}

// surveyKey has the arguments of Org.Survey.
type surveyKey struct{ commit, within string }

// surveys are an org's latest. They last until its next collection.
type surveys struct {
	mu     sync.Mutex
	latest *simplelru.LRU[surveyKey, *Survey]
}

// use calls do under the lock.
func (all *surveys) use(do func(*simplelru.LRU[surveyKey, *Survey])) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.latest == nil {
		all.latest, _ = simplelru.NewLRU(keptSurveys, func(_ surveyKey, s *Survey) { s.Close() }) // fails only for a size of 0
	}
	do(all.latest)
}

func (o *Org) forgetSurveys() {
	o.surveys.use(func(latest *simplelru.LRU[surveyKey, *Survey]) {
		if latest.Len() > 0 {
			latest.Purge()
			o.swept.Store(0)
		}
	})
}

// Survey has a copy of a commit sync its disk and describe the rest, unless one lately did.
// With a path for within, the Survey has no Disk, and reports only on tmpfs at that path.
func (o *Org) Survey(ctx context.Context, commit, within string) (s *Survey, err error) {
	key := surveyKey{commit, within}
	o.surveys.use(func(latest *simplelru.LRU[surveyKey, *Survey]) {
		if known, ok := latest.Get(key); ok {
			s = known.share()
		}
	})
	if s != nil {
		return s, nil
	}
	if err := o.CheckDisk(); err != nil {
		return nil, err
	}
	s, report := &Survey{Store: o.store}, &report{}
	err = o.withCopy(ctx, commit, report, func(c copied) error {
		if err := o.runSurvey(ctx, c, within); err != nil {
			return api.Errorf(api.CodeFileFailed, "cannot look into commit %s: %v", commit, err).WithHint("Fork it, and look at the fork.")
		}
		s.Warning = c.warning
		if within == "" {
			disk, err := c.StoreDisk()
			if err != nil {
				return err
			}
			s.Disk, s.held = disk.Volume(), holds{disk}
		}
		text, err := o.hold(func(w *store.Writer) (store.Volume, error) { return w.WriteAll(store.Volume{}, report.bytes()) })
		if err == nil {
			s.Report, s.held = text.Volume(), append(s.held, text)
		}
		return err
	})
	if err != nil {
		s.Close()
		return nil, err
	}
	o.surveys.use(func(latest *simplelru.LRU[surveyKey, *Survey]) {
		if !latest.Contains(key) {
			latest.Add(key, s.share())
		}
	})
	return s, nil
}

// runSurvey gives this release's program to an agent whose own survey is of an older version.
func (o *Org) runSurvey(ctx context.Context, c copied, within string) error {
	program := "/proc/self/exe"
	if c.protocol < guestproto.SurveyVersion {
		agent, err := os.Open(o.cfg.Agent)
		if err != nil {
			return err
		}
		defer agent.Close()
		program = "/dev/.ramet-guest"
		if err := c.Link().Do(ctx, writeJob(program, 0o700, agent)); err != nil {
			return err
		}
	}
	return c.Run(guestproto.Start{
		Argv: []string{program, guestproto.SurveyArgument, c.image.User, c.image.WorkDir},
		Env:  []string{guestproto.SurveyVariable + "=1", guestproto.SurveyWithinVariable + "=" + within, "GOMAXPROCS=1"},
		Cwd:  "/",
	})
}

// report is a guestlink.Log that keeps what Ramet's own command prints.
type report struct {
	guestlink.Discard
	mu   sync.Mutex
	data []byte
}

func (r *report) Append(id string, stream api.Stream, data []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if id == guestlink.OwnCommand && stream == api.Stdout && len(r.data) < maxSurveyBytes {
		r.data = append(r.data, data...)
	}
}

func (r *report) bytes() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.data
}

// maxTraceBytes is more than an agent writes.
const maxTraceBytes = 16 << 20

// Trace returns a commit's file from guestproto.TraceFolder, which is not to be trusted.
func (o *Org) Trace(ctx context.Context, ref string) ([]byte, error) {
	t, err := o.resolve(ctx, ref)
	if err == nil {
		t.commit, err = o.lastStep(ctx, t.commit)
	}
	if err == nil && t.commit.Kind == api.KindRollback {
		t, err = o.resolve(ctx, t.commit.Parent)
	}
	if err != nil {
		return nil, err
	}
	if t.commit.Trace == 0 {
		return nil, api.Errorf(api.CodeNotFound, "commit %s has no trace", t.commit.ID).WithHint("Run a command with `ramet exec --trace`.")
	}
	var file bytes.Buffer
	err = o.withCopy(ctx, t.commit.ID, guestlink.Discard{}, func(c copied) error {
		if c.warning != "" {
			return api.Errorf(api.CodeIncompatibleCommit, "a trace is in its commit's memory, and %s", c.warning).WithHint("Use a host that can load it.")
		}
		return c.Link().Do(ctx, readJob(path.Join(guestproto.TraceFolder, strconv.FormatUint(t.commit.Trace, 10)), bounded{&file}))
	})
	if api.CodeOf(err) == api.CodeNotFound {
		err = api.Errorf(api.CodeNotFound, "the trace of commit %s is missing", t.commit.ID).WithHint("Its program could not be started, or the guest had no room for the trace, or a command removed that.")
	}
	return file.Bytes(), err
}

type bounded struct{ to *bytes.Buffer }

func (b bounded) Write(p []byte) (int, error) {
	if b.to.Len() > maxTraceBytes {
		return 0, fmt.Errorf("%w: a trace of over %s", guestproto.ErrViolation, size(maxTraceBytes))
	}
	return b.to.Write(p)
}
