package network

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	dns "golang.org/x/net/dns/dnsmessage"

	"github.com/ramet-vm/ramet/api"
)

const (
	nameTTL         = 30 // seconds
	namesPerAddress = 16
	// A resolver asks its questions for one name together, and then drops its socket.
	questionsIdle = 2 * time.Second
)

func (s *Stack) serveNamesUDP(ctx context.Context, guest net.Conn) {
	for query := make([]byte, 1500); guest.SetReadDeadline(time.Now().Add(questionsIdle)) == nil; {
		n, err := guest.Read(query)
		if err != nil {
			return
		}
		if answer := s.answer(ctx, query[:n], 512); answer != nil {
			_, _ = guest.Write(answer) // a resolver asks again
		}
	}
}

func (s *Stack) serveNamesTCP(ctx context.Context, guest net.Conn) {
	var size uint16
	for binary.Read(guest, binary.BigEndian, &size) == nil {
		query := make([]byte, size)
		if _, err := io.ReadFull(guest, query); err != nil {
			return
		}
		answer := s.answer(ctx, query, 1<<16-1)
		_, _ = guest.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...)) // the next read fails too
	}
}

// answer returns nil for what is no question.
func (s *Stack) answer(ctx context.Context, query []byte, limit int) []byte {
	var m dns.Message
	if m.Unpack(query) != nil || m.Response || len(m.Questions) != 1 {
		return nil
	}
	q := m.Questions[0]
	m = dns.Message{Header: dns.Header{ID: m.ID, Response: true, RecursionDesired: m.RecursionDesired, RecursionAvailable: true}, Questions: m.Questions}
	records, err := s.records(ctx, plainName(q.Name.String()), q.Type)
	switch failure, _ := errors.AsType[*net.DNSError](err); {
	case err == nil:
	case failure == nil || !failure.IsNotFound:
		m.RCode = dns.RCodeServerFailure
	case q.Type == dns.TypeA || failure.Err == refusedName: // the host does not say whether a name has other records
		m.RCode = dns.RCodeNameError
	}
	for _, record := range records {
		m.Answers = append(m.Answers, dns.Resource{Header: dns.ResourceHeader{Name: q.Name, Class: dns.ClassINET, TTL: nameTTL}, Body: record})
	}
	answer, _ := m.Pack() // nil if the host gave a name that is none
	if len(answer) > limit {
		m.Truncated, m.Answers = true, nil
		answer, _ = m.Pack()
	}
	return answer
}

const refusedName = "the egress rules refuse it"

// checkName keeps a name that is refused from the host's resolver too, since a
// lookup can carry data out.
func (s *Stack) checkName(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := target{name: name}
	if why := s.rules.Load().refuses(t); why != "" && name != api.HostName {
		c := &connection{protocol: "dns", target: t, tallies: slices.Collect(maps.Values(s.tallies))}
		s.refuseLocked(c, why)
		c.settle()
		return &net.DNSError{Err: refusedName, Name: name, IsNotFound: true}
	}
	return nil
}

// Lookup returns the addresses that the guest would get for a name.
func (s *Stack) Lookup(ctx context.Context, name string) (addrs []netip.Addr, err error) {
	name = plainName(name)
	if addrs = []netip.Addr{loopback}; name != api.HostName {
		if err = s.checkName(name); err == nil {
			addrs, err = s.host.Resolver.LookupNetIP(ctx, "ip4", name+".")
		}
		if err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, addr := range addrs {
		if addrs[i] = addr.Unmap(); addrs[i] == loopback {
			addrs[i] = hostAddr
		}
		old, _ := s.names.Get(addrs[i])
		names := append([]string{name}, slices.DeleteFunc(slices.Clone(old), func(n string) bool { return n == name })...)
		s.names.Add(addrs[i], names[:min(len(names), namesPerAddress)])
	}
	return addrs, nil
}

// records has none of the other types. A guest has no IPv6.
func (s *Stack) records(ctx context.Context, name string, kind dns.Type) ([]dns.ResourceBody, error) {
	if kind == dns.TypePTR {
		return nil, nil
	}
	if kind == dns.TypeA { // Lookup checks the name itself
		found, err := s.Lookup(ctx, name)
		return convert(found, func(a netip.Addr) dns.ResourceBody { return &dns.AResource{A: a.As4()} }), err
	}
	if err := s.checkName(name); err != nil {
		return nil, err
	}
	r, full := s.host.Resolver, name+"."
	switch kind {
	case dns.TypeCNAME:
		found, err := r.LookupCNAME(ctx, full)
		if err != nil || strings.EqualFold(found, full) {
			return nil, err
		}
		return []dns.ResourceBody{&dns.CNAMEResource{CNAME: wireName(found)}}, nil
	case dns.TypeMX:
		found, err := r.LookupMX(ctx, full)
		return convert(found, func(mx *net.MX) dns.ResourceBody { return &dns.MXResource{Pref: mx.Pref, MX: wireName(mx.Host)} }), err
	case dns.TypeNS:
		found, err := r.LookupNS(ctx, full)
		return convert(found, func(ns *net.NS) dns.ResourceBody { return &dns.NSResource{NS: wireName(ns.Host)} }), err
	case dns.TypeSRV:
		_, found, err := r.LookupSRV(ctx, "", "", full)
		return convert(found, func(srv *net.SRV) dns.ResourceBody {
			return &dns.SRVResource{Priority: srv.Priority, Weight: srv.Weight, Port: srv.Port, Target: wireName(srv.Target)}
		}), err
	case dns.TypeTXT:
		found, err := r.LookupTXT(ctx, full)
		return convert(found, func(text string) dns.ResourceBody {
			var record dns.TXTResource
			for part := range slices.Chunk([]byte(text), 255) {
				record.TXT = append(record.TXT, string(part))
			}
			return &record
		}), err
	default:
		return nil, nil
	}
}

func wireName(name string) dns.Name {
	n, _ := dns.NewName(name) // one that is too long fails the packing
	return n
}

func convert[T any](found []T, record func(T) dns.ResourceBody) (records []dns.ResourceBody) {
	for _, item := range found {
		records = append(records, record(item))
	}
	return records
}
