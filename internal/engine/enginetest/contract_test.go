package enginetest

import (
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

func TestTheFakePassesTheEnginesContract(t *testing.T) {
	pages, err := store.Open(vfstest.New(), "/packs", masterKey, store.NewCache(0))
	Must(t, err)
	t.Cleanup(func() { Must(t, pages.Close()) })
	c := Contract{Host: &Host{}, Store: pages, Boot: &vm.Boot{}, Panic: "panic"}
	blank := catalog.Machine{Shape: api.Shape{MemoryBytes: 1 << 20, DiskBytes: 1 << 20}, Disk: store.Volume{Size: 1 << 20}}
	c.Booted = c.boot(t, blank).commit()
	c.Run(t)
}
