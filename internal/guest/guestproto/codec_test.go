package guestproto

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ramet-vm/ramet/internal/folder"
	"github.com/ramet-vm/ramet/internal/sparse"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// unhex ignores white space.
func unhex(s string) []byte {
	data, err := hex.DecodeString(strings.Join(strings.Fields(s), ""))
	if err != nil {
		panic(err)
	}
	return data
}

type golden struct {
	message Message
	bytes   string
}

// basicMessages has the messages of the kinds up to 23 as agents in stored commits send and expect
// them, with a space between fields. Trailing fields that are zero may be left out. These bytes
// never change.
var basicMessages = []golden{
	{&Identify{UnixNanos: 1 << 60, Seed: []byte{0, 0xff}, Hostname: "vm"}, "01 808080808080808010 0200ff 02766d"},
	{&Ready{UnixNanos: 300}, "02 ac02"},
	{&SetClock{UnixNanos: -1}, "03 ffffffffffffffffff01"},
	{
		&Start{
			Handle: 7, Line: "ls", Argv: []string{"a", ""}, Env: []string{"K=V"}, WorkDir: "/w", Cwd: "c", User: "u",
			Timeout: time.Second, Stdin: true, Rows: 24, Cols: 200, Trust: "t",
		},
		"04 07 026c73 02016100 01034b3d56 022f77 0163 0175 8094ebdc03 01 18 c801 0174",
	},
	{&Started{Handle: 7, Cwd: "/"}, "05 07 012f"},
	{&Refused{Handle: 7, Why: RefusedOther}, "06 07 00 00"},
	{&Refused{Handle: 7, Why: RefusedCwd}, "06 07 01 00"},
	{&Refused{Handle: 7, Why: RefusedUser, Detail: "no"}, "06 07 02 026e6f"},
	{&Input{Handle: 7, Data: []byte("in"), EOF: true}, "07 07 02696e 01"},
	{&InputTaken{Handle: 7, Total: 1 << 17}, "08 07 808008"},
	{&Output{Handle: 7, Stderr: true, Data: []byte("out")}, "09 07 01 036f7574"},
	{&Signal{Handle: 7, Number: 15}, "0a 07 0f"},
	{&Resize{Handle: 7, Rows: 1, Cols: 65535}, "0b 07 01 ffff03"},
	{&Exited{Handle: 7, Code: 3, Signal: 9, TimedOut: true, Duration: 128, Used: 5}, "0c 07 03 09 01 00 8001 05"},
	{&Exited{Handle: 7, OutOfMemory: true}, "0c 07 00 00 00 01 00 00"},
	{&SealDisk{}, "0d"},
	{&DiskSealed{Failure: "no"}, "0e 026e6f"},
	{&StreamOpen{Handle: 7, Service: ServiceTCP, Address: []byte{1, 2, 3, 4}, Port: 80}, "0f 07 00 0401020304 50 00 00"},
	{&StreamOpen{Handle: 7, Service: ServiceSFTP, User: "u", WorkDir: "w"}, "0f 07 02 00 00 0175 0177"},
	{&StreamData{Handle: 7, Data: []byte("d"), EOF: true}, "10 07 0164 01"},
	{&StreamTaken{Handle: 7, Total: 9}, "11 07 09"},
	{&StreamClose{Handle: 7, Failure: "no"}, "12 07 026e6f"},
	{&Request{Op: OpMove, Path: "a", To: "b", Recursive: true}, "13 08 0161 0162 01 00 00 00"},
	{&Request{Op: OpSync, VCPU: 1, Added: 2, DiskBytes: 3}, "13 0b 00 00 00 01 02 03"},
	{
		&Entry{Path: "p", Special: KeepMode, Mode: 0o100644, UID: Unset, GID: 1, Size: 2, Modified: 3, Target: "t", Device: 4, Xattrs: []string{"n", "v"}},
		"14 0170 04 a48302 ffffffff0f 01 02 03 0174 04 02016e0176",
	},
	{&Chunk{Data: []byte("c")}, "15 0163"},
	{&End{Errno: 2, Failure: "no"}, "16 02 026e6f"},
	{&Request{Op: OpUnused}, "13 0c 00 00 00 00 00 00"},
	{&Unused{Memory: true, First: 2, Count: 3}, "17 01 02 03"},
}

