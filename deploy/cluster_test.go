package deploy_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/ramet-vm/ramet/internal/testenv"
)

func conda(t *testing.T, program string) string {
	t.Helper()
	path := must(filepath.Abs("../build/conda/bin/" + program))
	if !exists(path) {
		t.Fatalf("%s is missing. Run: scripts/install-conda etcd kubernetes-server kubernetes-client kubernetes-helm", path)
	}
	return path
}

// cluster is a control plane on the loopback. It has no kubelet, so pods are
// made, admitted and scheduled, and never run.
type cluster struct {
	shell
	dir           string
	helm, kubectl string
}

// newClients returns a cluster that is not started. Its clients cannot find the user's own.
func newClients(t *testing.T) cluster {
	testenv.OnlyInTestAll(t, "needs Helm and Kubernetes")
	// Helm reads the chart in a process of its own, where the test cache does not see it.
	check(filepath.WalkDir(".", func(path string, _ fs.DirEntry, _ error) error {
		_, err := os.Stat(path)
		return err
	}))
	dir := t.TempDir()
	return cluster{
		shell:   shell{t, []string{"HOME=" + dir, "KUBECONFIG=" + dir + "/config"}},
		dir:     dir,
		helm:    conda(t, "helm"),
		kubectl: conda(t, "kubectl"),
	}
}

func (c cluster) write(name, format string, args ...any) string {
	path := filepath.Join(c.dir, name)
	check(os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	return path
}

func startCluster(t *testing.T) cluster {
	c := newClients(t)
	ports := freePorts(t, 3)
	token := rand.Text()
	etcd := "http://127.0.0.1:" + ports[0]
	key := c.dir + "/key.pem"
	cert := c.dir + "/cert.pem"
	c.ok("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
		"-keyout", key, "-out", cert, "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1")
	config := c.write("config", `
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: "https://127.0.0.1:%s", certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
`, ports[2], cert, token)

	c.start(conda(t, "etcd"), "--data-dir="+c.dir+"/etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls=http://127.0.0.1:"+ports[1], "--initial-advertise-peer-urls=http://127.0.0.1:"+ports[1],
		"--initial-cluster=default=http://127.0.0.1:"+ports[1], "--heartbeat-interval=10", "--election-timeout=100")
	c.start(conda(t, "kube-apiserver"), "--etcd-servers="+etcd, "--bind-address=127.0.0.1", "--secure-port="+ports[2],
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--tls-cert-file="+cert, "--tls-private-key-file="+key,
		"--token-auth-file="+c.write("tokens", "%s,test,test,system:masters\n", token),
		"--service-account-issuer=test", "--service-account-key-file="+cert, "--service-account-signing-key-file="+key,
		"--allow-privileged", "--disable-admission-plugins=TaintNodesByCondition")
	until(t, "the API server", func() error {
		_, err := c.try(c.kubectl, "get", "--raw", "/readyz")
		return err
	})
	common := []string{"--kubeconfig=" + config, "--leader-elect=false", "--secure-port=0"}
	c.start(append([]string{
		conda(t, "kube-controller-manager"), "--controllers=statefulset,disruption",
		"--flex-volume-plugin-dir=" + c.dir,
	}, common...)...)
	c.start(append([]string{conda(t, "kube-scheduler")}, common...)...)
	return c
}

func (c cluster) create(format string, args ...any) {
	c.Helper()
	c.ok(c.kubectl, "create", "-f", c.write("objects.yaml", format, args...))
}

func (c cluster) addNode(name string) {
	c.create(`
apiVersion: v1
kind: Node
metadata: {name: %[1]s, labels: {kubernetes.io/hostname: %[1]s, kubernetes.io/os: linux, kubernetes.io/arch: amd64}}
status: {allocatable: {cpu: 64, memory: 256Gi, pods: 100}}`, name)
}

// object is a part of what the server stored.
type object struct{ value any }

func (c cluster) get(args ...string) (o object) {
	c.Helper()
	check(json.Unmarshal([]byte(c.ok(append([]string{c.kubectl, "get", "-o", "json"}, args...)...)), &o.value))
	return o
}

// at follows fields, and picks from a list by index or by name.
func (o object) at(path ...string) object {
	if len(path) == 0 {
		return o
	}
	fields, _ := o.value.(map[string]any)
	next := object{fields[path[0]]}
	for i, item := range o.items() {
		if fmt.Sprint(i) == path[0] || item.at("name").value == path[0] {
			next = item
		}
	}
	return next.at(path[1:]...)
}

func (o object) items() (items []object) {
	list, _ := o.value.([]any)
	for _, value := range list {
		items = append(items, object{value})
	}
	return items
}

// String gives a string as it is, and all else as JSON with sorted keys.
func (o object) String() string {
	if s, ok := o.value.(string); ok {
		return s
	}
	return string(must(json.Marshal(o.value)))
}

// await waits until a JSONPath over what kubectl gets gives want.
func (c cluster) await(want, path string, args ...string) {
	c.Helper()
	until(c.T, fmt.Sprint(args, " to have ", want), func() error {
		got, err := c.try(append([]string{c.kubectl, "get", "-o", "jsonpath=" + path}, args...)...)
		if err == nil && got != want {
			err = fmt.Errorf("%s is %q", path, got)
		}
		return err
	})
}
