package foldersync

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/ramet-vm/ramet/internal/engine/lent"
	"github.com/ramet-vm/ramet/internal/folder"
)

// A record says what the two folders last agreed on, for each path. It is kept in the machine, so a
// fork, a rollback or a restore always has the record that goes with its files. It serves both
// directions, and each folder of each computer has a record of its own.

// note is what a record has for one path. The zero value stands for a path that it does not have.
type note struct {
	// agreed is the last version that both sides had.
	agreed version
	// stamps has, for each side, a stamp with which a file is sure to have the agreed content.
	stamps [2]stamp
	// intent is stored before a change is made. If the pass is then cut, the next pass can tell that
	// change from somebody else's.
	intent intent
}

// intent is a change that a pass was about to make.
type intent struct {
	exists bool
	at     side
	to     version
}

// notes has a record's notes by their paths.
type notes map[string]note

func (n notes) set(path string, value note) {
	if value == (note{}) {
		delete(n, path)
		return
	}
	n[path] = value
}

// differences returns what must be set in old to make it equal to n.
func (n notes) differences(old notes) notes {
	changed := notes{}
	for path, value := range n {
		if old[path] != value {
			changed[path] = value
		}
	}
	for path := range old {
		if _, kept := n[path]; !kept {
			changed[path] = note{}
		}
	}
	return changed
}

// A record is two files. The first is written seldom, and the second has what has changed since, so
// that a small pass adds little to its commit.
const (
	baseFile   = "base"
	recentFile = "recent"
)

// maxRecent returns how many notes the recent file may have, beside a base of the given number.
func maxRecent(base int) int { return 64 + base/32 }

// record is the stored record of one sync.
type record struct {
	files *lent.Folder
	// stored is what the files now say. It must not be changed, but save replaces it.
	stored notes
	// base is what the base file says, and baseID is a hash of that file.
	base   notes
	baseID uint64
}

// recordSource is where a record is read from.
type recordSource struct {
	files *lent.Folder
	// bases has the base files that were read last. What a guest sends passes through its memory, so
	// to read a large base at each pass would add its size to each commit.
	bases *lru.Cache[baseKey, []byte]
	// name differs for each record of each branch.
	name string
}

// baseKey names one version of a base file. The agent gives each a new stamp.
type baseKey struct{ record, stamp string }

// These bound the memory of a cache of bases.
const (
	maxCachedBases     = 8
	maxCachedBaseBytes = 16 << 20
)

func newBaseCache() *lru.Cache[baseKey, []byte] {
	// New fails only for a size below 1.
	cache, _ := lru.New[baseKey, []byte](maxCachedBases)
	return cache
}

// load reads the record. One that is missing or damaged is empty, which makes the next pass a first
// pass, and so loses nothing.
func (s recordSource) load(ctx context.Context) (*record, error) {
	base, err := s.readBase(ctx)
	if err != nil {
		return nil, err
	}
	recent, err := s.read(ctx, recentFile)
	if err != nil {
		return nil, err
	}
	r := &record{files: s.files, base: decodeNotes(base, 0), baseID: xxhash.Sum64(base)}
	r.stored = maps.Clone(r.base)
	for path, value := range decodeNotes(recent, r.baseID) {
		r.stored.set(path, value)
	}
	return r, nil
}

func (s recordSource) readBase(ctx context.Context) ([]byte, error) {
	listings, err := s.files.List(ctx, []string{""})
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(listings[0].Entries, func(e folder.Entry) bool { return e.Name == baseFile })
	if i < 0 {
		return nil, nil
	}
	key := baseKey{s.name, listings[0].Entries[i].Stamp}
	if saved, ok := s.bases.Get(key); ok {
		return saved, nil
	}
	saved, err := s.read(ctx, baseFile)
	if err == nil && len(saved) <= maxCachedBaseBytes {
		s.bases.Add(key, saved)
	}
	return saved, err
}

// read returns nothing for a file that is missing.
func (s recordSource) read(ctx context.Context, name string) (saved []byte, err error) {
	err = s.files.Read(ctx, []string{name}, func(_ int, c *lent.Content) (err error) {
		saved, err = io.ReadAll(io.LimitReader(c, maxRecordBytes))
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return saved, recordError("read", err)
}

// save stores a copy of the notes, unless they are what is stored.
func (r *record) save(ctx context.Context, all notes) error {
	if maps.Equal(all, r.stored) {
		return nil
	}
	r.stored = maps.Clone(all)
	if recent := all.differences(r.base); len(recent) <= maxRecent(len(r.base)) {
		return r.replace(ctx, recentFile, encodeNotes(recent, r.baseID))
	}
	// The recent file names the old base, and so no longer counts.
	saved := encodeNotes(all, 0)
	r.base = r.stored
	r.baseID = xxhash.Sum64(saved)
	return r.replace(ctx, baseFile, saved)
}

// replace writes one of the record's files, whole or not at all.
func (r *record) replace(ctx context.Context, name string, saved []byte) error {
	listings, err := r.files.List(ctx, []string{""})
	if err != nil {
		return err
	}
	requests := []folder.Request{{Op: folder.OpMkdir}}
	write := folder.Request{Op: folder.OpWrite, Path: name, Size: int64(len(saved)), Mode: 0o600}
	for _, e := range listings[0].Entries {
		if e.Name == name {
			write.Stamp = e.Stamp
		} else if folder.IsTemporary(e.Name) {
			requests = append(requests, folder.Request{Op: folder.OpRemove, Path: e.Name, Stamp: e.Stamp})
		}
	}
	requests = append(requests, folder.Request{Op: folder.OpStage, Path: name})
	var offset int64
	for data := range slices.Chunk(saved, folder.MaxPiece) {
		requests = append(requests, folder.Request{Op: folder.OpPiece, Piece: folder.Piece{Offset: offset, Data: data}})
		offset += int64(len(data))
	}
	return recordError("write", r.files.Do(ctx, append(requests, write)...))
}

// recordError words a guest's failure to read or write a record. Other errors, and nil, pass unchanged.
func recordError(verb string, err error) error {
	if failure, ok := errors.AsType[*lent.Failure](err); ok {
		return fileError("cannot %s the sync's record on the machine's disk: %v", verb, failure).
			WithHint("If the disk is full, remove files in the guest, or run `ramet resize --disk`.")
	}
	return err
}
