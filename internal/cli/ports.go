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
	pipe "github.com/ramet-vm/ramet/internal/relay"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// parsePorts reads [[IP:]LOCAL:]REMOTE. Without LOCAL, the address is empty.
func parsePorts(s string) (p api.Port, err error) {
	bad := invalid("%q is not [[IP:]LOCAL:]REMOTE", s).WithHint("Write ports such as 3000, 8080:3000 or 0.0.0.0:8080:3000. A local port of 0 is any free one.")
	cut := strings.LastIndex(s, ":")
	remote, err := strconv.ParseUint(s[cut+1:], 10, 16)
	if p.Port = int(remote); err != nil || remote == 0 {
		return p, bad
	}
	if cut < 0 {
		return p, nil
	}
	if p.Address = strings.Replace(s[:cut], "localhost:", "127.0.0.1:", 1); !strings.Contains(p.Address, ":") {
		p.Address = "127.0.0.1:" + cmp.Or(p.Address, "0")
	}
	if _, err := netip.ParseAddrPort(p.Address); err != nil {
		return p, bad
	}
	return p, nil
}

func (a *app) forwardCommand() *cobra.Command {
	cmd := subcommand("forward BRANCH [[IP:]LOCAL:]REMOTE...", "Reach a machine's ports from here, until interrupted", nil)
	cmd.Args, cmd.Example = operands("BRANCH", "PORT..."), "  ramet forward dev 8080:3000"
	cmd.RunE = withClient(func(ctx context.Context, c *ramet.Client, args []string) error {
		ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
		var jobs sync.WaitGroup
		defer jobs.Wait()
		defer stop()
		branch, err := c.Resume(ctx, args[0])
		if err != nil {
			return err
		}
		var ports []api.Port
		var text strings.Builder
		for _, arg := range args[1:] {
			p, err := parsePorts(arg)
			if err != nil {
				return err
			}
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(p.Address, fmt.Sprint("127.0.0.1:", p.Port)))
			if err != nil {
				return api.Errorf(api.CodePortUnavailable, "%v", err).WithHint("Choose another local port, or 0 for any: 0:%d.", p.Port)
			}
			context.AfterFunc(ctx, func() { _ = listener.Close() })
			jobs.Go(func() {
				pipe.Accept(listener, func(conn net.Conn) { jobs.Go(func() { a.forward(ctx, c, conn.(*net.TCPConn), branch.ID, p.Port) }) })
			})
			ports = append(ports, api.Port{Port: p.Port, Address: listener.Addr().String()})
			text.WriteString(listener.Addr().String() + "\n")
		}
		if err := a.report(ports, text.String()); err != nil {
			return err
		}
		<-ctx.Done()
		return nil
	})
	return cmd
}

func (a *app) forward(ctx context.Context, c *ramet.Client, local pipe.Conn, branch string, port int) {
	guest, err := c.Dial(ctx, branch, port)
	if err != nil {
		if pipe.Abort(local); ctx.Err() == nil {
			_ = a.complain(err)
		}
		return
	}
	pipe.JoinWithin(ctx, local, guest)
}

func (a *app) publishCommand() *cobra.Command {
	cmd := subcommand("publish BRANCH [[IP:]LOCAL:]REMOTE", "Have the daemon listen for a machine's port, and wake it on use", func(ctx context.Context, c *ramet.Client, args []string) error {
		p, err := parsePorts(args[1])
		if err == nil {
			p, err = c.Publish(ctx, args[0], p.Port, api.PublishRequest{Address: p.Address})
		}
		if err != nil {
			return err
		}
		return a.report(p, p.Address+"\n")
	})
	cmd.Args, cmd.Example = operands("BRANCH", "PORT"), `  curl "http://$(ramet publish dev 3000)"`
	return cmd
}

func (a *app) unpublishCommand() *cobra.Command {
	return subcommand("unpublish BRANCH PORT", "Close a published port", func(ctx context.Context, c *ramet.Client, args []string) error {
		p, err := parsePorts(args[1])
		if err == nil {
			err = c.Unpublish(ctx, args[0], p.Port)
		}
		return a.reportDone(err)
	})
}
