package zktest

import (
	"crypto/sha1"
	"encoding/base64"
	"strings"

	"rookery/jute"
)

// Request is one request, ready to send. Tests of bad input fill it in by hand.
type Request struct {
	Op jute.Op
	// Xid is zero to take the connection's next number.
	Xid  jute.Xid
	Body []byte
}

// WatchKind selects watches in checkWatches and removeWatches.
type WatchKind int32

// The kinds of watch.
const (
	ChildWatch WatchKind = iota + 1
	DataWatch
	AnyWatch
	PersistentWatch
	RecursiveWatch
)

// WatchMode says what addWatch sets.
type WatchMode int32

// The modes of addWatch.
const (
	Persistent WatchMode = iota
	Recursive
)

// Watches are the paths that a resuming client still waits on.
type Watches struct {
	Data, Exist, Child []string
	// Only SetWatches2 sends these.
	Persistent, Recursive []string
}

// OpenACL lets anyone do anything.
var OpenACL = []jute.ACL{{Perms: jute.PermAll, Scheme: "world", ID: "anyone"}}

// DigestID returns the id that the credentials "user:password" have in an ACL.
func DigestID(credentials string) string {
	user, _, _ := strings.Cut(credentials, ":")
	sum := sha1.Sum([]byte(credentials))
	return user + ":" + base64.StdEncoding.EncodeToString(sum[:])
}

func text(s string) []byte { return jute.AppendString(nil, s) }

func appendStrings(b []byte, lists ...[]string) []byte {
	for _, list := range lists {
		b = jute.AppendInt32(b, int32(len(list)))
		for _, s := range list {
			b = jute.AppendString(b, s)
		}
	}
	return b
}

// CreateWith builds a create, create2 or createContainer request.
func CreateWith(op jute.Op, path string, data []byte, acl []jute.ACL, mode jute.CreateMode) Request {
	return Request{Op: op, Body: jute.AppendInt32(jute.AppendACLs(jute.AppendBuffer(text(path), data), acl), mode)}
}

// Create builds a create request with OpenACL.
func Create(path string, data []byte, mode jute.CreateMode) Request {
	return CreateWith(jute.OpCreate, path, data, OpenACL, mode)
}

// Create2 builds a create2 request, whose reply has a Stat.
func Create2(path string, data []byte, acl []jute.ACL, mode jute.CreateMode) Request {
	return CreateWith(jute.OpCreate2, path, data, acl, mode)
}

// CreateContainer builds a createContainer request with OpenACL.
func CreateContainer(path string, data []byte) Request {
	return CreateWith(jute.OpCreateContainer, path, data, OpenACL, jute.Container)
}

// CreateTTL builds a createTTL request.
func CreateTTL(path string, data []byte, acl []jute.ACL, mode jute.CreateMode, ttlMillis int64) Request {
	r := CreateWith(jute.OpCreateTTL, path, data, acl, mode)
	r.Body = jute.AppendInt64(r.Body, ttlMillis)
	return r
}

// Delete builds a delete request.
func Delete(path string, version int32) Request {
	return Request{Op: jute.OpDelete, Body: jute.AppendInt32(text(path), version)}
}

// SetData builds a setData request. Nil data is sent as null.
func SetData(path string, data []byte, version int32) Request {
	return Request{Op: jute.OpSetData, Body: jute.AppendInt32(jute.AppendBuffer(text(path), data), version)}
}

// SetACL builds a setACL request.
func SetACL(path string, acl []jute.ACL, aversion int32) Request {
	return Request{Op: jute.OpSetACL, Body: jute.AppendInt32(jute.AppendACLs(text(path), acl), aversion)}
}

// Check builds a check entry for Multi.
func Check(path string, version int32) Request {
	return Request{Op: jute.OpCheck, Body: jute.AppendInt32(text(path), version)}
}

func read(op jute.Op, path string, watch bool) Request {
	return Request{Op: op, Body: jute.AppendBool(text(path), watch)}
}

// Exists builds an exists request.
func Exists(path string, watch bool) Request { return read(jute.OpExists, path, watch) }

// GetData builds a getData request.
func GetData(path string, watch bool) Request { return read(jute.OpGetData, path, watch) }

// GetChildren builds a getChildren request.
func GetChildren(path string, watch bool) Request { return read(jute.OpGetChildren, path, watch) }

