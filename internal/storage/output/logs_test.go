package output

import (
	"testing"

	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

func TestTrim(t *testing.T) {
	// The blocks are ab and cd in one segment, and ef and g in another.
	for keep, want := range []string{"", "ab", "ab", "abcd", "abcd", "abcdef", "abcdef", "abcdefg"} {
		for _, reopened := range []bool{false, true} {
			fsys := vfstest.New()
			logs := NewLogs(fsys, testDir, testKey)
			l, err := logs.Log(branch, 0)
			must(t, err)
			say(t, l, "ab")
			say(t, l, "cd")
			must(t, l.CloseFile())
			say(t, l, "ef")
			say(t, l, "g")
			if reopened {
				must(t, l.CloseFile())
				logs = NewLogs(fsys, testDir, testKey)
			}
			for range 2 {
				before := fsys.Size()
				if freed, err := logs.Trim(branch, uint64(keep)); err != nil || freed != before-fsys.Size() {
					t.Fatalf("Trim to %d = %d, %v; but %d bytes went", keep, freed, err, before-fsys.Size())
				}
			}
			wantText(t, open(t, fsys, 0), 1, want)
			if branches, err := logs.Branches(); err != nil || len(branches) != min(keep, 1) {
				t.Errorf("after Trim to %d, Branches = %q, %v", keep, branches, err)
			}
			if n := fsys.OpenFiles(); n != 0 {
				t.Errorf("Trim to %d leaves %d files open, which keeps their space", keep, n)
			}
		}
	}
}

func TestAFailedTrimKeepsWhatItShould(t *testing.T) {
	made := vfstest.New()
	l := open(t, made, 0)
	say(t, l, "ab")
	say(t, l, "c")
	must(t, l.CloseFile())
	say(t, l, "d")
	vfstest.EachFailure(t, func(t *testing.T, fsys *vfstest.FS) {
		for path, data := range made.Files() {
			fsys.Put(path, data)
		}
		logs := NewLogs(fsys, testDir, testKey)
		_, _ = logs.Trim(branch, 2)
		if frames, err := readRange(open(t, fsys.PowerLoss(1), 2), 1, 2); err != nil || text(frames) != "ab" {
			t.Fatalf("kept %q, %v", text(frames), err)
		}
		fsys.SetHook(nil)
		_, err := logs.Trim(branch, 2)
		must(t, err)
		wantText(t, open(t, fsys, 0), 1, "ab")
	})
}

func TestTrimRemovesALogThatCannotBeRead(t *testing.T) {
	fsys := vfstest.New()
	fsys.Put(segmentPath(1), append([]byte("RAMETLOG"), noise(100)...))
	if freed, err := NewLogs(fsys, testDir, testKey).Trim(branch, 0); freed != 108 || err != nil {
		t.Errorf("Trim = %d, %v", freed, err)
	}
}

func TestOtherFilesAreNotSegments(t *testing.T) {
	fsys := vfstest.New()
	say(t, open(t, fsys, 0), "ab")
	fsys.Put(testDir+"/"+branch+"/bad", nil)
	wantText(t, open(t, fsys, 0), 1, "ab")
}

func TestADamagedSegmentStopsNeitherATrimNorACountOfItsSize(t *testing.T) {
	fsys := vfstest.New()
	l := open(t, fsys, 0)
	say(t, l, "ab")
	must(t, l.CloseFile())
	say(t, l, "c")
	fsys.Put(segmentPath(1), noise(100))

	logs := NewLogs(fsys, testDir, testKey)
	size, err := logs.SizeAfter(branch, 2)
	must(t, err)
	freed, err := logs.Trim(branch, 2)
	must(t, err)
	if freed != size || fsys.Size() != 100 {
		t.Errorf("Trim freed %d bytes of the promised %d, and left %d; want only the damaged segment left", freed, size, fsys.Size())
	}
}
