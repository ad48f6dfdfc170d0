package guestproto

// A machine's one disk may go on beyond its root file system, with slots. Each slot can hold the ext4
// file system of a volume. Commits depend on these numbers.
const (
	// SlotsStart is where the first slot begins. No root file system reaches beyond it.
	SlotsStart = 1 << 40
	// SlotSize is what one node of the page store covers, so that a slot is filled without a copy.
	SlotSize = 512 << 30
	// Slots is how many slots a disk has, if it has any.
	Slots = 32
	// SlottedDiskSize is the size of every disk that has slots.
	SlottedDiskSize = SlotsStart + Slots*SlotSize
)

// SlotsVersion is the first version of the protocol whose agent has the operations on slots.
const SlotsVersion = 3

// SlotOffset returns where a slot begins on the disk.
func SlotOffset(slot int) int64 { return SlotsStart + int64(slot)*SlotSize }

// The operations on the slot that a Request names.
const (
	// OpMountSlot mounts the slot at the folder Path, which it makes if need be. It answers an Entry
	// whose Path is that folder without symlinks. A file system that is empty is given to the job's
	// user, unless that is root.
	OpMountSlot Op = 15
	// OpUnmountSlot unmounts the slot from Path. If the file system is in use, there or anywhere
	// else, the job fails with EBUSY and changes nothing.
	OpUnmountSlot Op = 16
	// OpFreezeSlot flushes and freezes the slot's file system, and answers an empty Chunk. It thaws
	// the file system when the host sends its End or closes the stream.
	OpFreezeSlot Op = 17
)
