package pagefs

import "github.com/ramet-vm/ramet/internal/storage/store"

// PatchedMemory is like Memory, but shows the given pages, by their numbers in v, in place of those
// of v. The file is not shared with other VMs, and nothing is written to the store.
func (f *FS) PatchedMemory(s *store.Store, v store.Volume, pages map[int64][]byte, fail func(error)) *File {
	read := func(p []byte, off int64) error {
		if err := s.ReadAt(v, p, off); err != nil {
			return err
		}
		for done := 0; done < len(p); {
			number, within := splitOffset(off + int64(done))
			if page := pages[number]; page != nil {
				copy(p[done:], page[within:])
			}
			done += store.PageSize - within
		}
		return nil
	}
	hold := s.Hold(v)
	t := f.files
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.use(t.add("memory-", v.Size, read), fail, hold.Release)
}
