package ramet

import (
	"context"
	"io"
	"net/http"

	"github.com/ramet-vm/ramet/api"
)

// Conn is a byte stream whose writing can end before its reading.
type Conn interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Dial wakes a branch and connects to a TCP port in it, on any of its
// addresses. The connection lasts through commits, and ends when the branch sleeps.
func (c *Client) Dial(ctx context.Context, branch Ref, port int) (Conn, error) {
	return c.upgrade(ctx, route("branches", branch, "ports", port, "connect"))
}

// DialSSH connects to a branch's SSH server, for a client with one of the org's keys.
func (c *Client) DialSSH(ctx context.Context, branch Ref) (Conn, error) {
	return c.upgrade(ctx, route("branches", branch, "ssh"))
}

func (c *Client) upgrade(ctx context.Context, path string) (Conn, error) {
	body, err := c.open(ctx, request{method: http.MethodPost, path: path, upgrade: true})
	if err != nil {
		return nil, err
	}
	conn, ok := body.(Conn)
	if !ok {
		_ = body.Close()
		return nil, api.Errorf(api.CodeUnavailable, "%s did not switch protocols", c.base).
			WithHint("Have the proxy in between pass the Upgrade header on.")
	}
	return conn, nil
}

// Publish has the daemon's host listen for a guest's port. A connection wakes the branch.
func (c *Client) Publish(ctx context.Context, branch Ref, port int, req api.PublishRequest) (api.Port, error) {
	return call[api.Port](ctx, c, put(route("branches", branch, "ports", port), req))
}

// Unpublish closes a published port.
func (c *Client) Unpublish(ctx context.Context, branch Ref, port int) error {
	return c.do(ctx, del(route("branches", branch, "ports", port)))
}

// ListSSHKeys lists the org's SSH keys, and the SSH server's host key.
func (c *Client) ListSSHKeys(ctx context.Context) (api.SSHKeys, error) {
	return call[api.SSHKeys](ctx, c, get(route("ssh-keys")))
}

// AddSSHKey lets a public key open the org's branches.
func (c *Client) AddSSHKey(ctx context.Context, req api.SSHKeyRequest) (api.SSHKey, error) {
	return call[api.SSHKey](ctx, c, post(route("ssh-keys"), req))
}

// RemoveSSHKey removes a public key, which then opens no new connection.
func (c *Client) RemoveSSHKey(ctx context.Context, key Ref) error {
	return c.do(ctx, del(route("ssh-keys", key)))
}
