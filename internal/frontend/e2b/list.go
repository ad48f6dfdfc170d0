package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// docs/e2b.md states it.
const pageItems = 100

// info is a sandbox in every reply.
type info struct {
	SandboxID    string            `json:"sandboxID"`
	TemplateID   string            `json:"templateID"`
	ClientID     string            `json:"clientID"`
	EnvdVersion  string            `json:"envdVersion"`
	Domain       string            `json:"domain"`
	AccessToken  string            `json:"envdAccessToken,omitempty"`
	TrafficToken string            `json:"trafficAccessToken,omitempty"`
	State        string            `json:"state"`
	StartedAt    time.Time         `json:"startedAt"`
	EndAt        time.Time         `json:"endAt"`
	CPUCount     int               `json:"cpuCount"`
	MemoryMB     int64             `json:"memoryMB"`
	DiskSizeMB   int64             `json:"diskSizeMB"`
	Metadata     map[string]string `json:"metadata,omitempty"`
	Internet     bool              `json:"allowInternetAccess"`
	Network      network           `json:"network"`
	Lifecycle    map[string]any    `json:"lifecycle"`
	// The SDKs need these, which are always null.
	PausedRetention any `json:"pausedRetentionSeconds"`
	ExpiresAt       any `json:"expiresAt"`
}

// domainOf is what a port's host name ends in. No name can end in an address, but
// any under localhost is the loopback.
func domainOf(r *http.Request) string {
	u := url.URL{Host: r.Host}
	if _, err := netip.ParseAddr(u.Hostname()); err == nil {
		return strings.TrimSuffix("localhost:"+u.Port(), ":")
	}
	return r.Host
}

func describe(c *call, b *sandbox, row api.Branch) info {
	n := b.state()
	view := info{
		SandboxID: b.id, TemplateID: n.Template, ClientID: "ramet", EnvdVersion: envdVersion, Domain: domainOf(c.Request),
		State: "running", StartedAt: n.StartedAt, EndAt: n.EndAt, Metadata: n.Metadata,
		CPUCount: row.Shape.VCPU, MemoryMB: row.Shape.MemoryBytes >> 20, DiskSizeMB: row.Shape.DiskBytes >> 20,
		Network: describeNetwork(row.Network, n), Lifecycle: map[string]any{"autoResume": n.AutoResume, "onTimeout": "kill"},
	}
	if view.Internet = !slices.Contains(view.Network.DenyOut, everywhere); n.Paused {
		view.State = "paused"
	}
	if n.AutoPause {
		view.Lifecycle["onTimeout"] = "pause"
	}
	if engine.CallerOf(c.Context()).Key.Access == api.AccessFull {
		view.AccessToken, view.TrafficToken = n.AccessToken, n.TrafficToken
	}
	return view
}

func (s *Server) lookup(ctx context.Context, c *call) (*sandbox, api.Branch, error) {
	b := s.find(c.PathValue("id"))
	if b == nil || b.org != org(ctx).ID() {
		return nil, api.Branch{}, errNoSandbox
	}
	row, err := s.branchOf(ctx, b)
	return b, row, err
}

func (s *Server) listRoutes() {
	route(s, http.StatusOK, func(ctx context.Context, c *call, _ empty) (any, error) {
		b, row, err := s.lookup(ctx, c)
		if err != nil {
			return nil, err
		}
		return describe(c, b, row), nil
	}, "GET /sandboxes/{id}")
	route(s, http.StatusOK, s.list, "GET /v2/sandboxes")
	route(s, http.StatusOK, s.metrics, "GET /sandboxes/{id}/metrics")
}

func (s *Server) list(ctx context.Context, c *call, _ empty) (any, error) {
	query := c.URL.Query()
	wanted, err := url.ParseQuery(query.Get("metadata"))
	var after time.Time
	if text := query.Get("startedAfter"); text != "" && err == nil {
		after, err = time.Parse(time.RFC3339, text)
	}
	if err != nil {
		return nil, invalid("cannot read the query: %v", err)
	}
	rows, err := org(ctx).Branches(ctx, "", nil)
	if err != nil {
		return nil, err
	}
	notes, err := org(ctx).Notes(ctx) // of other hosts' too
	if err != nil {
		return nil, err
	}
	state, template := strings.Join(query["state"], ","), query.Get("template")
	var found []info
	for _, row := range rows {
		b := &sandbox{id: row.ID}
		if json.Unmarshal(notes[row.ID], &b.note) != nil {
			continue
		}
		view := describe(c, b, row)
		view.AccessToken, view.TrafficToken = "", ""
		if (state == "" || strings.Contains(state, view.State)) && (template == "" || template == view.TemplateID) && !view.StartedAt.Before(after) && has(view.Metadata, wanted) {
			found = append(found, view)
		}
	}
	return page(c, found, func(i info) (time.Time, string) { return i.StartedAt, i.SandboxID })
}

// has takes pairs that the SDKs encoded once more than a query does.
func has(metadata map[string]string, wanted url.Values) bool {
	for key, values := range wanted {
		key, _ := url.PathUnescape(key)
		want, _ := url.PathUnescape(values[0])
		if value, ok := metadata[key]; !ok || value != want {
			return false
		}
	}
	return true
}

var pageToken = regexp.MustCompile(`^\d{20}-`)

// page returns some items, newest first unless the call asks otherwise.
func page[T any](c *call, items []T, identify func(T) (time.Time, string)) ([]T, error) {
	query := c.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(pageItems)))
	if err != nil || limit < 1 {
		return nil, invalid("%.40q is not a limit", query.Get("limit"))
	}
	order := -1
	if query.Get("order") == "asc" {
		order = 1
	}
	token := func(item T) string {
		at, id := identify(item)
		return fmt.Sprintf("%020d-%s", at.UnixNano(), id)
	}
	slices.SortFunc(items, func(a, b T) int { return order * strings.Compare(token(a), token(b)) })
	if last := query.Get("nextToken"); last != "" && !pageToken.MatchString(last) {
		return nil, invalid("%.200q is not the token of a page", last)
	} else if last != "" {
		items = slices.DeleteFunc(items, func(item T) bool { return order*strings.Compare(token(item), last) <= 0 })
	}
	if len(items) > limit {
		items = items[:limit]
		c.header.Set("X-Next-Token", token(items[limit-1]))
	}
	return append([]T{}, items...), nil
}
