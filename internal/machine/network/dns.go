package network

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	dns "golang.org/x/net/dns/dnsmessage"

	"github.com/ramet-vm/ramet/api"
)

const (
	// dnsPort is where the stack's name server listens, at the gateway's address.
	dnsPort = 53
	// nameTTL is how long a guest may cache an answer, in seconds.
	nameTTL = 30
	// queryIdle is how long a UDP socket waits for another query. A resolver sends its queries for
	// one name together, and then drops its socket.
	queryIdle = 2 * time.Second

	maxUDPQuery  = 1500
	maxUDPAnswer = 512
	maxTCPAnswer = 1<<16 - 1
	// maxTXTString is the longest string in a TXT record. A longer text is split.
	maxTXTString = 255
)

// serveDNSOverUDP answers the queries from one of the guest's sockets, until that socket falls
// idle.
func (s *Stack) serveDNSOverUDP(ctx context.Context, guest net.Conn) {
	query := make([]byte, maxUDPQuery)
	for {
		if err := guest.SetReadDeadline(time.Now().Add(queryIdle)); err != nil {
			return
		}
		n, err := guest.Read(query)
		if err != nil {
			return
		}
		if answer := s.answer(ctx, query[:n], maxUDPAnswer); answer != nil {
			// If the answer is lost, the resolver asks again.
			_, _ = guest.Write(answer)
		}
	}
}

// serveDNSOverTCP answers the queries on one connection. Each message is preceded by its length.
func (s *Stack) serveDNSOverTCP(ctx context.Context, guest net.Conn) {
	var size uint16
	for binary.Read(guest, binary.BigEndian, &size) == nil {
		query := make([]byte, size)
		if _, err := io.ReadFull(guest, query); err != nil {
			return
		}
		answer := s.answer(ctx, query, maxTCPAnswer)
		// If the write fails, so does the next read.
		_, _ = guest.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...))
	}
}

// answer returns the reply to a query, or nil if the query is malformed. A reply longer than limit
// loses its records, and is marked as truncated.
func (s *Stack) answer(ctx context.Context, packed []byte, limit int) []byte {
	var query dns.Message
	if query.Unpack(packed) != nil || query.Response || len(query.Questions) != 1 {
		return nil
	}
	question := query.Questions[0]
	records, err := s.records(ctx, plainName(question.Name.String()), question.Type)
	reply := dns.Message{
		Header: dns.Header{
			ID:                 query.ID,
			Response:           true,
			RecursionDesired:   query.RecursionDesired,
			RecursionAvailable: true,
			RCode:              responseCode(question.Type, err),
		},
		Questions: query.Questions,
	}
	header := dns.ResourceHeader{Name: question.Name, Class: dns.ClassINET, TTL: nameTTL}
	for _, record := range records {
		reply.Answers = append(reply.Answers, dns.Resource{Header: header, Body: record})
	}
	// Packing fails, and gives nil, if the host's resolver returned a malformed name.
	answer, _ := reply.Pack()
	if len(answer) > limit {
		reply.Truncated = true
		reply.Answers = nil
		answer, _ = reply.Pack()
	}
	return answer
}

// responseCode returns the code of the reply to a lookup that ended with err.
func responseCode(kind dns.Type, err error) dns.RCode {
	_, refused := asRefusedName(err)
	switch {
	case err == nil:
		return dns.RCodeSuccess
	case refused || isNotFound(err) && kind == dns.TypeA:
		return dns.RCodeNameError
	case !isNotFound(err):
		return dns.RCodeServerFailure
	default:
		// The host's resolver does not say whether the name exists with records of other types, so
		// the reply is empty and does not deny the name.
		return dns.RCodeSuccess
	}
}

// records returns a name's records of one type. It finds none of the types that it does not list,
// such as AAAA, since a guest has no IPv6.
func (s *Stack) records(ctx context.Context, name string, kind dns.Type) ([]dns.ResourceBody, error) {
	if kind == dns.TypePTR || name == api.HostName && kind != dns.TypeA {
		return nil, nil
	}
	if kind == dns.TypeA {
		found, err := s.Lookup(ctx, name)
		return convert(found, func(a netip.Addr) dns.ResourceBody { return &dns.AResource{A: a.As4()} }), err
	}
	var records []dns.ResourceBody
	_, err := s.host.search(s.rules.Load(), name, func(full string) (err error) {
		records, err = lookUpRecords(ctx, s.host.Resolver, full+".", kind)
		return err
	})
	s.noteFailedLookup(err)
	return records, err
}

// lookUpRecords asks a resolver for the records of one type other than A. full ends in a dot.
func lookUpRecords(ctx context.Context, r *net.Resolver, full string, kind dns.Type) ([]dns.ResourceBody, error) {
	switch kind {
	case dns.TypeCNAME:
		found, err := r.LookupCNAME(ctx, full)
		if err != nil || strings.EqualFold(found, full) {
			return nil, err
		}
		return []dns.ResourceBody{&dns.CNAMEResource{CNAME: wireName(found)}}, nil
	case dns.TypeMX:
		found, err := r.LookupMX(ctx, full)
		return convert(found, func(mx *net.MX) dns.ResourceBody {
			return &dns.MXResource{Pref: mx.Pref, MX: wireName(mx.Host)}
		}), err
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
			for part := range slices.Chunk([]byte(text), maxTXTString) {
				record.TXT = append(record.TXT, string(part))
			}
			return &record
		}), err
	default:
		return nil, nil
	}
}

func wireName(name string) dns.Name {
	// A name that is too long comes back empty, and then fails the packing of the reply.
	n, _ := dns.NewName(name)
	return n
}

// convert turns each result of a lookup into a record.
func convert[T any](found []T, record func(T) dns.ResourceBody) (records []dns.ResourceBody) {
	for _, item := range found {
		records = append(records, record(item))
	}
	return records
}
