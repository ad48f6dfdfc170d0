package history

import "context"

// Pair shows a commitPair to the tests that run on a whole engine, which cannot be in this package.
type Pair struct {
	From, To string
	Warnings []string
}

func (h *History) PickPair(ctx context.Context, ref, fromRef string) (Pair, error) {
	pair, err := h.pickPair(ctx, ref, fromRef)
	return Pair{From: pair.from, To: pair.to, Warnings: pair.warnings}, err
}
