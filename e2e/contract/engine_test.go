package contract

import (
	"testing"

	"github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
)

func TestTheDriverPassesTheEnginesContract(t *testing.T) {
	enginetest.Contract{
		Host: vmhost.Real(host), Store: pages, Boot: kernel(t), Booted: bootedOnce(t, small), Env: img.Config.Env,
		Panic: "echo c >/proc/sysrq-trigger",
	}.Run(t)
}
