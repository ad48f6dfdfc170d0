package ramet

import (
	"context"
	"net/url"
	"time"
)

// PageLink opens the web page, signed in as the client that asked for it.
type PageLink struct {
	// URL works only once.
	URL       string    `json:"url"`
	ExpiresAt time.Time `json:"expires_at"`
}

// PageLink returns a link to the graph at ref or, if ref is nil, to the list of all branches.
func (c *Client) PageLink(ctx context.Context, ref Ref) (PageLink, error) {
	type ticketReply struct {
		Ticket    string    `json:"ticket"`
		Origin    string    `json:"origin"`
		ExpiresAt time.Time `json:"expires_at"`
	}
	reply, err := call[ticketReply](ctx, c, post("/ui/tickets", nil))
	if err != nil {
		return PageLink{}, err
	}
	// The ticket goes in the fragment, which a browser sends to no server.
	fragment := url.Values{"ticket": {reply.Ticket}}
	if id := startOf(ref); id != "" {
		fragment.Set("ref", id)
	}
	// A browser cannot reach the private daemon's socket, so that daemon names an address of its own.
	origin := c.base
	if c.private != nil {
		origin = reply.Origin
	}
	return PageLink{URL: origin + "/ui/#" + fragment.Encode(), ExpiresAt: reply.ExpiresAt}, nil
}
