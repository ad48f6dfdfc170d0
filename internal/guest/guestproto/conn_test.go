package guestproto

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

// A version 2 conversation, as stored agents hold it. These bytes never change.
const (
	testKey   = 0x1122334455667788
	testNonce = "a1a2a3a4a5a6a7a8"

	helloV2   = "0000000000000000 52414d455448493f" + testNonce + "0200000000000000 0200000000000000 8877665544332211"
	helloV3   = "0000000000000000 52414d455448493f" + testNonce + "0300000000000000 0200000000000000 8877665544332211"
	welcomeV3 = "52414d4554484921" + testNonce + "0300000000000000 0500000000000000"
	welcomeV2 = "52414d4554484921" + testNonce + "0200000000000000 0500000000000000"
	// The agent's message 3, a Ready, which acknowledges 5.
	agentFrameV2 = "02000000 0300000000000000 0500000000000000 0209" + testNonce
	// The host's message 6, a Signal, which acknowledges 2. Then a bare acknowledgement of 3.
	hostFrameV2 = "03000000 0600000000000000 0200000000000000 0a070f" + testNonce
	hostAckV2   = "00000000 0000000000000000 0300000000000000" + testNonce
)

func agentV2() *Link {
	return NewLink(LinkState{Key: testKey, Received: 5, Acked: 1, Unacked: [][]byte{{2, 8}, {2, 9}}})
}

func hostV2() *Link {
	return NewLink(LinkState{Key: testKey, Received: 2, Acked: 4, Unacked: [][]byte{{10, 7, 2}, {10, 7, 15}}})
}

// dialV2 dials, and returns a function that puts the nonce chosen into golden bytes.
func dialV2(t *testing.T) (*endpoint, func(golden string) []byte) {
	host := startEndpoint(t, hostV2().Dial)
	host.wantSent(host.conn.inNonce(helloV3))
	if host.conn.helloNonce < nonceBit {
		t.Fatalf("the nonce is %x", host.conn.helloNonce)
	}
	return host, host.conn.inNonce
}

func TestAgentSpeaksVersion2(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := agentV2()
		agent := startEndpoint(t, link.Accept)
		agent.wantSent(nil)
		agent.feed(unhex(helloV2))
		agent.wantSent(unhex(welcomeV2 + agentFrameV2))
		agent.feed(unhex(hostFrameV2 + hostAckV2))
		agent.wantReceived(&Signal{Handle: 7, Number: 15})
		if state := link.State(); state.Received != 6 || state.Acked != 3 || len(state.Unacked) != 0 {
			t.Errorf("the state is %+v", state)
		}
	})
}

func TestHostSpeaksVersion2(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host, withNonce := dialV2(t)
		// These bytes have another nonce, as if they were meant for an earlier host.
		host.feed(unhex(welcomeV2 + agentFrameV2))
		host.wantSent(nil)
		host.feed(withNonce(welcomeV2))
		host.wantSent(withNonce(hostFrameV2))
		host.feed(withNonce(agentFrameV2))
		host.wantReceived(&Ready{UnixNanos: 9})
	})
}

func TestAgentAnswersALaterHostInItsOwnVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		agent := startEndpoint(t, agentV2().Accept)
		agent.feed(unhex(strings.Replace(helloV2, testNonce+"02", testNonce+"63", 1)))
		agent.wantSent(unhex(welcomeV3 + agentFrameV2))
	})
}

