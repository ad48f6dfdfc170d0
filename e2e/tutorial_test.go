package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestTheTutorial runs each `sh` block of docs/tutorial.md in one folder, as a reader
// would, and compares what it prints with the `text` block that follows it.
func TestTheTutorial(t *testing.T) {
	heavy(t)
	h := newFastHost(t)
	page, err := os.ReadFile("../docs/tutorial.md")
	check(t, err)
	steps := tutorialStep.FindAllStringSubmatch(string(page), -1)
	if len(steps) == 0 {
		t.Fatal("the tutorial has no commands")
	}

	folder := t.TempDir()
	outputsChecked := 0
	for _, step := range steps {
		script, shown := step[1], step[2]
		got := h.runBlock(folder, script)
		if shown == "" {
			continue
		}
		outputsChecked++
		if !matchesShownOutput(shown, got.stdout) {
			t.Errorf("%s\nprinted:\n%s\nbut the tutorial shows:\n%s", script, got.stdout, shown)
		}
	}
	equal(t, "outputs that follow a command", outputsChecked, strings.Count(string(page), "```text\n"))
}

// readmeExample returns the block of commands under the README's heading "An example".
func readmeExample(t *testing.T) string {
	page, err := os.ReadFile("../README.md")
	check(t, err)
	_, section, found := strings.Cut(string(page), "## An example\n")
	if !found {
		t.Fatal("the README has no example")
	}
	return tutorialStep.FindStringSubmatch(section)[1]
}

// runBlock runs a page's block of commands in a folder, and fails the test if any of them fails.
func (h *host) runBlock(folder, script string) result {
	h.Helper()
	cmd := exec.CommandContext(h.Context(), "bash", "-ec", script)
	cmd.Dir = folder
	cmd.Env = append(h.command().Env, "PATH="+filepath.Dir(plain)+":"+os.Getenv("PATH"))
	got := h.finish(cmd)
	if got.code != 0 {
		h.Fatalf("%s\nexited with %d:\n%s%s", script, got.code, got.stdout, got.stderr)
	}
	return got
}

var (
	// tutorialStep captures a block of commands and, if one follows directly, a block of output.
	tutorialStep = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```\n)?")
	// varyingText matches the ids, durations and sizes that differ in every run.
	varyingText = regexp.MustCompile(`\b[0-9a-f]{12,}\b|\b[0-9][0-9.m]*m?s\b|\b[0-9.]+ (B|[KMG]iB)\b`)
)

// matchesShownOutput reports whether a command printed what the tutorial shows. Three dots
// stand for any text. The amount of white space does not count, since it pads tables.
func matchesShownOutput(shown, printed string) bool {
	normalize := func(text string) string {
		return strings.Join(strings.Fields(varyingText.ReplaceAllString(text, "*")), " ")
	}
	var parts []string
	for part := range strings.SplitSeq(shown, "...") {
		parts = append(parts, regexp.QuoteMeta(normalize(part)))
	}
	return regexp.MustCompile("^" + strings.Join(parts, ".*") + "$").MatchString(normalize(printed))
}
