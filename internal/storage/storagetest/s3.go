package storagetest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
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

// StartS3 starts the one that `scripts/install-conda seaweedfs` installs, or else that on PATH.
func StartS3(t testing.TB, ip string) *S3 {
	t.Helper()
	testenv.OnlyInTestAll(t, "needs an S3 server")
	_, here, _, _ := runtime.Caller(0)
	weed, err := exec.LookPath(filepath.Join(here, "../../../../build/conda/bin/weed"))
	if err != nil {
		if weed, err = exec.LookPath("weed"); err != nil {
			t.Fatal("SeaweedFS is not installed. Run `scripts/install-conda seaweedfs`.")
		}
	}
	dir, ports := t.TempDir(), freePorts(t, 8)
	identities := fmt.Sprintf(`{"identities": [{"name": "ramet", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "List", "Write"]}]}`, key, secret)
	must(t, os.WriteFile(dir+"/s3.json", []byte(identities), 0o600))
	argv := []string{
		weed, "server", "-dir=" + dir, "-ip=" + ip, "-ip.bind=" + ip, "-master.telemetry=false", "-master.peers=none", "-volume.max=16",
		"-volume.minFreeSpace=0", "-s3", "-s3.config=" + dir + "/s3.json", "-s3.port.iceberg=0", "-s3.localSocket=" + dir + "/s3", "-filer.localSocket=" + dir + "/filer",
	}
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		argv = append(argv, "-"+part+".port="+ports[2*i], "-"+part+".port.grpc="+ports[2*i+1])
	}
	server := command(argv...)
	server.Dir = dir
	start(t, server, syscall.SIGKILL, "Start Seaweed S3 API Server")
	t.Cleanup(func() { // it has no flag to put these elsewhere
		for _, port := range ports {
			left, _ := filepath.Glob("/tmp/seaweedfs-*-" + port + ".sock")
			for _, socket := range left {
				_ = os.Remove(socket)
			}
		}
	})
	s := &S3{endpoint: "http://" + net.JoinHostPort(ip, ports[0])}
	// After its first write, it holds up others for about 15 seconds.
	for _, path := range []string{"/ramet", "/ramet/ready", "/ramet/ready"} {
		for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
			put := command("curl", "-fsS", "--noproxy", "*", "-X", "PUT", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", key+":"+secret, "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", s.endpoint+path)
			if path != "/ramet" {
				put.Args = append(put.Args, "-H", "Content-Type: text/plain", "-d", "ready")
			}
			if out, err := put.CombinedOutput(); err == nil {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("PUT %s: %v: %s", path, err, out)
			}
		}
	}
	return s
}

// Folder returns an empty one.
func (s *S3) Folder() bucket.Location {
	return bucket.Location{URL: fmt.Sprint("s3://ramet/fleet", s.folders.Add(1)), Endpoint: s.endpoint, Region: "us-east-1", Key: key, Secret: secret}
}

// Env returns the variables that give a host a folder.
func Env(l bucket.Location) []string {
	return []string{"RAMET_STORE=" + l.URL, "AWS_ENDPOINT_URL=" + l.Endpoint, "AWS_REGION=" + l.Region, "AWS_ACCESS_KEY_ID=" + l.Key, "AWS_SECRET_ACCESS_KEY=" + l.Secret, "NO_PROXY=*"}
}
