package replay

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
	"rookery/loadgen/internal/format"
	"rookery/loadgen/wire"
)

// serversOwn holds the quotas and the membership. It is not copied, so its place in the copy is sure to be empty.
const serversOwn = "/zookeeper"

func isServersOwn(path []byte) bool {
	rest, found := bytes.CutPrefix(path, []byte(serversOwn))
	return found && (len(rest) == 0 || rest[0] == '/')
}

func isDelete(kind jute.Op) bool { return kind == jute.OpDelete || kind == jute.OpDeleteContainer }

// znodes yields every znode but the server's own, parents first. The tree must not change meanwhile.
func znodes(t *tree.Tree) iter.Seq2[[]byte, tree.NodeID] {
	return func(yield func([]byte, tree.NodeID) bool) {
		for waiting := [][]byte{[]byte("/")}; len(waiting) > 0; {
			path := waiting[len(waiting)-1]
			waiting = waiting[:len(waiting)-1]
			if isServersOwn(path) {
				continue
			}
			id := t.Find(path)
			if !yield(path, id) {
				return
			}
			children := jute.NewDecoder(t.AppendChildren(nil, id))
			for range children.Count() {
				waiting = append(waiting, slices.Concat(bytes.TrimSuffix(path, []byte("/")), []byte("/"), children.Buffer()))
			}
		}
	}
}

// mirror relates the logged tree to its copy.
type mirror struct {
	root string
	// model is the logged tree, as of the last txn that has been handed to a session.
	model *tree.Tree
	// acl replaces every logged one, whose identities the replay does not have.
	acl []byte
}

func newMirror(root string, model *tree.Tree, private bool) *mirror {
	acl := jute.ACL{Perms: jute.PermAll, Scheme: "world", ID: "anyone"}
	if private {
		acl = jute.ACL{Perms: jute.PermAll, Scheme: "auth"}
	}
	return &mirror{root: root, model: model, acl: jute.AppendACLs(nil, []jute.ACL{acl})}
}

func (m *mirror) appendPath(b, path []byte) []byte {
	if len(path) == 1 {
		path = nil
	}
	return append(append(jute.AppendInt32(b, int32(len(m.root)+len(path))), m.root...), path...)
}

// requestType gives the request that has the effect of a logged operation. A container or TTL znode
// becomes an ordinary one, since it must go when the log says, and not when the server thinks.
func requestType(logged jute.Op) jute.Op {
	switch {
	case txn.IsCreate(logged):
		return jute.OpCreate
	case isDelete(logged):
		return jute.OpDelete
	}
	return logged
}

// appendRequest appends the body of the request for op. A sequential znode is created by its logged name.
func (m *mirror) appendRequest(b []byte, op *txn.Op) []byte {
	b = m.appendPath(b, op.Path)
	switch requestType(op.Type) {
	case jute.OpCreate:
		mode := jute.Persistent
		if op.Ephemeral {
			mode = jute.Ephemeral
		}
		return jute.AppendInt32(append(jute.AppendBuffer(b, op.Data), m.acl...), mode)
	case jute.OpSetData:
		b = jute.AppendBuffer(b, op.Data)
	case jute.OpSetACL:
		b = append(b, m.acl...)
	}
	return jute.AppendInt32(b, int32(jute.AnyVersion))
}

// batches yields the paths of the model's znodes, a bounded number at a time.
func (m *mirror) batches() iter.Seq[[][]byte] {
	const size = 10_000
	return func(yield func([][]byte) bool) {
		var paths [][]byte
		for path := range znodes(m.model) {
			paths = append(paths, path)
			if len(paths) < size {
				continue
			}
			if !yield(paths) {
				return
			}
			paths = nil
		}
		yield(paths)
	}
}

// ephemeral is a znode that its own session must create.
type ephemeral struct {
	owner jute.SessionID
	path  []byte
}

// copyPersistent fills the root, and returns what it has left to the sessions.
func (m *mirror) copyPersistent(ctx context.Context, client *wire.Client) (left []ephemeral, _ error) {
	write := func(kind jute.Op, paths [][]byte) error {
		return client.Do(ctx, wire.Batch{
			Op: kind, Count: len(paths),
			Append: func(b []byte, i int) []byte {
				return m.appendRequest(b, &txn.Op{Type: kind, Path: paths[i], Data: m.model.Data(m.model.Find(paths[i]))})
			},
			Reply: func(i int, code jute.Code, _ *jute.Decoder) error {
				if code != jute.OK && code != jute.NodeExists { // The root exists, and a repeat after a lost connection finds its znode.
					return fmt.Errorf("copy %q: %v", paths[i], code)
				}
				return nil
			},
		})
	}
	for paths := range m.batches() {
		paths = slices.DeleteFunc(paths, func(path []byte) bool {
			var stat jute.Stat
			m.model.Stat(m.model.Find(path), &stat)
			owned := m.model.HasSession(stat.EphemeralOwner)
			if owned {
				left = append(left, ephemeral{owner: stat.EphemeralOwner, path: path})
			}
			return owned
		})
		if err := write(jute.OpCreate, paths); err != nil {
			return nil, err
		}
	}
	return left, write(jute.OpSetData, [][]byte{[]byte("/")})
}

// check reads every znode of the model from the copy. If each has as many children there, the copy has no others.
func (m *mirror) check(ctx context.Context, client *wire.Client) error {
	err := client.Do(ctx, wire.Batch{
		Op: jute.OpSync, Count: 1,
		Append: func(b []byte, _ int) []byte { return jute.AppendString(b, m.root) },
		Reply:  func(int, jute.Code, *jute.Decoder) error { return nil },
	})
	if err != nil {
		return err
	}
	var differing int64
	var first string
	for paths := range m.batches() {
		err := client.Do(ctx, wire.Batch{
			Op: jute.OpGetData, Count: len(paths),
			Append: func(b []byte, i int) []byte { return jute.AppendBool(m.appendPath(b, paths[i]), false) },
			Reply: func(i int, code jute.Code, body *jute.Decoder) error {
				if how := m.difference(paths[i], code, body); how != "" {
					differing, first = differing+1, cmp.Or(first, fmt.Sprintf("%q %s", paths[i], how))
				}
				return nil
			},
		})
		if err != nil {
			return err
		}
	}
	if differing > 0 {
		return fmt.Errorf("the copy differs from the log's tree in %s; for one, %s", format.CountOf(differing, "znode"), first)
	}
	return nil
}

func (m *mirror) difference(path []byte, code jute.Code, body *jute.Decoder) string {
	if code != jute.OK {
		return "gives " + code.String()
	}
	id, data := m.model.Find(path), body.Buffer()
	var stat jute.Stat
	stat.Decode(body)
	children := m.model.NumChildren(id)
	if len(path) == 1 && m.model.Find([]byte(serversOwn)) != 0 {
		children--
	}
	switch {
	case !bytes.Equal(data, m.model.Data(id)):
		return "has another value"
	case int(stat.NumChildren) != children:
		return fmt.Sprintf("has %d children and not %d", stat.NumChildren, children)
	}
	return ""
}
