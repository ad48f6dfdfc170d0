package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// decrypted returns which of texts are in any page of a stopped home's commits.
func (h *host) decrypted(texts ...string) (found []string) {
	rows := h.openCatalog()
	defer rows.Close()
	org, err := rows.Org(h.Context(), "default")
	check(h, err)
	pages, err := store.Open(vfs.OS{}, filepath.Join(h.home, "orgs", "default", "packs"), org.Key,
		store.NewCache(store.DefaultCacheBytes))
	check(h, err)
	defer pages.Close()
	volumes, err := org.Volumes(h.Context())
	check(h, err)
	templates, err := org.Templates(h.Context())
	check(h, err)

	// Read as a volume of one level, a node gives the objects that it names.
	seen := map[store.Ref]bool{0: true}
	var walk func(node store.Ref, level int, search bool)
	walk = func(node store.Ref, level int, search bool) {
		if seen[node] {
			return
		}
		seen[node] = true
		below, err := pages.ReadAll(store.Volume{Root: node, Size: 512 * store.PageSize})
		check(h, err)
		for i := 0; i < len(below) && level == 2; i += 8 {
			if leaf := store.Ref(binary.LittleEndian.Uint64(below[i:])); leaf != 0 && search {
				walk(leaf, 0, true)
			} else {
				seen[leaf] = true
			}
		}
		for _, text := range texts {
			if level == 0 && bytes.Contains(below, []byte(text)) && !slices.Contains(found, text) {
				found = append(found, text)
			}
		}
	}
	visit := func(v store.Volume, search bool) {
		if v.Pages() > 512*512 || v.Pages() <= 512 {
			walk(v.Root, map[bool]int{true: 2}[v.Pages() > 512], search)
		} else {
			h.Fatalf("cannot walk a volume of %d pages", v.Pages())
		}
	}
	// The templates are older than any secret, so their pages need no search.
	for _, t := range templates {
		visit(t.Memory, false)
		visit(t.Disk, false)
	}
	for _, v := range volumes {
		visit(v, true)
	}
	return found
}

func TestASecretReachesItsHostAndNeverTheGuest(t *testing.T) {
	heavy(t)
	value := "token-" + rand.Text()
	repos := t.TempDir()
	seen := &record{}
	local(t, repos, `git init -q p; cd p; echo cloned >file; git add file
		git -c user.name=t -c user.email=t@example.com commit -qm first`)
	git, err := exec.LookPath("git")
	check(t, err)
	backend := &cgi.Handler{
		Path: git, Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + repos, "GIT_HTTP_EXPORT_ALL=1"},
	}
	port, ca := serveTLS(t, seen, func(w http.ResponseWriter, r *http.Request) {
		seen.add(r.TLS.ServerName + " " + r.Header.Get("Authorization"))
		_, password, _ := r.BasicAuth()
		if r.URL.Path == "/echo" {
			w.Header().Set("X-Echo", r.Header.Get("Authorization"))
			_, _ = fmt.Fprint(w, r.Header.Get("Authorization"))
		} else if password != value {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		} else {
			backend.ServeHTTP(w, r)
		}
	})
	resolver, _ := serveNames(t)
	h := newFastHost(t, resolver, "SSL_CERT_FILE="+ca)
	b := h.ok("spawn", "--network", "open", "--allow", "127.0.0.1:"+port)
	equal(t, "set", h.feed(strings.NewReader(value+"\r\n"), "secret", "set", "TOKEN", "--host", "API.test"), result{})
	placeholder := h.sh(b, "echo $TOKEN")
	has(t, h.ok("secret", "ls"), placeholder)
	equal(t, "the value is listed", strings.Contains(h.ok("secret", "ls", "--json"), value), false)

	fork := h.ok("fork", b)
	curl := `curl -sS -H "Authorization: Bearer $TOKEN" `
	equal(t, "a reply that repeats it",
		strings.Count(h.sh(fork, curl+"-i https://api.test:"+port+"/echo"), "Bearer "+placeholder), 2)
	equal(t, "the server got the value", seen.has("api.test Bearer "+value), true)
	h.sh(fork, `curl -sS -u "x:$TOKEN" https://api.test:`+port+"/echo")
	equal(t, "git", h.sh(fork, "git clone -q https://x:$TOKEN@api.test:"+port+"/p; sync; cat p/file"), "cloned")
	h.sh(fork, curl+"-k https://other.test:"+port+"/echo")
	equal(t, "another host got the placeholder", seen.has("other.test Bearer "+placeholder), true)
	equal(t, "another site on that server",
		h.sh(fork, curl+"-o /dev/null -w %{http_code} -H Host:other.test https://api.test:"+port+"/echo"), "421")

	// Without the CA, the server cannot prove that it is the host.
	h.restart(resolver)
	impostor := h.ramet("exec", fork, "--", `curl -sSk -H "Authorization: Unproved $TOKEN" https://api.test:`+port+"/echo")
	has(t, impostor.stderr, "ramet: refused to send secrets to api.test")
	equal(t, "an impostor got the placeholder", seen.has("Unproved "+placeholder), true)
	equal(t, "in the output", strings.Contains(h.ok("replay", fork), value), false)
	h.refused(api.CodeInvalidRequest, "0 bytes", "secret", "set", "EMPTY", "--host", "api.test")
	h.ok("secret", "rm", "TOKEN")
	equal(t, "removed", h.sh(b, "echo ${TOKEN-none}"), "none")
	h.ok("stop")
	basicAuth := base64.StdEncoding.EncodeToString([]byte("x:" + value))
	equal(t, "in the pages", fmt.Sprint(h.decrypted(value, basicAuth, placeholder)), fmt.Sprint([]string{placeholder}))
}
