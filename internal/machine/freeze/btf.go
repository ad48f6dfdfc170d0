package freeze

import "bytes"

// BTF is the kernel's description of its own types, as Documentation/bpf/btf.rst defines it.
// This reads only the offsets of members. A general library would follow every reference
// between types, to a depth that a hostile guest chooses.
const (
	btfHeaderSize = 24
	btfRecordSize = 12 // of a type, and of each of its members

	// These bound what forged BTF costs. Debian's kernel has about 5 MiB.
	maxBTFBytes = 16 << 20
	maxMembers  = 1 << 12 // of one struct, with those of the unnamed structs and unions in it

	kindStruct = 4
	kindUnion  = 5
)

// btfStart is the magic number, the version, the flags, the header's size and the types' offset.
var btfStart = []byte{0x9f, 0xeb, 1, 0, btfHeaderSize, 0, 0, 0, 0, 0, 0, 0}

// btfTrailers gives, for each kind of type that has any, the bytes after its record: a fixed
// number, and a number for each of its members.
var btfTrailers = map[uint32]struct{ fixed, each int }{
	1: {4, 0}, 3: {12, 0}, kindStruct: {0, 12}, kindUnion: {0, 12}, 6: {0, 8}, 13: {0, 8}, 14: {4, 0}, 15: {0, 12}, 17: {4, 0}, 19: {0, 12},
}

// btfStruct is a struct or a union.
type btfStruct struct {
	size    uint64
	members []byte
}

// btfTypes are a kernel's types.
type btfTypes struct {
	records, names []byte
	starts         []uint32          // where the record of each type is, by its id less one
	ids            map[string]uint32 // of the structs that were asked for; 0 if there is none
}

// parseBTF indexes the types, and looks for the structs with the wanted names.
func parseBTF(records, names []byte, wanted []string) (*btfTypes, error) {
	t := &btfTypes{records: records, names: names, starts: make([]uint32, 0, len(records)/btfRecordSize), ids: map[string]uint32{}}
	for _, name := range wanted {
		t.ids[name] = 0
	}
	for rest := records; len(rest) >= btfRecordSize; {
		size, isStruct := measure(rest)
		if size > len(rest) {
			return nil, unknown("its BTF is cut short")
		}
		t.starts = append(t.starts, uint32(len(records)-len(rest)))
		name := t.nameOf(rest)
		if id, isWanted := t.ids[string(name)]; isStruct && isWanted && id == 0 {
			t.ids[string(name)] = uint32(len(t.starts))
		}
		rest = rest[size:]
	}
	return t, nil
}

// measure returns the size of a type's record with its trailer, and whether it is a struct or a union.
func measure(record []byte) (size int, isStruct bool) {
	info := le.Uint32(record[4:])
	kind, count := info>>24&0x1f, int(info&0xffff)
	return btfRecordSize + btfTrailers[kind].fixed + btfTrailers[kind].each*count, kind == kindStruct || kind == kindUnion
}

// byID returns the zero btfStruct unless id is that of a struct or a union.
func (t *btfTypes) byID(id uint32) btfStruct {
	if id == 0 || int(id) > len(t.starts) {
		return btfStruct{}
	}
	record := t.records[t.starts[id-1]:]
	size, isStruct := measure(record)
	if !isStruct {
		return btfStruct{}
	}
	return btfStruct{size: uint64(le.Uint32(record[8:])), members: record[btfRecordSize:size]}
}

// byName knows only the structs that parseBTF was asked for.
func (t *btfTypes) byName(name string) btfStruct { return t.byID(t.ids[name]) }

// nameOf returns the name of a type's or a member's record, cut to a length that all of ours fit.
func (t *btfTypes) nameOf(record []byte) []byte {
	const longest = 64
	rest := t.names[min(int(le.Uint32(record)), len(t.names)):]
	name, _, _ := bytes.Cut(rest[:min(len(rest), longest)], []byte{0})
	return name
}

// offset returns where a member is in a struct, or in an unnamed struct or union inside that.
func (t *btfTypes) offset(structName, member string) (uint64, bool) {
	type part struct {
		btfStruct
		start uint64
	}
	looked := 0
	for queue := []part{{t.byName(structName), 0}}; len(queue) > 0; queue = queue[1:] {
		for rest := queue[0].members; len(rest) > 0 && looked < maxMembers; rest = rest[btfRecordSize:] {
			looked++
			name, id := t.nameOf(rest), le.Uint32(rest[4:])
			offset := queue[0].start + uint64(le.Uint32(rest[8:])&0xff_ffff)/8
			if string(name) == member {
				return offset, true
			}
			if len(name) == 0 {
				queue = append(queue, part{t.byID(id), offset})
			}
		}
	}
	return 0, false
}
