package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/admission"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/fleet"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

const (
	branchID   = "br-0123456789abcdef"
	execID     = "ex-0123456789abcdef"
	frameCount = 5000
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site serves the API over a real engine that has no VMM. Its one branch, "team/web",
// is hibernated after a command that printed frameCount frames.
type site struct {
	t *testing.T
	*httptest.Server
}

func newSite(t *testing.T) site {
	dir := t.TempDir()
	log := slog.New(slog.DiscardHandler)
	rows, err := catalog.OpenSQLite(t.Context(), filepath.Join(dir, "catalog.db"), seal.NewKey())
	must(t, err)
	t.Cleanup(func() { must(t, rows.Close()) })
	seedBranch(t, rows, dir)
	space := &vfs.Space{Reserve: filepath.Join(t.TempDir(), "reserve")}
	e, err := engine.New(t.Context(), engine.Config{
		Host:       vmhost.Real(machine.Host{}),
		Network:    &network.Host{},
		Builds:     boot.BuildCache(t.TempDir()),
		Catalog:    rows,
		Pages:      store.NewCache(0),
		Dir:        dir,
		Deployment: engine.OnDisk(dir, space),
		Admission:  admission.Config{Space: space},
		Agent:      os.DevNull,
		Log:        log,
	})
	must(t, err)
	t.Cleanup(func() { must(t, e.Close()) })
	handlers := New(Config{
		Engine: e, Router: fleet.SingleHost{}, Log: log, Page: fstest.MapFS{},
		Stop: func(context.Context) error { return syscall.ENOSPC },
	})
	web := httptest.NewServer(handlers.Operator)
	t.Cleanup(web.Close)
	return site{t, web}
}

// seedBranch stores the branch that site describes.
func seedBranch(t *testing.T, rows *catalog.Catalog, dir string) {
	org, err := rows.Org(t.Context(), api.DefaultOrg)
	must(t, err)
	log, err := output.NewLogs(vfs.OS{}, filepath.Join(dir, api.DefaultOrg, "output"), org.Key).Log(branchID, 0)
	must(t, err)
	for i := range frameCount {
		must(t, log.Reserve(t.Context()))
		log.Append(execID, api.Stdout, fmt.Appendf(nil, "%1000d", i+1))
	}
	must(t, log.CloseFile())

	head := catalog.Commit{ID: catalog.CommitID.New(), Branch: branchID, Kind: api.KindExec, OutputSeq: frameCount}
	b := catalog.Branch{ID: branchID, Name: "team/web", State: api.StateHibernated, Head: head.ID, Labels: map[string]string{"a": "1,2", "b": ""}}
	exec := catalog.Exec{Branch: branchID, ID: execID, Key: "once", State: api.ExecDone}
	exec.CommitID = head.ID
	exec.LastSeq = frameCount
	must(t, org.AddBranches(t.Context(), nil, b))
	must(t, org.Apply(t.Context(), catalog.Update{Branch: b, Commit: &head, Execs: []catalog.Exec{exec}}))
}

// open sends a request, which is a method and a path. A header is "Name: value".
func (s site) open(request, body, header string) (status int, reply io.ReadCloser) {
	s.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+"/v1"+path, strings.NewReader(body))
	must(s.t, err)
	name, value, _ := strings.Cut(cmp.Or(header, "Content-Type: application/json"), ": ")
	req.Header.Set(name, value)
	resp, err := s.Client().Do(req) //nolint:bodyclose // The caller closes it.
	must(s.t, err)
	return resp.StatusCode, resp.Body
}

// getJSON decodes the reply for a path that need not be under /v1.
func (s site) getJSON(path string, reply any) {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.URL+path, nil)
	must(s.t, err)
	resp, err := s.Client().Do(req)
	must(s.t, err)
	defer resp.Body.Close()
	must(s.t, json.NewDecoder(resp.Body).Decode(reply))
}

// call sends a request as open does, checks the status, and returns the decoded reply.
func call[T any](s site, request, body, header string, wantStatus int) (out T) {
	s.t.Helper()
	status, reply := s.open(request, body, header)
	defer reply.Close()
	must(s.t, json.NewDecoder(reply).Decode(&out))
	if status != wantStatus {
		s.t.Errorf("%s: got %d %+v, want %d", request, status, out, wantStatus)
	}
	return out
}

