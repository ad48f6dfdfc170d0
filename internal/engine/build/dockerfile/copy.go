package dockerfile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/ramet-vm/ramet/internal/engine/build/tree"
)

var (
	webAddress = regexp.MustCompile(`^https?://`)
	// gitAddress matches what Docker takes for a repository.
	gitAddress = regexp.MustCompile(`^(git@.+:|git://|ssh://|https?://[^#?]*\.git([#?]|$))`)
	sha256Text = regexp.MustCompile(`^sha256:([0-9a-f]{64})$`)
)

// planCopy ignores --link, which changes only how Docker stores the result.
func (s *stageState) planCopy(c *instructions.CopyCommand, line int) (*Copy, error) {
	plan, err := s.planSources(c.SourcesAndDest, c.ExcludePatterns, c.Chown, c.Chmod)
	if err != nil {
		return nil, err
	}
	if len(plan.URLs) > 0 {
		return nil, errors.New("COPY cannot take a URL, but ADD can")
	}
	plan.Parents = c.Parents
	plan.From, err = s.planner.source(c.From, line)
	return plan, err
}

func (s *stageState) planAdd(c *instructions.AddCommand) (*Copy, error) {
	plan, err := s.planSources(c.SourcesAndDest, c.ExcludePatterns, c.Chown, c.Chmod)
	if err != nil {
		return nil, err
	}
	plan.UnpackPaths = c.Unpack == nil || *c.Unpack
	plan.UnpackURLs = c.Unpack != nil && *c.Unpack
	if c.Checksum == "" {
		return plan, nil
	}
	digest := sha256Text.FindStringSubmatch(strings.ToLower(c.Checksum))
	switch {
	case len(plan.URLs) != 1 || len(c.SourcePaths) != 1:
		return nil, errors.New("ADD --checksum is for one URL")
	case digest == nil:
		return nil, fmt.Errorf("ADD --checksum needs sha256: and 64 hexadecimal digits, and has %q", c.Checksum)
	}
	plan.SHA256 = digest[1]
	return plan, nil
}

// planSources plans what COPY and ADD have in common.
func (s *stageState) planSources(c instructions.SourcesAndDest, exclude []string, owner, mode string) (*Copy, error) {
	if _, err := tree.ParseMode(mode); err != nil {
		return nil, err
	}
	plan := &Copy{To: s.absolute(c.DestPath), Exclude: exclude, Owner: owner, Mode: mode}
	lastName := c.DestPath[strings.LastIndex(c.DestPath, "/")+1:]
	isFolder := lastName == "" || lastName == "." || len(c.SourcePaths)+len(c.SourceContents) > 1
	if isFolder && plan.To != "/" {
		plan.To += "/"
	}
	for _, source := range c.SourcePaths {
		switch {
		case gitAddress.MatchString(source):
			return nil, unsupported("a Git repository as a source").WithHint("Use `RUN git clone`.")
		case webAddress.MatchString(source):
			plan.URLs = append(plan.URLs, source)
		default:
			plan.Paths = append(plan.Paths, source)
		}
	}
	for _, heredoc := range c.SourceContents {
		plan.Heredocs = append(plan.Heredocs, Heredoc{Name: heredoc.Path, Content: heredoc.Data})
	}
	return plan, tree.Query{Paths: plan.Paths, Exclude: exclude}.Check()
}
