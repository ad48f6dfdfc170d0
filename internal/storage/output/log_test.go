package output

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testDir = "/org/output"
	branch  = "br1"
)

var testKey = seal.Key{1, 2, 3}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, fsys vfs.FS, committed uint64) *Log {
	t.Helper()
	l, err := NewLogs(fsys, testDir, testKey).Log(branch, committed)
	must(t, err)
	return l
}

func segmentPath(first uint64) string { return fmt.Sprintf("%s/%s/%016x.log", testDir, branch, first) }

// noise returns bytes that do not compress.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// say adds a frame for each letter, and syncs them as one block.
func say(t *testing.T, l *Log, letters string) {
	t.Helper()
	for _, letter := range []byte(letters) {
		l.Append("ex1", api.Stdout, []byte{letter})
	}
	must(t, l.Sync())
}

// readRange returns the frames from first to last, or those before an error.
func readRange(l *Log, first, last uint64) (all []api.Frame, err error) {
	for first <= last {
		frames, err := l.Read(first, last)
		if err != nil {
			return all, err
		}
		if len(frames) == 0 || frames[0].Seq != first || frames[len(frames)-1].Seq > last {
			return all, fmt.Errorf("Read(%d, %d) gave %v", first, last, frames)
		}
		all, first = append(all, frames...), first+uint64(len(frames))
	}
	return all, nil
}

func text(frames []api.Frame) (s string) {
	for _, f := range frames {
		s += string(f.Data)
	}
	return s
}

// wantText checks all that l holds from first on.
func wantText(t *testing.T, l *Log, first uint64, want string) {
	t.Helper()
	if frames, err := readRange(l, first, l.Head()); err != nil || text(frames) != want {
		t.Fatalf("frames %d to %d hold %q, %v; want %q", first, l.Head(), text(frames), err, want)
	}
}

func TestFramesAreTheSameAfterReopening(t *testing.T) {
	dir := t.TempDir()
	l, err := NewLogs(vfs.OS{}, dir, testKey).Log(branch, 0)
	must(t, err)
	sent := []api.Frame{
		{ExecID: "ex1", Stream: api.Stdout, Data: []byte("half a rune \xe2\x82")},
		{ExecID: "ex2", Stream: api.Stderr, Data: noise(blockTargetSize + 1)},
		{Stream: api.Stdout, Data: []byte{}},
		{ExecID: "ex1", Stream: api.Stdout, Data: []byte("\xac\x00\r\n")},
	}
	for range 2 { // two segments
		for _, f := range sent {
			l.Append(f.ExecID, f.Stream, f.Data)
		}
		must(t, l.CloseFile())
	}
	live, err := readRange(l, 1, l.Head())
	must(t, err)
	for i, got := range live {
		want := sent[i%len(sent)]
		want.Seq, want.Time = uint64(i+1), got.Time
		if !reflect.DeepEqual(got, want) {
			t.Errorf("frame %d is not what was appended", i+1)
		}
	}
	l, err = NewLogs(vfs.OS{}, dir, testKey).Log(branch, 0)
	must(t, err)
	for first := range uint64(2 * len(sent)) {
		for last := first + 1; last <= l.Head(); last++ {
			if got, err := readRange(l, first+1, last); err != nil || !reflect.DeepEqual(got, live[first:last]) {
				t.Fatalf("frames %d to %d changed: %v", first+1, last, err)
			}
		}
	}
	if _, err := l.Read(9, 9); l.Head() != 8 || !errors.Is(err, seal.ErrDamaged) {
		t.Errorf("the head is %d, and reading past it gives %v", l.Head(), err)
	}
}

func TestNoPlaintextIsStoredAndLogsCannotBeSwapped(t *testing.T) {
	fsys := vfstest.New()
	l, marker := open(t, fsys, 0), noise(24)
	l.Append("the-exec-id", api.Stdout, marker)
	must(t, l.CloseFile())
	data := fsys.Files()[segmentPath(1)]
	if len(data) == 0 || bytes.Contains(data, marker) || bytes.Contains(data, []byte("the-exec-id")) {
		t.Errorf("the segment is %q", data)
	}
	fsys.Put(testDir+"/br2/0000000000000001.log", data)
	other, err := NewLogs(fsys, testDir, testKey).Log("br2", 1)
	must(t, err)
	if _, err := other.Read(1, 1); !errors.Is(err, seal.ErrDamaged) {
		t.Errorf("reading a segment of another branch: %v", err)
	}
}

