package freeze

import (
	"bytes"
	"encoding/binary"
)

const pageSize = 4096

// These are the kernel's virtual addresses. Ramet boots an unpacked kernel, which randomises none
// of them and has four levels of page tables.
const (
	// All of physical memory is mapped from directMap on.
	directMap = 0xffff_8880_0000_0000
	directEnd = 0xffff_c880_0000_0000
	// pageStructs is an array with a struct page for each physical page.
	pageStructs = 0xffff_ea00_0000_0000
	// The start of physical memory, which holds the kernel's image, is mapped again from
	// kernelImage up to modules.
	kernelImage = 0xffff_ffff_8000_0000
	modules     = kernelImage + 1<<30

	pagingLevels = 4
)

// These describe an entry of a page table on x86-64.
const (
	entryPresent   = 1 << 0
	entryHuge      = 1 << 7
	entryNoExecute = 1 << 63
	entryAddress   = 0x000f_ffff_ffff_f000

	entrySize       = 8
	entriesPerTable = pageSize / entrySize
)

// These bound the work and the memory that a hostile guest can cost the host.
const (
	maxReads = 64 << 20
	// maxFetches bounds the reads that miss the cache.
	maxFetches   = 1 << 19
	maxListNodes = 1 << 20
	// maxChangedPages is 128 MiB, and a process takes about three pages. docs/reference/limits.md
	// states it.
	maxChangedPages = 1 << 15
	maxCachedPages  = 1 << 12
)

var littleEndian = binary.LittleEndian

// ReadPage returns the page of a guest's memory that has the given guest-physical number, or nil if
// the number is outside the memory. Nobody may change the page afterwards.
type ReadPage func(number int64) ([]byte, error)

// memory reads a guest's memory by the kernel's virtual addresses, and collects changes to it.
// Reads never see the changes.
//
// Its methods return no errors. The first failure is kept in err, and from then on every read gives
// zeros, which ends any walk of the kernel's structures. The caller checks err at the end.
type memory struct {
	read ReadPage
	// pageTable is the physical address of the top-level table that translates addresses.
	pageTable uint64
	// cached and changed have pages by their guest-physical numbers.
	cached  map[int64][]byte
	changed map[int64][]byte
	// These counts are checked against maxReads, maxFetches and maxListNodes.
	reads     int
	fetches   int
	listNodes int
	err       error
}

func newMemory(read ReadPage) *memory {
	return &memory{read: read, cached: map[int64][]byte{}, changed: map[int64][]byte{}}
}

func (m *memory) fail(err error) {
	if m.err == nil {
		m.err = err
	}
}

// usePageTable takes the address of any process's top-level table, all of which map the kernel
// alike. Until it is called, only the kernel's image and the direct map can be read.
func (m *memory) usePageTable(table uint64) { m.pageTable = m.physical(table) }

var zeros = make([]byte, pageSize)

// page returns the page that holds a physical address.
func (m *memory) page(physical uint64) []byte {
	m.reads++
	if m.reads > maxReads {
		m.fail(unknown("its structures are too large"))
	}
	if m.err != nil {
		return zeros
	}
	number := int64(physical / pageSize)
	if page := m.cached[number]; page != nil {
		return page
	}
	m.fetches++
	if m.fetches > maxFetches {
		m.fail(unknown("its structures are spread over too many pages"))
		return zeros
	}
	page, err := m.read(number)
	if err == nil && page == nil {
		err = unknown("%#x is outside its memory", physical)
	}
	if err != nil {
		m.fail(err)
		return zeros
	}
	if len(m.cached) == maxCachedPages {
		clear(m.cached)
	}
	m.cached[number] = page
	return page
}

// physical translates one of the kernel's virtual addresses.
func (m *memory) physical(address uint64) uint64 {
	switch {
	case kernelImage <= address && address < modules:
		return address - kernelImage
	case directMap <= address && address < directEnd:
		return address - directMap
	}
	next := m.pageTable &^ (pageSize - 1)
	for level := pagingLevels; level > 0; level-- {
		// The lowest 12 bits of an address are within a page, and each level takes 9 more.
		shift := 12 + 9*(level-1)
		index := (address >> shift) % entriesPerTable
		entry := littleEndian.Uint64(m.page(next)[index*entrySize:])
		if entry&entryPresent == 0 {
			break
		}
		next = entry & entryAddress
		if level == 1 || entry&entryHuge != 0 {
			within := uint64(1)<<shift - 1
			return next&^within | address&within
		}
	}
	m.fail(unknown("%#x is not mapped", address))
	return 0
}

// locate returns the physical address of an integer of the given size. The integer must be aligned,
// which keeps it within one page.
func (m *memory) locate(address, size uint64) uint64 {
	if address%size != 0 {
		m.fail(unknown("%#x is not aligned", address))
		return 0
	}
	return m.physical(address)
}

func (m *memory) bytesAt(address, size uint64) []byte {
	at := m.locate(address, size)
	return m.page(at)[at%pageSize:][:size]
}

func (m *memory) u32(address uint64) uint32 { return littleEndian.Uint32(m.bytesAt(address, 4)) }

func (m *memory) u64(address uint64) uint64 { return littleEndian.Uint64(m.bytesAt(address, 8)) }

// hasString reports whether the C string at an address equals text.
func (m *memory) hasString(address uint64, text string) bool {
	for i, want := range []byte(text + "\x00") {
		if m.bytesAt(address+uint64(i), 1)[0] != want {
			return false
		}
	}
	return true
}

// setBits turns on bits in the 64-bit word at an address, in a copy of its page.
func (m *memory) setBits(address, bits uint64) {
	at := m.locate(address, 8)
	number := int64(at / pageSize)
	if m.changed[number] == nil {
		if len(m.changed) == maxChangedPages {
			m.fail(unknown("it has too many threads"))
			return
		}
		m.changed[number] = bytes.Clone(m.page(at))
	}
	word := m.changed[number][at%pageSize:]
	littleEndian.PutUint64(word, littleEndian.Uint64(word)|bits)
}

// list returns the addresses of the nodes of a list_head or an hlist_head. It follows only the
// forward links. The kernel changes each of those with a single store, so they are consistent even
// if a vCPU was paused in the middle of a change.
func (m *memory) list(head uint64) (nodes []uint64) {
	for node := m.u64(head); node != head && node != 0; node = m.u64(node) {
		m.listNodes++
		if m.listNodes > maxListNodes {
			m.fail(unknown("a list has no end"))
		}
		nodes = append(nodes, node)
	}
	if m.err != nil {
		return nil
	}
	return nodes
}
