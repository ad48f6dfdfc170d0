package output

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

// threeBlocks returns a segment that holds "ab", "c" and "de", and the text that
// is whole in its first n bytes.
func threeBlocks(t *testing.T) (segment []byte, wholeIn func(n int) string) {
	fsys := vfstest.New()
	l := open(t, fsys, 0)
	blocks := []string{"ab", "c", "de"}
	var ends []int64
	for _, letters := range blocks {
		say(t, l, letters)
		ends = append(ends, fsys.Size())
	}
	return fsys.Files()[segmentPath(1)], func(n int) string {
		last := lastAtOrBefore(ends, uint64(n), func(end int64) uint64 { return uint64(end) })
		return strings.Join(blocks[:last+1], "")
	}
}

func TestATornTailIsLeftOutAndTheLogGoesOn(t *testing.T) {
	segment, wholeIn := threeBlocks(t)
	for at := range segment {
		holed := bytes.Clone(segment) // later bytes reached the disk, and these did not
		clear(holed[at:min(at+32, len(holed))])
		for _, torn := range [][]byte{segment[:at], holed} {
			if bytes.Equal(torn, segment) {
				continue
			}
			fsys := vfstest.New()
			fsys.Put(segmentPath(1), torn)
			intact := 0
			for intact < len(torn) && torn[intact] == segment[intact] {
				intact++
			}
			l := open(t, fsys, 0)
			wantText(t, l, 1, wholeIn(intact))
			say(t, l, "XY")
			wantText(t, open(t, fsys.PowerLoss(0), 0), 1, wholeIn(intact)+"XY")
		}
	}
}

func TestDamageToCommittedFramesIsReportedAndTheirNumbersStayUsed(t *testing.T) {
	segment, wholeIn := threeBlocks(t)
	for at := range segment {
		flipped := bytes.Clone(segment)
		flipped[at] ^= 1 << (at % 8)
		fsys := vfstest.New()
		fsys.Put(segmentPath(1), flipped)
		l, err := NewLogs(fsys, testDir, testKey).Log(branch, 5)
		if at > 8 && at < 12 {
			if !errors.Is(err, seal.ErrNewer) || !bytes.Equal(fsys.Files()[segmentPath(1)], flipped) {
				t.Fatalf("a newer version gives %v, or was changed", err)
			}
			continue
		}
		must(t, err)
		say(t, l, "f")
		for _, l := range []*Log{l, open(t, fsys, 5)} { // as the last segment, and as an earlier one
			if frames, err := readRange(l, 1, 5); text(frames) != wholeIn(at) || !errors.Is(err, seal.ErrDamaged) {
				t.Fatalf("bit flipped at %d: read %q, and then %v", at, text(frames), err)
			}
			wantText(t, l, 6, "f")
		}
	}
}

// Whatever fails, a frame that a reader saw is there after a power loss, and
// none is dropped while the process lives.
func TestFramesSurviveEveryFailure(t *testing.T) {
	vfstest.EachFailure(t, func(t *testing.T, fsys *vfstest.FS) {
		logs := NewLogs(fsys, testDir, testKey)
		l, err := logs.Log(branch, 0)
		if err != nil {
			fsys.SetHook(nil)
			l, err = logs.Log(branch, 0)
			must(t, err)
		}
		const letters = "abcdef"
		var seen []api.Frame
		for i := range letters {
			l.Append("ex1", api.Stdout, []byte{letters[i]})
			if i == 3 {
				_ = l.CloseFile()
			}
			frames, err := readRange(l, uint64(len(seen))+1, l.Head())
			seen = append(seen, frames...)
			if err != nil && !errors.Is(err, vfstest.ErrInjected) {
				t.Fatal(err)
			}
			for seed := range uint64(3) {
				after := open(t, fsys.PowerLoss(seed*uint64(i+1)), 0)
				wantText(t, after, 1, letters[:after.Head()])
				if got, err := readRange(after, 1, uint64(len(seen))); err != nil || !reflect.DeepEqual(got, seen) {
					t.Fatalf("readers saw %v, and a power loss left %v, %v", seen, got, err)
				}
			}
		}
		fsys.SetHook(nil)
		must(t, l.CloseFile())
		wantText(t, open(t, fsys.PowerLoss(0), 0), 1, letters)
		if n := fsys.OpenFiles(); n != 0 {
			t.Fatalf("%d files are left open", n)
		}
	})
}

// The next process finds frames in the kernel's cache that are not on the disk.
func TestFramesFoundAfterACrashAreDurableBeforeTheyAreRead(t *testing.T) {
	for name, crash := range map[string]func(*Log, *vfstest.FS){
		"before the sync": func(l *Log, _ *vfstest.FS) {
			data, _ := l.segments[0].encode(l.pending)
			_, _ = l.tail.Write(data)
		},
		"after a failed sync": func(l *Log, fsys *vfstest.FS) {
			fsys.SetHook(func(op, _ string) error { return map[string]error{"Sync": vfstest.ErrInjected}[op] })
			_ = l.Sync()
			fsys.SetHook(nil)
		},
	} {
		fsys := vfstest.New()
		l := open(t, fsys, 0)
		say(t, l, "a")
		l.Append("", api.Stdout, []byte("b"))
		crash(l, fsys)
		if shown, kept := open(t, fsys, 0).Head(), open(t, fsys.PowerLoss(0), 0).Head(); shown != kept {
			t.Errorf("%s: %d frames are shown, and %d outlive a power loss", name, shown, kept)
		}
	}
}

// Recovery trusts all but the last unsyncedTail bytes, however many printers
// passed Reserve together.
func TestNoSyncCoversMoreThanRecoveryChecks(t *testing.T) {
	fsys := vfstest.New()
	l := open(t, fsys, 0)
	for _, size := range []int{maxPending - 100, 2 << 20, 1 << 20} {
		l.Append("", api.Stdout, noise(size))
	}
	var synced int64
	fsys.SetHook(func(op, _ string) error {
		if op == "Sync" {
			size := fsys.Size()
			if size-synced > unsyncedTail {
				t.Errorf("one sync covers %d bytes", size-synced)
			}
			synced = size
		}
		return nil
	})
	must(t, l.Sync())
	if head := open(t, fsys.PowerLoss(0), 0).Head(); head != 3 {
		t.Errorf("%d frames are durable, want 3", head)
	}
}
