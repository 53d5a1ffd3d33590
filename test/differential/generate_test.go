//go:build linux && interop

package differential

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// generator makes requests over a namespace so small that they collide.
type generator struct {
	*rand.Rand
	profile
	ensemble bool
	root     string
	// created holds recent new paths, sequential ones included.
	created []string
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g *generator) validPath() string {
	if len(g.created) > 0 && g.oneIn(2) {
		return pick(g, g.created[max(0, len(g.created)-8):]...)
	}
	path := g.root
	for range pick(g, 1, 1, 2, 2, 3) {
		path += pick(g, "/a", "/a", "/b", "/b", "/é世")
	}
	return path
}

// astral is a character above U+FFFF, which Java cannot send back.
const astral = "\U0001F600"

func (g *generator) path() string {
	if !g.oneIn(12) {
		return g.validPath()
	}
	if g.oneIn(4) {
		return pick(g, "relative", "relative/x", "//", "/missing/x")
	}
	return g.validPath() + pick(g, "/", "//x", "/.", "/..", "/./x", "/...", "/.x", "/ ", "/\x00", "/x\x01", "/\x7f", "/\u009f", "/\u00a0",
		"/\ud7ff", "/\ue000", "/\uf8ff", "/\uf900", "/\uffef", "/\ufff0", "/"+astral, "/0000000001")
}

// readPath may also name znodes that the writes must leave alone.
func (g *generator) readPath() string {
	if g.oneIn(8) {
		path := pick(g, g.root, g.root, g.root, "/", "", "/zookeeper", "/zookeeper/config", "/zookeeper/quota",
			"/zookeeper/quota"+g.root+"/a/zookeeper_stats")
		if !g.ensemble || path != "/zookeeper/config" { // There it names each side's own ports.
			return path
		}
	}
	return g.path()
}

func (g *generator) data() []byte {
	if g.oneIn(8) {
		return pick(g, nil, []byte{}, []byte{0, 0xff}, bytes.Repeat([]byte("big"), 3000))
	}
	return bytes.Repeat([]byte{byte('a' + g.IntN(26))}, 1+g.IntN(20))
}

func (g *generator) version() int32 { return pick[int32](g, -1, -1, -1, -1, -1, 0, 0, 1, 2, -2) }

var credentials = []string{"ann:secret", "bob:secret", "ann:other", "nopassword", "a:b:c"}

func (g *generator) acl() []jute.ACL {
	if !g.acls || g.oneIn(2) {
		return zktest.OpenACL
	}
	var list []jute.ACL
	for range pick(g, 0, 1, 1, 1, 1, 2, 2, 2, 3, 4) {
		id := pick(g, "world anyone", "world anyone", "auth ", "auth ignored", "digest "+zktest.DigestID(pick(g, credentials...)),
			"digest "+zktest.DigestID(credentials[0]), "ip "+pick(g, "127.0.0.1", "127.0.0.0/8", "127.0.0.2/31", "0.0.0.0/0", "192.0.2.1"),
			"sasl "+pick(g, saslUsers...))
		if g.oneIn(12) {
			id = pick(g, "world someone", "unknown x", " ", "super ", "digest nocolon", "digest a:b:c", "digest a:", "digest :b",
				"ip 1.2.3", "ip 1.2.3.256", "ip 1.2.3.4/33", "ip 1.2.3.4/", "ip host", "ip ")
		}
		entry := jute.ACL{Perms: pick(g, jute.PermAll, jute.PermAll, jute.Perms(g.IntN(32)), jute.Perms(g.IntN(64)))}
		entry.Scheme, entry.ID, _ = strings.Cut(id, " ")
		list = append(list, entry)
		if g.oneIn(10) {
			list = append(list, entry)
		}
	}
	return list
}

// create makes a create whose opcode and flags belong together.
func (g *generator) create(plainOps ...jute.Op) zktest.Request {
	switch g.IntN(10) {
	case 0:
		return zktest.CreateWith(jute.OpCreateContainer, g.path(), g.data(), g.acl(), jute.Container)
	case 1:
		return zktest.CreateTTL(g.path(), g.data(), g.acl(), pick(g, jute.TTL, jute.TTLSequential), pick[int64](g, 1, 60000, 60000, 1<<40-1, 1<<40, 0, -1))
	}
	mode := pick(g, jute.Persistent, jute.Persistent, jute.Persistent, jute.Persistent, jute.Ephemeral, jute.PersistentSequential, jute.EphemeralSequential)
	return zktest.CreateWith(pick(g, plainOps...), g.path(), g.data(), g.acl(), unlessRefusedLocally(g.profile, mode))
}

// oddCreate makes a create whose flags do not suit its opcode.
func (g *generator) oddCreate() zktest.Request {
	switch g.IntN(3) {
	case 0:
		return zktest.CreateTTL(g.path(), g.data(), g.acl(), pick[jute.CreateMode](g, 0, 1, 4, 7), 1000)
	case 1:
		return zktest.CreateWith(jute.OpCreateContainer, g.path(), g.data(), g.acl(), pick[jute.CreateMode](g, 0, 2, 5, 7))
	}
	return zktest.CreateWith(pick(g, jute.OpCreate, jute.OpCreate2), g.path(), g.data(), g.acl(), pick[jute.CreateMode](g, 4, 5, 6, 7, -1))
}

