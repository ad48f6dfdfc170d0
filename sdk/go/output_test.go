package ramet

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
)

func frame(seq uint64, stream api.Stream, data string) api.StreamLine {
	return api.StreamLine{Frame: &api.Frame{Seq: seq, Stream: stream, Data: []byte(data)}}
}

// hang sends nothing more until the client goes.
func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

const execStream = "GET /v1/branches/b/execs/e/stream?after_seq="

func TestCutStreamsResumeAfterTheLastFrame(t *testing.T) {
	done := api.Exec{ID: "e", State: api.ExecDone, CommitID: "c", Outcome: api.Outcome{ExitCode: new(3)}}
	c, s := serve(t,
		ok(testExec),
		ok(frame(4, api.Stdout, "a\xff"), api.StreamLine{}, `{"frame":{"seq":5,`, drop),
		// This reply ends cleanly, but before the stream's last line.
		ok(frame(7, api.Stderr, "b")),
		ok(frame(8, api.Stdout, "c"), api.StreamLine{End: true, Exec: &done}),
	)
	res, err := c.Run(t.Context(), "b", api.ExecRequest{})
	wantCode(t, err, "")
	if string(res.Stdout) != "a\xffc" || string(res.Stderr) != "b" || *res.ExitCode != 3 || res.CommitID != "c" {
		t.Errorf("got %+v", res)
	}
	s.want(t, "POST /v1/branches/b/execs", execStream+"0", execStream+"4", execStream+"7")
}

func TestANoticeIsPassedOnAndTheWaitGoesOn(t *testing.T) {
	c, _ := serve(t, ok(api.StreamLine{Notice: "it is suspended"}, api.StreamLine{End: true, Exec: &api.Exec{State: api.ExecDone}}))
	var heard []string
	exec, err := c.Execution(testExec).OnNotice(func(text string) { heard = append(heard, text) }).Frames(t.Context(), 0, nil)
	wantCode(t, err, "")
	if exec.State != api.ExecDone || !slices.Equal(heard, []string{"it is suspended"}) {
		t.Errorf("the exec is %s, and the notices are %q", exec.State, heard)
	}
}

func TestASilentStreamEndsInAnError(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{"no reply": hang, "no more events": ok(api.StreamLine{}, hang)} {
		t.Run(name, func(t *testing.T) {
			c, _ := serve(t, handler, hang)
			c.silence, c.patience = 20*time.Millisecond, 20*time.Millisecond
			wantCode(t, errorOf(c.Execution(testExec).Frames(t.Context(), 0, nil)), api.CodeUnavailable)
		})
	}
}

func TestStreamErrorsAreNotRetried(t *testing.T) {
	interrupted := api.Exec{State: api.ExecInterrupted, Error: &api.Error{Code: api.CodeInterrupted}}
	c, s := serve(t,
		ok(api.StreamLine{End: true, Exec: &interrupted}),
		ok(api.StreamLine{Error: &api.Error{Code: api.CodeStoreDamaged}}),
		ok(frame(3, api.Stdout, "a"), hang),
	)
	exec, err := c.Execution(testExec).Frames(t.Context(), 0, nil)
	wantCode(t, err, api.CodeInterrupted)
	if exec.State != api.ExecInterrupted {
		t.Errorf("the exec is %+v", exec)
	}
	wantCode(t, errorOf(c.Execution(testExec).Frames(t.Context(), 1, nil)), api.CodeStoreDamaged)
	_, err = c.Execution(testExec).Frames(t.Context(), 2, func(api.Frame) error { return io.ErrClosedPipe })
	if !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("the callback's error became %v", err)
	}
	s.want(t, execStream+"0", execStream+"1", execStream+"2")
}

func TestReplayResumesByIDAndNotByName(t *testing.T) {
	for id, branch := range map[string]*api.Branch{"c1": nil, "b1": {ID: "b1"}} {
		c, s := serve(t,
			ok(api.Resolved{Commit: api.Commit{ID: "c1"}, Branch: branch}),
			ok(frame(3, api.Stdout, "a"), drop),
			ok(frame(4, api.Stderr, "b"), api.StreamLine{End: true}),
		)
		var out bytes.Buffer
		err := c.Replay(t.Context(), "name", ReplayOptions{AfterSeq: 2, Follow: true}, WriteTo(&out, &out))
		if err != nil || out.String() != "ab" {
			t.Fatalf("replayed %q, %v", &out, err)
		}
		stream := "GET /v1/refs/" + id + "/output/stream?after_seq="
		s.want(t, "GET /v1/refs/name", stream+"2&follow=true", stream+"3&follow=true")
	}
}
