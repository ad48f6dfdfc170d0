package store

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// Inspector looks for damage in a store's files, past all that the store has
// cached. It is for one goroutine and for volumes that were durable when it was
// made. No collection may run until it is closed.
type Inspector struct {
	live, fresh *Store
	flawed      refSet // the records that ReadPacks could not open
	whole       refSet // objects, with their bases
	wholeTrees  refSet
	broken      map[Ref]error // trees
}

// Inspect returns an Inspector, which the caller must close.
func (s *Store) Inspect() *Inspector {
	return &Inspector{
		live: s, fresh: newStore(s.fs, s.dir, s.key, NewCache(MinCacheBytes)),
		flawed: refSet{}, whole: refSet{}, wholeTrees: refSet{}, broken: map[Ref]error{},
	}
}

// Close keeps later writes from building on what was found to be damaged.
func (in *Inspector) Close() error {
	if len(in.broken)+len(in.flawed) > 0 {
		in.live.pages.Purge()
		in.live.nodes.Purge()
		in.live.mu.Lock()
		defer in.live.mu.Unlock()
		in.live.index = newIndex()
	}
	return in.fresh.Close()
}

// ReadPacks reads every byte of every pack, so that Volume knows of all damage.
// It returns how many that were, and an error for each pack that has some. The next
// collection rewrites those. A pack that a crash left unfinished may end in anything.
func (in *Inspector) ReadPacks(ctx context.Context) (read int64, damage []error, err error) {
	names, err := in.fresh.fs.List(in.fresh.dir)
	for i := 0; i < len(names) && err == nil; i++ {
		id, ok := parsePackName(names[i])
		if err = context.Cause(ctx); !ok || err != nil {
			continue
		}
		n, flaw := in.readPack(id)
		if read += n; flaw != nil {
			damage = append(damage, fmt.Errorf("pack %s: %w", id, flaw))
			in.live.mu.Lock()
			in.live.flawed[id] = true
			in.live.mu.Unlock()
		}
	}
	return read, damage, err
}

func (in *Inspector) readPack(id packID) (read int64, flaw error) {
	p, err := in.fresh.usePack(id)
	if err != nil {
		return 0, nil // if anything needs it, Volume says so
	}
	defer in.fresh.leave(p)
	size, err := vfs.Size(p.file)
	if err != nil {
		return 0, err
	}
	data, err := readRange(p.file, 0, int(size))
	if err != nil {
		for i := range p.count() {
			if _, err := p.read(i); err != nil {
				in.flawed.add(makeRef(id, i))
			}
		}
		return 0, err
	}
	index := appendIndex(nil, p.offsets)
	tail := data[p.offsets[p.count()]:]
	finished := bytes.HasSuffix(data, []byte(indexMagic)) || len(tail) == len(index) && le.Uint16(tail) == indexMarker
	wrong := !bytes.Equal(tail, index)
	for i := range p.count() {
		record := data[p.offsets[i]:p.offsets[i+1]]
		wrong = wrong || int(le.Uint16(record)) != len(record)-lengthSize
		if _, err := p.cipher.Open(uint64(i), record[lengthSize:]); err != nil && len(record) > lengthSize {
			in.flawed.add(makeRef(id, i))
			wrong = true
		}
	}
	if finished && wrong {
		return size, fmt.Errorf("%w: some of its bytes have changed", seal.ErrDamaged)
	}
	return size, nil
}

// Volume returns the first reason why some of v cannot be read. It opens every node
// and difference, and sees that the other pages are there.
func (in *Inspector) Volume(ctx context.Context, v Volume) error {
	return in.tree(ctx, v.Root, v.height()-1)
}

func (in *Inspector) tree(ctx context.Context, ref Ref, level int) error {
	if level < 0 || ref == 0 || in.wholeTrees.has(ref) {
		return in.object(ref)
	}
	if err := in.broken[ref]; err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	node, err := in.fresh.load(in.fresh.nodes, ref)
	for i := 0; i < fanout && err == nil; i++ {
		err = in.tree(ctx, entry(node.data, i), level-1)
	}
	if err != nil {
		in.broken[ref] = err
		return err
	}
	in.whole.add(ref)
	in.wholeTrees.add(ref)
	return nil
}

func (in *Inspector) object(ref Ref) (err error) {
	var chain []Ref
	for ref != 0 && !in.whole.has(ref) && !slices.Contains(chain, ref) {
		if chain = append(chain, ref); in.flawed.has(ref) {
			if _, err := in.fresh.readEncoded(ref); err != nil {
				return err
			}
		}
		if ref, err = in.fresh.baseOf(ref); err != nil {
			return err
		}
	}
	for _, ref := range chain {
		in.whole.add(ref)
	}
	return nil
}
