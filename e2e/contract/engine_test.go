package contract

import (
	"testing"

	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/enginetest"
)

func TestTheDriverPassesTheEnginesContract(t *testing.T) {
	enginetest.Contract{
		Host: engine.RealHost(host), Store: pages, Boot: kernel(t), Booted: bootedOnce(t, small), Env: img.Config.Env,
		Panic: "echo c >/proc/sysrq-trigger",
	}.Run(t)
}
