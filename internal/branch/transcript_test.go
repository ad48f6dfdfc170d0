package branch

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
)

var update = flag.Bool("update", false, "rewrite what the transcripts in testdata expect")

var verbs = []Verb{Use, Resume, Suspend, Hibernate, Commit, Settle, Configure, Release}

// A transcript has comments, inputs and, indented under each input, its effects
// and the state that follows. The inputs are:
//
//	new PHASE        start again
//	VERB ID          a Request
//	finished [ERROR] the action ends
//	died CAUSE       the VM ends
//	wait DURATION    time passes
func TestTranscripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatalf("no transcripts: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := play(t, string(want))
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if got != string(want) {
				t.Errorf("%s differs. Run `make generate` and read the diff. It now goes:\n%s", path, got)
			}
		})
	}
}

// play returns a transcript with its indented lines written anew.
func play(t *testing.T, transcript string) string {
	var out strings.Builder
	p := player{now: time.Unix(0, 0)}
	for line := range strings.Lines(transcript) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		out.WriteString(line)
		if line == "\n" || strings.HasPrefix(line, "#") {
			continue
		}
		effects, err := p.apply(strings.TrimSpace(line))
		if err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		for _, e := range effects {
			fmt.Fprintf(&out, "    %s\n", describe(e))
		}
		fmt.Fprintf(&out, "    = %s\n", p)
	}
	return out.String()
}

type player struct {
	state State
	now   time.Time
}

func (p *player) apply(input string) (effects []Effect, err error) {
	word, rest, _ := strings.Cut(input, " ")
	var cause error
	if rest != "" {
		cause = errors.New(rest)
	}
	switch {
	case word == "new":
		p.state = New(api.State(rest), 0)
	case word == "wait":
		var d time.Duration
		d, err = time.ParseDuration(rest)
		p.now = p.now.Add(d)
	case word == "finished":
		p.state, effects = Step(p.state, Finished{Err: cause, At: p.now})
	case word == "died":
		p.state, effects = Step(p.state, Died{Cause: cause})
	case slices.Contains(verbs, Verb(word)):
		var id uint64
		id, err = strconv.ParseUint(rest, 10, 64)
		p.state, effects = Step(p.state, Request{ID: id, Verb: Verb(word)})
	default:
		err = errors.New("not an input")
	}
	return effects, err
}

func (p player) String() string {
	text := string(p.state.Phase)
	if p.state.AtRest() {
		text += ", at rest"
	}
	if active := p.state.Active(p.now); active != 0 {
		text += ", active for " + active.String()
	}
	return text
}

func describe(effect Effect) string {
	switch e := effect.(type) {
	case Do:
		if e.Cause != nil {
			return fmt.Sprintf("do %s: %v", e.Action, e.Cause)
		}
		return fmt.Sprintf("do %s for %d", e.Action, e.For)
	case Reply:
		if e.Err != nil {
			return fmt.Sprintf("reply to %d: %v", e.To, e.Err)
		}
		return fmt.Sprintf("reply to %d: ok", e.To)
	}
	return "cancel"
}
