package tree

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
)

// filter hides the files under a folder that match some patterns.
type filter struct {
	// prefix is the folder's path, and ends in a slash.
	prefix  string
	matcher *patternmatcher.PatternMatcher
}

// Excluding returns a view without the files under a folder that patterns exclude. The patterns are
// those of a .dockerignore in that folder.
func (v View) Excluding(folder string, patterns []string) (View, error) {
	if len(patterns) == 0 {
		return v, nil
	}
	matcher, err := patternmatcher.New(patterns)
	if err != nil {
		return v, fmt.Errorf("a pattern is malformed: %w", err)
	}
	v.filters = append(slices.Clip(v.filters), filter{prefix: strings.TrimSuffix(folder, "/") + "/", matcher: matcher})
	return v, nil
}

// shows reports whether a file passes the filters. An excluded folder passes if a pattern that starts
// with ! brings back something in it.
func (v View) shows(ctx context.Context, file File) (bool, error) {
	needsContent := false
	for _, f := range v.filters {
		relative, isUnder := strings.CutPrefix(file.Name, f.prefix)
		if !isUnder {
			continue
		}
		excluded, err := f.matcher.MatchesOrParentMatches(relative)
		if err != nil {
			return false, fmt.Errorf("a pattern is malformed: %w", err)
		}
		if excluded && (!file.IsFolder() || !f.mayBringBack(relative)) {
			return false, nil
		}
		needsContent = needsContent || excluded
	}
	if !needsContent {
		return true, nil
	}
	content, err := v.list(ctx, file.Name)
	return len(content) > 0, err
}

// mayBringBack reports whether a pattern that starts with ! could match something in a folder. It keeps
// a folder such as node_modules from being listed for nothing.
func (f filter) mayBringBack(folder string) bool {
	names := strings.Split(folder, "/")
	return slices.ContainsFunc(f.matcher.Patterns(), func(p *patternmatcher.Pattern) bool {
		return p.Exclusion() && mayMatchBelow(strings.Split(p.String(), "/"), names)
	})
}

// mayMatchBelow compares the parts of a pattern with the names in a folder's path, as far as both go.
func mayMatchBelow(pattern, names []string) bool {
	for i, part := range pattern[:min(len(pattern), len(names))] {
		if strings.Contains(part, "**") {
			return true
		}
		// A part is malformed if a slash in brackets has split it, and then decides nothing.
		if isMatch, err := path.Match(part, names[i]); !isMatch && err == nil {
			return false
		}
	}
	return true
}

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, `*?[\`) }
