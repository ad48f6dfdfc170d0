package network

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Many sites may share an address, and a rule for one name must not open the others. So a connection
// is judged again whenever the guest names a site in it, or sends something that could be for any.

// errRefused ends a connection that the rules refuse. The reason is in the stack's refusals.
var errRefused = errors.New("the egress rules refuse it")

// site is a server as the guest names it in a hello or a request.
type site struct {
	// name is in its plain form. It may also be an address, malformed or empty.
	name string
	// port is 0 if none was given.
	port uint16
}

// parseSite reads a host with an optional port.
func parseSite(text string) site {
	u := url.URL{Host: text}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16)
	if err != nil {
		return site{}
	}
	return site{name: plainName(u.Hostname()), port: uint16(port)}
}

// checkSite judges c under the name that the guest gave, and makes that c's name. If name is not a
// host's name, it judges c as checkNameless does. what is the kind of message, such as "a request".
func (s *Stack) checkSite(c *connection, name, what string) error {
	if !isName(name) {
		return s.checkNameless(c, what+" without a name")
	}
	// A rule for a short name's full form allows the short name too.
	names := slices.Compact([]string{name, s.host.fullName(name, c.lookedUp)})
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.target.name == name && c.refusal == "" {
		// SetRules would have ended the connection if this name were no longer allowed.
		return nil
	}
	var reason string
	c.target, reason = s.judgeUnderAny(c.target, names)
	return s.refuseIfLocked(c, reason)
}

// checkDestination judges c under the site that the guest asks its own proxy for. From then on, a
// rule for a name is matched with that site's port, and not with the proxy's.
func (s *Stack) checkDestination(c *connection, destination site) error {
	if !isName(destination.name) {
		return s.checkNameless(c, "a request without a name")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.target.name = destination.name
	c.target.onwardPort = destination.port
	return s.refuseIfLocked(c, s.judgeLocked(c))
}

// checkNameless judges c after the guest has sent something that could be for any site at the
// address. what names that for the user, such as "QUIC".
func (s *Stack) checkNameless(c *connection, what string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.nameless != "" && c.refusal == "" {
		return nil
	}
	c.nameless = what
	return s.refuseIfLocked(c, s.judgeLocked(c))
}

// judgeLocked returns why the current rules refuse an open connection, or "" if they allow it.
func (s *Stack) judgeLocked(c *connection) string {
	t := c.target
	if reason := s.host.judge(s.rules.Load(), t); reason != "" || c.nameless == "" {
		return reason
	}
	t.name = ""
	if reason := s.host.judge(s.rules.Load(), t); reason != "" {
		return c.nameless + " needs a rule for the address, and " + reason
	}
	return ""
}

func (s *Stack) refuseIfLocked(c *connection, reason string) error {
	if reason == "" {
		return nil
	}
	s.refuseLocked(c, reason)
	return errRefused
}

// fullName returns the name under which a short name was found, such as wiki.example.com for wiki, if
// that is among the looked-up names. Otherwise it returns name.
func (h *Host) fullName(name string, lookedUp []string) string {
	for _, full := range lookedUp {
		if domain, ok := strings.CutPrefix(full, name+"."); ok && slices.Contains(h.searchDomains(), domain) {
			return full
		}
	}
	return name
}
