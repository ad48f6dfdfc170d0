package foldersync

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"maps"
	"slices"
)

// This file has the bytes of a record's files, which docs/internals/formats.md describes.

const (
	recordMagic = "RAMETSY1"
	// maxRecordBytes bounds what a guest can make the daemon read, and the paths that it decodes.
	maxRecordBytes = 128 << 20
)

// These bits of a note's first byte say which of its parts follow.
const (
	hasIntent = 1 << iota
	intentAtMachine
)

// encodeNotes returns a record's file. baseID is 0 for the base file itself.
func encodeNotes(all notes, baseID uint64) []byte {
	out := binary.LittleEndian.AppendUint64([]byte(recordMagic), baseID)
	previous := ""
	for _, path := range slices.Sorted(maps.Keys(all)) {
		shared := 0
		for shared < min(len(path), len(previous)) && path[shared] == previous[shared] {
			shared++
		}
		out = binary.AppendUvarint(out, uint64(shared))
		out = append(append(out, path[shared:]...), 0)
		out = appendNote(out, all[path])
		previous = path
	}
	return binary.LittleEndian.AppendUint32(out, crc32.ChecksumIEEE(out))
}

func appendNote(out []byte, n note) []byte {
	var flags byte
	if n.intent.exists {
		flags |= hasIntent
	}
	if n.intent.at == machine {
		flags |= intentAtMachine
	}
	out = appendVersion(append(out, flags), n.agreed)
	if n.agreed.kind == file {
		out = binary.LittleEndian.AppendUint64(out, uint64(n.stamps[client]))
		out = binary.LittleEndian.AppendUint64(out, uint64(n.stamps[machine]))
	}
	if n.intent.exists {
		out = appendVersion(out, n.intent.to)
	}
	return out
}

func appendVersion(out []byte, v version) []byte {
	out = binary.LittleEndian.AppendUint16(append(out, byte(v.kind)), uint16(v.mode))
	if v.kind == file || v.kind == symlink {
		out = append(out, v.digest[:]...)
	}
	return out
}

// decodeNotes returns the notes in a record's file. It returns none if the file is damaged, or is for
// another base.
func decodeNotes(saved []byte, baseID uint64) notes {
	header := binary.LittleEndian.AppendUint64([]byte(recordMagic), baseID)
	end := len(saved) - crc32.Size
	if end < len(header) || !bytes.HasPrefix(saved, header) || binary.LittleEndian.Uint32(saved[end:]) != crc32.ChecksumIEEE(saved[:end]) {
		return notes{}
	}
	d := decoder{rest: saved[len(header):end]}
	all := notes{}
	path := ""
	for size := 0; len(d.rest) > 0; size += noteBytes + len(path) {
		path = d.path(path)
		all[path] = d.note()
		if d.damaged || size > maxRecordBytes {
			return notes{}
		}
	}
	return all
}

// noteBytes is about the memory that a note takes, without its path.
const noteBytes = 64

// decoder reads the parts of a record's file. Once it is damaged, what it returns means nothing.
type decoder struct {
	rest    []byte
	damaged bool
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.damaged = true
		return make([]byte, n)
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) path(previous string) string {
	shared, size := binary.Uvarint(d.rest)
	if size <= 0 || shared > uint64(len(previous)) {
		d.damaged = true
		return ""
	}
	var own []byte
	own, d.rest, _ = bytes.Cut(d.rest[size:], []byte{0})
	return previous[:shared] + string(own)
}

func (d *decoder) note() (n note) {
	flags := d.take(1)[0]
	n.agreed = d.version()
	if n.agreed.kind == file {
		n.stamps[client] = stamp(binary.LittleEndian.Uint64(d.take(8)))
		n.stamps[machine] = stamp(binary.LittleEndian.Uint64(d.take(8)))
	}
	if flags&hasIntent != 0 {
		n.intent = intent{exists: true, at: client, to: d.version()}
	}
	if flags&intentAtMachine != 0 {
		n.intent.at = machine
	}
	return n
}

func (d *decoder) version() (v version) {
	v.kind = kind(d.take(1)[0])
	v.mode = uint32(binary.LittleEndian.Uint16(d.take(2)))
	if v.kind == file || v.kind == symlink {
		v.digest = digest(d.take(len(v.digest)))
	}
	if v.kind >= special {
		d.damaged = true
	}
	return v
}
