package auth

import (
	"encoding/binary"
	"net/netip"
	"strconv"
	"strings"
)

// IPIdentity returns the identity of a connection from addr. As in Java, an
// IPv6 address has all eight groups and no leading zeros.
func IPIdentity(addr netip.Addr) Identity {
	addr = addr.Unmap()
	if !addr.Is6() {
		return Identity{SchemeIP, addr.String()}
	}
	raw := addr.As16()
	var groups [8]string
	for i := range groups {
		groups[i] = strconv.FormatUint(uint64(binary.BigEndian.Uint16(raw[2*i:])), 16)
	}
	id := strings.Join(groups[:], ":")
	if addr.Zone() != "" {
		id += "%" + addr.Zone()
	}
	return Identity{SchemeIP, id}
}

// parseNetwork reads ADDRESS or ADDRESS/BITS.
func parseNetwork(text string) (netip.Prefix, bool) {
	host, bitsText, hasBits := strings.Cut(text, "/")
	addr := parseAddress(host)
	bits := addr.BitLen()
	if hasBits {
		var err error
		bits, err = strconv.Atoi(bitsText)
		if err != nil {
			return netip.Prefix{}, false
		}
	}
	network := netip.PrefixFrom(addr, bits)
	return network, network.IsValid()
}

// parseAddress returns the zero Addr for what Java rejects. Unlike netip, Java
// takes signs and leading zeros in IPv4, and no zone or dotted tail in IPv6.
func parseAddress(text string) netip.Addr {
	if strings.Contains(text, ":") {
		if strings.ContainsAny(text, ".%") {
			return netip.Addr{}
		}
		addr, _ := netip.ParseAddr(text)
		return addr
	}
	var octets [4]byte
	for i := range octets {
		part, rest, more := strings.Cut(text, ".")
		n, err := strconv.Atoi(part)
		if err != nil || n < 0 || n > 255 || more != (i < len(octets)-1) {
			return netip.Addr{}
		}
		octets[i], text = byte(n), rest
	}
	return netip.AddrFrom4(octets)
}
