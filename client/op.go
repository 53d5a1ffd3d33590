package client

import (
	"fmt"

	"rookery/jute"
)

// Op is an operation for Multi, MultiRead or Pipeline. It may be used many times.
type Op struct {
	name string // For errors.
	code jute.Op
	// path is the caller's. It is put under the chroot unless outside is set,
	// and is empty if the request starts with no path.
	path                string
	outside, sequential bool
	body                []byte // What follows the path.
	err                 error  // Why it cannot be sent.

	// watch is put in the table if the reply shows that the server has set it.
	watch *watch
	// decode reads a good reply, in place of readResult. It runs on the connection loop.
	decode func(*jute.Decoder)
	// onOK runs on the connection loop after a good reply, even if the caller has given up.
	onOK func()
}

func pathOp(name string, code jute.Op, path string, body []byte) Op {
	return Op{name: name, code: code, path: path, body: body, err: checkPath(path)}
}

// CreateOp is Client.Create as an Op.
func CreateOp(path string, data []byte, options CreateOptions) Op {
	acl := options.ACL
	if acl == nil {
		acl = []ACL{{Perms: PermAll, Scheme: "world", ID: "anyone"}}
	}
	code, mode, err := options.mode()
	op := pathOp("create", code, path, jute.AppendInt32(jute.AppendACLs(jute.AppendBuffer(nil, data), acl), mode))
	if code == jute.OpCreateTTL {
		op.body = jute.AppendInt64(op.body, options.TTL.Milliseconds())
	}
	if options.Sequential {
		op.sequential, op.err = true, checkPath(path+"0")
	}
	if err != nil {
		op.err = err
	}
	return op
}

func (o CreateOptions) mode() (jute.Op, jute.CreateMode, error) {
	switch {
	case o.Container && (o.Ephemeral || o.Sequential || o.TTL != 0):
		return jute.OpCreate2, 0, fmt.Errorf("%w: a container cannot be ephemeral or sequential, or have a TTL", ErrBadArguments)
	case o.Ephemeral && o.TTL != 0:
		return jute.OpCreate2, 0, fmt.Errorf("%w: an ephemeral node cannot have a TTL", ErrBadArguments)
	case o.Container:
		return jute.OpCreateContainer, jute.Container, nil
	case o.TTL != 0 && o.Sequential:
		return jute.OpCreateTTL, jute.TTLSequential, nil
	case o.TTL != 0:
		return jute.OpCreateTTL, jute.TTL, nil
	case o.Ephemeral && o.Sequential:
		return jute.OpCreate2, jute.EphemeralSequential, nil
	case o.Ephemeral:
		return jute.OpCreate2, jute.Ephemeral, nil
	case o.Sequential:
		return jute.OpCreate2, jute.PersistentSequential, nil
	}
	return jute.OpCreate2, jute.Persistent, nil
}

// DeleteOp is Client.Delete as an Op.
func DeleteOp(path string, version int32) Op {
	return pathOp("delete", jute.OpDelete, path, jute.AppendInt32(nil, version))
}

// SetOp is Client.Set as an Op.
func SetOp(path string, data []byte, version int32) Op {
	return pathOp("set", jute.OpSetData, path, jute.AppendInt32(jute.AppendBuffer(nil, data), version))
}

// CheckOp makes a Multi fail unless the znode exists and has the version.
func CheckOp(path string, version int32) Op {
	return pathOp("check", jute.OpCheck, path, jute.AppendInt32(nil, version))
}

// GetOp is Client.Get as an Op, without a watch.
func GetOp(path string) Op { return readOp("get", jute.OpGetData, path) }

// ChildrenOp is Client.Children as an Op, without a watch or a Stat.
func ChildrenOp(path string) Op { return readOp("list", jute.OpGetChildren, path) }

func existsOp(path string) Op { return readOp("stat", jute.OpExists, path) }

func syncOp(path string) Op { return pathOp("sync", jute.OpSync, path, nil) }

func readOp(name string, code jute.Op, path string) Op {
	return pathOp(name, code, path, jute.AppendBool(nil, false))
}

// watched returns a read that also sets a one-shot watch, unless watcher is nil.
func (op Op) watched(watcher Watcher) Op {
	if watcher != nil {
		op.body, op.watch = jute.AppendBool(nil, true), &watch{kind: DataWatch, watcher: watcher}
		if op.code == jute.OpGetChildren2 {
			op.watch.kind = ChildWatch
		}
	}
	return op
}

func (op Op) serverPath(root chroot) string {
	switch {
	case op.outside:
		return op.path
	case op.path == "/" && op.sequential:
		return string(root) + "/" // The counter is the whole name.
	}
	return root.toServer(op.path)
}

// append appends the request without its header.
func (op Op) append(b []byte, root chroot) []byte {
	if op.path != "" {
		b = jute.AppendString(b, op.serverPath(root))
	}
	return append(b, op.body...)
}

// fail names the operation in err.
func (op Op) fail(err error) error {
	switch {
	case err == nil:
		return nil
	case op.path == "":
		return fmt.Errorf("%s: %w", op.name, err)
	}
	return fmt.Errorf("%s %q: %w", op.name, op.path, err)
}

// readResult reads the body of a good reply, or of an entry in a multi.
func readResult(d *jute.Decoder, code jute.Op, root chroot) (r Result) {
	switch code {
	case jute.OpCreate:
		r.Path, _ = root.toCaller(string(d.Buffer()))
	case jute.OpCreate2, jute.OpCreateContainer, jute.OpCreateTTL:
		r.Path, _ = root.toCaller(string(d.Buffer()))
		r.Stat.Decode(d)
	case jute.OpGetData, jute.OpReconfig:
		r.Data = d.Buffer()
		r.Stat.Decode(d)
	case jute.OpExists, jute.OpSetData, jute.OpSetACL:
		r.Stat.Decode(d)
	case jute.OpGetChildren, jute.OpGetEphemerals:
		r.Children = readStrings(d)
	case jute.OpGetChildren2:
		r.Children = readStrings(d)
		r.Stat.Decode(d)
	}
	return r
}

func readStrings(d *jute.Decoder) []string {
	list := make([]string, d.Count())
	for i := range list {
		list[i] = string(d.Buffer())
	}
	return list
}
