package tlsconf

import (
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

const lookupTimeout = 5 * time.Second

// verifyHost requires leaf to name the other end: by the host that was dialled,
// if any, or by its address.
func (s *Source) verifyHost(ctx context.Context, leaf *x509.Certificate, host string, remote net.Addr) error {
	var tried []string
	if host != "" {
		tried = append(tried, host)
	}
	var addr netip.Addr
	if remote != nil {
		addrPort, err := netip.ParseAddrPort(remote.String())
		if err != nil {
			return fmt.Errorf("cannot check a certificate against its host: %w", err)
		}
		addr = addrPort.Addr().Unmap().WithZone("")
		tried = append(tried, addr.String())
	}
	if slices.ContainsFunc(tried, func(name string) bool { return names(leaf, name) }) {
		return nil
	}
	dialledByName := host != "" && net.ParseIP(host) == nil
	if s.options.ReverseLookup && addr.IsValid() && !dialledByName && namesByReverseLookup(ctx, leaf, addr) {
		return nil
	}
	return fmt.Errorf("the certificate of %.200q does not name the host %s", leaf.Subject, strings.Join(slices.Compact(tried), " or "))
}

// namesByReverseLookup counts only a name that leads back to addr, since the
// owner of an address can give it any name.
func namesByReverseLookup(ctx context.Context, leaf *x509.Certificate, addr netip.Addr) bool {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	// A failed lookup finds no name, and so refuses the certificate.
	found, _ := net.DefaultResolver.LookupAddr(ctx, addr.String())
	return slices.ContainsFunc(found, func(name string) bool {
		if !names(leaf, name) {
			return false
		}
		addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		return slices.ContainsFunc(addrs, func(other netip.Addr) bool { return other.Unmap().WithZone("") == addr })
	})
}

// names lets the common name stand in when there are no alternative names, as
// in most certificates that keytool makes.
func names(leaf *x509.Certificate, host string) bool {
	if len(leaf.DNSNames) == 0 && len(leaf.IPAddresses) == 0 {
		common := leaf.Subject.CommonName
		leaf = &x509.Certificate{DNSNames: []string{common}}
		if ip := net.ParseIP(common); ip != nil {
			leaf.IPAddresses = []net.IP{ip}
		}
	}
	return leaf.VerifyHostname(host) == nil
}
