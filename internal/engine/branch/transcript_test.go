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

// verbs has every verb but RecoverOrphan, which is valid only as a branch's first request.
var verbs = []Verb{
	Use, Resume, Commit, Suspend, Hibernate, Drain, UpdateHead, Settle, UseAsIs, Flush, Release, ForceRelease,
}

// A transcript has comments, inputs and, indented under each input, its effects
// and the state that follows. The inputs are:
//
//	new PHASE        start again
//	VERB ID          a Request
//	finished [REPORT] the action ends well; the report is saved, replaced or goOn
//	failed ERROR     the action fails; the error "unbootable" is reported as that
//	died VM ENDING   a VM ends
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

// player applies the inputs of a transcript to one branch.
type player struct {
	state State
	now   time.Time
}

func (p *player) apply(input string) (effects []Effect, err error) {
	word, rest, _ := strings.Cut(input, " ")
	switch {
	case word == "new":
		p.state = New(api.State(rest), 0)
	case word == "wait":
		var d time.Duration
		d, err = time.ParseDuration(rest)
		p.now = p.now.Add(d)
	case word == "finished":
		p.state, effects = Step(p.state, Finished{
			At:           p.now,
			Saved:        rest == "saved",
			HeadReplaced: rest == "replaced",
			CommandsGoOn: rest == "goOn",
		})
	case word == "failed":
		p.state, effects = Step(p.state, Finished{Err: errors.New(rest), At: p.now, Unbootable: rest == "unbootable"})
	case word == "died":
		var died Died
		_, err = fmt.Sscan(rest, &died.VM, &died.Ending)
		died.Cause = errors.New(string(died.Ending))
		p.state, effects = Step(p.state, died)
	case slices.Contains(verbs, Verb(word)) || Verb(word) == RecoverOrphan:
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
		return describeDo(e)
	case Reply:
		if e.Err != nil {
			return fmt.Sprintf("reply to %d: %v", e.To, e.Err)
		}
		return fmt.Sprintf("reply to %d: ok", e.To)
	case Cancel:
		if e.Kill {
			return fmt.Sprintf("cancel and kill in %v", e.After)
		}
		return fmt.Sprintf("cancel in %v", e.After)
	}
	return "free the seat"
}

func describeDo(do Do) string {
	text := "do " + string(do.Action)
	if do.VM != 0 {
		text += fmt.Sprint(" VM ", do.VM)
	}
	if do.For.ID != 0 {
		text += fmt.Sprint(" for ", do.For.ID)
	}
	if do.Death.VM != 0 {
		text += fmt.Sprint(" from ", do.Death.Ending)
	}
	if do.GiveUp {
		text += ", giving up its commands"
	}
	return text
}
