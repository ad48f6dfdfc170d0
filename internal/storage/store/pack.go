package store

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

const (
	packSuffix     = ".pack"
	maxPackObjects = 1 << positionBits
	// A pack is finished once it has reached its target size. The target is smaller in an object
	// store, where a sync waits for the upload of its whole pack.
	packTargetSize         = 64 << 20
	uploadedPackTargetSize = 16 << 20
)

// After its header, a pack has a record for each object: a length, and that many sealed bytes.
// A finished pack ends with an index, which has indexMarker, every record's length again, and a
// footer. The footer has the number of records, a CRC of the lengths and that number, and indexMagic.
const (
	lengthSize  = 2
	indexMarker = 0xffff
	indexMagic  = "RAMETIDX"

	footerCRCAt   = 4
	footerMagicAt = 8
	footerSize    = footerMagicAt + len(indexMagic)
)

var (
	packFormat = seal.Format{Magic: "RAMETPAK", Version: 1}
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	le         = binary.LittleEndian
)

// packID is a pack's number. It is random, so writers need no coordination, and is never 0.
type packID uint64

const packIDBits = 64 - positionBits

func (id packID) String() string         { return fmt.Sprintf("%012x", uint64(id)) }
func (id packID) path(dir string) string { return filepath.Join(dir, id.String()+packSuffix) }
func (id packID) purpose() string        { return "pack/" + id.String() }

// parsePackName returns the id in a file's name, and reports whether the name is exactly that of a pack.
func parsePackName(name string) (id packID, ok bool) {
	number, _ := strconv.ParseUint(strings.TrimSuffix(name, packSuffix), 16, packIDBits)
	return packID(number), name == packID(number).String()+packSuffix
}

// pack is one file of sealed objects.
type pack struct {
	id     packID
	cipher seal.Cipher

	// Store.mu guards these two. users counts those who have acquired the pack, and lastRelease is
	// Store.releaseCount as of the pack's latest release.
	users       int
	lastRelease uint64

	// mu guards file and offsets, which a collection replaces together. It is taken after syncMu.
	mu   sync.RWMutex
	file vfs.File
	// offsets has the start of each record, and then the end of the last.
	offsets []uint32

	// broken is set by a failed write or sync. The pack then takes no more
	// objects, since writing a position again would repeat its nonce.
	broken atomic.Bool
	// buf is reused by each append. Store.appendMu guards it.
	buf []byte

	// syncMu is held during a sync, and guards the fields below.
	syncMu sync.Mutex
	// synced is how many objects are known to be durable.
	synced int
	// syncErr is the failure of a sync. It is never cleared, because the kernel may have dropped
	// the bytes, and a later sync would succeed without them.
	syncErr error
}

// createPack creates an empty pack under a new id. Its name is durable.
func createPack(fsys vfs.FS, dir string, key seal.Key) (*pack, error) {
	for {
		var random [8]byte
		rand.Read(random[:packIDBits/8])
		id := packID(le.Uint64(random[:]))
		if id == 0 {
			continue
		}
		header, cipher := packFormat.New(key, id.purpose())
		f, err := vfs.CreateWith(fsys, id.path(dir), header)
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("create pack: %w", err)
		}
		return &pack{id: id, cipher: cipher, file: f, offsets: []uint32{seal.HeaderSize}}, nil
	}
}

// openPack opens a pack to read it. A missing pack is damage.
func openPack(fsys vfs.FS, dir string, id packID, key seal.Key) (*pack, error) {
	p, err := tryOpenPack(fsys, dir, id, key)
	if errors.Is(err, vfs.ErrReplaced) {
		// The object store had cached an older version of the file, and has now dropped that.
		return tryOpenPack(fsys, dir, id, key)
	}
	return p, err
}

func tryOpenPack(fsys vfs.FS, dir string, id packID, key seal.Key) (*pack, error) {
	f, err := fsys.Open(id.path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: pack %s is missing", seal.ErrDamaged, id)
	}
	if err != nil {
		return nil, fmt.Errorf("open pack: %w", err)
	}
	p := &pack{id: id, file: f}
	if err := p.load(key); err != nil {
		return nil, errors.Join(fmt.Errorf("open pack %s: %w", id, err), f.Close())
	}
	return p, nil
}

// readRange reads exactly n bytes. A file that ends too soon is damaged.
func readRange(f vfs.File, off int64, n int) ([]byte, error) {
	buf := make([]byte, n)
	_, err := f.ReadAt(buf, off)
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: the file is cut short", seal.ErrDamaged)
	}
	return buf, err
}

// load reads the pack's header, and finds its records: from the index if that is valid, and
// otherwise by reading the whole file.
func (p *pack) load(key seal.Key) error {
	header, err := readRange(p.file, 0, seal.HeaderSize)
	if err != nil {
		return err
	}
	if p.cipher, err = packFormat.Open(key, p.id.purpose(), header); err != nil {
		return err
	}
	size, err := vfs.Size(p.file)
	if err != nil {
		return err
	}
	footer, err := readRange(p.file, size-int64(footerSize), footerSize)
	if err != nil {
		return err
	}
	// The count is not yet known to be a count at all, so it only says how much to read.
	count := min(int64(le.Uint32(footer)), maxPackObjects)
	tailSize := min(size, count*lengthSize+int64(footerSize))
	tail, err := readRange(p.file, size-tailSize, int(tailSize))
	if err != nil {
		return err
	}
	p.offsets = parseIndex(tail)
	if p.offsets != nil && int64(p.offsets[len(p.offsets)-1]) <= size {
		return nil
	}
	data, err := readRange(p.file, 0, int(size))
	p.offsets = walkRecords(data)
	return err
}