func TestRefusals(t *testing.T) {
	const execs = "/branches/" + branchID + "/execs"
	s := newSite(t)
	for _, c := range []struct {
		request, body, header string
		status                int
		code                  api.Code
		mentions              string
	}{
		{"GET /nothing", "", "", 404, api.CodeNotFound, "/v1/nothing"},
		{"PUT /branches", "", "", 405, api.CodeNotFound, "PUT"},
		{"GET /branches/nobody", "", "", 404, api.CodeNotFound, "nobody"},
		{"GET /branches?colour=red", "", "", 400, api.CodeInvalidRequest, "colour"},
		{"GET /branches?state=happy", "", "", 400, api.CodeInvalidRequest, "state"},
		{"GET /branches?label=bare", "", "", 400, api.CodeInvalidRequest, "bare"},
		{"GET /refs/team%2Fweb/output?after_seq=-1", "", "", 400, api.CodeInvalidRequest, "after_seq"},
		{"GET /refs/nobody/output/stream", "", "", 404, api.CodeNotFound, "nobody"},
		{"POST /branches", "", "", 400, api.CodeInvalidRequest, "body"},
		{"POST /branches", "{", "", 400, api.CodeInvalidRequest, "body"},
		{"POST /branches", `{"colour":"red"}`, "", 400, api.CodeInvalidRequest, "colour"},
		{"POST /branches", `{"shape":{"cpus":2}}`, "", 400, api.CodeInvalidRequest, "cpus"},
		{"POST /branches", `{"shape":{"vcpu":-1}}`, "", 400, api.CodeInvalidShape, "-1"},
		{"POST /branches", "{}", "Content-Type: application/x-www-form-urlencoded", 415, api.CodeInvalidRequest, "content type"},
		{"POST /forks", "{}", "", 400, api.CodeInvalidRequest, "ref"},
		{"POST /tags", `{"name":"team/web","ref":"team/web"}`, "", 409, api.CodeNameTaken, "team/web"},
		{"POST " + execs, `{"command":"another"}`, "Idempotency-Key: once", 409, api.CodeKeyConflict, execID},
		{"POST " + execs + "/ex-0/stdin", strings.Repeat("x", api.MaxStdinChunk), "", 409, api.CodeExecEnded, execID},
		{"POST " + execs + "/ex-0/stdin", strings.Repeat("x", api.MaxStdinChunk+1), "", 413, api.CodeInvalidRequest, "too large"},
		{"POST /stop", "", "", 507, api.CodeDiskFull, "no space"},
	} {
		got := call[api.Error](s, c.request, c.body, c.header, c.status)
		if got.Code != c.code || !strings.Contains(got.Message, c.mentions) || got.Hint == "" {
			t.Errorf("%s %.40s: got %#v, want %s about %q, with a hint", c.request, c.body, got, c.code, c.mentions)
		}
	}
}

func TestBranchFilters(t *testing.T) {
	s := newSite(t)
	for query, want := range map[string]int{
		"": 1, "state=hibernated": 1, "state=released": 0,
		"label=a=1,2": 1, "label=a=1,2&label=b=": 1, "label=a=1": 0, "label=a=1,2&label=c=": 0,
	} {
		if got := call[api.BranchList](s, "GET /branches?"+query, "", "", 200).Items; got == nil || len(got) != want {
			t.Errorf("%s: got %#v, want a list of %d", query, got, want)
		}
	}
}

func TestPagesJoinUp(t *testing.T) {
	s := newSite(t)
	var seen uint64
	pages := 0
	for ; seen < frameCount; pages++ {
		page := call[api.OutputPage](s, fmt.Sprint("GET /refs/team%2Fweb/output?after_seq=", seen), "", "", 200)
		for _, f := range page.Items {
			seen++
			if f.Seq != seen || strings.TrimSpace(string(f.Data)) != fmt.Sprint(seen) {
				t.Fatalf("got frame %d in place of %d", f.Seq, seen)
			}
		}
		if len(page.Items) == 0 || page.NextSeq != seen || page.HeadSeq != frameCount {
			t.Fatalf("a page of %d ends at %d, with next_seq %d and head_seq %d", len(page.Items), seen, page.NextSeq, page.HeadSeq)
		}
	}
	if pages < 2 {
		t.Error("all the output came in one page")
	}
}

func TestStreams(t *testing.T) {
	const after = frameCount - 2
	for name, c := range map[string]struct {
		path            string
		follow, hasExec bool
	}{
		"a branch":          {path: "/refs/team%2Fweb/output/stream?"},
		"a commit":          {path: "/refs/team%2Fweb~0/output/stream?follow=true&"},
		"a followed branch": {path: "/refs/team%2Fweb/output/stream?follow=true&", follow: true},
		"an exec":           {path: "/branches/team%2Fweb/execs/ex-0/stream?", hasExec: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			_, reply := s.open(fmt.Sprint("GET ", c.path, "after_seq=", after), "", "")
			defer reply.Close()
			events := json.NewDecoder(reply)
			next := func() (e api.StreamLine) {
				// An empty line is a heartbeat.
				for e == (api.StreamLine{}) {
					must(t, events.Decode(&e))
				}
				return e
			}
			for want := uint64(after + 1); want <= frameCount; want++ {
				if e := next(); e.Frame == nil || e.Frame.Seq != want {
					t.Fatalf("got %+v, want frame %d", e, want)
				}
			}
			if c.follow {
				call[api.Branch](s, "DELETE /branches/"+branchID, "", "", 200)
			}
			if e := next(); !e.End || (e.Exec != nil) != c.hasExec || events.More() {
				t.Errorf("got %+v, want the last event", e)
			}
		})
	}
}
