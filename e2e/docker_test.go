package e2e

import (
	"io"
	"net"
	"strconv"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// importBusybox makes the image that Docker would otherwise pull.
const importBusybox = `chroot /busybox /bin/busybox --install -s /bin && tar -cC /busybox . | docker import - busybox`

func TestAComposeProjectForksWithBothServices(t *testing.T) {
	onlyInTestAll(t, "builds the docker image")
	heavy(t)
	resolver, _ := serveNames(t)
	h := newFastHost(t, resolver)
	port := serveTCP(t, func(conn net.Conn) { _, _ = io.WriteString(conn, "outside\n") })
	b := h.ok("spawn", "--image", "docker", "--allow", "server.test,127.0.0.1:"+port)
	equal(t, "the storage driver", h.sh(b, "docker info --format {{.Driver}}"), "overlay2")
	h.ok("cp", "/bin/busybox", b+":/busybox/bin/")
	h.ok("cp", "../examples/compose/project/.", b+":")
	h.sh(b, importBusybox+" && docker compose up --detach")

	// Compose's networks and the default bridge are set up apart, and so are their resolvers.
	lookOut := "sh -c 'cat /sys/class/net/eth0/mtu; nc server.test " + port + "'"
	for _, container := range []string{"docker run --rm busybox ", "docker exec visits-web-1 "} {
		equal(t, container, h.sh(b, container+lookOut), strconv.Itoa(guestproto.MTU)+"\noutside")
	}

	web := h.forward(b, "8080")
	equal(t, "the first visit", get(t, web), "You are visitor 1.\n")
	fork := h.ok("fork", b)
	forkWeb := must(h.client.Publish(t.Context(), fork, 8080, api.PublishRequest{})).Address
	equal(t, "the fork", get(t, forkWeb)+get(t, forkWeb), "You are visitor 2.\nYou are visitor 3.\n")
	equal(t, "the original", get(t, web), "You are visitor 2.\n")
	h.ok("release", fork)

	// The count was only in memory, and the project's restart policy brings the containers back.
	const visit = "curl -fsS --retry 100 --retry-delay 1 --retry-all-errors localhost:8080"
	equal(t, "a cold fork", h.sh(h.ok("fork", b, "--cold"), visit), "You are visitor 1.")
}

func TestDockerRunsUnderSystemd(t *testing.T) {
	long(t)
	h := newFastHost(t)
	b := h.ok("spawn", "--image", "docker", "--init")
	h.ok("cp", "/bin/busybox", b+":/busybox/bin/")
	h.sh(b, importBusybox)
	equal(t, "its unit, its daemons and a container",
		h.sh(b, "systemctl is-active docker; pgrep -cx dockerd; docker run --rm busybox echo ran"), "active\n1\nran")
}
