package freeze

import "bytes"

// BTF is the kernel's description of its own types, as Documentation/bpf/btf.rst defines it. This
// file reads only the offsets of members from it. A general library would follow every reference
// between types, to a depth that a hostile guest chooses.

const (
	btfHeaderSize = 24
	// btfRecordSize is the size of the record of a type, and of the record of each of its members.
	btfRecordSize = 12

	// maxBTFBytes bounds what forged BTF can cost. Debian's kernel has about 5 MiB.
	maxBTFBytes = 16 << 20
	// maxMembers bounds the members of one struct, including those of the unnamed structs and
	// unions in it.
	maxMembers = 1 << 12
)

// These are the kinds of type whose records have a trailer.
const (
	kindInt         = 1
	kindArray       = 3
	kindStruct      = 4
	kindUnion       = 5
	kindEnum        = 6
	kindFuncProto   = 13
	kindVar         = 14
	kindDataSection = 15
	kindDeclTag     = 17
	kindEnum64      = 19
)

// btfStart is how the BTF's header begins: the magic number, the version, the flags, the header's
// size and the offset of the types.
var btfStart = []byte{0x9f, 0xeb, 1, 0, btfHeaderSize, 0, 0, 0, 0, 0, 0, 0}

// btfTrailers gives the size of the trailer that follows a type's record, for each kind that has
// one. It has a fixed part, and a part for each of the type's members.
var btfTrailers = map[uint32]struct{ fixed, perMember int }{
	kindInt:         {fixed: 4},
	kindArray:       {fixed: 12},
	kindStruct:      {perMember: 12},
	kindUnion:       {perMember: 12},
	kindEnum:        {perMember: 8},
	kindFuncProto:   {perMember: 8},
	kindVar:         {fixed: 4},
	kindDataSection: {perMember: 12},
	kindDeclTag:     {fixed: 4},
	kindEnum64:      {perMember: 12},
}

// btfStruct is a struct or a union.
type btfStruct struct {
	size uint64
	// members has one record for each member: its name, its type's id, and its offset in bits.
	members []byte
}

// btfTypes is an index of a kernel's types.
type btfTypes struct {
	// records and names are the two sections of the BTF.
	records, names []byte
	// starts has the offset in records of each type. The type with id 1 is first.
	starts []uint32
	// ids has the id of each struct that parseBTF was asked for, or 0 if the kernel has no such
	// struct.
	ids map[string]uint32
}

// parseBTF indexes the types, and looks for the structs with the wanted names.
func parseBTF(records, names []byte, wanted []string) (*btfTypes, error) {
	t := &btfTypes{
		records: records,
		names:   names,
		starts:  make([]uint32, 0, len(records)/btfRecordSize),
		ids:     map[string]uint32{},
	}
	for _, name := range wanted {
		t.ids[name] = 0
	}
	for rest := records; len(rest) >= btfRecordSize; {
		size, isStruct := recordSize(rest)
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

// recordSize returns the size of a type's record with its trailer, and whether the type is a struct
// or a union.
func recordSize(record []byte) (size int, isStruct bool) {
	info := littleEndian.Uint32(record[4:])
	kind := info >> 24 & 0x1f
	members := int(info & 0xffff)
	trailer := btfTrailers[kind]
	return btfRecordSize + trailer.fixed + trailer.perMember*members, kind == kindStruct || kind == kindUnion
}

// byID returns the struct or union with the given id, or the zero btfStruct if there is none.
func (t *btfTypes) byID(id uint32) btfStruct {
	if id == 0 || int(id) > len(t.starts) {
		return btfStruct{}
	}
	record := t.records[t.starts[id-1]:]
	size, isStruct := recordSize(record)
	if !isStruct {
		return btfStruct{}
	}
	return btfStruct{size: uint64(littleEndian.Uint32(record[8:])), members: record[btfRecordSize:size]}
}

// byName is like byID, for the name of one of the structs that parseBTF was asked for.
func (t *btfTypes) byName(name string) btfStruct { return t.byID(t.ids[name]) }

// nameOf returns the name in a type's or a member's record. It cuts the name to a length that is
// enough for all the names that this package looks for.
func (t *btfTypes) nameOf(record []byte) []byte {
	const longest = 64
	rest := t.names[min(int(littleEndian.Uint32(record)), len(t.names)):]
	name, _, _ := bytes.Cut(rest[:min(len(rest), longest)], []byte{0})
	return name
}

// offset returns a member's offset in a struct, in bytes. It also finds the members of unnamed
// structs and unions inside that struct.
func (t *btfTypes) offset(structName, member string) (uint64, bool) {
	type part struct {
		btfStruct
		start uint64
	}
	looked := 0
	for queue := []part{{t.byName(structName), 0}}; len(queue) > 0; queue = queue[1:] {
		for rest := queue[0].members; len(rest) > 0 && looked < maxMembers; rest = rest[btfRecordSize:] {
			looked++
			name := t.nameOf(rest)
			id := littleEndian.Uint32(rest[4:])
			// The top byte may hold the width of a bit field.
			bitOffset := littleEndian.Uint32(rest[8:]) & 0xff_ffff
			offset := queue[0].start + uint64(bitOffset)/8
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
