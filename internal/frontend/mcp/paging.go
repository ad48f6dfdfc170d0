package mcp

import "slices"

// pageItems is the most items that one result lists. docs/reference/mcp.md states it.
const pageItems = 40

// SkipFirst is the part of an input that pages through a list from its start.
type SkipFirst struct {
	Skip uint32 `json:"skip,omitempty" jsonschema:"Leave out this many items."`
}

// page is a part of a list, in the list's own order.
type page[T any] struct {
	Items    []T      `json:"items"`
	More     int      `json:"more,omitempty" jsonschema:"How many follow, which skip reaches."`
	Warnings []string `json:"warnings,omitempty"`
}

// pageOf returns the page that starts after the skipped items, with each item converted by describe.
func pageOf[In, Out any](items []In, skip SkipFirst, warnings []string, describe func(In) Out) page[Out] {
	items = items[min(len(items), int(skip.Skip)):]
	shown := items[:min(len(items), pageItems)]
	p := page[Out]{Items: []Out{}, More: len(items) - len(shown), Warnings: warnings}
	for _, item := range shown {
		p.Items = append(p.Items, describe(item))
	}
	return p
}

// SkipNewest is the part of an input that pages through a list from its newest item.
type SkipNewest struct {
	Skip uint32 `json:"skip,omitempty" jsonschema:"Leave out this many of the newest."`
}

// list is a list of results. If it comes from newestPage, its newest item is first.
type list[T any] struct {
	Items []T `json:"items"`
	Older int `json:"older,omitempty" jsonschema:"How many more there are, which skip reaches."`
}

// newestPage is like pageOf, but takes items that are oldest first and pages backward from their end.
func newestPage[In, Out any](items []In, skip SkipNewest, describe func(In) Out) list[Out] {
	newestFirst := slices.Clone(items)
	slices.Reverse(newestFirst)
	p := pageOf(newestFirst, SkipFirst(skip), nil, describe)
	return list[Out]{Items: p.Items, Older: p.More}
}
