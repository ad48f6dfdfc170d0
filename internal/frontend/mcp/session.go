package mcp

import (
	"context"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// session is one client's use of the server. It is safe for concurrent use.
type session struct {
	client *ramet.Client
	// defaultSpawn is the request with which new sandboxes are made.
	defaultSpawn api.SpawnRequest
	// life ends with the server.
	life context.Context
	// spawns counts the spawns that are under way, which may outlast their calls.
	spawns sync.WaitGroup

	// choosing is held while a call finds or spawns the current branch, so that concurrent first
	// calls share one spawn. It is taken before mu.
	choosing sync.Mutex

	// mu guards current and made.
	mu sync.Mutex
	// current is the id of the branch that tools use by default. It is empty if there is none.
	current string
	// made holds the ids of the branches that this session made.
	made []string
}

// BranchChoice is the part of a tool's input that chooses the branch.
type BranchChoice struct {
	Branch string `json:"branch,omitempty" jsonschema:"A branch's id or name. The default is the current branch."`
}

// CommitChoice is the part of a tool's input that chooses a commit, or else a branch as it is now.
type CommitChoice struct {
	BranchChoice
	Commit string `json:"commit,omitempty" jsonschema:"From history or another result, in place of the branch's newest."`
}

// chooseBranch returns the branch that a call names, or else the current branch.
// If there is no current branch, it spawns one.
func (s *session) chooseBranch(ctx context.Context, choice BranchChoice) (string, error) {
	if name := strings.TrimSpace(choice.Branch); name != "" {
		return name, nil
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
	s.remember(b)
	return s.swapCurrent("", b.ID), nil
}

// chooseRef returns the commit that a call names, or else what chooseBranch returns.
func (s *session) chooseRef(ctx context.Context, choice CommitChoice) (string, error) {
	if choice.Commit != "" {
		return choice.Commit, nil
	}
	return s.chooseBranch(ctx, choice.BranchChoice)
}

// getBranch describes the branch that chooseBranch returns.
func (s *session) getBranch(ctx context.Context, choice BranchChoice) (api.Branch, error) {
	name, err := s.chooseBranch(ctx, choice)
	if err != nil {
		return api.Branch{}, err
	}
	return s.client.GetBranch(ctx, name)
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

// remember notes that the session made these branches, so that they are hibernated when it ends.
func (s *session) remember(branches ...api.Branch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range branches {
		s.made = append(s.made, b.ID)
	}
}

// hibernateMade hibernates the branches that the session made and that still live.
func (s *session) hibernateMade(ctx context.Context) error {
	var group errgroup.Group
	s.mu.Lock()
	for _, id := range s.made {
		group.Go(func() error {
			_, err := s.client.Hibernate(ctx, id)
			if code := api.CodeOf(err); code == api.CodeBranchReleased || code == api.CodeNotFound {
				return nil
			}
			return err
		})
	}
	s.mu.Unlock()
	return group.Wait()
}
