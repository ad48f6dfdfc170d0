package netfiles

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

const (
	localhost  = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
	nameserver = "nameserver 192.0.0.1\n"
)

// disk is a guest's disk in a folder.
type disk struct {
	*testing.T
	Etc
}

func newDisk(t *testing.T) disk {
	d := disk{t, Etc{Root: t.TempDir()}}
	d.must(os.Mkdir(d.Root+"/etc", 0o755))
	return d
}

func (d disk) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d disk) write(path, content string) { d.must(os.WriteFile(d.Root+path, []byte(content), 0o644)) }

// fork returns the name that the machine has as a new branch.
func (d disk) fork() string {
	name := d.Name(catalog.BranchID.New())
	d.SetName(name)
	return name
}

func (d disk) boot() string {
	d.must(d.Prepare())
	return d.fork()
}

func (d disk) want(path, want string) {
	d.Helper()
	if got, err := os.ReadFile(d.Root + path); err != nil || string(got) != want {
		d.Errorf("%s: got %q, %v; want %q", path, got, err, want)
	}
}

func TestAnImageKeepsOnlyItsHosts(t *testing.T) {
	for hosts, want := range map[string]string{
		"":                                       localhost,
		"203.0.113.9 db # localhost":             localhost + "203.0.113.9 db # localhost",
		"127.0.0.1 localhost\n127.0.1.1 build\n": "127.0.0.1 localhost\n127.0.1.1 build\n",
		localhost + "127.0.1.1\tramet\n":         localhost,
	} {
		d := newDisk(t)
		d.write(Hosts, hosts)
		d.write(Hostname, "buildkitsandbox\n")
		d.write(ResolvConf, "nameserver 203.0.113.53\n")
		name := d.boot()
		d.want(Hosts, "127.0.1.1\t"+name+"\n"+want)
		d.want(Hostname, name+"\n")
		d.want(ResolvConf, nameserver)
		if !strings.HasPrefix(name, "br-") {
			t.Errorf("the machine is named %s", name)
		}
	}
}

func TestWhatIsNoFileIsReplacedAtEveryBoot(t *testing.T) {
	d := newDisk(t)
	for range 2 {
		d.must(os.Symlink("../run/systemd/resolve/stub-resolv.conf", d.Root+ResolvConf))
		d.must(syscall.Mkfifo(d.Root+Hosts, 0o644))
		d.must(os.Mkdir(d.Root+Hostname, 0o755))
		d.fork()
		name := d.boot()
		d.want(ResolvConf, nameserver)
		d.want(Hosts, "127.0.1.1\t"+name+"\n"+localhost)
		d.want(Hostname, name+"\n")
		for _, path := range Paths {
			d.must(os.Remove(d.Root + path))
		}
	}
}

func TestEditsOutliveForksAndBoots(t *testing.T) {
	d := newDisk(t)
	first := d.boot()
	// Ramet's line becomes the user's once it has an alias.
	own := "# mine\r\n127.0.1.1\t" + first + " alias\n" + strings.Repeat("203.0.113.9 db\n", 1000) + "203.0.113.8 last"
	d.write(Hosts, own)
	d.write(ResolvConf, "nameserver 203.0.113.53\n")
	for _, next := range []func() string{d.fork, d.fork, d.boot} {
		name := next()
		d.want(Hosts, "127.0.1.1\t"+name+"\n"+own)
		d.want(Hostname, name+"\n")
		d.want(ResolvConf, "nameserver 203.0.113.53\n")
	}
}

func TestTheUsersNameStaysAndResolves(t *testing.T) {
	d := newDisk(t)
	d.boot()
	for _, name := range []string{"ledger", "br-own"} {
		d.write(Hostname, "# mine\r\n"+name+"\r\n")
		if got := d.boot(); got != name {
			t.Errorf("the machine is named %s, want %s", got, name)
		}
		d.want(Hostname, "# mine\r\n"+name+"\r\n")
		d.want(Hosts, "127.0.1.1\t"+name+"\t# Ramet replaces this line.\n"+localhost)
	}
	// Ramet's line must not hide the user's own for that name.
	d.write(Hosts, "203.0.113.9 br-own.example.com br-own\n")
	d.fork()
	d.want(Hosts, "203.0.113.9 br-own.example.com br-own\n")
}
