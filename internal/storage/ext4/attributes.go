package ext4

import "golang.org/x/sys/unix"

// Links returns the number of names that the file has.
func (in *Inode) Links() int { return in.links }

// Device returns the numbers of a device node, and zeros for any other file.
func (in *Inode) Device() (major, minor int64) {
	if in.fileType() != unix.S_IFCHR && in.fileType() != unix.S_IFBLK {
		return 0, 0
	}
	// Numbers below 256 are in the first word, and any others in the second.
	field := in.blockField()
	number := uint64(le.Uint32(field) | le.Uint32(field[4:]))
	return int64(unix.Major(number)), int64(unix.Minor(number))
}

// attributeNamespaces has the prefixes that Attributes knows, by the numbers that stand for them on the disk.
var attributeNamespaces = map[byte]string{1: "user.", 6: "security."}

// Attributes returns the file's extended attributes whose names start with "user." or "security.", which
// include its capabilities. Some are in the rest of the inode, and the others in one block.
func (in *Inode) Attributes() (map[string]string, error) {
	const (
		iFileACLLo, iFileACLHigh, iExtraIsize = 0x68, 0x76, 0x80
		magic                                 = 0xea020000
		magicSize, blockHeaderSize            = 4, 32
	)
	found := map[string]string{}
	spare := in.raw[min(iExtraIsize+int(le.Uint16(in.raw[iExtraIsize:])), inodeSize):]
	if len(spare) > magicSize && le.Uint32(spare) == magic {
		if err := readAttributes(found, spare[magicSize:], spare[magicSize:]); err != nil {
			return nil, err
		}
	}
	number := join48(le.Uint16(in.raw[iFileACLHigh:]), le.Uint32(in.raw[iFileACLLo:]))
	if number == 0 {
		return found, nil
	}
	block, err := in.fs.block(number)
	if err != nil {
		return nil, err
	}
	return found, readAttributes(found, block[blockHeaderSize:], block)
}

// readAttributes adds a list of entries to found. Their values' offsets count from the start of values.
func readAttributes(found map[string]string, entries, values []byte) error {
	const namespaceAt, valueOffsetAt, valueSizeAt, nameAt = 1, 2, 8, 16
	for len(entries) >= nameAt && le.Uint32(entries) != 0 {
		nameEnd := nameAt + int(entries[0])
		valueAt := int(le.Uint16(entries[valueOffsetAt:]))
		valueEnd := valueAt + int(le.Uint32(entries[valueSizeAt:]))
		if nameEnd > len(entries) || valueEnd > len(values) {
			return unreadable("an extended attribute lies outside its block")
		}
		if prefix, isKnown := attributeNamespaces[entries[namespaceAt]]; isKnown {
			found[prefix+string(entries[nameAt:nameEnd])] = string(values[valueAt:valueEnd])
		}
		// Entries start at multiples of four.
		entries = entries[min((nameEnd+3)&^3, len(entries)):]
	}
	return nil
}
