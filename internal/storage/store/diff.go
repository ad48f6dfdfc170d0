package store

import "context"

// Diff calls each, in order, for the pages in which to may differ from from, which is
// not the larger. It gives one page with its data, which nobody may change, or a run
// of zeros with nil.
func (s *Store) Diff(ctx context.Context, from, to Volume, each func(first, count int64, data []byte) error) error {
	var walk func(old Ref, oldLevel int, ref Ref, level int, first int64) error
	walk = func(old Ref, oldLevel int, ref Ref, level int, first int64) error {
		switch {
		case old == ref && (ref == 0 || oldLevel == level):
			return nil
		case ref == 0:
			return each(first, min(int64(1)<<(fanoutBits*(level+1)), to.Pages()-first), nil)
		case level < 0:
			page, err := s.load(s.pages, ref)
			if err != nil {
				return err
			}
			return each(first, 1, page.data)
		}
		node, err := s.load(s.nodes, ref)
		if err != nil {
			return err
		}
		// A lower tree is the first entry of a node that was never stored.
		before := &object{data: le.AppendUint64(make([]byte, 0, PageSize), uint64(old))[:PageSize]}
		if oldLevel == level {
			before, err = s.load(s.nodes, old)
		}
		for i := 0; i < fanout && err == nil; i++ {
			err = walk(entry(before.data, i), min(oldLevel, level-1), entry(node.data, i), level-1, first+int64(i)<<(fanoutBits*level))
		}
		if err == nil {
			err = context.Cause(ctx)
		}
		return err
	}
	return walk(from.Root, from.height()-1, to.Root, to.height()-1, 0)
}
