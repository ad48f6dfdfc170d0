package store

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// Inspector looks for damage in a store's files, and uses nothing that the store has cached.
// It is not safe for concurrent use, and can check only volumes that were durable when it was made.
// No collection may run until it is closed.
type Inspector struct {
	// store is the Store that others use. uncached is a second Store on the same files.
	store, uncached *Store
	// unopenable has the objects that ReadPacks could not open.
	unopenable refSet
	// goodObjects has the objects that were found intact, together with their bases.
	goodObjects refSet
	// goodTrees and badTrees have the nodes whose whole subtrees were checked, so that volumes
	// which share a subtree cost only one walk of it.
	goodTrees refSet
	badTrees  map[Ref]error
}

// Inspect returns an Inspector, which the caller must close.
func (s *Store) Inspect() *Inspector {
	return &Inspector{
		store:       s,
		uncached:    newStore(s.fs, s.dir, s.key, NewCache(MinCacheBytes)),
		unopenable:  refSet{},
		goodObjects: refSet{},
		goodTrees:   refSet{},
		badTrees:    map[Ref]error{},
	}
}

// Close ends the inspection. If that found damage, Close empties the store's cache and index, so
// that later writes do not build on a damaged object.
func (in *Inspector) Close() error {
	if len(in.badTrees) > 0 || len(in.unopenable) > 0 {
		in.store.pages.Purge()
		in.store.nodes.Purge()
		in.store.mu.Lock()
		in.store.index = newIndex()
		in.store.mu.Unlock()
	}
	return in.uncached.Close()
}

// ReadPacks reads every byte of every pack, so that later calls of Volume know of all damage.
// It returns the bytes that it read, and an error for each damaged pack. The next collection
// rewrites those packs. A pack that a crash left unfinished may end in anything, and is not reported.
func (in *Inspector) ReadPacks(ctx context.Context) (read int64, damage []error, err error) {
	names, err := in.uncached.fs.List(in.uncached.dir)
	if err != nil {
		return 0, nil, err
	}
	for _, name := range names {
		if err := context.Cause(ctx); err != nil {
			return read, damage, err
		}
		id, isPack := parsePackName(name)
		if !isPack {
			continue
		}
		size, packDamage := in.readPack(id)
		read += size
		if packDamage != nil {
			damage = append(damage, fmt.Errorf("pack %s: %w", id, packDamage))
			in.store.mu.Lock()
			in.store.damagedPacks[id] = true
			in.store.mu.Unlock()
		}
	}
	return read, damage, nil
}

// readPack checks one pack, and notes the objects in it that do not open.
func (in *Inspector) readPack(id packID) (read int64, damage error) {
	p, err := in.uncached.acquirePack(id)
	if err != nil {
		// A pack that does not open matters only if a volume needs it, and then Volume says so.
		return 0, nil
	}
	defer in.uncached.releasePack(p)
	size, err := vfs.Size(p.file)
	if err != nil {
		return 0, err
	}
	data, err := readRange(p.file, 0, int(size))
	if err != nil {
		// Some part of the file cannot be read. Trying each object shows which.
		for position := range p.count() {
			if _, err := p.read(position); err != nil {
				in.unopenable.add(makeRef(id, position))
			}
		}
		return 0, err
	}
	wantIndex := appendIndex(nil, p.offsets)
	tail := data[p.offsets[p.count()]:]
	// One changed byte can spoil the index's magic or its marker, but not both.
	finished := bytes.HasSuffix(data, []byte(indexMagic)) || len(tail) == len(wantIndex) && le.Uint16(tail) == indexMarker
	intact := in.checkRecords(p, data) && bytes.Equal(tail, wantIndex)
	if finished && !intact {
		return size, fmt.Errorf("%w: some of its bytes have changed", seal.ErrDamaged)
	}
	return size, nil
}

// checkRecords reports whether every record of a pack has the right length and opens.
// data is the pack's content, which it overwrites.
func (in *Inspector) checkRecords(p *pack, data []byte) (intact bool) {
	intact = true
	for position := range p.count() {
		record := data[p.offsets[position]:p.offsets[position+1]]
		sealed := record[lengthSize:]
		if int(le.Uint16(record)) != len(sealed) {
			intact = false
		}
		if len(sealed) == 0 {
			// The object was collected.
			continue
		}
		if _, err := p.cipher.Open(uint64(position), sealed); err != nil {
			in.unopenable.add(makeRef(p.id, position))
			intact = false
		}
	}
	return intact
}

// Volume returns the first reason why some part of v cannot be read, or nil. It opens every node
// and every difference. Of the other pages it checks only that they are there, and that ReadPacks
// found no damage in them.
func (in *Inspector) Volume(ctx context.Context, v Volume) error { return in.checkTree(ctx, v.tree()) }

func (in *Inspector) checkTree(ctx context.Context, tree subtree) error {
	if tree.isPage() || tree.ref == 0 || in.goodTrees.has(tree.ref) {
		return in.checkObject(tree.ref)
	}
	if err := in.badTrees[tree.ref]; err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	err := in.uncached.forEachChild(tree, func(child subtree) error { return in.checkTree(ctx, child) })
	if err != nil {
		in.badTrees[tree.ref] = err
		return err
	}
	in.goodObjects.add(tree.ref)
	in.goodTrees.add(tree.ref)
	return nil
}

// checkObject checks an object, and the chain of bases that it is a difference from.
func (in *Inspector) checkObject(ref Ref) error {
	var chain []Ref
	for ref != 0 && !in.goodObjects.has(ref) && !slices.Contains(chain, ref) {
		chain = append(chain, ref)
		if in.unopenable.has(ref) {
			// The object is read again to get the reason.
			if _, err := in.uncached.readEncoded(ref); err != nil {
				return err
			}
		}
		base, err := in.uncached.baseOf(ref)
		if err != nil {
			return err
		}
		ref = base
	}
	for _, ref := range chain {
		in.goodObjects.add(ref)
	}
	return nil
}
