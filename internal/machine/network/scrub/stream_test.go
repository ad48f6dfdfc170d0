package scrub

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAValueIsHiddenWhereverAReplyIsSplit(t *testing.T) {
	const reply, want = "sesame-1 ses sesasesame-1sesame-1 sesame", "P ses sesaPP sesame"
	for at := range len(reply) {
		parts := io.MultiReader(strings.NewReader(reply[:at]), strings.NewReader(reply[at:]))
		got, err := io.ReadAll(newStream(parts, Swaps{}.With("sesame-1", "P"), nil))
		if string(got) != want || err != nil {
			t.Errorf("split at %d: %q, %v", at, got, err)
		}
	}
}

func TestAStallShowsOnlyTheFirstBytesOfAValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for parts, want := range map[string]string{
			"a s|e|s|a|m|e|-|1 b": "a ses***** b",
			"a sesame-|1 b":       "a ******** b",
			"a se|cret s":         "a secret s",
		} {
			body, server := io.Pipe()
			go func() {
				for part := range strings.SplitSeq(parts, "|") {
					_, _ = io.WriteString(server, part)
					time.Sleep(time.Hour)
				}
				_ = server.Close()
			}()
			got, err := io.ReadAll(newStream(body, Swaps{}.With("sesame-1", "P").asMasks(), nil))
			if string(got) != want || err != nil {
				t.Errorf("%s: %q, %v", parts, got, err)
			}
		}
	})
}
