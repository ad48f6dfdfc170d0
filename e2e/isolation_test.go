package e2e

import (
	"crypto/ed25519"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// bodies are the requests that need more than {}. What is in <> is an id.
var bodies = map[string]string{
	"spawn":          `{"image":"<tag>"}`,
	"fork":           `{"ref":"<ref>"}`,
	"restore":        `{"ref":"<ref>","hibernate":"<branch>"}`,
	"tag":            `{"name":"n","ref":"<ref>"}`,
	"startExec":      `{"command":"true"}`,
	"signalExec":     `{"signal":"KILL"}`,
	"resizeTerminal": `{"rows":1,"cols":1}`,
	"resize":         `{"vcpu":2}`,
	"pullImage":      `{"reference":"<image>"}`,
	"attachVolume":   `{"name":"<volume>","path":"/v"}`,
	"setEgress":      `{"mode":"none"}`,
	"setSecret":      `{"value":"short","hosts":[]}`,
	"addSSHKey":      `{"key":"none"}`,
	"createWebhook":  `{"url":"none"}`,
	"createOrg":      `{"id":"n"}`,
	"updateHost":     `{"draining":true}`,
	"dryRun":         `{"command":"true"}`,
	"race":           `{"commands":[{"command":"true"}]}`,
	"bisect":         `{"check":{"command":"true"},"good":"<ref>"}`,
	"actOnDesktop":   `{"action":"click"}`,
}

// request returns the path, body and headers of a call of op.
func (op operation) request() (path, body string, headers []string) {
	path = op.path + "?"
	body = "{}"
	if special, ok := bodies[op.ID]; ok {
		body = special
	}
	for _, p := range op.Parameters {
		// The path says whether this is the name of a tag, an image, a volume or a secret.
		if p.Name == "name" && p.In == "path" {
			before, _, _ := strings.Cut(path, "s/{name}")
			path = strings.Replace(path, "{name}", "<"+filepath.Base(before)+">", 1)
		} else if p.In == "path" {
			path = strings.Replace(path, "{"+p.Name+"}", "<"+p.Name+">", 1)
		} else if p.Name == "path" || p.Name == "to" {
			path += p.Name + "=/etc/passwd&"
		} else if p.Name == "metadata" {
			path += "metadata=their=metadata&"
		}
	}
	if strings.HasPrefix(op.ID, "connect") {
		headers = []string{"Connection: Upgrade", "Upgrade: " + api.StreamProtocol}
	}
	return path, body, headers
}

// unknown returns an id of the same form that names nothing.
func unknown(id string) string {
	if strings.HasSuffix(id, "00") {
		return id[:len(id)-2] + "11"
	}
	return id[:len(id)-2] + "00"
}

func TestAnotherOrgsIDAnswersLikeAnUnknownOne(t *testing.T) {
	onlyInTestAll(t, slow)
	heavy(t)
	s := newTeam(t)
	ctx := t.Context()
	s.ok("org", "create", "other")
	own := asJSON[api.Key](s.host, "key", "create")
	theirs := s.ok("key", "create", "--org", "other")
	reader := s.ok("key", "create", "--read-only")
	owner := s.as(own.Secret)
	intruder := s.as(theirs)
	for _, h := range []*host{owner, intruder} {
		// No pull or webhook may leave the machine.
		h.ok("network", "--org", "--network", "none")
	}
	hook := asJSON[api.Webhook](owner, "webhook", "add", "http://127.0.0.1:9")
	b := asJSON[api.Branch](owner, "spawn", "--name", "their-branch")
	done := asJSON[api.Exec](owner, "exec", b.ID, "--trace", "--meta", "their=metadata", "--", "echo their-output")
	owner.ok("exec", b.ID, "--", "python3", "-Sc", display)
	shot := must(owner.client.Act(ctx, b,
		api.DesktopRequest{DesktopAction: api.DesktopAction{Action: api.DesktopScreenshot}, WaitMS: new(int64(0))}))
	owner.ok("tag", b.ID, "their-tag")
	owner.ok("publish", b.ID, "80")
	image := asJSON[api.Image](owner, "image", "load", "--name", "their-image", tinyImage(t))
	owner.ok("volume", "create", "their-volume")
	_, err := owner.client.SetSecret(ctx, "THEIR_SECRET", api.SecretRequest{Value: "long enough", Hosts: []string{"a.test"}})
	check(t, err)
	signers := map[*host]ssh.Signer{}
	for _, h := range []*host{owner, intruder} {
		_, private, _ := ed25519.GenerateKey(nil)
		signers[h], err = ssh.NewSignerFromKey(private)
		check(t, err)
		_, err = h.client.AddSSHKey(ctx, api.SSHKeyRequest{Key: string(ssh.MarshalAuthorizedKey(signers[h].PublicKey()))})
		check(t, err)
	}
	fingerprint := ssh.FingerprintSHA256(signers[owner].PublicKey())
	ids := map[string]string{
		"exec":        done.ID,
		"tag":         "their-tag",
		"image":       image.Name,
		"volume":      "their-volume",
		"secret":      "THEIR_SECRET",
		"fingerprint": fingerprint,
		"webhook":     hook.ID,
		"delivery":    asJSON[[]api.Delivery](owner, "webhook", "log", hook.ID)[0].ID,
		"org":         api.DefaultOrg,
		"key":         own.ID,
		"host":        "their-host",
	}
	state := func() string {
		return fmt.Sprint(owner.ok("ls"), owner.ok("tag"), owner.ok("secret", "ls"), owner.ok("ssh-key", "ls"),
			owner.ok("webhook", "ls"), owner.ok("image", "ls"), owner.ok("volume", "ls"), owner.show(b.ID).Ports, owner.show(b.ID).Head)
	}
	before := state()

	for _, op := range operations(t) {
		path, body, headers := op.request()
		for _, form := range [][2]string{{b.ID, done.CommitID}, {b.Name, "their-tag"}, {b.ID[:11], b.SandboxID}, {b.ID, b.ID}} {
			ids["branch"] = form[0]
			ids["ref"] = form[1]
			// The command's commit has no screenshot.
			if op.ID == "getScreenshot" && form[1] == done.CommitID {
				ids["ref"] = shot.ID
			}
			ask := func(key string, id func(string) string) string {
				path := strings.ReplaceAll(path, "<port>", "80")
				body := body
				back := []string{}
				for name, real := range ids {
					if strings.Contains(path+body, "<"+name+">") {
						path = strings.ReplaceAll(path, "<"+name+">", url.PathEscape(id(real)))
						body = strings.ReplaceAll(body, "<"+name+">", id(real))
						back = append(back, id(real), real)
					}
				}
				if strings.Contains(path, "<") {
					t.Fatalf("%s has a parameter that this test does not know", path)
				}
				if op.method == "GET" {
					body = ""
				}
				return strings.NewReplacer(back...).Replace(s.send(key, op.method, path, body, headers...))
			}
			same := func(id string) string { return id }
			got := ask(theirs, same)
			if strings.Contains(path+body, "<") {
				equal(t, op.ID, got, ask(theirs, unknown))
				equal(t, op.ID+" is refused: "+got, got[0], '4')
			} else {
				for name, id := range ids {
					equal(t, op.ID+" tells of their "+name, strings.Contains(got, id), false)
				}
			}
			has(t, op.ID+" "+ask("", same), op.ID+" 401 ")
			if op.method != "GET" {
				has(t, op.ID+" "+ask(reader, same), op.ID+" 403 ")
				continue
			}
			// These calls take long, and find their refs in the same way as the others.
			readsACopy := strings.HasSuffix(op.ID, "At") || slices.Contains([]string{"diff", "blame", "getTrace"}, op.ID)
			if op.ID == "exportHistory" || readsACopy && form[1] != done.CommitID {
				continue
			}
			// The owner's answer shows that the ids are good ones.
			if got := ask(own.Secret, same); got[:3] == "404" {
				t.Errorf("%s: its owner gets %s", op.ID, got)
			} else if strings.HasPrefix(op.ID, "getScreen") {
				has(t, got, "\x89PNG")
			}
		}
	}

	subscribe := func(id string) string {
		w := intruder.client.Watch(ctx)
		defer w.Close()
		w.Subscribe(id, ramet.WatchOptions{})
		n, err := w.Next()
		check(t, err)
		return strings.ReplaceAll(fmt.Sprintf("%+v %#v", n.Frame, n.Error), id, "ID")
	}
	equal(t, "the WebSocket", subscribe(b.ID), subscribe(unknown(b.ID)))
	has(t, subscribe(b.ID), "not_found")

	overSSH := func(h *host, org, id string) string {
		client, err := ssh.Dial("tcp", s.SSH, &ssh.ClientConfig{
			User: org + id,
			Auth: []ssh.AuthMethod{ssh.PublicKeys(signers[h])}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
		})
		if err != nil {
			return err.Error()
		}
		defer client.Close()
		session, err := client.NewSession()
		check(t, err)
		out, err := session.CombinedOutput("echo in")
		_, forwardErr := client.Dial("tcp", "localhost:80")
		return strings.ReplaceAll(fmt.Sprint(string(out), err, forwardErr), id, "ID")
	}
	equal(t, "SSH", overSSH(intruder, "other=", b.ID), overSSH(intruder, "other=", unknown(b.ID)))
	has(t, overSSH(intruder, "other=", b.ID), "not_found")
	equal(t, "SSH in their org", overSSH(intruder, "default=", b.ID), overSSH(intruder, "nobody=", b.ID))
	has(t, overSSH(intruder, "", b.ID), "unable to authenticate")
	equal(t, "their things", state(), before)
	has(t, overSSH(owner, "default=", b.ID), "in\n<nil>")
	equal(t, "SSH through TLS", owner.ok("ssh", b.ID, "--", "echo in"), "in")
}

// tinyImage returns a file as from `docker save`, of an image with nothing in it.
func tinyImage(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "image.tar")
	check(t, tarball.WriteToFile(path, name.MustParseReference("tiny"), empty.Image))
	return path
}
