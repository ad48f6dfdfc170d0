package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/relay"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// parsePortMapping reads [[IP:]LOCAL:]REMOTE. Without LOCAL, the result's Address is empty.
func parsePortMapping(s string) (api.Port, error) {
	malformed := invalid("%q is not [[IP:]LOCAL:]REMOTE", s).
		WithHint("Write ports such as 3000, 8080:3000 or 0.0.0.0:8080:3000. A local port of 0 is any free one.")
	lastColon := strings.LastIndex(s, ":")
	remote, err := strconv.ParseUint(s[lastColon+1:], 10, 16)
	if err != nil || remote == 0 {
		return api.Port{}, malformed
	}
	if lastColon < 0 {
		return api.Port{Port: int(remote)}, nil
	}
	local := strings.Replace(s[:lastColon], "localhost:", "127.0.0.1:", 1)
	if !strings.Contains(local, ":") {
		local = "127.0.0.1:" + cmp.Or(local, "0")
	}
	if _, err := netip.ParseAddrPort(local); err != nil {
		return api.Port{}, malformed
	}
	return api.Port{Port: int(remote), Address: local}, nil
}

const portsHelp = `A local port of 0 is any free one. Connections reach a server on any of the
guest's addresses, carry any TCP protocol, and wake a branch that sleeps. They
last through commits, and end at a sleep.`

const forwardHelp = `It listens on the computer where it runs, by default at 127.0.0.1 on the same
port as REMOTE. It prints each address, or with --json a list of ports.`

func (a *app) forwardCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "forward BRANCH [[IP:]LOCAL:]REMOTE...",
		Short:   "Reach a machine's ports from here, until interrupted",
		Long:    forwardHelp + "\n\n" + portsHelp,
		Example: "  ramet forward dev 8080:3000",
		Args:    operands("BRANCH", "PORT..."),
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			return a.forwardPorts(ctx, client, args[0], args[1:])
		}),
	}
}

// forwardPorts listens for each mapping, and forwards connections until a signal arrives.
func (a *app) forwardPorts(ctx context.Context, client *ramet.Client, ref string, mappings []string) error {
	// The goroutines end with ctx, so the deferred stop has to run before the deferred Wait.
	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()

	branch, err := client.Resume(ctx, ref)
	if err != nil {
		return err
	}
	var ports []api.Port
	var addresses strings.Builder
	for _, mapping := range mappings {
		port, err := parsePortMapping(mapping)
		if err != nil {
			return err
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(port.Address, fmt.Sprint("127.0.0.1:", port.Port)))
		if err != nil {
			return api.Errorf(api.CodePortUnavailable, "%v", err).
				WithHint("Choose another local port, or 0 for any: 0:%d.", port.Port)
		}
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		accept := func(conn net.Conn) {
			goroutines.Go(func() { a.forwardConn(ctx, client, conn.(*net.TCPConn), branch.ID, port.Port) })
		}
		goroutines.Go(func() { relay.Accept(listener, accept) })
		ports = append(ports, api.Port{Port: port.Port, Address: listener.Addr().String()})
		addresses.WriteString(listener.Addr().String() + "\n")
	}
	if err := a.report(ports, addresses.String()); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// forwardConn joins a local connection to a guest's port. A failure ends only that connection.
func (a *app) forwardConn(ctx context.Context, client *ramet.Client, local relay.Conn, branch string, port int) {
	guest, err := client.Dial(ctx, branch, port)
	if err != nil {
		relay.Abort(local)
		if ctx.Err() == nil {
			a.printError(err)
		}
		return
	}
	relay.JoinWithin(ctx, local, guest)
}

const publishHelp = `The daemon listens on its own host, by default at a free port of 127.0.0.1,
until "ramet unpublish" or the branch's release. The address stays the same when
the daemon restarts, and forks do not inherit it. It prints the address, or with
--json the port.

A published port asks for no key, so anyone who reaches the address reaches the
guest. A port that "ramet ui" has used is refused. For an org that is not
trusted, the host chooses the address, on its loopback.`

func (a *app) publishCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "publish BRANCH [[IP:]LOCAL:]REMOTE",
		Short:   "Have the daemon listen for a machine's port, and wake it on use",
		Long:    publishHelp + "\n\n" + portsHelp,
		Example: `  curl "http://$(ramet publish dev 3000)"`,
		Args:    operands("BRANCH", "PORT"),
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			wanted, err := parsePortMapping(args[1])
			if err != nil {
				return err
			}
			published, err := client.Publish(ctx, args[0], wanted.Port, api.PublishRequest{Address: wanted.Address})
			if err != nil {
				return err
			}
			return a.report(published, published.Address+"\n")
		}),
	}
}

func (a *app) unpublishCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "unpublish BRANCH PORT",
		Short: "Close a published port",
		Long:  "PORT is the port in the machine, and not the one on the host.",
		Args:  operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			port, err := parsePortMapping(args[1])
			if err != nil {
				return err
			}
			return a.reportDone(client.Unpublish(ctx, args[0], port.Port))
		}),
	}
}