// GetChildren2 builds a getChildren2 request, whose reply has a Stat.
func GetChildren2(path string, watch bool) Request { return read(jute.OpGetChildren2, path, watch) }

// GetACL builds a getACL request.
func GetACL(path string) Request { return Request{Op: jute.OpGetACL, Body: text(path)} }

// Sync builds a sync request.
func Sync(path string) Request { return Request{Op: jute.OpSync, Body: text(path)} }

// GetEphemerals builds a getEphemerals request.
func GetEphemerals(prefix string) Request {
	return Request{Op: jute.OpGetEphemerals, Body: text(prefix)}
}

// GetAllChildrenNumber builds a getAllChildrenNumber request.
func GetAllChildrenNumber(path string) Request {
	return Request{Op: jute.OpGetAllChildrenNumber, Body: text(path)}
}

// Ping builds a ping.
func Ping() Request { return Request{Op: jute.OpPing, Xid: jute.XidPing} }

// CloseSession builds a closeSession request.
func CloseSession() Request { return Request{Op: jute.OpCloseSession} }

// WhoAmI builds a whoAmI request.
func WhoAmI() Request { return Request{Op: jute.OpWhoAmI} }

// Auth builds an auth request.
func Auth(scheme, credentials string) Request {
	body := jute.AppendString(jute.AppendString(jute.AppendInt32(nil, int32(0)), scheme), credentials)
	return Request{Op: jute.OpAuth, Xid: jute.XidAuth, Body: body}
}

// SASL builds one step of a SASL exchange.
func SASL(token []byte) Request { return Request{Op: jute.OpSASL, Body: jute.AppendBuffer(nil, token)} }

// AddWatch builds an addWatch request.
func AddWatch(path string, mode WatchMode) Request {
	return Request{Op: jute.OpAddWatch, Body: jute.AppendInt32(text(path), mode)}
}

// CheckWatches builds a checkWatches request.
func CheckWatches(path string, kind WatchKind) Request {
	return Request{Op: jute.OpCheckWatches, Body: jute.AppendInt32(text(path), kind)}
}

// RemoveWatches builds a removeWatches request.
func RemoveWatches(path string, kind WatchKind) Request {
	return Request{Op: jute.OpRemoveWatches, Body: jute.AppendInt32(text(path), kind)}
}

// SetWatches builds a setWatches request for a client that has seen every change up to seen.
func SetWatches(seen jute.Zxid, w Watches) Request {
	body := appendStrings(jute.AppendInt64(nil, seen), w.Data, w.Exist, w.Child)
	return Request{Op: jute.OpSetWatches, Xid: jute.XidSetWatches, Body: body}
}

// SetWatches2 is SetWatches with the persistent and recursive lists.
func SetWatches2(seen jute.Zxid, w Watches) Request {
	r := SetWatches(seen, w)
	r.Op, r.Body = jute.OpSetWatches2, appendStrings(r.Body, w.Persistent, w.Recursive)
	return r
}

// Reconfig builds a reconfig request. An empty list is sent as null.
func Reconfig(joining, leaving, members string, fromConfig jute.Zxid) Request {
	var body []byte
	for _, list := range []string{joining, leaving, members} {
		body = jute.AppendBuffer(body, append([]byte(nil), list...))
	}
	return Request{Op: jute.OpReconfig, Body: jute.AppendInt64(body, fromConfig)}
}

// Multi builds a multi request.
func Multi(entries ...Request) Request { return multi(jute.OpMulti, entries) }

// MultiRead builds a multiRead request.
func MultiRead(entries ...Request) Request { return multi(jute.OpMultiRead, entries) }

func multi(op jute.Op, entries []Request) Request {
	var body []byte
	for _, entry := range entries {
		body = append(jute.MultiHeader{Op: entry.Op, Code: -1}.Append(body), entry.Body...)
	}
	return Request{Op: op, Body: jute.AppendMultiEnd(body)}
}

// AppendFrame appends r as it goes on the wire, under its own Xid.
func (r Request) AppendFrame(b []byte) []byte {
	b, start := jute.BeginFrame(b)
	return jute.EndFrame(append(jute.RequestHeader{Xid: r.Xid, Op: r.Op}.Append(b), r.Body...), start)
}
