package catalog

import (
	"errors"
	"reflect"
)

func settingsAndUsage(w testOrg) {
	const words Setting[string] = "words"
	ctx, org := w.ctx, w.Org
	other, err := org.Org(ctx, "other")
	must(w.t, errors.Join(err, words.Put(ctx, org, "b", "old"), words.Put(ctx, org, "b", "two"), words.Put(ctx, org, "a", "one"), words.Put(ctx, org, "c", "")))
	must(w.t, words.Delete(ctx, org, "c"))
	if all, err := words.All(ctx, org); err != nil || !reflect.DeepEqual(all, []string{"one", "two"}) {
		w.t.Errorf("got %q, %v", all, err)
	}
	if err := words.Delete(ctx, other, "a"); !errors.Is(err, ErrNotFound) {
		w.t.Errorf("another org's delete: %v", err)
	}
	for _, offer := range []string{"first", "second"} {
		if got, err := words.GetOrCreate(ctx, other, func() (string, error) { return offer, nil }); got != "first" || err != nil {
			w.t.Errorf("got %q, %v", got, err)
		}
	}

	b := Branch{ID: BranchID.New(), Name: "n", State: "released", Labels: map[string]string{"k": "v"}}
	used := Update{Branch: b, Used: Usage{0.5, 1, 2}}
	must(w.t, errors.Join(org.AddBranches(ctx, nil, b), org.Apply(ctx, used), org.Apply(ctx, used)))
	_, err = org.Collect(ctx, 0)
	must(w.t, err)
	if got, err := org.Usage(ctx); err != nil || !reflect.DeepEqual(got, []BranchUsage{{b.ID, "n", b.Labels, Usage{1, 2, 4}}}) {
		w.t.Errorf("got %+v, %v", got, err)
	}
	if got, err := other.Usage(ctx); err != nil || len(got) > 0 {
		w.t.Errorf("another org has %+v, %v", got, err)
	}
}