// parseIndex returns the offsets from the index at the end of tail, or nil if there is no valid index.
func parseIndex(tail []byte) []uint32 {
	footerAt := len(tail) - footerSize
	if footerAt < 0 || string(tail[footerAt+footerMagicAt:]) != indexMagic {
		return nil
	}
	lengthsAt := footerAt - int(le.Uint32(tail[footerAt:]))*lengthSize
	crcAt := footerAt + footerCRCAt
	if lengthsAt < 0 || crc32.Checksum(tail[lengthsAt:crcAt], castagnoli) != le.Uint32(tail[crcAt:]) {
		return nil
	}
	offsets := []uint32{seal.HeaderSize}
	for at := lengthsAt; at < footerAt; at += lengthSize {
		offsets = append(offsets, offsets[len(offsets)-1]+lengthSize+uint32(le.Uint16(tail[at:])))
	}
	return offsets
}

// walkRecords returns the offsets of a pack without a valid index, such as one that was never
// finished. It stops at a record that is cut short.
func walkRecords(data []byte) []uint32 {
	offsets := []uint32{seal.HeaderSize}
	for at := seal.HeaderSize; at+lengthSize <= len(data) && len(offsets) <= maxPackObjects; {
		length := int(le.Uint16(data[at:]))
		at += lengthSize + length
		if length == indexMarker || at > len(data) {
			break
		}
		offsets = append(offsets, uint32(at))
	}
	return offsets
}

// appendIndex appends the index of a pack with the given offsets.
func appendIndex(dst []byte, offsets []uint32) []byte {
	dst = le.AppendUint16(dst, indexMarker)
	start := len(dst)
	for i := range len(offsets) - 1 {
		dst = le.AppendUint16(dst, uint16(offsets[i+1]-offsets[i]-lengthSize))
	}
	dst = le.AppendUint32(dst, uint32(len(offsets)-1))
	dst = le.AppendUint32(dst, crc32.Checksum(dst[start:], castagnoli))
	return append(dst, indexMagic...)
}

// count returns the number of records, including the empty ones of collected objects.
func (p *pack) count() int {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return len(p.offsets) - 1
}

// length returns the sealed size of an object, or 0 if there is none.
func (p *pack) length(position int) int {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.lengthLocked(position)
}

func (p *pack) lengthLocked(position int) int {
	if position >= len(p.offsets)-1 {
		return 0
	}
	return int(p.offsets[position+1]-p.offsets[position]) - lengthSize
}

// read returns the object at a position, decrypted but still encoded.
func (p *pack) read(position int) ([]byte, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	length := p.lengthLocked(position)
	if length == 0 {
		return nil, fmt.Errorf("%w: it is missing", seal.ErrDamaged)
	}
	sealed, err := readRange(p.file, int64(p.offsets[position])+lengthSize, length)
	if err != nil {
		return nil, err
	}
	return p.cipher.Open(uint64(position), sealed)
}

// The caller of hasRoom, append and finish holds Store.appendMu, so it may read
// offsets without mu.

// hasRoom reports whether the pack can take a number of objects.
func (p *pack) hasRoom(objects int, targetSize uint32) bool {
	count := len(p.offsets) - 1
	return !p.broken.Load() && count+objects <= maxPackObjects && p.offsets[count] < targetSize
}

// append seals and writes encoded objects, and returns the position of the first.
func (p *pack) append(objects [][]byte) (first int, err error) {
	first = len(p.offsets) - 1
	ends := make([]uint32, len(objects))
	p.buf = p.buf[:0]
	for i, o := range objects {
		p.buf = le.AppendUint16(p.buf, uint16(len(o)+seal.Overhead))
		p.buf = p.cipher.Seal(p.buf, uint64(first+i), o)
		ends[i] = p.offsets[first] + uint32(len(p.buf))
	}
	if _, err := p.file.Write(p.buf); err != nil {
		p.broken.Store(true)
		return 0, fmt.Errorf("write pack: %w", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.offsets = append(p.offsets, ends...)
	return first, nil
}

// finish adds the index. That only makes the pack quicker to open, so it needs
// no sync and may fail.
func (p *pack) finish() {
	if !p.broken.Load() {
		_, _ = p.file.Write(appendIndex(nil, p.offsets))
	}
	p.buf = nil
}

// sync makes the first n objects durable. Callers that wait here together
// share one sync of the file.
func (p *pack) sync(n int) error {
	p.syncMu.Lock()
	defer p.syncMu.Unlock()
	if p.synced >= n {
		return nil
	}
	if p.syncErr != nil {
		return p.syncErr
	}
	count := p.count()
	if err := p.file.Sync(); err != nil {
		p.broken.Store(true)
		p.syncErr = fmt.Errorf("sync pack: %w", err)
		return p.syncErr
	}
	p.synced = count
	return nil
}

// switchFile makes the pack read from another file, which has the same live objects, and closes the old one.
func (p *pack) switchFile(file vfs.File, offsets []uint32) error {
	p.syncMu.Lock()
	defer p.syncMu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.file.Close()
	p.file = file
	p.offsets = offsets
	return err
}
