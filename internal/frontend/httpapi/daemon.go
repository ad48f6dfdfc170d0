package httpapi

import (
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

type hostPatch struct {
	Host string `path:"host" doc:"The host's id."`
	Body api.HostSettings
}

func (s *server) daemonRoutes() {
	sec := s.section("The daemon",
		"These operations concern the daemon itself, and the fleet that it may belong to.")

	route(sec, operation{
		id:      "getStatus",
		pattern: "GET /status",
		summary: "Describe the daemon",
		description: "Returns the daemon's version, driver and addresses, and any slow preparation that a spawn is " +
			"waiting for.",
	}, s.getStatus)

	action(sec, operation{
		id:      "stop",
		pattern: "POST /stop",
		summary: "Stop the daemon",
		description: "Hibernates every branch and ends the daemon. If a branch cannot be committed, the call fails and " +
			"the daemon carries on.",
		policy: policy{access: operatorOnly, idempotency: ignoresKey},
	}, func(ctx context.Context, _ *struct{}) error {
		return s.Stop(ctx)
	})

	route(sec, operation{
		id:          "listHosts",
		pattern:     "GET /hosts",
		summary:     "List the hosts of the fleet",
		description: "Lists the hosts of the fleet, sorted by id. A daemon that is in no fleet has none.",
		policy:      policy{access: operatorOnly},
	}, func(ctx context.Context, _ *struct{}) (list api.HostList, err error) {
		list.Items, err = s.Router.Hosts(ctx)
		return list, err
	})

	route(sec, operation{
		id:      "updateHost",
		pattern: "PATCH /hosts/{host}",
		summary: "Drain a host, or end its draining",
		description: "With `draining` true, hibernates the host's branches and returns once it owns none. With " +
			"`draining` false, lets the host take branches again.",
		policy: policy{access: operatorOnly, idempotency: memoryReceipt, placement: hostInPath},
	}, func(ctx context.Context, in *hostPatch) (api.Host, error) {
		return s.Router.UpdateHost(ctx, in.Host, in.Body)
	})
}

func (s *server) getStatus(ctx context.Context, _ *struct{}) (api.Status, error) {
	status := s.Status()
	status.Org = org(ctx).ID
	status.Machines = int(org(ctx).Machines())
	status.Task = org(ctx).Images.Progress()
	if !isOperator(engine.CallerOf(ctx)) {
		// A tenant is not told about the host's process, files, addresses or traffic.
		status.PID = 0
		status.Home = ""
		status.URL = ""
		status.CAFile = ""
		status.SSH = ""
		status.Store = nil
	}
	return status, nil
}
