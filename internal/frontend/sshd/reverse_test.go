package sshd

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"

	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/internal/engine/enginetest"
)

// silentClient counts the channels of each type that it is sent, and answers none until it leaves.
type silentClient struct {
	ssh.Conn
	connected context.Context

	mu   sync.Mutex
	sent map[string]int
}

func (c *silentClient) OpenChannel(channelType string, _ []byte) (ssh.Channel, <-chan *ssh.Request, error) {
	c.mu.Lock()
	c.sent[channelType]++
	c.mu.Unlock()
	<-c.connected.Done()
	return nil, nil, c.connected.Err()
}

func TestAGuestThatFloodsTheAgentIsHeldBackAndKeepsItsPorts(t *testing.T) {
	enginetest.Run(t, func(t *testing.T, r *enginetest.Rig) {
		b := r.NewBranch()
		connected, leave := context.WithCancel(r.Ctx)
		client := &silentClient{connected: connected, sent: map[string]int{}}
		f := newReverseForwards(connected, target{org: orgParts{Tunnels: r.Tunnels}, branch: b}, client)
		defer f.goroutines.Wait()
		defer leave()
		socket, err := f.lendAgent()
		enginetest.Must(t, err)
		f.openPort(&ssh.Request{}, listenPayload{Host: "localhost", Port: 9000})

		for range maxAgentConnections + 2 {
			r.Start(b, enginetest.Line(fmt.Sprint("call ", socket, " hello")))
		}
		r.Start(b, enginetest.Line("call 9000 hello"))
		synctest.Wait()
		client.mu.Lock()
		defer client.mu.Unlock()
		enginetest.Equal(t, "connections to the agent", client.sent["auth-agent@openssh.com"], maxAgentConnections)
		enginetest.Equal(t, "connections to the port", client.sent["forwarded-tcpip"], 1)
	})
}
