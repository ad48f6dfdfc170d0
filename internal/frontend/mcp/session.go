package mcp

import (
	"cmp"
	"context"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// session is one client's use of the server. It is safe for concurrent use.
type session struct {
	client *ramet.Client
	reach  *reach
	// defaultSpawn is the request with which new sandboxes are made.
	defaultSpawn api.SpawnRequest
	// life ends with the server.
	life context.Context
	// spawns counts the spawns that are under way, which may outlast their calls.
	spawns sync.WaitGroup

	// choosing is held while a call finds or spawns the current branch, so that concurrent first
	// calls share one spawn. It is taken before mu.
	choosing sync.Mutex

	// mu guards current.
	mu sync.Mutex
	// current is the id of the branch that tools use by default. It is empty if there is none.
	current string
}

// sessionPattern matches what may be a part of a branch's name, between two slashes.
var sessionPattern = regexp.MustCompile(`^[\w.-]{1,64}$`)

// newSession checks a server's settings, and finds the branches that they name.
func newSession(life context.Context, client *ramet.Client, cfg Config) (*session, error) {
	if cfg.Session != "" && !sessionPattern.MatchString(cfg.Session) {
		return nil, api.Errorf(api.CodeInvalidRequest, "%.200q cannot name a session", cfg.Session).
			WithHint("Use up to 64 ASCII letters, digits and _ . -")
	}
	r := &reach{client: client, wholeOrg: cfg.AllBranches, session: cfg.Session, trials: map[string]string{}}
	s := &session{client: client, reach: r, defaultSpawn: cfg.Spawn, life: life}
	for _, name := range cfg.Branches {
		b, err := client.GetBranch(life, name)
		if err != nil {
			return nil, err
		}
		r.given = append(r.given, b.ID)
		s.current = cmp.Or(s.current, b.ID)
	}
	return s, nil
}

// BranchChoice is the part of a tool's input that chooses the branch.
type BranchChoice struct {
	Branch branchName `json:"branch,omitempty" jsonschema:"A branch's id or name. The default is the current branch."`
}

func (c BranchChoice) namesBranch() bool { return strings.TrimSpace(string(c.Branch)) != "" }

// CommitChoice is the part of a tool's input that chooses a commit, or else a branch as it is now.
type CommitChoice struct {
	BranchChoice
	Commit refName `json:"commit,omitempty" jsonschema:"From history or another result, in place of the branch's newest."`
}

// chooseBranch returns the id of the branch that a call names, or else of the current branch.
// If there is no current branch, it spawns one.
func (s *session) chooseBranch(ctx context.Context, choice BranchChoice) (string, error) {
	if choice.namesBranch() {
		b, err := s.reach.branch(ctx, choice.Branch)
		return b.ID, err
	}
	s.choosing.Lock()
	defer s.choosing.Unlock()
	if current := s.currentBranch(); current != "" {
		return current, nil
	}
	b, err := s.spawnMachine(ctx, s.defaultSpawn)
	if err != nil {
		return "", err
	}
	return s.swapCurrent("", b.ID), nil
}

// chooseRef returns a ref for reading the commit that a call names, or else what chooseBranch returns.
func (s *session) chooseRef(ctx context.Context, choice CommitChoice) (string, error) {
	if choice.Commit != "" {
		return s.reach.optionalRef(ctx, choice.Commit)
	}
	return s.chooseBranch(ctx, choice.BranchChoice)
}

// chooseStart is chooseRef for a call that starts machines. They take the settings of the branch that
// the call names, or else of the branch that chooseSettings returns.
func (s *session) chooseStart(ctx context.Context, choice CommitChoice) (string, error) {
	if choice.Commit == "" {
		return s.chooseBranch(ctx, choice.BranchChoice)
	}
	at, err := s.reach.locate(ctx, choice.Commit)
	if err != nil {
		return "", err
	}
	if choice.namesBranch() {
		named, err := s.reach.branch(ctx, choice.Branch)
		return at.refVia(named.ID), err
	}
	via, err := s.chooseSettings(ctx, at)
	return at.refVia(via), err
}

// chooseSettings returns the id of the branch whose settings a machine at a place takes. In order of
// preference, that is the current branch if it has the commit, the branch that the place's tag was made
// from if that is in reach, and the place's own branch.
func (s *session) chooseSettings(ctx context.Context, at place) (string, error) {
	if at.commit == nil {
		return at.branch, nil
	}
	current := s.currentBranch()
	if current == at.branch {
		return current, nil
	}
	if current != "" {
		b, err := s.client.GetBranch(ctx, current)
		if err != nil {
			return "", err
		}
		inherited, err := s.reach.inherits(ctx, b, *at.commit)
		if inherited || err != nil {
			return current, err
		}
	}
	if at.commit.Via != "" {
		tagged, err := s.client.GetBranch(ctx, at.commit.Via)
		if err != nil || s.reach.has(tagged) {
			return tagged.ID, err
		}
	}
	return at.branch, nil
}

// getBranch describes the branch that chooseBranch returns.
func (s *session) getBranch(ctx context.Context, choice BranchChoice) (api.Branch, error) {
	if choice.namesBranch() {
		return s.reach.branch(ctx, choice.Branch)
	}
	id, err := s.chooseBranch(ctx, choice)
	if err != nil {
		return api.Branch{}, err
	}
	return s.client.GetBranch(ctx, id)
}

func (s *session) currentBranch() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// swapCurrent makes next the current branch, but only if old is current now. Either may be empty,
// for no branch. It returns the branch that is current afterwards.
func (s *session) swapCurrent(old, next string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == old {
		s.current = next
	}
	return s.current
}

// hibernateOwn hibernates the server's own branches that still live.
func (s *session) hibernateOwn(ctx context.Context) error {
	var group errgroup.Group
	for _, id := range s.reach.ownBranches() {
		group.Go(func() error {
			_, err := s.client.Hibernate(ctx, id)
			if code := api.CodeOf(err); code == api.CodeBranchReleased || code == api.CodeNotFound {
				return nil
			}
			return err
		})
	}
	return group.Wait()
}
