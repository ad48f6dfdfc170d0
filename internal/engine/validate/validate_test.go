package validate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

type table = map[string]string

func long(n int) string { return strings.Repeat("x", n) }

// wantValid checks that err is nil or, if about is not empty, an invalid request.
func wantValid(t *testing.T, err error, about string) {
	t.Helper()
	if about != "" {
		faulttest.WantRefusal(t, err, api.CodeInvalidRequest, about)
	} else if err != nil {
		t.Errorf("refused: %.300v", err)
	}
}

func TestNames(t *testing.T) {
	for about, names := range map[string][]string{
		"": {"web", "7", "_x", "team/web", "v1.2+rc-3@x", "日本語", "e\u0301", "deadbeef", "0123456789a", "br-", "br-main", long(maxNameBytes)},
		"cannot be a name": {
			"", "-rf", ".", "..", "/abs", "a b", "a\n", "main~1", "web:/etc", "a\x00", "a\xff", "\u0301e",
			long(maxNameBytes + 1), strings.Repeat("é", maxNameBytes/2+1),
		},
		"looks like an id": {"0123456789ab", catalog.CommitID.New(), "br-a", catalog.BranchID.New(), catalog.SandboxID.New()},
	} {
		for _, name := range names {
			wantValid(t, Name(name), about)
		}
	}
}

func TestBranchSettings(t *testing.T) {
	many := func(n int, value string) table {
		entries := table{}
		for i := range n {
			entries[fmt.Sprintf("k%02d", i)] = value
		}
		return entries
	}
	const quarter = maxEnvBytes/4 - len("k00=\x00")
	for name, c := range map[string]struct {
		name        string
		labels, env table
		about       string
	}{
		"nothing":               {},
		"a bad name":            {name: "a b", about: "cannot be a name"},
		"odd labels":            {labels: table{"a b": "", "é": "x=y", long(maxNameBytes): long(maxLabelBytes)}},
		"the most labels":       {labels: many(maxLabels, "")},
		"too many labels":       {labels: many(maxLabels+1, ""), about: "65 labels"},
		"an empty key":          {labels: table{"": "v"}, about: "cannot be a label"},
		"a key with =":          {labels: table{"a=b": "v"}, about: "cannot be a label"},
		"a long key":            {labels: table{long(maxNameBytes + 1): ""}, about: "cannot be a label"},
		"a long label":          {labels: table{"k": long(maxLabelBytes + 1)}, about: "cannot be a label"},
		"an escape in a label":  {labels: table{"k": "\x1b[2J"}, about: `\x1b`},
		"a label not in UTF-8":  {labels: table{"\xff": ""}, about: "cannot be a label"},
		"odd variables":         {env: table{"a.b c": "", "PS1": "\x1b\n="}},
		"a nameless variable":   {env: table{"": "v"}, about: "cannot name a variable"},
		"a variable named a=b":  {env: table{"a=b": "v"}, about: "cannot name a variable"},
		"a NUL in a variable":   {env: table{"K": "\x00"}, about: `"K" holds a NUL`},
		"the longest variable":  {env: table{"K": long(maxArgBytes - 2)}},
		"too long a variable":   {env: table{"K": long(maxArgBytes - 1)}, about: "Linux allows"},
		"the most of variables": {env: many(4, long(quarter))},
		"too much of variables": {env: many(4, long(quarter+1)), about: "the variables take"},
	} {
		t.Run(name, func(t *testing.T) {
			b := catalog.Branch{Name: c.name, Labels: c.labels, BranchDetail: catalog.BranchDetail{Env: c.env}}
			wantValid(t, Branch(b), c.about)
		})
	}
}

func TestExecRequests(t *testing.T) {
	type req = api.ExecRequest
	for name, c := range map[string]struct {
		req        req
		key, about string
	}{
		"a line":              {req: req{Command: "echo a\necho b"}, key: "deploy é 7"},
		"an empty argument":   {req: req{Argv: []string{"echo", ""}}},
		"the longest":         {req: req{Command: long(maxArgBytes)}, key: long(maxKeyBytes)},
		"neither":             {req: req{Argv: []string{}}, about: "either"},
		"both":                {req: req{Command: "true", Argv: []string{"true"}}, about: "either"},
		"no program":          {req: req{Argv: []string{"", "a"}}, about: "program"},
		"a long line":         {req: req{Command: long(maxArgBytes + 1)}, about: "the command has 131072 bytes"},
		"a long argument":     {req: req{Argv: []string{"echo", long(maxArgBytes + 1)}}, about: "an argument has"},
		"a NUL in the line":   {req: req{Command: "a\x00"}, about: "the command holds"},
		"a NUL in argv":       {req: req{Argv: []string{"echo", "\x00"}}, about: "an argument holds"},
		"a NUL in the folder": {req: req{Command: "true", Cwd: "\x00"}, about: "the folder holds"},
		"a NUL in the user":   {req: req{Command: "true", User: "\x00"}, about: "the user holds"},
		"a bad variable":      {req: req{Command: "true", Env: table{"=": ""}}, about: "variable"},
		"a long key":          {req: req{Command: "true"}, key: long(maxKeyBytes + 1), about: "idempotency key"},
		"a tab in the key":    {req: req{Command: "true"}, key: "a\tb", about: "idempotency key"},
	} {
		t.Run(name, func(t *testing.T) { wantValid(t, Exec(c.req, c.key), c.about) })
	}
}

func TestSignals(t *testing.T) {
	for text, want := range map[string]int{"TERM": 15, "SIGTERM": 15, "sigkill": 9, " hup\r": 1, "1": 1, "64": 64} {
		if got, err := Signal(text); got != want || err != nil {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "SIG", "0", "-9", "65", "TERMINATE", "SIGSIGTERM", "99999999999999999999"} {
		_, err := Signal(text)
		wantValid(t, err, fmt.Sprintf("%q is not a signal", text))
	}
}
