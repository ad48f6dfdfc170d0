package sshd

import (
	"context"
	"net/netip"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/runner"
)

// These are how many connections from a guest one client is sent at once, to all its ports and to its
// agent. Further connections wait in the guest. A guest that reads no answers can make the daemon hold
// a channel's whole window, of 2 MiB, for each connection.
const (
	maxPortConnections  = 256
	maxAgentConnections = 32
)

// reverseForwards passes connections from a guest to one client: those to the ports of `ssh -R`, and
// to the agent of `ssh -A`. Its listeners close when the client's connection ends.
type reverseForwards struct {
	target target
	client ssh.Conn
	// connected ends with the client's connection. The forwards outlast the sessions that use them.
	connected context.Context
	// portPlaces has an element for each connection to a port that is being passed on.
	portPlaces chan struct{}
	goroutines sync.WaitGroup

	// ports is only for the goroutine that calls handle.
	ports map[listenPayload]*runner.Listener

	// agentMu guards agentSocket, and is held while that socket is made.
	agentMu sync.Mutex
	// agentSocket is empty until a session has asked for the agent. The client's sessions share it.
	agentSocket string

	// mu guards refusals.
	mu sync.Mutex
	// refusals says why ports were refused. The protocol's reply has no room for a reason, so the
	// client's next session prints them.
	refusals []error
}

// These are the payloads for forwards, as RFC 4254 defines them. forwardedPayload opens a channel in
// either direction.
type (
	listenPayload struct {
		Host string
		Port uint32
	}
	forwardedPayload struct {
		Host       string
		Port       uint32
		OriginHost string
		OriginPort uint32
	}
)

// newReverseForwards returns forwards whose goroutines the caller must wait for, once connected has ended.
func newReverseForwards(connected context.Context, t target, client ssh.Conn) *reverseForwards {
	return &reverseForwards{
		target:     t,
		client:     client,
		connected:  connected,
		portPlaces: make(chan struct{}, maxPortConnections),
		ports:      map[listenPayload]*runner.Listener{},
	}
}

// handle answers one of the client's global requests.
func (f *reverseForwards) handle(request *ssh.Request) {
	address, ok := parse[listenPayload](request)
	switch {
	case request.Type == "tcpip-forward" && ok:
		f.openPort(request, address)
	case request.Type == "cancel-tcpip-forward" && ok && f.ports[address] != nil:
		f.ports[address].Close()
		delete(f.ports, address)
		_ = request.Reply(true, nil)
	case request.Type == "streamlocal-forward@openssh.com":
		f.refuse(request, fault.Invalid("-R cannot listen at a path, since the socket would stay in the machine's commits").
			WithHint("Listen at a port. It may lead to a socket on your side, as in -R 9000:/run/app.sock."))
	default:
		_ = request.Reply(false, nil)
	}
}

func (f *reverseForwards) openPort(request *ssh.Request, address listenPayload) {
	listener, err := f.target.org.Tunnels.Listen(f.connected, f.target.branch, address.Host, int(address.Port))
	if err != nil {
		f.refuse(request, err)
		return
	}
	var reply []byte
	if address.Port == 0 {
		address.Port = uint32(listener.Port())
		reply = ssh.Marshal(struct{ Port uint32 }{address.Port})
	}
	if earlier := f.ports[address]; earlier != nil {
		// The guest was not listening there, so the earlier forward had been lost at a wake.
		earlier.Close()
	}
	f.ports[address] = listener
	// The client must know the port before it is sent a connection to it.
	_ = request.Reply(true, reply)
	f.serve(listener, f.portPlaces, "forwarded-tcpip", func(from netip.AddrPort) []byte {
		return ssh.Marshal(forwardedPayload{address.Host, address.Port, from.Addr().String(), uint32(from.Port())})
	})
}

// maxRefusals bounds the reasons that are kept for a client that starts no session.
const maxRefusals = 16

func (f *reverseForwards) refuse(request *ssh.Request, why error) {
	f.target.log.Info("ssh remote forward refused", "error", why)
	_ = request.Reply(false, nil)
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.refusals) < maxRefusals {
		f.refusals = append(f.refusals, why)
	}
}

// takeRefusals returns the reasons that the client has not been told yet.
func (f *reverseForwards) takeRefusals() []error {
	f.mu.Lock()
	defer f.mu.Unlock()
	refusals := f.refusals
	f.refusals = nil
	return refusals
}

// lendAgent returns the path of a socket in the guest that leads to the client's agent.
func (f *reverseForwards) lendAgent() (path string, err error) {
	f.agentMu.Lock()
	defer f.agentMu.Unlock()
	if f.agentSocket != "" {
		return f.agentSocket, nil
	}
	listener, path, err := f.target.org.Tunnels.ListenPrivately(f.connected, f.target.branch, f.target.user)
	if err != nil {
		return "", err
	}
	f.agentSocket = path
	places := make(chan struct{}, maxAgentConnections)
	f.serve(listener, places, "auth-agent@openssh.com", func(netip.AddrPort) []byte { return nil })
	return path, nil
}

// serve starts to open a channel to the client for each of a listener's connections, each of which
// takes up an element of places. It closes the listener when the client leaves.
func (f *reverseForwards) serve(
	listener *runner.Listener, places chan struct{}, channelType string, payload func(from netip.AddrPort) []byte,
) {
	f.goroutines.Go(func() {
		defer listener.Close()
		stopWatching := context.AfterFunc(f.connected, listener.Close)
		defer stopWatching()
		for {
			guest, from, err := listener.Accept(f.connected)
			if err != nil {
				return
			}
			// When the client leaves, every place is freed.
			places <- struct{}{}
			f.goroutines.Go(func() {
				defer func() { <-places }()
				defer guest.Close()
				// If the client refuses, it prints the reason itself.
				if channel, requests, err := f.client.OpenChannel(channelType, payload(from)); err == nil {
					join(f.connected, channel, requests, guest)
				}
			})
		}
	})
}
