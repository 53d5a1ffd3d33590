//go:build linux

package main

import (
	"encoding/binary"
	"math"
)

// The transport in memory takes the place of the kernel's sockets, and of epoll's list of those that are ready. All the
// connections between one generator and one reactor share a Unix socket, as packets. So the clients' memory and
// processor time stay in processes of their own, and a server can be killed.

// linkName is where a server listens for generators, beside its zoo.cfg.
const linkName = "generators.sock"

type packetKind uint8

const (
	// dialPacket asks for a connection, and comes back once the server has accepted that.
	dialPacket packetKind = iota
	dataPacket
	closePacket
)

// packet is one event of a connection. A slot is used for one connection after another, which attempt tells apart.
type packet struct {
	slot    int32
	attempt uint8
	kind    packetKind
	data    []byte
}

const (
	packetHeader = 8
	// linkBuffer is how much of a link is read or written at once. It holds the largest packet.
	linkBuffer = 128 << 10
)

// append splits data that is too long for one packet.
func (p packet) append(b []byte) []byte {
	for rest, isFirst := p.data, true; isFirst || len(rest) > 0; isFirst = false {
		size := min(len(rest), math.MaxUint16)
		b = append(binary.LittleEndian.AppendUint32(b, uint32(p.slot)), p.attempt, byte(p.kind))
		b, rest = append(binary.LittleEndian.AppendUint16(b, uint16(size)), rest[:size]...), rest[size:]
	}
	return b
}

func nextPacket(b []byte) (p packet, rest []byte, isWhole bool) {
	if len(b) < packetHeader {
		return p, b, false
	}
	end := packetHeader + int(binary.LittleEndian.Uint16(b[6:]))
	if len(b) < end {
		return p, b, false
	}
	return packet{slot: int32(binary.LittleEndian.Uint32(b)), attempt: b[4], kind: packetKind(b[5]), data: b[packetHeader:end]}, b[end:], true
}
