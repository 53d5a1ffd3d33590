package subtree

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"rookery/client"
	"rookery/internal/model/tree"
	"rookery/jute"
)

// inFlight bounds the requests that wait for a reply, and so what an export or an import adds to a server's load.
const inFlight = 64

// concurrently calls do with each index below n, inFlight at a time, and stops at the first error.
func concurrently(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	for i := 0; i < n && running.Err() == nil; i++ {
		group.Go(func() error { return do(running, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// InTree walks a subtree of a state that was read from files.
func InTree(ctx context.Context, t *tree.Tree, root string) Walk {
	return func(visit func(*Znode) error) error {
		if !tree.ValidPath([]byte(root)) || t.Find([]byte(root)) == 0 {
			return fmt.Errorf("there is no znode %q at %v", root, t.Zxid())
		}
		// Stat shows neither a container nor a TTL.
		owners := map[string]tree.Owner{}
		for path, meta := range t.Reapable() {
			if isWithin(string(path), root) {
				owners[string(path)] = meta.Owner
			}
		}
		for stack := []string{root}; len(stack) > 0 && ctx.Err() == nil; {
			path := stack[len(stack)-1]
			var stat jute.Stat
			id := t.Find([]byte(path))
			t.Stat(id, &stat)
			z := newZnode(path, t.Data(id), t.ACL(id).Entries, &stat)
			switch owner := owners[path]; {
			case owner == tree.ContainerOwner:
				z.Type = Container
			case t.HasSession(jute.SessionID(owner)): // The ids of server 255's sessions look like TTLs.
				z.Type = Ephemeral
			case owner != 0:
				z.Type, z.TTL = TTL, time.Duration(t.TTLMillis(owner))*time.Millisecond
			}
			if err := visit(&z); err != nil {
				return err
			}
			d := jute.NewDecoder(t.AppendChildren(nil, id))
			names := make([]string, d.Count())
			for i := range names {
				names[i] = string(d.Buffer())
			}
			children := childPaths(path, names)
			slices.Reverse(children)
			stack = append(stack[:len(stack)-1], children...)
		}
		return ctx.Err()
	}
}

// OnServer walks a live subtree. It sees each znode at another moment, and leaves out those that go meanwhile.
func OnServer(ctx context.Context, c *client.Client, root string) Walk {
	return func(visit func(*Znode) error) error {
		const way = "log in as its owner or a super user, or export from the data files"
		if err := c.Sync(ctx, root); err != nil {
			return err
		}
		found := false
		err := walkLive(ctx, c, []string{root}, func(z *liveZnode) error {
			found = true
			if z.unreadable {
				return fmt.Errorf("the ACL of %s does not let this client read it; %s", z.Path, way)
			}
			if hidesHashes(z.ACL) {
				return fmt.Errorf("the server hides the password hashes in the ACL of %s from this client; %s", z.Path, way)
			}
			return visit(&z.Znode)
		})
		if err == nil && !found {
			return fmt.Errorf("there is no znode %q", root)
		}
		return err
	}
}

// liveZnode is a znode as a server has shown it. If it is missing or unreadable, only its Path is known.
type liveZnode struct {
	Znode
	missing, unreadable bool
	identity
	childPaths []string
}

// identity tells a znode from later states of it, and from a later znode of the same name.
type identity struct {
	czxid             client.Zxid
	version, aversion int32
}

func readLive(ctx context.Context, c *client.Client, path string, listChildren bool) (*liveZnode, error) {
	var acl []client.ACL
	var aclStat client.Stat
	var names []string
	data, stat, err := c.Get(ctx, path, nil)
	if err == nil {
		acl, aclStat, err = c.GetACL(ctx, path)
	}
	if err == nil && listChildren && stat.NumChildren > 0 {
		var later client.Stat
		names, later, err = c.Children(ctx, path, nil)
		stat.Cversion, stat.NumChildren = later.Cversion, later.NumChildren // The counter must cover every child listed.
	}
	missing, unreadable := errors.Is(err, client.ErrNoNode), errors.Is(err, client.ErrNoAuth)
	if missing || unreadable {
		return &liveZnode{Znode: Znode{Path: path}, missing: missing, unreadable: unreadable}, nil
	}
	return &liveZnode{Znode: newZnode(path, data, acl, &stat), identity: identity{stat.Czxid, stat.Version, aclStat.Aversion}, childPaths: childPaths(path, names)}, err
}

// walkLive visits the subtrees at paths. It holds at most inFlight znodes for each level of the tree.
func walkLive(ctx context.Context, c *client.Client, paths []string, visit func(*liveZnode) error) error {
	for some := range slices.Chunk(paths, inFlight) {
		read := make([]*liveZnode, len(some))
		err := concurrently(ctx, len(some), func(ctx context.Context, i int) (err error) {
			read[i], err = readLive(ctx, c, some[i], true)
			return err
		})
		if err != nil {
			return err
		}
		for _, z := range read {
			if z.missing {
				continue
			}
			if err := visit(z); err != nil {
				return err
			}
			if err := walkLive(ctx, c, z.childPaths, visit); err != nil {
				return err
			}
		}
	}
	return nil
}
