package ramet

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// PageLink opens the web page, signed in as the client that asked for it.
type PageLink struct {
	URL       string    `json:"url"` // it works once
	ExpiresAt time.Time `json:"expires_at"`
}

// PageLink returns a link to the graph at ref or, if that is nil, to the fleet.
func (c *Client) PageLink(ctx context.Context, ref Ref) (PageLink, error) {
	reply, err := call[struct {
		Ticket, Origin string
		ExpiresAt      time.Time `json:"expires_at"`
	}](ctx, c, request{method: http.MethodPost, path: "/ui/tickets"})
	if err != nil {
		return PageLink{}, err
	}
	// A browser sends a fragment to no server.
	fragment := url.Values{"ticket": {reply.Ticket}}
	if id := idOf(ref); id != "" {
		fragment.Set("ref", id)
	}
	origin := c.base
	if c.private != nil {
		origin = reply.Origin
	}
	return PageLink{URL: origin + "/ui/#" + fragment.Encode(), ExpiresAt: reply.ExpiresAt}, nil
}
