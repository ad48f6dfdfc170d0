package fleet

import (
	"context"
	"errors"
	"net/http"

	"github.com/ramet-vm/ramet/api"
)

// SingleHost stands in for a Router on a host that is in no fleet. It answers every request itself.
// Router documents each method.
type SingleHost struct{}

func (SingleHost) HasPeers() bool { return false }

func (SingleHost) Route(context.Context, string, bool) (*Peer, error) { return nil, nil }
func (SingleHost) RouteRef(context.Context, string) (*Peer, error)    { return nil, nil }
func (SingleHost) RouteByID(context.Context, string) (*Peer, error)   { return nil, nil }
func (SingleHost) RouteKey(context.Context, string) (*Peer, func(), error) {
	return nil, func() {}, nil
}
func (SingleHost) PlaceSpawn(context.Context, api.SpawnRequest) (*Peer, error) { return nil, nil }
func (SingleHost) PlaceFork(context.Context, api.ForkRequest) (*Peer, error)   { return nil, nil }

func (SingleHost) PlaceRestore(context.Context, api.RestoreRequest) (*Peer, error) { return nil, nil }

func (SingleHost) Epoch() int64                                 { return 0 }
func (SingleHost) PeerAt(context.Context, int64) (*Peer, error) { return nil, nil }
func (SingleHost) Others(context.Context) ([]*Peer, error)      { return nil, nil }
func (SingleHost) PeerMux() *http.ServeMux                      { return http.NewServeMux() }
func (SingleHost) OnMove(MoveFunc)                              {}

func (SingleHost) EnterForwarded(r *http.Request) (context.Context, func(), error) {
	return r.Context(), nil, errors.New("a single host takes no forwarded request")
}

func (SingleHost) Hosts(context.Context) ([]api.Host, error) { return []api.Host{}, nil }

func (SingleHost) RouteToHost(_ context.Context, id string) (*Peer, error) { return nil, errNoHost(id) }

func (SingleHost) UpdateHost(_ context.Context, id string, _ api.HostSettings) (api.Host, error) {
	return api.Host{}, errNoHost(id)
}
