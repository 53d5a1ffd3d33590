// Package proxyheader reads the header of HAProxy's PROXY protocol, versions 1 and 2, with which a load balancer names its client.
//
// It reads no byte past the header. The libraries for this protocol read ahead into a buffer,
// and a connection reaches its reactor as a bare descriptor, with no buffer to carry the rest.
package proxyheader

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strconv"
	"strings"
)

// ErrMissing reports a connection that begins with something else.
var ErrMissing = errors.New("the connection does not begin with a PROXY header")

const (
	textStart   = "PROXY "
	binaryStart = "\r\n\r\n\x00\r\nQUIT\n"
	// longestText includes the line's end.
	longestText = 107
)

// Read returns the client that the header names. The address is not valid if the header names none, as in a
// health check or for a client that has no IP address. The connection then counts as the balancer's own.
func Read(r io.Reader) (netip.AddrPort, error) {
	start := make([]byte, len(binaryStart), longestText) // The shortest text is longer than this.
	if _, err := io.ReadFull(r, start); err != nil {
		return netip.AddrPort{}, err
	}
	switch {
	case string(start) == binaryStart:
		return readBinary(r)
	case bytes.HasPrefix(start, []byte(textStart)):
		return readText(r, start)
	}
	return netip.AddrPort{}, ErrMissing
}

func readText(r io.Reader, line []byte) (netip.AddrPort, error) {
	for bytes.IndexByte(line, '\n') < 0 {
		if len(line) == longestText {
			return netip.AddrPort{}, fmt.Errorf("the PROXY header does not end within %d bytes", longestText)
		}
		line = append(line, 0)
		if _, err := io.ReadFull(r, line[len(line)-1:]); err != nil {
			return netip.AddrPort{}, err
		}
	}
	text, ended := strings.CutSuffix(string(line), "\r\n")
	fields := strings.Split(text, " ")
	if ended && fields[1] == "UNKNOWN" {
		return netip.AddrPort{}, nil
	}
	if ended && len(fields) == 6 {
		client, server := parseEnd(fields[1], fields[2], fields[4]), parseEnd(fields[1], fields[3], fields[5])
		if client.IsValid() && server.IsValid() {
			return client, nil
		}
	}
	return netip.AddrPort{}, fmt.Errorf("the PROXY header %q is malformed", line)
}

// parseEnd returns the zero value unless host is of the family.
func parseEnd(family, host, port string) netip.AddrPort {
	address, _ := netip.ParseAddr(host) // The zero Addr is of no family.
	number, err := strconv.ParseUint(port, 10, 16)
	fits := (family == "TCP4" && address.Is4()) || (family == "TCP6" && address.Is6() && address.Zone() == "")
	if err != nil || !fits {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(address.Unmap(), uint16(number))
}

// The bytes that follow binaryStart: the version with the command, and the family with the transport.
const (
	commandLocal, commandProxy        = 0x20, 0x21
	unspecified, tcp4, tcp6, unixPipe = 0x00, 0x11, 0x21, 0x31
)

func readBinary(r io.Reader) (client netip.AddrPort, err error) {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return client, err
	}
	command, family, left := head[0], head[1], int(binary.BigEndian.Uint16(head[2:]))
	hostSize := 0
	switch {
	case command == commandLocal:
	case command != commandProxy:
		return client, fmt.Errorf("the PROXY header has the unknown version and command %#x", command)
	case family == tcp4:
		hostSize = 4
	case family == tcp6:
		hostSize = 16
	case family != unspecified && family != unixPipe:
		return client, fmt.Errorf("the PROXY header has the family and transport %#x, which is not TCP", family)
	}
	if hostSize > 0 {
		ends := make([]byte, 2*hostSize+4) // Both hosts, and then both ports.
		if left < len(ends) {
			return client, fmt.Errorf("the PROXY header has %d bytes for addresses that take %d", left, len(ends))
		}
		if _, err := io.ReadFull(r, ends); err != nil {
			return client, err
		}
		host, _ := netip.AddrFromSlice(ends[:hostSize])
		client, left = netip.AddrPortFrom(host.Unmap(), binary.BigEndian.Uint16(ends[2*hostSize:])), left-len(ends)
	}
	// The rest is extensions, such as what the balancer knows of TLS. None of them gives an identity here.
	if _, err := io.CopyN(io.Discard, r, int64(left)); err != nil {
		return netip.AddrPort{}, err
	}
	return client, nil
}
