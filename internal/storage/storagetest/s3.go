package storagetest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/testenv"
)

// S3 is a SeaweedFS of one test's own, with one bucket.
type S3 struct {
	endpoint string
	folders  atomic.Int64
}

const key, secret = "ramet", "ramet-secret"

// StartS3 starts a server on ip. It uses the SeaweedFS that `scripts/install-conda seaweedfs` installs,
// or else the one on PATH.
func StartS3(t testing.TB, ip string) *S3 {
	t.Helper()
	testenv.OnlyInTestAll(t, "needs an S3 server")
	weed := findWeed(t)
	dir := t.TempDir()
	ports := freePorts(t, 8)
	identities := fmt.Sprintf(`{"identities": [{"name": "ramet", "credentials": [{"accessKey": %q, "secretKey": %q}],
		"actions": ["Admin", "Read", "List", "Write"]}]}`, key, secret)
	must(t, os.WriteFile(dir+"/s3.json", []byte(identities), 0o600))
	argv := []string{
		weed, "server", "-dir=" + dir, "-ip=" + ip, "-ip.bind=" + ip, "-master.telemetry=false", "-master.peers=none",
		"-volume.max=16",
		"-volume.minFreeSpace=0", "-s3", "-s3.config=" + dir + "/s3.json", "-s3.port.iceberg=0",
		"-s3.localSocket=" + dir + "/s3", "-filer.localSocket=" + dir + "/filer",
	}
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		argv = append(argv, "-"+part+".port="+ports[2*i], "-"+part+".port.grpc="+ports[2*i+1])
	}
	server := command(argv...)
	server.Dir = dir
	start(t, server, syscall.SIGKILL, "Start Seaweed S3 API Server")
	// SeaweedFS has no flag to put these sockets anywhere but in /tmp.
	t.Cleanup(func() {
		for _, port := range ports {
			left, _ := filepath.Glob("/tmp/seaweedfs-*-" + port + ".sock")
			for _, socket := range left {
				_ = os.Remove(socket)
			}
		}
	})
	s := &S3{endpoint: "http://" + net.JoinHostPort(ip, ports[0])}
	s.put(t, "/ramet")
	// After its first write, SeaweedFS holds up others for about 15 seconds. The second write waits that out.
	for range 2 {
		s.put(t, "/ramet/ready", "-H", "Content-Type: text/plain", "-d", "ready")
	}
	return s
}

// findWeed returns the path of SeaweedFS's program. It looks for build/conda in the folders above the test's.
func findWeed(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	must(t, err)
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if weed, err := exec.LookPath(filepath.Join(dir, "build/conda/bin/weed")); err == nil {
			return weed
		}
	}
	weed, err := exec.LookPath("weed")
	if err != nil {
		t.Fatal("SeaweedFS is not installed. Run `scripts/install-conda seaweedfs`.")
	}
	return weed
}

// put repeats a PUT until the server accepts it.
func (s *S3) put(t testing.TB, path string, curlFlags ...string) {
	t.Helper()
	argv := append([]string{
		"curl", "-fsS", "--noproxy", "*", "-X", "PUT", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", key + ":" + secret,
		"-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", s.endpoint + path,
	}, curlFlags...)
	deadline := time.Now().Add(2 * time.Minute)
	for {
		out, err := command(argv...).CombinedOutput()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("PUT %s: %v: %s", path, err, out)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// Folder returns a new, empty folder of the bucket.
func (s *S3) Folder() bucket.Location {
	return bucket.Location{
		URL: fmt.Sprint("s3://ramet/fleet", s.folders.Add(1)), Endpoint: s.endpoint,
		Region: "us-east-1", Key: key, Secret: secret,
	}
}

// Env returns the variables that make a folder a host's store.
func Env(l bucket.Location) []string {
	return []string{
		"RAMET_STORE=" + l.URL, "AWS_ENDPOINT_URL=" + l.Endpoint, "AWS_REGION=" + l.Region,
		"AWS_ACCESS_KEY_ID=" + l.Key, "AWS_SECRET_ACCESS_KEY=" + l.Secret, "NO_PROXY=*",
	}
}
