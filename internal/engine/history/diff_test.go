package history

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/storage/ext4"
)

// asSent returns messages as a guest writes them, with the End that closes them.
func asSent(t *testing.T, messages ...guestproto.Message) []byte {
	var data bytes.Buffer
	j := guestproto.NewJob(&data)
	for _, m := range append(messages, &guestproto.End{}) {
		faulttest.Must(t, j.Send(m))
	}
	return data.Bytes()
}

// reportedFile returns the messages that report a file on tmpfs, whose text must not be empty.
func reportedFile(path, text string) []guestproto.Message {
	return []guestproto.Message{
		&guestproto.MemoryFile{Content: true},
		&guestproto.Entry{Path: path, Mode: syscall.S_IFREG | 0o644, Size: int64(len(text))},
		&guestproto.Chunk{Data: []byte(text)},
		&guestproto.Chunk{},
	}
}

func TestADiffOfTmpfsListsWhatChangedAndGuessesNothingFromACutReport(t *testing.T) {
	mounts := []guestproto.Message{&guestproto.Mount{Path: "/run", InMemory: true}, &guestproto.Mount{Path: "/tmp", InMemory: true}}
	older := asSent(t, slices.Concat(mounts, reportedFile("/run/same", "a\n"), reportedFile("/run/edited", "old\n"), reportedFile("/run/gone", "a\n"))...)
	newer := asSent(t, slices.Concat(mounts, reportedFile("/run/same", "a\n"), reportedFile("/run/edited", "new\n"), reportedFile("/tmp/binary", "\x00"))...)
	for _, c := range []struct {
		newer        []byte
		within, want string
	}{
		{newer, "/", "/run/edited changed -old +new; /run/gone removed -a; /tmp/binary added binary"},
		{newer, "/tmp", "/tmp/binary added binary"},
		{newer[:len(newer)-1], "/run", "/run/edited changed -old +new"},
	} {
		var got []string
		err := compareTmpfs(&view{report: parseReport(older)}, &view{report: parseReport(c.newer)}, c.within, func(before, after *file) error {
			change, err := new(patcher).describe(before, after)
			_, lines, _ := strings.Cut(change.Patch, " @@\n")
			got = append(got, strings.Join(strings.Fields(fmt.Sprintln(change.Path, change.Change, change.Omitted, lines)), " "))
			return err
		})
		faulttest.Must(t, err)
		if strings.Join(got, "; ") != c.want {
			t.Errorf("within %s: got %q, want %s", c.within, got, c.want)
		}
	}
}

func TestAFileTooLargeForASurveyIsComparedByItsDigestOrElseByItsTimes(t *testing.T) {
	large := func(mode uint32, digest uint64, changed int64) *file {
		return &file{Entry: guestproto.Entry{Mode: syscall.S_IFREG | mode, Size: 1 << 30}, digest: digest, stamp: ext4.Stamp{Changed: changed}}
	}
	for what, c := range map[string]struct {
		before, after *file
		same          bool
	}{
		"only touched":                  {large(0o644, 1, 1), large(0o644, 1, 2), true},
		"written through a mapping":     {large(0o644, 1, 1), large(0o644, 2, 1), false},
		"given another mode":            {large(0o644, 1, 1), large(0o755, 1, 1), false},
		"left alone, without a digest":  {large(0o644, 0, 1), large(0o644, 0, 1), true},
		"touched, and without a digest": {large(0o644, 0, 1), large(0o644, 0, 2), false},
	} {
		if same, err := equal(c.before, c.after); err != nil || same != c.same {
			t.Errorf("a file that was %s: got %t, %v; want %t", what, same, err, c.same)
		}
	}
}

func TestAPathMeansWhatItWouldToACommandInTheCommit(t *testing.T) {
	link := func(path, target string) []guestproto.Message {
		return []guestproto.Message{&guestproto.MemoryFile{}, &guestproto.Entry{Path: path, Mode: syscall.S_IFLNK, Target: target}}
	}
	machine := []guestproto.Message{&guestproto.Surveyed{Home: "/home/u", Cwd: "/work"}, &guestproto.Mount{Path: "/", InMemory: true}}
	v := &view{report: parseReport(asSent(t, slices.Concat(machine, link("/work/link", "/srv/data"), link("/loop", "loop"))...))}
	for name, want := range map[string]string{
		"~/f":       "/home/u/f",
		"~f":        "/work/~f",
		"link":      "/work/link",
		"link/":     "/srv/data",
		"link/../f": "/srv/f",
	} {
		if got, err := v.locate(name, keepLastSymlink); err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %s", name, got, err, want)
		}
	}
	_, err := v.locate("/loop", followLastSymlink)
	faulttest.WantRefusal(t, err, api.CodeFileFailed, "too many levels")
	_, err = v.locate("a\x00", keepLastSymlink)
	faulttest.WantRefusal(t, err, api.CodeInvalidRequest, "")
}

func TestAProcessThatChangedItsArgumentsIsNewOnlyBetweenUnrelatedCommits(t *testing.T) {
	older := &view{report: parseReport(asSent(t, &guestproto.Process{PID: 7, Command: "sh"}))}
	newer := &view{report: parseReport(asSent(t, &guestproto.Process{PID: 9, Command: "make"}, &guestproto.Process{PID: 7, Command: "python"}))}
	for related, want := range map[bool]string{true: "9 make;", false: "7 python;9 make;"} {
		var got string
		for _, p := range newer.processesMissingFrom(older, related) {
			got += fmt.Sprintf("%d %s;", p.PID, p.Command)
		}
		if got != want {
			t.Errorf("related is %t: got %s, want %s", related, got, want)
		}
	}
}

func TestATraceNamesCallsAndErrorsAndKeepsWhatCameBeforeACut(t *testing.T) {
	const openat, exitGroup = 257, 231
	data := asSent(t,
		&guestproto.Call{Program: "/bin/cat", Args: []string{"cat", "x"}},
		&guestproto.Call{Number: openat, Returned: true, Result: -int64(syscall.ENOENT)},
		&guestproto.Call{Number: openat, Returned: true, Result: 3},
		&guestproto.Call{Number: exitGroup},
	)
	for cut := range 2 {
		trace := parseTrace(data[:len(data)-cut])
		got := fmt.Sprint(trace.Programs[0].Path, trace.Programs[0].Argv)
		for _, call := range trace.Calls {
			got += " " + call.Name
			if call.Result != nil {
				got += fmt.Sprintf("=%d%s", *call.Result, call.Error)
			}
		}
		if want := "/bin/cat[cat x] openat=-1ENOENT openat=3 exit_group"; got != want || trace.Truncated != (cut > 0) {
			t.Errorf("without its last %d bytes: got %q, truncated %t; want %q", cut, got, trace.Truncated, want)
		}
	}
}
