package network

import (
	"errors"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/internal/textfile"
)

// refusedName is the error of a lookup that the rules refuse.
type refusedName struct{ name, reason string }

func (r refusedName) Error() string { return "lookup " + r.name + ": " + errRefused.Error() }

func asRefusedName(err error) (refusedName, bool) { return errors.AsType[refusedName](err) }

// search calls lookUp with each full name that the host would try for name, until a call succeeds. It
// returns that full name. A guest has no search domains of its own, since it may wake on another host.
//
// A name that the rules refuse does not even reach lookUp, because a lookup can carry data out.
func (h *Host) search(rules *Rules, name string, lookUp func(full string) error) (string, error) {
	var failures []error
	for _, full := range h.fullNames(name) {
		err := rules.checkLookup(name, full)
		if err == nil {
			err = lookUp(full)
		}
		if err == nil {
			return full, nil
		}
		failures = append(failures, err)
	}
	if strings.Contains(name, ".") {
		// The name was most likely meant as it is, which was tried first.
		return "", failures[0]
	}
	// A refusal, or a resolver that failed, tells more than a name that was not found.
	telling := slices.IndexFunc(failures, func(err error) bool { return !isNotFound(err) })
	return "", failures[max(telling, 0)]
}

// checkLookup returns a refusedName unless full may be looked up for name. The rules must allow one
// of the two, and deny neither.
func (r *Rules) checkLookup(name, full string) error {
	asWritten := refusedName{name, r.refusal(target{name: name})}
	inFull := refusedName{full, r.refusal(target{name: full})}
	switch {
	case r.denies(name), asWritten.reason != "" && inFull.reason != "":
		return asWritten
	case r.denies(full):
		return inFull
	default:
		return nil
	}
}

// fullNames returns the names to try for a name, in order.
func (h *Host) fullNames(name string) []string {
	var searched []string
	for _, domain := range h.searchDomains() {
		searched = append(searched, name+"."+domain)
	}
	if strings.Contains(name, ".") {
		return slices.Insert(searched, 0, name)
	}
	return append(searched, name)
}

func (h *Host) searchDomains() []string {
	if h.SearchDomains == nil {
		return nil
	}
	return h.SearchDomains()
}

// readSearchDomains reads a resolv.conf. It is read for each lookup, because a VPN may change it.
func readSearchDomains(path string) (domains []string) {
	// Without the file, the host has no search domains.
	text, _ := textfile.Read(path)
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 0 && (fields[0] == "search" || fields[0] == "domain") {
			domains = fields[1:]
		}
	}
	for i, domain := range domains {
		domains[i] = plainName(domain)
	}
	return slices.DeleteFunc(domains, func(domain string) bool { return domain == "" })
}
