package docs_test

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^```.*?^```")
	codeSpan  = regexp.MustCompile("`[^`\n]*`")
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// link captures the target of a Markdown link or image.
	link = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	// manualPath captures a path within the manual, with its anchor. The manual is in docs in the
	// repository, and in /usr/share/doc/ramet once it is installed.
	manualPath = regexp.MustCompile(`(?:\bdocs|/usr/share/doc/ramet)/([\w/-]+\.(?:md|png|tmpl|go)\b(?:#[\w-]+)?)`)
	// notInAnchor matches the characters that GitHub drops when it makes an anchor of a heading.
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
)

func TestEveryRelativeLinkLeadsSomewhere(t *testing.T) {
	anchors := anchorCache{}
	for file, text := range readRepository(t) {
		if path.Ext(file) != ".md" {
			continue
		}
		prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(text, ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			target := match[1]
			switch {
			case strings.Contains(target, "://"):
				continue
			case strings.HasPrefix(target, "#"):
				target = file + target
			default:
				target = path.Join(path.Dir(file), target)
			}
			if err := anchors.checkTarget(target); err != nil {
				t.Errorf("%s: %v", file, err)
			}
		}
	}
}

// Comments, error messages, scripts and deploy files send their readers to the manual too.
func TestEveryPageThatAFileNamesExists(t *testing.T) {
	anchors := anchorCache{}
	for file, text := range readRepository(t) {
		for _, match := range manualPath.FindAllStringSubmatch(text, -1) {
			if err := anchors.checkTarget("docs/" + match[1]); err != nil {
				t.Errorf("%s: %v", file, err)
			}
		}
	}
}

// readRepository returns the content of each file by its path. It leaves out what builds make.
func readRepository(t *testing.T) map[string]string {
	t.Helper()
	skipped := []string{".git", "bin", "build", "dist", "node_modules", "__pycache__", ".mypy_cache", ".ruff_cache"}
	files := map[string]string{}
	err := fs.WalkDir(repository, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(skipped, entry.Name()):
			return fs.SkipDir
		case !entry.Type().IsRegular():
			return nil
		}
		content, err := fs.ReadFile(repository, file)
		files[file] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// anchorCache holds the anchors of the pages that have been read so far, by path.
type anchorCache map[string][]string

// checkTarget checks that a path from the repository's root exists. If the path ends in an
// anchor, the page must also have a heading with that anchor.
func (c anchorCache) checkTarget(target string) error {
	file, anchor, hasAnchor := strings.Cut(target, "#")
	if !hasAnchor {
		_, err := fs.Stat(repository, file)
		return err
	}
	if c[file] == nil {
		page, err := fs.ReadFile(repository, file)
		if err != nil {
			return err
		}
		c[file] = anchorsOf(string(page))
	}
	if !slices.Contains(c[file], anchor) {
		return fmt.Errorf("%s has no heading with the anchor #%s", file, anchor)
	}
	return nil
}

// anchorsOf returns the anchors that GitHub gives to a page's headings.
func anchorsOf(page string) []string {
	var anchors []string
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		repeats := seen[anchor]
		seen[anchor]++
		if repeats > 0 {
			anchor = fmt.Sprintf("%s-%d", anchor, repeats)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}
