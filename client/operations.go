package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"rookery/internal/clientproto"
	"rookery/jute"
)

// Create creates a znode and returns its path, which differs from the given one
// if it is sequential.
func (c *Client) Create(ctx context.Context, path string, data []byte, options CreateOptions) (string, Stat, error) {
	r, err := c.do(ctx, CreateOp(path, data, options))
	return r.Path, r.Stat, err
}

// Delete deletes a znode that has the version and no children.
func (c *Client) Delete(ctx context.Context, path string, version int32) error {
	_, err := c.do(ctx, DeleteOp(path, version))
	return err
}

// Set replaces the data of a znode that has the version.
func (c *Client) Set(ctx context.Context, path string, data []byte, version int32) (Stat, error) {
	r, err := c.do(ctx, SetOp(path, data, version))
	return r.Stat, err
}

// Get returns a znode's data. If it succeeds, a watcher that is not nil is
// called once, when the znode is next set or deleted.
func (c *Client) Get(ctx context.Context, path string, watcher Watcher) ([]byte, Stat, error) {
	r, err := c.do(ctx, GetOp(path).watched(watcher))
	return r.Data, r.Stat, err
}

// Exists reports whether a znode exists. Either way, a watcher that is not nil
// is called once, when the znode is next created, set or deleted.
func (c *Client) Exists(ctx context.Context, path string, watcher Watcher) (bool, Stat, error) {
	r, err := c.do(ctx, existsOp(path).watched(watcher))
	if errors.Is(err, ErrNoNode) {
		return false, Stat{}, nil
	}
	return err == nil, r.Stat, err
}

// Children returns the names of a znode's children, in no set order. If it
// succeeds, a watcher that is not nil is called once, when a child is next added
// or removed or the znode is deleted.
func (c *Client) Children(ctx context.Context, path string, watcher Watcher) ([]string, Stat, error) {
	r, err := c.do(ctx, readOp("list", jute.OpGetChildren2, path).watched(watcher))
	return r.Children, r.Stat, err
}

// CountDescendants returns the number of znodes below path, at any depth.
func (c *Client) CountDescendants(ctx context.Context, path string) (count int, err error) {
	op := pathOp("count", jute.OpGetAllChildrenNumber, path, nil)
	op.decode = func(d *jute.Decoder) { count = int(d.Int32()) }
	_, err = c.do(ctx, op)
	return count, err
}

// Ephemerals returns the session's ephemeral znodes whose paths start with prefix.
func (c *Client) Ephemerals(ctx context.Context, prefix string) ([]string, error) {
	sent := c.chroot.toServer(cmp.Or(prefix, "/"))
	r, err := c.do(ctx, Op{name: "list ephemerals", code: jute.OpGetEphemerals, body: jute.AppendString(nil, sent)})
	var paths []string
	for _, p := range r.Children {
		if p, inside := c.chroot.toCaller(p); inside {
			paths = append(paths, p)
		}
	}
	return paths, err
}

// GetACL returns a znode's ACL.
func (c *Client) GetACL(ctx context.Context, path string) (acl []ACL, stat Stat, err error) {
	op := pathOp("get ACL", jute.OpGetACL, path, nil)
	op.decode = func(d *jute.Decoder) {
		acl = d.ACLs()
		stat.Decode(d)
	}
	_, err = c.do(ctx, op)
	return acl, stat, err
}

// SetACL replaces the ACL of a znode whose Stat.Aversion is aversion.
func (c *Client) SetACL(ctx context.Context, path string, acl []ACL, aversion int32) (Stat, error) {
	r, err := c.do(ctx, pathOp("set ACL", jute.OpSetACL, path, jute.AppendInt32(jute.AppendACLs(nil, acl), aversion)))
	return r.Stat, err
}

// Sync returns once the server has caught up with its leader. Without it a read
// may miss other sessions' latest writes.
func (c *Client) Sync(ctx context.Context, path string) error {
	_, err := c.do(ctx, syncOp(path))
	return err
}

// AddAuth adds an identity to this connection and to every later one. The
// credentials of the digest scheme are "user:password". A server that refuses
// also drops the connection.
func (c *Client) AddAuth(ctx context.Context, scheme string, credentials []byte) error {
	body := clientproto.AuthBody(scheme, credentials)
	_, err := c.do(ctx, Op{name: "add auth", code: jute.OpAuth, body: body, onOK: func() { c.session.remember(body) }})
	return err
}

