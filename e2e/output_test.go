package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func TestOutputIsTheSameHoweverItIsRead(t *testing.T) {
	heavy(t)
	h := newFakeHost(t)
	b := h.ok("spawn")
	before := h.begin(h.command("replay", b, "--follow"))
	h.sh(b, "mkfifo /go; echo first")
	running := h.begin(h.command("exec", b, "--", "seq 400000; echo halfway >&2; read </go; seq 400001 800000"))
	// The command is still running when it prints this.
	h.awaitOutput(b, "halfway")
	during := h.begin(h.command("replay", b, "--follow"))
	h.sh(b, "echo >/go")

	var numbers strings.Builder
	for i := 1; i <= 800000; i++ {
		fmt.Fprintln(&numbers, i)
	}
	want := result{stdout: "first\n" + numbers.String(), stderr: "halfway\n"}
	equal(t, "live", running() == result{stdout: numbers.String(), stderr: "halfway\n"}, true)
	equal(t, "after", h.ramet("replay", b) == want, true)

	paged := map[api.Stream]string{}
	pages := 0
	seq := uint64(0)
	for more := true; more; pages++ {
		page, err := h.client.GetOutput(t.Context(), b, ramet.Page{AfterSeq: seq})
		check(t, err)
		for _, f := range page.Items {
			seq++
			equal(t, "sequence number", f.Seq, seq)
			paged[f.Stream] += string(f.Data)
		}
		more = page.NextSeq < page.HeadSeq
	}
	equal(t, "paged", pages > 1 && result{stdout: paged[api.Stdout], stderr: paged[api.Stderr]} == want, true)

	fork := h.ok("fork", b)
	h.sh(fork, "echo fork")
	h.ok("release", b)
	equal(t, "followed from before", before() == want, true)
	equal(t, "followed from the middle", during() == want, true)
	h.ok("gc")
	h.restart()
	equal(t, "a fork starts with its ancestors'", h.ramet("replay", fork).stdout == want.stdout+"fork\n", true)
	equal(t, "after a number", h.ok("replay", fork, "--after", fmt.Sprint(seq)), "fork")
}

func TestAReaderThatNeverReadsDelaysNobody(t *testing.T) {
	heavy(t)
	h := newFakeHost(t)
	b := h.ok("spawn")
	h.sh(b, "echo start")
	unread, pipe, err := os.Pipe()
	check(t, err)
	defer unread.Close()
	defer pipe.Close()
	stuck := h.command("replay", b, "--follow")
	stuck.Stdout = pipe
	wait := h.begin(stuck)
	_, err = unread.Read(make([]byte, 1))
	check(t, err)
	equal(t, "bytes", len(h.sh(b, "head -c 32M /dev/zero")), 32<<20)
	check(t, stuck.Process.Kill())
	equal(t, "the first reader was still there", wait().code, -1)
}

func TestNumberedLinesPassThroughCommitsSuspendsAndSleeps(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	h := newHost(t)
	b := h.ok("spawn")
	ctx := t.Context()
	cat := h.command("exec", b, "-i", "--", "cat")
	in, err := cat.StdinPipe()
	check(t, err)
	out, err := cat.StdoutPipe()
	check(t, err)
	wait := h.begin(cat)

	rounds := scaled(50, 200)
	lines := 500
	received := make(chan int)
	go func() {
		n := 0
		for scanner := bufio.NewScanner(out); scanner.Scan() && scanner.Text() == fmt.Sprint(n); {
			n++
		}
		_, _ = io.Copy(io.Discard, out)
		received <- n
	}()
	for round := range rounds {
		var batch strings.Builder
		for i := range lines {
			fmt.Fprintln(&batch, round*lines+i)
		}
		_, err := io.WriteString(in, batch.String())
		check(t, err)
		_, err = h.client.Commit(ctx, b, api.CommitRequest{})
		check(t, err)
		pause := h.client.Suspend
		if round%20 == 10 {
			pause = h.client.Hibernate
		}
		_, err = pause(ctx, b)
		check(t, err)
		_, err = h.client.Resume(ctx, b)
		check(t, err)
	}
	check(t, in.Close())
	equal(t, "lines in order", <-received, rounds*lines)
	equal(t, "its exit code", wait().code, 0)
}
