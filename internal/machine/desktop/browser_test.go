package desktop

import (
	"bytes"
	"context"
	"fmt"
	"image/png"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/testenv"
)

// patience only ends a test that would hang.
const patience = 5 * time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig runs the desktop image's programs on this host, with a page that reports each event that it
// sees.
type rig struct {
	*testing.T
	desktop *Desktop
	env     []string
	reports chan string
	display string
	// work is how many more times Working reports true.
	work int
}

func (r *rig) DialDisplay(ctx context.Context) (io.ReadWriteCloser, error) {
	return new(net.Dialer).DialContext(ctx, "unix", "/tmp/.X11-unix/X"+r.display)
}

func (r *rig) Working(context.Context) bool {
	if r.work == 0 {
		return false
	}
	r.work--
	return true
}

// start runs a program until the test ends, and returns what it prints.
func (r *rig) start(argv ...string) io.Reader {
	cmd := exec.CommandContext(r.Context(), argv[0], argv[1:]...)
	cmd.Env = r.env
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	// With a pipe for its errors, Wait also waits for the program's children.
	cmd.Stderr = io.Discard
	cmd.WaitDelay = time.Minute
	out := must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { _ = cmd.Wait() })
	return out
}

func newRig(t *testing.T) *rig {
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "LANG=C.UTF-8"}
	r := &rig{T: t, reports: make(chan string, 100), env: env}
	must(fmt.Fscan(r.start("Xvfb", "-displayfd", "1", "-screen", "0", "800x600x24", "-noreset"), &r.display))
	r.env = append(r.env, "DISPLAY=:"+r.display)
	r.desktop = New(r, true)
	must(fmt.Fscan(r.start("openbox", "--startup", "echo managing"), new(string)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodPost {
			r.reports <- string(must(io.ReadAll(req.Body)))
		} else {
			http.ServeFile(w, req, "testdata/page.html")
		}
	}))
	t.Cleanup(server.Close)
	r.start("chromium", "--no-sandbox", "--test-type", "--no-first-run", "--disable-gpu",
		"--disable-background-networking", "--password-store=basic",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--kiosk", server.URL)
	r.want("ready")
	r.do(api.DesktopAction{Action: "screenshot"})
	return r
}

func (r *rig) do(req api.DesktopAction) {
	turn := must(r.desktop.Begin(r.Context(), must(Parse(req, nil))))
	defer turn.End()
	must(turn.Do(r.Context()))
}

func (r *rig) want(reports ...string) {
	r.Helper()
	for _, want := range reports {
		select {
		case got := <-r.reports:
			if got != want {
				r.Fatalf("the page saw %q, want %q", got, want)
			}
		case <-time.After(patience):
			r.Fatalf("the page never saw %q", want)
		}
	}
}

// wantScreen waits until the page's lower part has a colour, and the upper is white.
func (r *rig) wantScreen(colour string) {
	r.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		picture := must(png.Decode(bytes.NewReader(must(r.desktop.Screenshot(r.Context())).PNG)))
		got := fmt.Sprintf("%v %02x %02x", picture.Bounds().Size(), picture.At(700, 100), picture.At(799, 599))
		if got == "(800,600) {ff ff ff ff} {"+colour+" ff}" {
			return
		} else if time.Now().After(deadline) {
			r.Fatalf("the screen's size and colours are %s, and the lower one never became %s", got, colour)
		}
	}
}

func TestABrowserSeesEachAction(t *testing.T) {
	testenv.OnlyInTestAll(t, "needs Chromium and an X server")
	r := newRig(t)
	at := func(x, y int) *api.Point { return &api.Point{X: x, Y: y} }
	press := func(keys string) { r.do(api.DesktopAction{Action: "key", Keys: keys}) }

	// Far more different characters than the keyboard has spare keys.
	text := "Zoë Ünal's ~`!@#$%^&*()_+{}|:\"<>? ßÉñ€ Привет Ελλάς مرحبا שלום हिन्दी 한글 👩‍👩‍👧 🙂\n"
	for c := range rune(40) {
		text += string('一' + c)
	}
	r.do(api.DesktopAction{Action: "type", Text: strings.ReplaceAll(text, "\n", "\r\n")})
	press("F2 ctrl+a Delete CapsLock")
	r.want(text)
	r.do(api.DesktopAction{Action: "type", Text: "aBé"})
	press("c CapsLock Home shift+Right Backspace F2")
	r.want("BéC")

	r.wantScreen("00 00 ff")
	r.do(api.DesktopAction{Action: "click", At: at(100, 400), Clicks: 2})
	r.want("down 0 1 100,400", "up 100,400", "down 0 2 100,400", "up 100,400")
	r.wantScreen("ff 00 00")
	r.do(api.DesktopAction{Action: "move", At: at(200, 500)})
	r.do(api.DesktopAction{Action: "click", Button: "right", Hold: "Ctrl"})
	r.want("down 2 1 200,500 ctrl", "up 200,500 ctrl")
	r.do(api.DesktopAction{Action: "drag", At: at(50, 350), To: at(703, 577), Hold: "shift"})
	r.want("down 0 1 50,350 shift", "up 703,577 shift")
	r.do(api.DesktopAction{Action: "scroll", DY: 1})
	r.do(api.DesktopAction{Action: "scroll", DX: -1})
	r.want("wheel 0 1", "wheel -1 0")

	r.work = 3
	r.do(api.DesktopAction{Action: "screenshot"})
	if r.work > 0 {
		t.Error("a picture was taken while the guest still worked")
	}
	offScreen := must(Parse(api.DesktopAction{Action: "click", At: at(800, 0)}, nil))
	if _, err := r.desktop.Begin(t.Context(), offScreen); !strings.Contains(fmt.Sprint(err), "800x600") {
		t.Errorf("a click off the screen: %v", err)
	}
}
