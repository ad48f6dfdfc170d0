package cli

import (
	"net/http"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

func TestExecArguments(t *testing.T) {
	// A | separates the arguments.
	for _, c := range []struct{ args, body string }{
		{"b|--|make && make test", `{"command":"make \u0026\u0026 make test"}`},
		{"b\r|--| true\r", `{"command":" true\r"}`},
		{"b|--|printf|%s|| a b ", `{"argv":["printf","%s",""," a b "]}`},
		{"b|ls|-t|--json|--help", `{"argv":["ls","-t","--json","--help"]}`},
		{"b|--|git|log|--|file", `{"argv":["git","log","--","file"]}`},
		{"b|--|--help", `{"command":"--help"}`},
		{"b|-it|--|bash", `{"command":"bash","stdin":true,"terminal":{"rows":24,"cols":80}}`},
		{"b|--cwd|--|--|pwd", `{"command":"pwd","cwd":"--"}`},
		{
			"--env|A=1|--user|app:app|b|--env=B=2,3|--cwd|/a b|--timeout|1.5|--|id",
			`{"command":"id","cwd":"/a b","env":{"A":"1","B":"2,3"},"user":"app:app","timeout_ms":1500}`,
		},
	} {
		t.Run(c.args, func(t *testing.T) {
			d := newFakeDaemon(t, replies{startRoute: runningExec})
			d.run(strings.Split("exec|--detach|"+c.args, "|")...).want(t, transcript{stdout: "e\n"})
			d.wantCall(startRoute + " " + c.body)
		})
	}
}

func TestExecSendsItsKey(t *testing.T) {
	d := newFakeDaemon(t, replies{startRoute: func(w http.ResponseWriter, r *http.Request) {
		sendJSON(w, api.Exec{ID: r.Header.Get("Idempotency-Key")})
	}})
	d.run("exec", "b", "--detach", "--key", "step 1", "--", "true").want(t, transcript{stdout: "step 1\n"})
}

func TestKillWithoutAnIDNeedsExactlyOneCommand(t *testing.T) {
	running := func(execs ...api.Exec) *fakeDaemon {
		return newFakeDaemon(t, replies{"GET /v1/branches/b/execs": api.ExecList{Items: execs}, signalRoute: nil})
	}
	running().run("kill", "b").wantFailure(t, 1, "[not_found]", "`ramet ps b --all`")
	running(runningExec, runningExec).run("kill", "b").wantFailure(t, 1, "[ambiguous_ref]", "`ramet ps b`")
	d := running(runningExec)
	d.run("kill", "b").want(t, transcript{})
	d.wantCall(signalRoute + ` {"signal":"TERM"}`)
	d.run("kill", "b", "-s", "sigkill").want(t, transcript{})
	d.wantCall(signalRoute + ` {"signal":"KILL"}`)
}