func TestHostRefusesAnAgentThatBreaksTheProtocol(t *testing.T) {
	for name, change := range map[string][2]string{
		"a later version":          {testNonce + "02", testNonce + "63"},
		"version 0":                {testNonce + "02", testNonce + "00"},
		"version 1":                {testNonce + "02", testNonce + "01"},
		"a welcome from behind":    {"0200000000000000 05", "0200000000000000 03"},
		"a welcome from ahead":     {"0200000000000000 05", "0200000000000000 07"},
		"a repeated message":       {"02000000 03", "02000000 02"},
		"a skipped message":        {"02000000 03", "02000000 04"},
		"an ack of what is unsent": {"0500000000000000 0209", "0700000000000000 0209"},
		"an unknown kind":          {" 0209", " 7f09"},
		"a wrong end":              {"0209" + testNonce, "0209 0000000000000080"},
		"a frame that is too long": {"02000000 03", "01002000 03"},
	} {
		synctest.Test(t, func(t *testing.T) {
			host, withNonce := dialV2(t)
			host.feed(withNonce(strings.Replace(welcomeV2+agentFrameV2, change[0], change[1], 1)))
			if !errors.Is(host.err, ErrViolation) || len(host.received) != 0 {
				t.Errorf("%s gives %v, and then %v", name, host.received, host.err)
			}
		})
	}
}

func TestUserBytesDoNotPassForAHello(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		agent, host := startEndpoint(t, NewLink(LinkState{}).Accept), startEndpoint(t, NewLink(LinkState{Key: testKey}).Dial)
		exchange(host, agent)
		var want []Message
		for _, key := range []uint64{0, testKey + 1} {
			want = append(want, &Input{Handle: 1, Data: appendNumbers([]byte(helloMagic), nonceBit, Version, 0, key)})
			host.link.Send(want[len(want)-1])
		}
		// Feeding single bytes makes one read end exactly where the false hello does.
		for _, b := range host.sent() {
			agent.feed([]byte{b})
		}
		agent.wantReceived(want...)
		agent.wantSent(nil)
	})
}

func TestMessageIsBroughtAgainUnlessItWasConsumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link, fakePort := hostV2(), newFakePort()
		conn := link.Dial(fakePort)
		defer conn.Close()
		go func() { fakePort.in <- conn.inNonce(welcomeV2 + agentFrameV2) }()
		if _, err := conn.Receive(); err != nil || link.State().Received != 2 {
			t.Fatalf("after Receive: %v, %+v", err, link.State())
		}
		conn.Consume()
		if link.State().Received != 3 {
			t.Fatalf("after Consume: %+v", link.State())
		}
	})
}

func (c *Conn) inNonce(golden string) []byte {
	return bytes.ReplaceAll(unhex(golden), unhex(testNonce), littleEndian.AppendUint64(nil, c.helloNonce))
}

// canned is a stream that gives one chunk for each Read, and drops writes.
type canned struct{ chunks [][]byte }

func (c *canned) Write(p []byte) (int, error) { return len(p), nil }
func (c *canned) Close() error                { return nil }

func (c *canned) Read(p []byte) (int, error) {
	if len(c.chunks) == 0 {
		return 0, io.EOF
	}
	n := copy(p, c.chunks[0])
	if c.chunks[0] = c.chunks[0][n:]; len(c.chunks[0]) == 0 {
		c.chunks = c.chunks[1:]
	}
	return n, nil
}

// A guest's root can send the host anything. What the host makes of it must not
// depend on how reads divide it.
func FuzzHostReceive(f *testing.F) {
	f.Add(unhex(welcomeV2+agentFrameV2), uint8(0))
	f.Add(unhex(agentFrameV2+welcomeV2+hostAckV2+agentFrameV2), uint8(30))
	f.Fuzz(func(t *testing.T, stream []byte, chunk uint8) {
		receiveAll := func(size int) (messages []Message) {
			source := &canned{}
			conn := hostV2().Dial(source)
			defer conn.Close()
			source.chunks = slices.Collect(slices.Chunk(bytes.ReplaceAll(stream, unhex(testNonce), conn.inNonce(testNonce)), size))
			for {
				m, err := conn.Receive()
				if errors.Is(err, io.EOF) || errors.Is(err, ErrViolation) {
					return messages
				}
				if err != nil {
					t.Fatal(err)
				}
				conn.Consume()
				messages = append(messages, m)
			}
		}
		if whole, parts := receiveAll(len(stream)+1), receiveAll(int(chunk)+1); len(whole) != len(parts) {
			t.Fatalf("whole it gives %v, and in parts %v", whole, parts)
		}
	})
}
