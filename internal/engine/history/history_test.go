package history

import (
	"bytes"
	"strings"
	"syscall"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

func TestScores(t *testing.T) {
	for stdout, want := range map[string]float64{"": 1, "log\n 0.25\r\n\n": 0.25, "-3e2": -300, "NaN": 1, "inf": 1, "1_0": 1, "1e999": 1, "7\nok": 1} {
		if got := score(api.Probe{Outcome: api.Outcome{ExitCode: new(0)}, Printed: api.Printed{Stdout: stdout}}); got != want {
			t.Errorf("%q scores %v, want %v", stdout, got, want)
		}
	}
}

func tmpfsFile(path, content string) *file {
	return &file{Entry: guestproto.Entry{Path: path, Mode: syscall.S_IFREG, Size: int64(len(content))}, content: []byte(content), contentKnown: true}
}

func TestAFileNameCannotForgeAPatch(t *testing.T) {
	c, err := new(patcher).describe(nil, tmpfsFile("/a\n+++ b/etc/passwd", "x"))
	if want := "--- /dev/null\n+++ \"b/a\\012+++ b/etc/passwd\"\n@@ -0,0 +1,1 @@\n+x\n\\ No newline at end of file\n"; err != nil || c.Patch != want {
		t.Errorf("%q, %v", c.Patch, err)
	}
}

func TestPatchesStopAtTheirLimit(t *testing.T) {
	p := &patcher{}
	f := tmpfsFile("/f", strings.Repeat("x", maxTextBytes))
	for i := range 20 {
		if c, _ := p.describe(nil, f); (c.Omitted == api.OmittedLarge) != (i >= 16) || (c.Patch == "") != (i >= 16) {
			t.Fatalf("file %d: omitted %q, with %d bytes", i, c.Omitted, len(c.Patch))
		}
	}
}

func FuzzWhatAGuestReports(f *testing.F) {
	for _, messages := range [][]guestproto.Message{
		{&guestproto.Call{Program: "p"}, &guestproto.Call{Number: 2, Returned: true, Result: -2}},
		{&guestproto.Surveyed{}, &guestproto.Mount{Path: "/"}, &guestproto.Process{}, &guestproto.MemoryFile{Content: true}, &guestproto.Entry{Path: "/f"}, &guestproto.Chunk{}},
	} {
		var data bytes.Buffer
		j := guestproto.NewJob(&data)
		for _, m := range append(messages, &guestproto.End{}) {
			_ = j.Send(m)
		}
		f.Add(data.Bytes())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v := parseReport(data)
		trace := parseTrace(data)
		if n := len(trace.Calls) + len(trace.Programs) + len(v.tmpfs) + len(v.processes); n > len(data) {
			t.Errorf("%d bytes became %d things", len(data), n)
		}
	})
}
