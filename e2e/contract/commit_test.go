package contract

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
)

func TestForksHaveTheCommitAndNothingLater(t *testing.T) {
	g := spawn(t, small)
	g.sh("echo 1 >/disk; echo 1 >/dev/shm/memory; sync")
	first := g.commit()
	g.sh("echo 2 >/disk; echo 2 >/dev/shm/memory; sync")
	const look = "echo 3 >/proc/sys/vm/drop_caches; echo $(</disk) $(</dev/shm/memory)"
	a := fork(t, first)
	equal(t, "a fork", a.sh(look+"; echo 3 >/disk; echo 3 >/dev/shm/memory; sync"), "1 1")
	equal(t, "another", fork(t, first).sh(look), "1 1")
	equal(t, "the source", g.sh(look), "2 2")
}

func TestAFailedCommitLeavesItsPagesToTheNext(t *testing.T) {
	g := spawn(t, small)
	sum := g.sh("head -c 256K /dev/urandom | tee /f /dev/shm/f | md5sum; sync")
	refusal := errors.New("refused")
	equal(t, "error", g.Commit(machine.CommitOptions{}, func(machine.Commit) error { return refusal }), refusal)
	g.verifyMemory()
	equal(t, "in a fork", fork(t, g.commit()).sh("echo 1 >/proc/sys/vm/drop_caches; cmp /f /dev/shm/f && md5sum </f"), sum)
}

func TestNumberedLinesPassThrough200CommitsAndSuspends(t *testing.T) {
	g := spawn(t, small)
	id := g.begin("cat")
	var sent strings.Builder
	for round := range 200 {
		from := sent.Len()
		for i := range 100 {
			fmt.Fprintln(&sent, 100*round+i)
		}
		_, err := g.Link.Write(t.Context(), id, guestlink.Append, []byte(sent.String()[from:]))
		check(t, err)
		g.commit()
		check(t, g.Suspend())
		check(t, g.Resume())
		if round%10 == 0 {
			// The guest must get time to run, or all would pass after the last round.
			equal(t, "a command meanwhile", g.sh("echo "+strconv.Itoa(round)), strconv.Itoa(round))
		}
	}
	check(t, g.Link.CloseInput(t.Context(), id))
	equal(t, "no gap and no repeat", g.wait(id)+"\n" == sent.String(), true)
}

// Each record is its number, a page long, and is synced before a byte is added
// to a file in memory. So the disk must hold at least that file's size in records.
const (
	diskWriter  = `for ((n = 1; ; n++)); do printf '%04095d\n' $n >>/records; sync /records; echo >>/dev/shm/synced; done`
	awaitRecord = `exec 3</dev/shm/synced; mapfile -u 3; until read -ru 3; do :; done`
	verifyDisk  = `mapfile </dev/shm/synced; n=${#MAPFILE[@]}
		cmp <(dd if=/records iflag=direct bs=4K count=$n status=none) <(printf '%04095d\n' $(seq $n)) && echo $n`
)

func TestAChainOfForksUnderADiskWriter(t *testing.T) {
	g := spawn(t, small)
	g.sh(": >/dev/shm/synced")
	g.begin(diskWriter)
	records, forks := 0, 8
	// The lab, which has KVM, makes the full chain too.
	if *soak || driver.Fingerprint.Accelerator == api.AcceleratorKVM {
		forks = 30
	}
	for depth := 1; depth <= forks; depth++ {
		g.sh(awaitRecord)
		next := g.commit()
		g.Kill()
		g = fork(t, next)
		if depth%10 == 0 || !testing.Short() {
			n, err := strconv.Atoi(g.sh(verifyDisk))
			check(t, err)
			equal(t, "the writer went on", n > records, true)
			records = n
		}
	}
	g.verifyMemory()
}

func TestAGuestThatEndsIsReported(t *testing.T) {
	for cause, line := range map[string]string{
		"panicked":    "echo c >/proc/sysrq-trigger",
		"powered off": "echo o >/proc/sysrq-trigger",
		"was reset":   "echo b >/proc/sysrq-trigger",
		"killed":      "",
	} {
		g := spawn(t, small)
		g.begin(line)
		if line == "" {
			pid, _ := findVMM(t)
			check(t, syscall.Kill(pid, syscall.SIGKILL))
		}
		<-g.Done()
		equal(t, g.Err().Error(), api.CodeOf(g.Err()) == api.CodeVMFailed && strings.Contains(g.Err().Error(), cause), true)
		equal(t, "a commit after that", g.Commit(machine.CommitOptions{}, nil), g.Err())
	}
}

func TestASealedDiskBootsWithTheUnsyncedWrites(t *testing.T) {
	g := spawn(t, small)
	g.sh("echo unsynced >/f; echo lost >/dev/shm/f")
	check(t, g.SealDisk())
	disk := g.commit().Disk
	g.Kill()
	equal(t, "files", boot(t, small, disk).sh("echo $(</f) /dev/shm/*"), "unsynced /dev/shm/*")
}

// A nested VM's state would be missing from a commit.
func TestAGuestHasItsShapeAndNoVirtualization(t *testing.T) {
	equal(t, "vCPUs online and present, and flags", spawn(t, small).sh(
		`cd /sys/devices/system/cpu; echo $(<online) $(<present); [[ ! $(</proc/cpuinfo) =~ \ (vmx|svm)\  ]]`), "0 0-1")
}

func TestOnlyThisHostsCommitsLoad(t *testing.T) {
	here := driver.Fingerprint
	check(t, host.CanLoad(here))
	for name, change := range map[string]func(*api.Fingerprint){
		"VMM":      func(fp *api.Fingerprint) { fp.VMM = "other" },
		"machine":  func(fp *api.Fingerprint) { fp.Machine = "other" },
		"CPU":      func(fp *api.Fingerprint) { fp.CPU = "other" },
		"layout":   func(fp *api.Fingerprint) { fp.Layout += 100 },
		"protocol": func(fp *api.Fingerprint) { fp.Protocol = 100 },
	} {
		fp := here
		change(&fp)
		equal(t, name, api.CodeOf(host.CanLoad(fp)), api.CodeIncompatibleCommit)
	}
}
