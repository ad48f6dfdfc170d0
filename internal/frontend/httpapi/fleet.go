package httpapi

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/relay"
)

type hostPatch struct {
	Host string `path:"host" doc:"A host's id."`
	Body api.HostSettings
}

// fleetRoutes are the operator's.
func (s *server) fleetRoutes() {
	route(s, "GET /hosts", "listHosts", "List the hosts of the fleet, of which a daemon by itself has none", func(ctx context.Context, _ *struct{}) (list api.HostList, err error) {
		list.Items, err = s.Engine.Hosts(ctx)
		return list, err
	})
	route(s, "PATCH /hosts/{host}", "updateHost", "Drain a host, or let it take branches again", func(ctx context.Context, in *hostPatch) (api.Host, error) {
		return s.Engine.UpdateHost(ctx, in.Host, in.Body)
	})
}

var (
	// sleepers are the operations on a branch that need no machine.
	sleepers = []string{
		"getBranch", "updateBranch", "listRefusals", "suspend", "hibernate", "release",
		"listExecs", "getExec", "getEvents", "publishPort", "unpublishPort", "getScreen",
	}
	// copiers are those that start machines from a ref.
	copiers = []string{"listFilesAt", "statFileAt", "readFileAt", "readTreeAt", "diff", "blame", "getTrace", "bisect"}
)

// dispatch has another host answer a request, if that is the one to.
func (s *server) dispatch(hc huma.Context, next func(huma.Context)) {
	r, w := humago.Unwrap(hc)
	if !s.Engine.InFleet() {
		next(hc)
		return
	}
	ctx, id := r.Context(), hc.Operation().OperationID
	to, err := s.hostFor(r, id, hc.Param)
	// The owner of a branch sees every repeat. For other calls, hosts agree on who has the key.
	if to == nil && err == nil && r.Method != http.MethodGet && hc.Param("branch") == "" && id != "stop" {
		var leave func()
		if to, leave, err = org(ctx).RouteKey(ctx, r.Header.Get(keyHeader)); leave != nil {
			defer leave()
		}
	}
	if to != nil {
		err = to.Forward(w, r, engine.FrontCaller)
	} else if err == nil {
		next(hc)
	}
	if err != nil {
		s.refuse(ctx, id, err).write(w)
	}
}

func (s *server) hostFor(r *http.Request, operation string, param func(string) string) (*engine.Peer, error) {
	ctx, o := r.Context(), org(r.Context())
	switch {
	case param("branch") != "":
		return o.Route(ctx, param("branch"), !slices.Contains(sleepers, operation))
	case param("host") != "":
		return s.Engine.RouteToHost(ctx, param("host"))
	case operation == "getOutput", operation == "streamOutput":
		return o.RouteRef(ctx, param("ref"))
	case slices.Contains(copiers, operation):
		return o.PlaceFork(ctx, api.ForkRequest{Ref: param("ref")})
	case operation == "spawn":
		return o.PlaceSpawn(ctx, relay.Peek[api.SpawnRequest](r, api.MaxStdinChunk))
	case operation == "fork", operation == "restore":
		return o.PlaceFork(ctx, relay.Peek[api.ForkRequest](r, api.MaxStdinChunk))
	}
	return nil, nil
}

// issuerOf returns the other host that gave out a request's ticket or token, and alone knows it.
func (s *server) issuerOf(r *http.Request) (*engine.Peer, error) {
	secret := bearer(r)
	if !isToken(secret) && !strings.HasPrefix(secret, ticketPrefix) {
		return nil, nil
	}
	epoch, _ := strconv.ParseInt(secret[strings.LastIndex(secret, "_")+1:], 10, 64) // or it is this host's to refuse
	return s.Engine.PeerAt(r.Context(), epoch)
}
