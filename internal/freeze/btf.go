package freeze

import "bytes"

// BTF is the kernel's description of its own types, as Documentation/bpf/btf.rst defines it.
// This reads only the offsets of members. A general library would follow every reference
// between types, to a depth that a hostile guest chooses.
const (
	btfHeaderSize = 24
	btfRecordSize = 12 // of a type, and of each of its members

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

// btfTypes are a kernel's structs and unions.
type btfTypes struct {
	names  []byte
	byID   map[uint32]btfStruct
	byName map[string]btfStruct
}

func parseBTF(records, names []byte) (*btfTypes, error) {
	t := &btfTypes{names: names, byID: map[uint32]btfStruct{}, byName: map[string]btfStruct{}}
	for id := uint32(1); len(records) >= btfRecordSize; id++ {
		info := le.Uint32(records[4:])
		kind, count := info>>24&0x1f, int(info&0xffff)
		end := btfRecordSize + btfTrailers[kind].fixed + btfTrailers[kind].each*count
		if end > len(records) {
			return nil, unknown("its BTF is cut short")
		}
		if kind == kindStruct || kind == kindUnion {
			s := btfStruct{size: uint64(le.Uint32(records[8:])), members: records[btfRecordSize:end]}
			t.byID[id] = s
			name := t.nameOf(records)
			if _, taken := t.byName[name]; !taken {
				t.byName[name] = s
			}
		}
		records = records[end:]
	}
	return t, nil
}

// nameOf returns the name of a type's or a member's record, cut to a length that all of ours fit.
func (t *btfTypes) nameOf(record []byte) string {
	const longest = 64
	rest := t.names[min(int(le.Uint32(record)), len(t.names)):]
	name, _, _ := bytes.Cut(rest[:min(len(rest), longest)], []byte{0})
	return string(name)
}

// offset returns where a member is in a struct, or in an unnamed struct or union inside that.
func (t *btfTypes) offset(structName, member string) (uint64, bool) {
	type part struct {
		btfStruct
		start uint64
	}
	seen := map[uint32]bool{}
	for queue := []part{{t.byName[structName], 0}}; len(queue) > 0; queue = queue[1:] {
		for rest := queue[0].members; len(rest) > 0; rest = rest[btfRecordSize:] {
			name, id := t.nameOf(rest), le.Uint32(rest[4:])
			offset := queue[0].start + uint64(le.Uint32(rest[8:])&0xff_ffff)/8
			if name == member {
				return offset, true
			}
			if name == "" && !seen[id] {
				seen[id] = true
				queue = append(queue, part{t.byID[id], offset})
			}
		}
	}
	return 0, false
}
