package sshd

import (
	"testing"

	"golang.org/x/crypto/ssh"
)

func TestRequestsComeBeforeAChannelThatWasOpenedAfterThem(t *testing.T) {
	// A select chooses at random, so with this many requests luck cannot pass the test.
	const sent = 64
	requests, newChannels := make(chan *ssh.Request, sent), make(chan ssh.NewChannel, 1)
	for range sent {
		requests <- &ssh.Request{}
	}
	newChannels <- nil
	close(newChannels)

	var handled, beforeChannel int
	incoming{requests, newChannels}.dispatch(
		func(*ssh.Request) { handled++ },
		func(ssh.NewChannel) { beforeChannel = handled },
	)
	if beforeChannel != sent {
		t.Errorf("%d of %d requests came before the channel", beforeChannel, sent)
	}
}
