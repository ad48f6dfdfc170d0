package foldersync

import (
	"context"
	"crypto/sha256"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/git-pkgs/gitignore"

	"github.com/ramet-vm/ramet/internal/textfile"
)

// This file keeps a guest from getting the files that its client ignores. The guest could otherwise
// drop a rule, have one pass carry that to the client, and get the user's secrets with the next pass.

// findExposures looks at the ignore files that a plan changes on the client. For each whose change could
// end the ignoring of an entry there, it returns that entry's path.
func (p *pass) findExposures(ctx context.Context, planned *plan, sent, present *tree) (map[string]string, error) {
	var changes []ruleChange
	for name, n := range planned.notes {
		if path.Base(name) != ignoreFile || !n.intent.exists || n.intent.at != client {
			continue
		}
		if change, loosens := compareRules(name, present.ruleFiles[name], sent.ruleFiles[name]); loosens {
			changes = append(changes, change)
		}
	}
	if len(changes) == 0 {
		return nil, nil
	}
	// The scan of a receiver does not enter the folders that only it has.
	whole, err := scanSender(ctx, p.folders[client], p.outer[client])
	if err != nil {
		return nil, err
	}
	ignored := whole.ignoredByRules()
	exposed := map[string]string{}
	for _, change := range changes {
		if i := slices.IndexFunc(ignored, change.mayExpose); i >= 0 {
			exposed[change.file] = ignored[i].path
		}
	}
	return exposed, nil
}

// ruleChange is a change of one ignore file. It is judged alone, since the plan's other steps may fail.
type ruleChange struct {
	file string
	// loosened matches what a dropped rule or a new negation does, and after has the file's new rules.
	loosened, after *gitignore.Matcher
}

// compareRules reports false for a change that can only ignore more. A missing file has no text.
func compareRules(file string, before, after []byte) (_ ruleChange, loosens bool) {
	oldLines := strings.Split(string(textfile.Decode(before)), "\n")
	newLines := strings.Split(string(textfile.Decode(after)), "\n")
	// The last rule that matches wins, so any negation counts once the two files have begun to differ.
	for len(oldLines) > 0 && len(newLines) > 0 && oldLines[0] == newLines[0] {
		oldLines, newLines = oldLines[1:], newLines[1:]
	}
	var loosened []string
	stays := map[string]bool{"": true}
	for _, line := range newLines {
		stays[line] = true
		if pattern, negates := strings.CutPrefix(line, "!"); negates {
			// A pattern that starts with # or ! has to be escaped at the start of a line.
			if strings.IndexAny(pattern, "#!") == 0 {
				pattern = `\` + pattern
			}
			loosened = append(loosened, pattern)
		}
	}
	for _, line := range oldLines {
		if !stays[line] && !strings.HasPrefix(line, "!") {
			loosened = append(loosened, line)
		}
	}
	change := ruleChange{file: file, loosened: gitignore.New(""), after: gitignore.New("")}
	dir := strings.TrimSuffix(strings.TrimSuffix(file, ignoreFile), "/")
	change.loosened.AddPatterns([]byte(strings.Join(loosened, "\n")), dir)
	change.after.AddPatterns(textfile.Decode(after), dir)
	return change, len(loosened) > 0
}

func (c ruleChange) mayExpose(ignored *node) bool {
	isFolder := ignored.version.kind == subfolder
	// A rule for the folder above is no cover, since another ignore file may negate that rule.
	above := path.Dir(ignored.path)
	isCovered := c.after.MatchPath(ignored.path, isFolder) && (above == "." || !c.after.MatchPath(above, true))
	return !isCovered && c.loosened.MatchPath(ignored.path, isFolder)
}

// ignoredByRules returns the entries of a sender's tree that only its ignore files keep out, sorted by path.
func (t *tree) ignoredByRules() []*node {
	var ignored []*node
	for _, parent := range append(slices.Collect(maps.Values(t.nodes)), t.root) {
		for _, n := range parent.children {
			if n.leftOut && !isNeverSynced(n.entry.Name) {
				ignored = append(ignored, n)
			}
		}
	}
	slices.SortFunc(ignored, func(a, b *node) int { return strings.Compare(a.path, b.path) })
	return ignored
}

// pinRules lets a plan write an ignore file only with the text that findExposures has seen.
func pinRules(p *plan, sent *tree) {
	for i, s := range p.writes {
		if path.Base(s.request.Path) == ignoreFile {
			p.writes[i].pinned = new(digestOf(sha256.Sum256(sent.ruleFiles[s.request.Path])))
		}
	}
}