// version2 has the rest of version 2: the last fields of some messages, and the kinds from 24 on.
var version2 = []golden{
	{&Identify{UnixNanos: 1, Hostname: "vm", Hold: true}, "01 01 00 02766d 01"},
	{&Start{Handle: 7, Trace: true, Recorded: 6}, "04 07 00 00 00 00 00 00 00 00 00 00 00 01 06"},
	{&Exited{Handle: 7, Alone: true}, "0c 07 00 00 00 00 00 00 01"},
	{&Started{Handle: 7, PID: 9}, "05 07 00 09"},
	{&Request{Op: OpWatch, Long: true, Deeper: 2}, "13 0d 00 00 00 00 00 00 01 02"},
	{&Request{Op: OpLoad}, "13 0e 00 00 00 00 00 00 00 00"},
	{&Entry{Absolute: "a", Owner: "o", Group: "g", TargetMode: 1}, "14 00 00 00 00 00 00 00 00 00 00 0161 016f 0167 01"},
	{&Event{Change: Chmodded, Name: "n", Entry: true}, "1d 05 016e 01"},
	{&Load{Busy: 1, Ticks: 2, Memory: 3, Available: 4, Cached: 5, DiskBytes: 6, DiskAvailableBytes: 7}, "1e 01 02 03 04 05 06 07"},
	{&Surveyed{Cwd: "c", Home: "h"}, "18 0163 0168"},
	{&Process{PID: 1, UID: 2, Started: 3, Command: "c"}, "19 01 02 03 0163"},
	{&Mapped{Inode: 12}, "1a 0c"},
	{&MemoryFile{Inode: 1, Changed: 2, Content: true}, "1b 01 02 01"},
	{&Call{At: 1, PID: 2, Program: "p", Number: 3, Args: []string{"a"}, Returned: true, Result: -2}, "1c 01 02 0170 03 010161 01 feffffffffffffffff01"},
}

