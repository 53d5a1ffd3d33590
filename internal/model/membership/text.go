package membership

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"math/bits"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Text returns the content of /zookeeper/config, as Java writes it.
func (c *Config) Text() []byte {
	return c.textListing(inJavaOrder(c.Members, len(c.Members), memberKey))
}

// TextAfterChange is Text for the txn of an incremental change from old. Java then lists
// the members from a smaller table, sized for old, to which the new lines were added last.
func (c *Config) TextAfterChange(old *Config) []byte {
	kept := slices.DeleteFunc(inJavaOrder(old.Members, len(old.Members), memberKey), func(m Member) bool { return !slices.Contains(c.Members, m) })
	added := slices.DeleteFunc(slices.Clone(c.Members), func(m Member) bool { return slices.Contains(kept, m) })
	buckets := 1 << bits.Len(uint(len(old.Members)*4/3))
	return c.textListing(inBucketOrder(append(kept, added...), buckets, len(c.Members), memberKey))
}

func memberKey(m Member) int64 { return int64(m.ID) }

func (c *Config) textListing(members []Member) []byte {
	var text []byte
	for _, member := range members {
		text = fmt.Appendf(text, "server.%d=%s\n", member.ID, member.line())
	}
	grouped := 0
	for _, group := range c.Groups {
		grouped += len(group.Servers)
	}
	serverKey := func(id ServerID) int64 { return int64(id) }
	for _, group := range inJavaOrder(c.Groups, len(c.Groups), func(g Group) int64 { return g.ID }) {
		var ids []string
		for _, id := range inJavaOrder(group.Servers, grouped, serverKey) {
			ids = append(ids, strconv.FormatInt(int64(id), 10))
		}
		text = fmt.Appendf(text, "group.%d=%s\n", group.ID, strings.Join(ids, ":"))
	}
	for _, id := range inJavaOrder(slices.Sorted(maps.Keys(c.Weights)), len(c.Weights), serverKey) {
		text = fmt.Appendf(text, "weight.%d=%d\n", id, c.Weights[id])
	}
	return fmt.Appendf(text, "version=%x", int64(c.Version))
}

func (m Member) line() string {
	host, quorumPort, _ := net.SplitHostPort(m.QuorumAddr)
	_, electionPort, _ := net.SplitHostPort(m.ElectionAddr)
	role := "participant"
	if m.Observer {
		role = "observer"
	}
	line := net.JoinHostPort(javaHost(host), quorumPort) + ":" + electionPort + ":" + role
	if m.ClientPort != 0 {
		line += ";" + net.JoinHostPort(javaHost(m.ClientHost), strconv.Itoa(m.ClientPort))
	}
	return line
}

// javaHost spells an IPv6 literal as Java does: all eight groups, without leading zeros.
func javaHost(host string) string {
	addr, err := netip.ParseAddr(host)
	if err != nil {
		return host
	}
	addr = addr.Unmap()
	if addr.Is4() {
		return addr.String()
	}
	var groups []string
	for pair := range slices.Chunk(addr.AsSlice(), 2) {
		groups = append(groups, strconv.FormatUint(uint64(binary.BigEndian.Uint16(pair)), 16))
	}
	if addr.Zone() != "" {
		return strings.Join(groups, ":") + "%" + addr.Zone()
	}
	return strings.Join(groups, ":")
}

// inJavaOrder sorts items as a Java HashMap with that many entries would list
// their keys. The config node's data is part of no digest, but tools compare it
// across servers. Keys that share a bucket keep their order.
func inJavaOrder[T any](items []T, entries int, key func(T) int64) []T {
	const defaultBuckets = 16
	return inBucketOrder(items, defaultBuckets, entries, key)
}

// inBucketOrder is inJavaOrder for a map that began with that many buckets.
func inBucketOrder[T any](items []T, buckets, entries int, key func(T) int64) []T {
	for entries > buckets*3/4 {
		buckets *= 2
	}
	bucket := func(item T) uint32 {
		hash := uint32(key(item) ^ key(item)>>32)
		return (hash ^ hash>>16) % uint32(buckets)
	}
	return slices.SortedStableFunc(slices.Values(items), func(a, b T) int { return cmp.Compare(bucket(a), bucket(b)) })
}