// WhoAmI returns the connection's identities. It needs ZooKeeper 3.7 or later.
func (c *Client) WhoAmI(ctx context.Context) (identities []Identity, err error) {
	_, err = c.do(ctx, Op{name: "whoami", code: jute.OpWhoAmI, decode: func(d *jute.Decoder) {
		for range d.Count() {
			identities = append(identities, Identity{Scheme: string(d.Buffer()), User: string(d.Buffer())})
		}
	}})
	return identities, err
}

// Config is Get of the ensemble's membership, whatever the chroot.
func (c *Client) Config(ctx context.Context, watcher Watcher) ([]byte, Stat, error) {
	op := GetOp(configPath).watched(watcher)
	op.outside = true
	r, err := c.do(ctx, op)
	return r.Data, r.Stat, err
}

// Reconfig changes the ensemble's membership, and returns the new one.
func (c *Client) Reconfig(ctx context.Context, options ReconfigOptions) ([]byte, Stat, error) {
	var body []byte
	for _, list := range [][]string{options.Joining, options.Leaving, options.Members} {
		if len(list) == 0 {
			body = jute.AppendBuffer(body, nil)
		} else {
			body = jute.AppendString(body, strings.Join(list, ","))
		}
	}
	body = jute.AppendInt64(body, cmp.Or(options.FromVersion, AnyVersion))
	r, err := c.do(ctx, Op{name: "reconfig", code: jute.OpReconfig, body: body})
	return r.Data, r.Stat, err
}

// Multi applies creates, deletes, sets and checks as one txn: all of them or
// none. If one is refused, its error is returned, and is also the Err of its Result.
func (c *Client) Multi(ctx context.Context, ops ...Op) ([]Result, error) {
	results, err := c.multi(ctx, Op{name: "multi", code: jute.OpMulti}, ops,
		jute.OpCreate2, jute.OpCreateContainer, jute.OpCreateTTL, jute.OpDelete, jute.OpSetData, jute.OpCheck)
	return results, cmp.Or(err, firstError(results))
}

// MultiRead runs GetOps and ChildrenOps in one request. Each has its own Err.
func (c *Client) MultiRead(ctx context.Context, ops ...Op) ([]Result, error) {
	return c.multi(ctx, Op{name: "multi read", code: jute.OpMultiRead}, ops, jute.OpGetData, jute.OpGetChildren)
}

func (c *Client) multi(ctx context.Context, whole Op, ops []Op, allowed ...jute.Op) ([]Result, error) {
	for i, op := range ops {
		if op.err != nil {
			return nil, op.fail(op.err)
		}
		if !slices.Contains(allowed, op.code) {
			return nil, whole.fail(fmt.Errorf("%w: op %d (%s) cannot be part of it", ErrBadArguments, i, op.name))
		}
		whole.body = op.append(jute.MultiHeader{Op: op.code, Code: -1}.Append(whole.body), c.chroot)
	}
	whole.body = jute.AppendMultiEnd(whole.body)
	results := make([]Result, len(ops))
	whole.decode = func(d *jute.Decoder) {
		for i := range results {
			var header jute.MultiHeader
			header.Decode(d)
			if header.Op != jute.OpError {
				results[i] = readResult(d, header.Op, c.chroot)
			} else if code := jute.Code(d.Int32()); code != jute.RuntimeInconsistency { // That marks ops after the refused one.
				results[i].Err = ops[i].fail(errorOf(code))
			}
		}
	}
	if _, err := c.do(ctx, whole); err != nil {
		return nil, err
	}
	return results, nil
}

// Pipeline sends ops in order on one connection, without waiting for replies in
// between. They succeed or fail one by one. It returns a Result for each, and the
// first of their errors. If one is invalid or too large, none is sent.
func (c *Client) Pipeline(ctx context.Context, ops ...Op) ([]Result, error) {
	results := c.doAll(ctx, ops)
	return results, firstError(results)
}

func firstError(results []Result) error {
	for i := range results {
		if err := results[i].Err; err != nil {
			return err
		}
	}
	return nil
}