func (g *generator) delete() zktest.Request {
	if g.oneIn(30) {
		return zktest.Delete(pick(g, "", "/", "/zookeeper", "/zookeeper/quota", "/zookeeper/config"), jute.AnyVersion)
	}
	return zktest.Delete(g.path(), g.version())
}

func (g *generator) setData() zktest.Request { return zktest.SetData(g.path(), g.data(), g.version()) }

func (g *generator) multi() zktest.Request {
	var entries []zktest.Request
	if g.oneIn(2) { // Entries picked one by one would seldom all succeed.
		parent := g.validPath() + "/m"
		entries = []zktest.Request{
			zktest.CreateWith(createInMulti, parent, g.data(), g.acl(), pick(g, jute.Persistent, jute.Persistent, jute.Ephemeral)),
			zktest.SetData(parent, g.data(), 0),
			zktest.Check(parent, 1),
			zktest.Create(parent+"/c", g.data(), jute.Persistent),
			zktest.Delete(parent+"/c", 0),
			zktest.Delete(parent, 1),
			zktest.Create(parent, g.data(), pick(g, jute.Persistent, jute.PersistentSequential)),
		}[:1+g.IntN(7)]
	}
	for range pick(g, 0, 0, 1, 1, 2, 3) {
		entries = append(entries, pick(g, g.create(createInMulti), g.delete(), g.setData(), zktest.Check(g.path(), g.version())))
	}
	return zktest.Multi(withinOneQuotaCheck(g.profile, entries)...)
}

func (g *generator) write() zktest.Request {
	switch n := g.IntN(10); {
	case n < 4:
		return g.create(jute.OpCreate, jute.OpCreate2)
	case n < 6:
		return g.delete()
	case n < 8:
		return g.setData()
	}
	return g.multi()
}

func (g *generator) multiRead() zktest.Request {
	var entries []zktest.Request
	for range g.IntN(4) {
		entries = append(entries, pick(g, zktest.GetData, zktest.GetChildren)(g.readPath(), g.oneIn(2)))
	}
	if g.oneIn(10) {
		entries = append(entries, pick(g, g.setData(), zktest.GetACL(g.root)))
	}
	return zktest.MultiRead(entries...)
}

func (g *generator) read(modes watchModes) zktest.Request {
	path := g.readPath()
	watch := g.oneIn(2) && modes.of(g, path) == oneShot
	switch g.IntN(14) {
	case 0, 1:
		return zktest.GetChildren(path, watch)
	case 2:
		return zktest.GetChildren2(path, watch)
	case 3:
		return zktest.GetACL(path)
	case 4:
		return zktest.GetAllChildrenNumber(nameRootWithSlash(path))
	case 5:
		return zktest.GetEphemerals(pick(g, path, g.root+"/a", "/", "", " "))
	case 6:
		return pick(g, zktest.Sync(strings.ReplaceAll(path, astral, "x")), zktest.Ping(), zktest.WhoAmI())
	case 7:
		return g.multiRead()
	case 8, 9:
		if existsNeedsNoProbe(g.profile) {
			return zktest.Exists(path, watch)
		}
	case 10:
		path = pick(g, g.root, g.validPath(), g.validPath(), "/")
		if modes.of(g, path) != oneShot {
			return zktest.AddWatch(path, modes.of(g, path))
		}
	}
	return zktest.GetData(path, watch && modes.of(g, path) == oneShot)
}

// watches makes the lists of a client that reconnects.
func (g *generator) watches(modes watchModes) zktest.Watches {
	var w zktest.Watches
	for range g.IntN(10) {
		path := pick(g, g.root, g.validPath(), g.validPath(), g.validPath())
		list := pick(g, &w.Data, &w.Exist, &w.Child)
		switch modes.of(g, path) {
		case zktest.Persistent:
			list = &w.Persistent
		case zktest.Recursive:
			list = &w.Recursive
		}
		*list = append(*list, path)
	}
	return w
}

// malformed makes a request that a server must refuse or that carries bytes it must ignore.
func (g *generator) malformed(modes watchModes) zktest.Request {
	r := pick(g, g.write(), g.read(modes), zktest.SetACL(g.validPath(), g.acl(), -1))
	startsWithPath := !slices.Contains([]jute.Op{jute.OpMulti, jute.OpMultiRead, jute.OpPing, jute.OpWhoAmI}, r.Op)
	switch n := g.IntN(8); {
	case n == 0:
		r.Body = append(r.Body, "spare bytes"...)
	case n == 1:
		return pick(g, zktest.AddWatch(g.root, 2), zktest.CheckWatches(g.root, 0), zktest.RemoveWatches(g.root, 6),
			zktest.Multi(g.setData(), zktest.GetData(g.root, false)), zktest.Multi(zktest.SetACL(g.root, zktest.OpenACL, -1)))
	case n == 2 && startsWithPath:
		r.Body = append(jute.AppendInt32(nil, pick[int32](g, -2, 1<<30, 1<<31-1)), r.Body[4:]...)
	case n == 3 && startsWithPath && takesNullPath(r.Op):
		d := jute.NewDecoder(r.Body)
		d.Buffer()
		r.Body = append(jute.AppendBuffer(nil, nil), d.Rest()...)
	case n == 4:
		r = zktest.SetWatches(0, g.watches(modes))
		fallthrough
	case len(r.Body) > 0:
		r.Body = r.Body[:g.IntN(len(r.Body))]
	}
	return r
}
