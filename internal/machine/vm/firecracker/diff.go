package firecracker

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/machine/vm"
)

// dataExtents returns the pages that a diff holds. A diff is a sparse file as long as the guest's
// memory, whose length is size. A hole in it is a page that did not change. A page that the guest
// zeroed is data, and not a hole.
func dataExtents(diff *os.File, size int64) (extents []vm.Extent, err error) {
	info, err := diff.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() != size {
		return nil, fmt.Errorf("the diff is %d bytes long, and the memory %d", info.Size(), size)
	}
	for end := int64(0); ; {
		start, err := diff.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return extents, nil
		}
		if err != nil {
			return nil, err
		}
		end, err = diff.Seek(start, unix.SEEK_HOLE)
		if err != nil {
			return nil, err
		}
		if end > size {
			return nil, errors.New("the diff grew while it was read")
		}
		extents = append(extents, vm.Extent{First: start / vm.PageSize, Count: (end - start) / vm.PageSize})
	}
}

// readExtents fills buf with the given pages of a diff, end to end.
func readExtents(diff *os.File, buf []byte, extents []vm.Extent) error {
	for _, e := range extents {
		if _, err := diff.ReadAt(buf[:e.Count*vm.PageSize], e.First*vm.PageSize); err != nil {
			return fmt.Errorf("read the diff: %w", err)
		}
		buf = buf[e.Count*vm.PageSize:]
	}
	return nil
}
