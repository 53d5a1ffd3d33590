package zktest

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"rookery/jute"
)

// Node is all that a client can learn of one znode.
type Node struct {
	Data []byte
	Stat jute.Stat
	ACL  []jute.ACL
}

// String shows n, with long data cut short.
func (n Node) String() string {
	return fmt.Sprintf("data=%.80q null=%t stat=%+v acl=%v", n.Data, n.Data == nil, n.Stat, n.ACL)
}

// Tree maps each path to its znode.
type Tree map[string]Node

// Dump reads the whole tree, which must be at rest and readable by c. It leaves
// out /zookeeper/config, which each server stamps with its own clock.
func (c *Conn) Dump() (Tree, error) {
	tree := Tree{}
	for level := []string{"/"}; len(level) > 0; {
		var requests []Request
		for _, path := range level {
			requests = append(requests, GetData(path, false), GetACL(path), GetChildren(path, false))
		}
		replies, err := c.DoAll(requests...)
		if err != nil {
			return nil, err
		}
		var next []string
		for i, path := range level {
			data, acl, list := replies[3*i], replies[3*i+1], replies[3*i+2]
			if data.Code != jute.OK || acl.Code != jute.OK || list.Code != jute.OK {
				return nil, fmt.Errorf("reading %q: data %v, ACL %v, children %v", path, data.Code, acl.Code, list.Code)
			}
			tree[path] = Node{Data: data.Data, Stat: data.Stat, ACL: acl.ACL}
			for _, name := range list.Children {
				next = append(next, strings.TrimSuffix(path, "/")+"/"+name)
			}
		}
		level = next
	}
	delete(tree, "/zookeeper/config")
	return tree, nil
}

// Tree returns Dump's result.
func (c *Client) Tree() Tree {
	c.t.Helper()
	tree, err := c.Dump()
	if err != nil {
		c.t.Fatalf("dump: %v", err)
	}
	return tree
}

// Diff describes the first few differences from want, or returns "" if there is none.
func (got Tree) Diff(want Tree) string {
	const shown = 10
	all := Tree{}
	maps.Copy(all, got)
	maps.Copy(all, want)
	var lines []string
	for _, path := range slices.Sorted(maps.Keys(all)) {
		g, inGot := got[path]
		w, inWant := want[path]
		switch {
		case !inGot:
			lines = append(lines, fmt.Sprintf("%q is missing; want %v", path, w))
		case !inWant:
			lines = append(lines, fmt.Sprintf("%q is extra: %v", path, g))
		case !reflect.DeepEqual(g, w):
			lines = append(lines, fmt.Sprintf("%q:\n   got %v\n  want %v", path, g, w))
		}
	}
	if len(lines) > shown {
		lines = append(lines[:shown], fmt.Sprintf("and %d more", len(lines)-shown))
	}
	return strings.Join(lines, "\n")
}