// version3 added the kinds from 31 on.
var version3 = []golden{
	{&Probe{Handle: 8, Command: 7}, "1f 08 07"},
	{&Probed{Handle: 8, CPU: UnknownCPU}, "20 08 ffffffffffffffffff01"},
	{&Surveyed{Mounts: "m"}, "18 00 00 016d"},
	{&MemoryFile{Digest: 3}, "1b 00 00 00 03"},
	{&Mount{Path: "p", InMemory: true, Changed: 2}, "21 0170 01 02"},
	{&Hole{Length: 2}, "2c 02"},
	{&Request{Op: OpRead, Holes: true}, "13 02 00 00 00 00 00 00 00 00 00 01"},
	{&Entry{Extents: []sparse.Extent{{Offset: 1, Length: 2}}}, "14 00 00 00 00 00 00 00 00 00 00 00 00 00 00 01 01 02"},
	{&Request{Op: OpLend}, "13 12 00 00 00 00 00 00 00 00 00 00"},
	{
		&FolderRequest{Op: "o", Path: "p", Mode: 1, Size: 2, Target: "t", Stamp: "s", Digest: "d", Piece: folder.Piece{Offset: 3, Data: []byte("x")}},
		"29 016f 0170 01 02 0174 0173 0164 03 0178",
	},
	{
		&FolderAnswer{Piece: folder.Piece{Offset: 1, Data: []byte("x")}, Digest: "d", Size: 2, Stamp: "s", Failure: "f", Reason: "r"},
		"2a 01 0178 0164 02 0173 0166 0172",
	},
	{&FolderEntry{Name: "n", Type: "f", Mode: 1, Size: 2, Modified: 3, Target: "t", Stamp: "s", Age: 4}, "2b 016e 0166 01 02 03 0174 0173 04"},
	{&Trust{Certificates: []string{"c"}, Hashes: []string{"h"}}, "22 010163 010168"},
	{&Start{Handle: 7, PrivateCA: true}, "04 07 00 00 00 00 00 00 00 00 00 00 00 00 00 01 00 00"},
	{&Start{Handle: 7, Service: true}, "04 07 00 00 00 00 00 00 00 00 00 00 00 00 00 00 01 00"},
	{&Start{Handle: 7, Login: true}, "04 07 00 00 00 00 00 00 00 00 00 00 00 00 00 00 00 01"},
	{&StreamOpen{Handle: 7, Service: ServiceListen, User: "u", Socket: "s"}, "0f 07 03 00 00 0175 00 0173 00"},
	{&StreamOpen{Handle: 8, Service: ServiceAccept, Listener: 7}, "0f 08 04 00 00 00 00 00 07"},
	{&Listening{Port: 80}, "23 50"},
	{&Step{Root: "r", Argv: []string{"a"}, Env: []string{"e"}, Cwd: "c", User: "u", Offline: true}, "2e 0172 010161 010165 0163 0175 01 00"},
	{&StepMount{Kind: MountData, Source: "s", Target: "t", ReadOnly: true, Bytes: 2, Data: "d", Mode: 3, UID: 4, GID: 5}, "2f 02 0173 0174 01 02 0164 03 04 05"},
	{&Incoming{Address: []byte{1, 2, 3, 4}, Port: 80}, "24 0401020304 50"},
}

func TestReleasedMessages(t *testing.T) {
	covered := map[int]bool{}
	for i, tc := range slices.Concat(basicMessages, version2, version3) {
		want := unhex(tc.bytes)
		covered[int(want[0])] = true
		added, ok := bytes.CutPrefix(encode(tc.message), want)
		if i < len(basicMessages)+len(version2) {
			added = bytes.TrimLeft(added, "\x00")
		}
		if !ok || len(added) > 0 {
			t.Errorf("%T encodes as %x, want %x", tc.message, encode(tc.message), want)
		}
		got, err := decode(want)
		clear(want) // the connection reuses its buffer
		if err != nil || !reflect.DeepEqual(got, tc.message) {
			t.Errorf("decoded %+v, %v; want %+v", got, err, tc.message)
		}
	}
	for kind, makeBlank := range newMessage {
		if makeBlank != nil && !covered[kind] {
			t.Errorf("%T has no golden bytes", makeBlank())
		}
	}
}

func TestFieldsMayBeAddedAtTheEnd(t *testing.T) {
	for bytes, want := range map[string]Message{
		"0a":              &Signal{},
		"09 07":           &Output{Handle: 7},
		"0a 07 0f 02abcd": &Signal{Handle: 7, Number: 15},
	} {
		if got, err := decode(unhex(bytes)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s decodes as %+v, %v", bytes, got, err)
		}
	}
}

func TestMalformedMessages(t *testing.T) {
	for _, bytes := range []string{
		"", "00", "ff", "02 80", "02 ffffffffffffffffffff01", "05 07 022f", "05 07 ffffffffffffffffff01", "04 07 00 ffffffff0f",
	} {
		if m, err := decode(unhex(bytes)); !errors.Is(err, ErrViolation) {
			t.Errorf("%q decodes as %+v, %v", bytes, m, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, tc := range slices.Concat(basicMessages, version2) {
		f.Add(unhex(tc.bytes))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		m, err := decode(payload)
		if err != nil {
			if !errors.Is(err, ErrViolation) {
				t.Fatal(err)
			}
			return
		}
		if again, err := decode(encode(m)); err != nil || !reflect.DeepEqual(again, m) {
			t.Fatalf("%+v comes back as %+v, %v", m, again, err)
		}
	})
}
