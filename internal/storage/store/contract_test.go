package store

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"

	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/storagetest"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// contract is what a store does wherever its files are.
var contract = map[string]func(place){
	"what is synced outlives the process": whatIsSyncedOutlivesTheProcess,
	"a volume may span packs":             aVolumeMaySpanPacks,
	"writers may share a pack":            writersMayShareAPack,
	"a collection keeps only what lives":  aCollectionKeepsOnlyWhatLives,
	"a reader outlasts another's rewrite": aReaderOutlastsAnothersRewrite,
	"a witness keeps what its host holds": aWitnessKeepsWhatItsHostHolds,
	"damage is found, and gives no page":  damageIsFoundAndGivesNoPage,
}

// place is some files. mount gives them as a new process would have them.
type place struct {
	*testing.T
	dir   string
	mount func() vfs.FS
}

func (p place) open() *Store {
	s, err := Open(p.mount(), p.dir, testKey, NewCache(0))
	must(p, err)
	p.Cleanup(func() { must(p, s.Close()) })
	return s
}

func (p place) packs() []string {
	names, err := p.mount().List(p.dir)
	must(p, err)
	return names
}

func (p place) verify(images ...image) {
	p.Helper()
	s := p.open()
	for _, im := range images {
		must(p, im.verify(s))
	}
}

func TestContractOnAFolder(t *testing.T) {
	for name, test := range contract {
		t.Run(name, func(t *testing.T) { test(place{t, t.TempDir(), func() vfs.FS { return vfs.OS{} }}) })
	}
}

func TestContractOnS3(t *testing.T) {
	t.Parallel()
	server := storagetest.StartS3(t, storagetest.Loopback)
	for name, test := range contract {
		t.Run(name, func(t *testing.T) {
			client, err := bucket.NewClient(server.Folder())
			must(t, err)
			t.Cleanup(func() { must(t, client.Close()) })
			test(place{t, "org/packs", func() vfs.FS {
				b, err := bucket.Open(t.Context(), bucket.Config{Client: client, Spool: vfs.OS{}, Dir: t.TempDir(), Fence: func() error { return nil }, Log: slog.Default()})
				must(t, err)
				t.Cleanup(func() { must(t, b.Close()) })
				return b
			}})
		})
	}
}

func noises(from, count int64) pages {
	p := pages{}
	for i := from; i < from+count; i++ {
		p[i] = noise(uint64(i))
	}
	return p
}

func whatIsSyncedOutlivesTheProcess(p place) {
	s := p.open() // which is not closed before the others read
	line := []image{blank(fanout*fanout + 1)}
	for i := range 2 * maxPatchDepth {
		last := line[len(line)-1]
		next, _ := last.commit(p, s, pages{0: touched(last.page(0), i), 7: prose(1), int64(i+1) * 9000: noise(uint64(i))})
		line = append(line, next)
	}
	p.verify(line...)
	fork, _ := line[5].commit(p, p.open(), pages{0: touched(line[5].page(0), 99)})
	p.verify(append(line, fork)...)
}

func aVolumeMaySpanPacks(p place) {
	const count = packTargetSize/PageSize + batchObjects
	im, _ := blank(count).commit(p, p.open(), noises(0, count))
	p.verify(im)
	if len(p.packs()) < 2 {
		p.Errorf("the packs are %v", p.packs())
	}
}

func writersMayShareAPack(p place) {
	s, images := p.open(), make([]image, 8)
	var writers sync.WaitGroup
	for i := range images {
		writers.Go(func() {
			images[i] = blank(1000)
			for round := range int64(5) {
				images[i], _ = images[i].commit(p, s, noises(int64(i)*100+round*10, 10))
			}
		})
	}
	writers.Wait()
	p.verify(images...)
}

// halfDead returns a volume that has the later half of the first one's pack.
func (p place) halfDead(s *Store) (first, second image) {
	first, _ = blank(200).commit(p, s, noises(0, 200))
	changes := pages{150: touched(first.page(150), 1)}
	for i := range int64(100) {
		changes[i] = make([]byte, PageSize)
	}
	second, _ = first.commit(p, s, changes)
	return first, second
}

func aCollectionKeepsOnlyWhatLives(p place) {
	s := p.open()
	_, kept := p.halfDead(s)
	if freed := collect(p, s, kept); freed < 100*PageSize || freed > 110*PageSize {
		p.Errorf("100 dead pages gave %d bytes", freed)
	}
	must(p, kept.verify(s))
	p.verify(kept)
	collect(p, s)
	if len(p.packs()) > 0 {
		p.Errorf("with nothing to keep, %v are left", p.packs())
	}
}

func aReaderOutlastsAnothersRewrite(p place) {
	writer := p.open()
	first, kept := p.halfDead(writer)
	must(p, writer.Close())
	reader, collector := p.open(), p.open()
	for _, s := range []*Store{reader, collector} {
		must(p, s.ReadAt(first.Volume, make([]byte, 1), 0))
	}
	collect(p, p.open(), kept)
	must(p, kept.verify(reader))
	last, _ := kept.commit(p, collector, pages{100: make([]byte, PageSize)})
	collect(p, collector, last)
	p.verify(last)
}

func aWitnessKeepsWhatItsHostHolds(p place) {
	other := p.open()
	garbage, _ := blank(10).commit(p, other, noises(0, 5))
	brief, _ := blank(10).commit(p, other, noises(5, 5))
	hold := other.Hold(brief.Volume)
	other.appendMu.Lock()
	other.finishActive() // as every sync does in an object store
	other.appendMu.Unlock()
	var again image
	_, err := p.open().Collect(context.Background(), func() ([]Volume, error) {
		held, err := other.JoinCollection(context.Background())
		hold.Release()                                       // for a root that comes too late to be read
		again, _ = blank(10).commit(p, other, garbage.pages) // which must not share the garbage
		return held(), err
	})
	must(p, err)
	p.verify(brief, again)
	if err := garbage.verify(p.open()); !errors.Is(err, seal.ErrDamaged) {
		p.Errorf("the garbage reads with %v", err)
	}
}

func damageIsFoundAndGivesNoPage(p place) {
	s := p.open()
	im, _ := blank(10).commit(p, s, noises(0, 10))
	must(p, s.Close())
	fsys, path := p.mount(), p.dir+"/"+p.packs()[0]
	f, err := fsys.Open(path)
	must(p, err)
	size, _ := vfs.Size(f)
	data, err := readRange(f, 0, int(size))
	data[size/2] ^= 1
	must(p, errors.Join(err, f.Close(), vfs.Replace(fsys, path, data)))
	in := p.open().Inspect()
	_, damage, err := in.ReadPacks(context.Background())
	must(p, errors.Join(err, in.Close()))
	if len(damage) != 1 || !errors.Is(im.verify(p.open()), seal.ErrDamaged) {
		p.Errorf("a flipped bit gives %v", damage)
	}
	must(p, fsys.Remove(path))
	if err := im.verify(p.open()); !errors.Is(err, seal.ErrDamaged) {
		p.Errorf("a missing pack gives %v", err)
	}
}
