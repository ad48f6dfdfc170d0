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
	maxPackObjects = 1 << 16
	packTargetSize = 64 << 20
	wholePackSize  = 16 << 20 // in a vfs.Whole, where a sync waits for all of its pack

	lengthSize   = 2
	indexMarker  = 0xffff
	indexMagic   = "RAMETIDX"
	indexEndSize = 4 + 4 + len(indexMagic)
)

var (
	packFormat = seal.Format{Magic: "RAMETPAK", Version: 1}
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	le         = binary.LittleEndian
)

// packID is a pack's random 48-bit number.
type packID uint64

func (id packID) String() string         { return fmt.Sprintf("%012x", uint64(id)) }
func (id packID) path(dir string) string { return filepath.Join(dir, id.String()+packSuffix) }
func (id packID) purpose() string        { return "pack/" + id.String() }

func parsePackName(name string) (id packID, ok bool) {
	number, _ := strconv.ParseUint(strings.TrimSuffix(name, packSuffix), 16, 48)
	return packID(number), name == packID(number).String()+packSuffix
}

// pack is one file of sealed objects.
type pack struct {
	id     packID
	cipher seal.Cipher

	// Store.mu guards these.
	users int
	used  uint64 // Store.uses, when it was last left

	mu      sync.RWMutex
	file    vfs.File
	offsets []uint32 // where each record starts, and then where the last one ends

	// broken is set by a failed write or sync. The pack then takes no more
	// objects, since writing a position again would repeat its nonce.
	broken atomic.Bool
	buf    []byte // reused by append, under Store.appendMu

	syncMu  sync.Mutex
	synced  int   // objects known to be durable
	syncErr error // lasts: after a failed sync the kernel may have dropped the bytes
}

func createPack(fsys vfs.FS, dir string, key seal.Key) (*pack, error) {
	for {
		var random [8]byte
		rand.Read(random[:6])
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

func openPack(fsys vfs.FS, dir string, id packID, key seal.Key) (*pack, error) {
	p, err := openVersion(fsys, dir, id, key)
	if errors.Is(err, vfs.ErrReplaced) { // what was known of the file was old
		return openVersion(fsys, dir, id, key)
	}
	return p, err
}

func openVersion(fsys vfs.FS, dir string, id packID, key seal.Key) (*pack, error) {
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

func readRange(f vfs.File, off int64, n int) ([]byte, error) {
	buf := make([]byte, n)
	_, err := f.ReadAt(buf, off)
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: the file is cut short", seal.ErrDamaged)
	}
	return buf, err
}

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
	end, err := readRange(p.file, size-int64(indexEndSize), indexEndSize)
	if err != nil {
		return err
	}
	tailSize := min(size, min(int64(le.Uint32(end)), maxPackObjects)*lengthSize+int64(indexEndSize))
	tail, err := readRange(p.file, size-tailSize, int(tailSize))
	if err != nil {
		return err
	}
	if p.offsets = parseIndex(tail); p.offsets != nil && int64(p.offsets[len(p.offsets)-1]) <= size {
		return nil
	}
	data, err := readRange(p.file, 0, int(size))
	p.offsets = walkRecords(data)
	return err
}

// parseIndex returns the offsets from the index at the end of tail, or nil.
func parseIndex(tail []byte) []uint32 {
	end := len(tail) - indexEndSize
	if end < 0 || string(tail[end+8:]) != indexMagic {
		return nil
	}
	start := end - int(le.Uint32(tail[end:]))*lengthSize
	if start < 0 || crc32.Checksum(tail[start:end+4], castagnoli) != le.Uint32(tail[end+4:]) {
		return nil
	}
	offsets := []uint32{seal.HeaderSize}
	for at := start; at < end; at += lengthSize {
		offsets = append(offsets, offsets[len(offsets)-1]+lengthSize+uint32(le.Uint16(tail[at:])))
	}
	return offsets
}

// walkRecords finds the records of a pack that was never finished.
func walkRecords(data []byte) []uint32 {
	offsets := []uint32{seal.HeaderSize}
	for at := seal.HeaderSize; at+lengthSize <= len(data) && len(offsets) <= maxPackObjects; {
		length := int(le.Uint16(data[at:]))
		if at += lengthSize + length; length == indexMarker || at > len(data) {
			break
		}
		offsets = append(offsets, uint32(at))
	}
	return offsets
}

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

// read returns an encoded object.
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

func (p *pack) hasRoom(objects int, target uint32) bool {
	count := len(p.offsets) - 1
	return !p.broken.Load() && count+objects <= maxPackObjects && p.offsets[count] < target
}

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

// adopt switches to a file with the same live objects.
func (p *pack) adopt(file vfs.File, offsets []uint32) error {
	p.syncMu.Lock()
	defer p.syncMu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.file.Close()
	p.file, p.offsets = file, offsets
	return err
}