func TestNumbersCarryOnFromTheCommit(t *testing.T) {
	fsys := vfstest.New()
	logs := NewLogs(fsys, testDir, testKey)
	l, err := logs.Log(branch, 40)
	must(t, err)
	say(t, l, "ab")
	wantText(t, open(t, fsys, 40), 41, "ab")

	// A caller that knows of a later commit finds a segment open, and a frame waiting.
	l.Append("", api.Stdout, []byte("c"))
	if same, err := logs.Log(branch, 50); same != l || err != nil {
		t.Fatalf("got another Log, or %v", err)
	}
	say(t, l, "de")
	l = open(t, fsys, 0)
	wantText(t, l, 51, "de")
	if frames, err := readRange(l, 41, 44); text(frames) != "abc" || !errors.Is(err, seal.ErrDamaged) {
		t.Errorf("before the gap are %q, and then %v", text(frames), err)
	}
}

func TestALongLogIsSplitIntoSegments(t *testing.T) {
	fsys := vfstest.New()
	l, data := open(t, fsys, 0), noise(1<<20)
	const count = segmentTargetSize>>20 + 1
	for range count {
		must(t, l.Reserve(t.Context()))
		l.Append("", api.Stdout, data)
	}
	must(t, l.CloseFile())
	frames, err := readRange(open(t, fsys, 0), 1, count)
	must(t, err)
	if n := len(fsys.Files()); n != 2 || fsys.OpenFiles() != 0 || !bytes.Equal(frames[count-1].Data, data) {
		t.Errorf("%d segments, %d left open, or the last frame is wrong", n, fsys.OpenFiles())
	}
}

func TestReserveHoldsThePrinterWhileTheDiskFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys := vfstest.New()
		l := open(t, fsys, 0)
		fsys.SetHook(func(string, string) error { return vfstest.ErrInjected })
		must(t, l.Reserve(t.Context()))
		l.Append("", api.Stdout, make([]byte, maxPending))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := l.Reserve(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("Reserve = %v", err)
		}
		time.AfterFunc(time.Minute, func() { fsys.SetHook(nil) })
		must(t, l.Reserve(t.Context()))
		if head := open(t, fsys.PowerLoss(0), 0).Head(); head != 1 {
			t.Errorf("%d frames are durable, want 1", head)
		}
	})
}

func TestFollowersSeeEveryFrameOnce(t *testing.T) {
	const count = 200
	l := open(t, vfstest.New(), 0)
	var followers errgroup.Group
	for range 3 {
		followers.Go(func() error {
			for next := uint64(1); next <= count; {
				grew := l.NextAppend()
				frames, err := readRange(l, next, l.Head())
				if err != nil {
					return err
				}
				for _, f := range frames {
					if f.Seq != next || f.Data[0] != byte(next) {
						return fmt.Errorf("frame %d is %v", next, f)
					}
					next++
				}
				if len(frames) == 0 {
					<-grew
				}
			}
			return nil
		})
	}
	for i := range count {
		l.Append("", api.Stdout, []byte{byte(i + 1)})
		if i%10 == 0 {
			must(t, l.CloseFile())
		}
	}
	must(t, followers.Wait())
}

func TestReadsVersion1(t *testing.T) {
	want := []api.Frame{
		{Seq: 8, ExecID: "ex1", Stream: api.Stdout, Data: []byte("hello\n")},
		{Seq: 9, ExecID: "ex1", Stream: api.Stderr, Data: []byte("\x00\xff")},
		{Seq: 10, Stream: api.Stdout, Data: bytes.Repeat([]byte("from a child\n"), 50)},
		{Seq: 11, ExecID: "ex2", Stream: api.Stdout, Data: []byte("a second segment")},
	}
	for i := range want {
		want[i].Time = time.Unix(1_800_000_000, int64(i)).UTC()
	}
	fsys := vfstest.Fixture(t, "testdata/v1", func(fsys *vfstest.FS) {
		l := open(t, fsys, 7)
		must(t, errors.Join(l.write(want[:2]), l.write(want[2:3]), l.CloseFile(), l.write(want[3:])))
	})
	l := open(t, fsys, 7)
	if got, err := readRange(l, 8, l.Head()); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, %v", got, err)
	}
}
