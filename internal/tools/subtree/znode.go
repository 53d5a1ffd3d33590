// Package subtree exports the znodes at and below a path to a text file, and makes a live subtree like such a file.
// It uses only the client protocol, so it treats Rookery and Java ZooKeeper alike. docs/recovery.md is the manual.
package subtree

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"rookery/client"
)

// systemPath holds what a server keeps for itself: the membership, and quotas with their counts.
const systemPath = "/zookeeper"

// Type says what ends a znode's life. Its values are those in a file.
type Type string

// The types. A server shows its clients containers and TTL nodes as Persistent.
const (
	Persistent Type = ""
	Ephemeral  Type = "ephemeral"
	Container  Type = "container"
	TTL        Type = "ttl"
)

// Znode is all that an export keeps of a znode.
type Znode struct {
	Path string
	Type Type
	TTL  time.Duration
	ACL  []client.ACL
	// Data is nil for ZooKeeper's null.
	Data []byte
	// Sequence is the number of children ever created, which is the suffix of the next sequential one.
	Sequence int64
	Children int
}

func newZnode(path string, data []byte, acl []client.ACL, stat *client.Stat) Znode {
	// Cversion counts each creation and each deletion, so adding the children that are left counts each creation twice.
	z := Znode{Path: path, Data: data, ACL: normalACL(acl), Children: int(stat.NumChildren), Sequence: int64(uint32(stat.Cversion+stat.NumChildren) / 2)}
	if stat.EphemeralOwner != 0 {
		z.Type = Ephemeral
	}
	return z
}

// isWithin reports whether path is root or lies below it.
func isWithin(path, root string) bool {
	return root == "/" || path == root || strings.HasPrefix(path, root+"/")
}

// childPaths sorts by name, which puts the lines of two exports in the same order. It leaves out systemPath.
func childPaths(parent string, names []string) []string {
	slices.Sort(names)
	paths := make([]string, 0, len(names))
	for _, name := range names {
		if child := strings.TrimSuffix(parent, "/") + "/" + name; child != systemPath {
			paths = append(paths, child)
		}
	}
	return paths
}

func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}
