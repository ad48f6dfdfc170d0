package history

import (
	"context"
	"os"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/access"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

const (
	// keptSurveys is how many surveys an org keeps for reuse.
	keptSurveys = 256
	// maxSurveyBytes bounds a survey's report.
	maxSurveyBytes = 64 << 20
)

// survey is a commit as the host can read it. It must be closed.
type survey struct {
	store *store.Store
	// disk includes all that the guest had not yet written out. report has the rest of the machine, as
	// guestproto.SurveyArgument describes. Both come from the guest, and are not to be trusted.
	disk, report store.Volume
	// attachments are the volumes in the slots of disk.
	attachments []catalog.Attachment
	// fromDisk and warning are as in boot.Copy.
	fromDisk bool
	warning  string
	held     repo.Holds
}

func (s *survey) close() { s.held.Release() }

// share returns the same survey with holds of its own.
func (s survey) share() *survey {
	s.held = nil
	s.held.Add(s.store, s.disk, s.report)
	return &s
}

// surveyKey has the arguments of Surveys.take.
type surveyKey struct{ commit, within string }

// Surveys makes surveys of an org's commits, and keeps the latest until the org's next collection. It
// is safe for concurrent use.
type Surveys struct {
	repo   *repo.Repo
	copies *boot.Copies
	host   *admission.Host
	agent  boot.Agent

	mu     sync.Mutex
	latest *simplelru.LRU[surveyKey, *survey]
}

// NewSurveys returns the Surveys of a Repo.
func NewSurveys(r *repo.Repo, copies *boot.Copies, host *admission.Host, agent boot.Agent) *Surveys {
	// NewLRU fails only for a size of 0.
	latest, _ := simplelru.NewLRU(keptSurveys, func(_ surveyKey, s *survey) { s.close() })
	return &Surveys{repo: r, copies: copies, host: host, agent: agent, latest: latest}
}

// Forget drops the surveys that are kept, so that a collection can free their pages.
func (all *Surveys) Forget() {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.latest.Len() > 0 {
		all.latest.Purge()
		all.repo.NoteGarbage()
	}
}

// find returns nil if no such survey is kept.
func (all *Surveys) find(key surveyKey) *survey {
	all.mu.Lock()
	defer all.mu.Unlock()
	if known, ok := all.latest.Get(key); ok {
		return known.share()
	}
	return nil
}

func (all *Surveys) keep(key surveyKey, s *survey) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if !all.latest.Contains(key) {
		all.latest.Add(key, s.share())
	}
}

// take has a copy of a commit sync its disk and describe the rest, unless one lately did. If within
// is a path, the survey has no disk, and reports only on tmpfs at that path.
func (all *Surveys) take(ctx context.Context, commit, within string) (*survey, error) {
	key := surveyKey{commit: commit, within: within}
	if known := all.find(key); known != nil {
		return known, nil
	}
	if err := all.host.CheckDisk(); err != nil {
		return nil, err
	}
	s := &survey{store: all.repo.Store}
	printed := &surveyOutput{}
	err := all.copies.With(ctx, commit, printed, func(c boot.Copy) error {
		if err := all.runSurveyor(ctx, c, within); err != nil {
			return api.Errorf(api.CodeFileFailed, "cannot look into commit %s: %v", commit, err).
				WithHint("Fork it, and look at the fork.")
		}
		s.fromDisk = c.FromDisk
		s.warning = c.Warning
		if within == "" {
			disk, err := c.Machine.StoreDisk()
			if err != nil {
				return err
			}
			s.disk = disk.Volume()
			s.attachments = c.Machine.Attachments()
			s.held = append(s.held, disk)
		}
		report, err := all.repo.WriteVolume(
			func(w *store.Writer) (store.Volume, error) { return w.WriteAll(store.Volume{}, printed.bytes()) },
		)
		if err != nil {
			return err
		}
		s.report = report.Volume()
		s.held = append(s.held, report)
		return nil
	})
	if err != nil {
		s.close()
		return nil, err
	}
	all.keep(key, s)
	return s, nil
}

// runSurveyor runs the agent's program in the copy, in the mode in which it prints a survey. An agent
// that would print an older version is given this release's program to run.
func (all *Surveys) runSurveyor(ctx context.Context, c boot.Copy, within string) error {
	program := "/proc/self/exe"
	if c.Protocol < guestproto.SurveyVersion {
		agent, err := os.Open(all.agent.Path)
		if err != nil {
			return err
		}
		defer agent.Close()
		program = "/dev/.ramet-guest"
		if err := c.Machine.Link().Do(ctx, access.WriteJob(program, 0o700, agent)); err != nil {
			return err
		}
	}
	return c.Machine.Run(guestproto.Start{
		Argv: []string{program, guestproto.SurveyArgument, c.Image.User, c.Image.WorkDir},
		Env:  []string{guestproto.SurveyVariable + "=1", guestproto.SurveyWithinVariable + "=" + within, "GOMAXPROCS=1"},
		Cwd:  "/",
	})
}

// surveyOutput is a guestlink.Log that keeps what Ramet's own command prints.
type surveyOutput struct {
	guestlink.Discard
	mu   sync.Mutex
	data []byte
}

func (o *surveyOutput) Append(id string, stream api.Stream, data []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if id == guestlink.OwnCommand && stream == api.Stdout && len(o.data) < maxSurveyBytes {
		o.data = append(o.data, data...)
	}
}

func (o *surveyOutput) bytes() []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.data
}
