package store

import "fmt"

// Grow returns v lengthened with zeros to size. It stores no page.
func (w *Writer) Grow(v Volume, size int64) (Volume, error) {
	if size < v.Size {
		return Volume{}, fmt.Errorf("a volume of %d bytes cannot grow to %d", v.Size, size)
	}
	grown := Volume{Root: v.Root, Size: size}
	for range grown.height() - v.height() {
		above := change{data: make([]byte, PageSize), entry: make([]byte, 8)}
		le.PutUint64(above.data, uint64(grown.Root))
		if err := w.put([]change{above}, false); err != nil {
			return Volume{}, err
		}
		grown.Root = entry(above.entry, 0)
	}
	return grown, nil
}
