package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// pageItems is the length of a page unless the client gives one. docs/reference/e2b.md states it.
const pageItems = 100

func (s *Server) listRoutes() {
	route(s, http.StatusOK, s.serveGet, "GET /sandboxes/{id}")
	route(s, http.StatusOK, serveList, "GET /v2/sandboxes")
	route(s, http.StatusOK, s.serveMetrics, "GET /sandboxes/{id}/metrics")
}

// findWithBranch returns the sandbox in a call's path, and its branch.
func (s *Server) findWithBranch(ctx context.Context, c *call) (*sandbox, api.Branch, error) {
	sb, err := s.findOwn(ctx, c.sandboxID())
	if err != nil {
		return nil, api.Branch{}, err
	}
	b, err := s.branchOf(ctx, sb)
	return sb, b, err
}

func (s *Server) serveGet(ctx context.Context, c *call, _ empty) (any, error) {
	sb, b, err := s.findWithBranch(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := s.ensureGrant(ctx, sb); err != nil {
		return nil, err
	}
	return describe(c, sb.currentRecord(), b), nil
}

// serveList reads the stored records, because in a fleet they also cover other hosts' sandboxes.
func serveList(ctx context.Context, c *call, _ empty) (any, error) {
	filter, err := parseListFilter(c.URL.Query())
	if err != nil {
		return nil, invalid("cannot read the query: %v", err)
	}
	branches, err := org(ctx).Branches.List(ctx, "", nil)
	if err != nil {
		return nil, err
	}
	notes, err := org(ctx).Notes.All(ctx)
	if err != nil {
		return nil, err
	}
	var found []sandboxInfo
	for _, b := range branches {
		var rec record
		if err := json.Unmarshal(notes[b.ID], &rec); err != nil {
			// A branch that is not a sandbox has no note.
			continue
		}
		info := describe(c, rec, b)
		info.AccessToken = ""
		info.TrafficToken = ""
		if filter.matches(info) {
			found = append(found, info)
		}
	}
	return paginate(c, found, func(info sandboxInfo) (time.Time, string) { return info.StartedAt, info.SandboxID })
}

// listFilter selects sandboxes. A field that is zero selects them all.
type listFilter struct {
	// states is a list with commas between its items.
	states       string
	template     string
	startedAfter time.Time
	metadata     url.Values
}

func parseListFilter(query url.Values) (filter listFilter, err error) {
	filter.states = strings.Join(query["state"], ",")
	filter.template = query.Get("template")
	filter.metadata, err = url.ParseQuery(query.Get("metadata"))
	if err != nil {
		return filter, err
	}
	if text := query.Get("startedAfter"); text != "" {
		filter.startedAfter, err = time.Parse(time.RFC3339, text)
	}
	return filter, err
}

func (f listFilter) matches(info sandboxInfo) bool {
	switch {
	case f.states != "" && !strings.Contains(f.states, info.State),
		f.template != "" && f.template != info.TemplateID,
		info.StartedAt.Before(f.startedAfter):
		return false
	}
	for escapedKey, escapedValues := range f.metadata {
		// The SDKs escape each key and value once more than the query needs. One that is
		// malformed counts as empty.
		key, _ := url.PathUnescape(escapedKey)
		want, _ := url.PathUnescape(escapedValues[0])
		if value, ok := info.Metadata[key]; !ok || value != want {
			return false
		}
	}
	return true
}

// A page's token is the time and the id of its last item. The time is padded so that tokens sort as text.
const pageTokenFormat = "%020d-%s"

var pageTokenPattern = regexp.MustCompile(`^\d{20}-`)

// paginate returns the page of items that a call asks for, and sets the token of the next page in
// the reply's header. The newest item comes first, unless the call asks for ascending order.
// The result is never nil, so that it is sent as a JSON array.
func paginate[T any](c *call, items []T, timeAndID func(T) (time.Time, string)) ([]T, error) {
	query := c.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(pageItems)))
	if err != nil || limit < 1 {
		return nil, invalid("%.40q is not a limit", query.Get("limit"))
	}
	tokenOf := func(item T) string {
		at, id := timeAndID(item)
		return fmt.Sprintf(pageTokenFormat, at.UnixNano(), id)
	}
	compare := func(a, b string) int { return strings.Compare(b, a) }
	if query.Get("order") == "asc" {
		compare = strings.Compare
	}
	slices.SortFunc(items, func(a, b T) int { return compare(tokenOf(a), tokenOf(b)) })

	if lastSeen := query.Get("nextToken"); lastSeen != "" {
		if !pageTokenPattern.MatchString(lastSeen) {
			return nil, invalid("%.200q is not the token of a page", lastSeen)
		}
		items = slices.DeleteFunc(items, func(item T) bool { return compare(tokenOf(item), lastSeen) <= 0 })
	}
	if len(items) > limit {
		items = items[:limit]
		c.replyHeader.Set("X-Next-Token", tokenOf(items[limit-1]))
	}
	return append([]T{}, items...), nil
}
