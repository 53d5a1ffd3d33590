//go:build linux && interop

package differential

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// side is one of the two servers. Session ids and times cannot agree between
// servers, so it checks them and then rewrites them to values that can.
type side struct {
	*deployment
	began    time.Time
	sessions map[jute.SessionID]jute.SessionID // To their order of creation.
	times    map[jute.Zxid]int64
	// leveller is nil unless the pair is of ensembles that Rookery leads on one side.
	leveller *zktest.Client
}

// pair keeps two servers in lockstep, so that even their zxids agree.
type pair struct {
	t             *testing.T
	rookery, java *side
	recent        []string
	// outcomes counts what was compared, to show that the test reached it.
	outcomes map[outcome]int
	events   map[jute.EventType]int
}

type outcome struct {
	op   jute.Op
	code jute.Code
}

// twin is the same session on both servers.
type twin struct {
	name          string
	rookery, java *zktest.Conn
}

func newPair(t *testing.T, subject layout, config cluster.Config) *pair {
	newSide := func(l layout) *side {
		d := l.start(t, config)
		for _, s := range d.servers {
			// Odd requests, such as a container flag on a plain create, make Java disagree with itself.
			s.MismatchExpected = l.writer() == cluster.Java
		}
		return &side{deployment: d, began: time.Now(), sessions: map[jute.SessionID]jute.SessionID{}, times: map[jute.Zxid]int64{}}
	}
	p := &pair{t: t, rookery: newSide(subject), java: newSide(subject.inJava()), outcomes: map[outcome]int{}, events: map[jute.EventType]int{}}
	p.levelEpochs()
	if subject.leader == cluster.Rookery {
		p.openLevellers()
	}
	return p
}

func (p *pair) openLevellers() {
	p.rookery.leveller, p.java.leveller = p.rookery.Connect(), p.java.Connect()
}

// levelResume gives Java an error txn if Rookery has just logged a resume.
func (p *pair) levelResume() {
	if p.java.leveller == nil {
		return
	}
	if got, want := p.rookery.leveller.OK(zktest.Sync("/")).Zxid, p.java.leveller.OK(zktest.Sync("/")).Zxid; got == want+1 {
		p.java.leveller.Want(jute.NoNode, zktest.Delete("/never made", jute.AnyVersion))
	}
}

// levelEpochs makes up for an election that one side had to repeat.
func (p *pair) levelEpochs() {
	for {
		switch got, want := p.rookery.epoch(), p.java.epoch(); {
		case got < want:
			p.rookery.restart()
		case got > want:
			p.java.restart()
		default:
			return
		}
	}
}

func (p *pair) note(format string, args ...any) {
	const kept = 25
	p.recent = append(p.recent[max(0, len(p.recent)-kept):], fmt.Sprintf(format, args...))
}

func (p *pair) fail(format string, args ...any) {
	p.t.Helper()
	p.t.Fatalf("%s\nthe last steps were:\n%s", fmt.Sprintf(format, args...), strings.Join(p.recent, "\n"))
}

// connect opens a session for w, or resumes the one it has, and reports whether the servers granted it.
func (p *pair) connect(w *twin, o zktest.Options) bool {
	p.note("%s connects: resuming=%t %+v", w.name, w.java != nil, o)
	dial := func(s *side, old *zktest.Conn) *zktest.Conn {
		if old != nil {
			o.Session, o.Password, o.LastZxidSeen = old.Session, old.Password, old.LastZxid
		}
		c, err := zktest.Dial(s.Addr, o)
		if errors.Is(err, zktest.ErrSessionExpired) {
			return nil
		}
		if err != nil || len(c.Password) != 16 || old != nil && c.Session != old.Session {
			p.fail("%v: connect: %+v, %v", s, c, err)
		}
		if old == nil {
			s.sessions[c.Session] = jute.SessionID(len(s.sessions) + 1)
		}
		return zktest.Wrap(p.t, c).Conn
	}
	got, want := dial(p.rookery, w.rookery), dial(p.java, w.java)
	if w.java != nil {
		p.levelResume()
	}
	if got == nil && want == nil {
		return false
	}
	if got == nil || want == nil || got.TimeoutMillis != want.TimeoutMillis || got.HasReadOnly != want.HasReadOnly || got.ReadOnly != want.ReadOnly {
		p.fail("connect replies differ:\nRookery %+v\n   Java %+v", got, want)
	}
	w.rookery, w.java = got, want
	return true
}

// hangUp waits for each server to close too. If a session resumes before Java has dropped its old
// connection, Java forgets the new one, and leaves it open at the next resume.
func (w *twin) hangUp() {
	for _, c := range []*zktest.Conn{w.rookery, w.java} {
		// These fail only on a connection that has ended already.
		_ = c.SetReadDeadline(time.Now().Add(c.Wait))
		_ = c.Conn.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, c.Conn)
		c.Close()
	}
}

// exchange returns each server's replies and notifications, up to the last reply or a close.
func (p *pair) exchange(w *twin, requests ...zktest.Request) (got, want []zktest.Reply) {
	for _, r := range requests {
		if r.Op != jute.OpPing {
			p.note("%s sends op %d %.200q", w.name, r.Op, r.Body)
		}
	}
	// A send fails only on a closed connection, which the receiving reports.
	_, _ = w.rookery.Send(requests...), w.java.Send(requests...)
	return p.receive(p.rookery, w.rookery, len(requests)), p.receive(p.java, w.java, len(requests))
}

func (p *pair) receive(s *side, c *zktest.Conn, replies int) []zktest.Reply {
	var stream []zktest.Reply
	for replies > 0 {
		r, err := c.Receive()
		if zktest.IsClosed(err) {
			break
		}
		if err == nil {
			err = s.normalize(&r)
		}
		if err != nil {
			p.fail("%v: %v, after%s", s, err, show(stream))
		}
		if !r.IsEvent() {
			replies--
		}
		stream = append(stream, r)
	}
	return stream
}

func (s *side) normalize(r *zktest.Reply) error {
	maskEventZxid(r)
	sortIdentities(r.ACL)
	err := s.normalizeStat(&r.Stat)
	for i := range r.Entries {
		err = cmp.Or(err, s.normalizeStat(&r.Entries[i].Stat))
	}
	return err
}

// sortIdentities sorts each run of entries that one auth entry may have become. Java takes them from a hash set.
func sortIdentities(acl []jute.ACL) {
	isLogin := func(entry jute.ACL) bool { return entry.Scheme == "digest" || entry.Scheme == "sasl" }
	for len(acl) > 0 {
		n := 1
		for n < len(acl) && isLogin(acl[0]) && isLogin(acl[n]) && acl[n].Perms == acl[0].Perms {
			n++
		}
		slices.SortFunc(acl[:n], func(a, b jute.ACL) int { return cmp.Or(cmp.Compare(a.Scheme, b.Scheme), cmp.Compare(a.ID, b.ID)) })
		acl = acl[n:]
	}
}

func (s *side) normalizeStat(stat *jute.Stat) error {
	if owner, ok := s.sessions[stat.EphemeralOwner]; ok {
		stat.EphemeralOwner = owner
	}
	return cmp.Or(s.normalizeTime(stat.Czxid, &stat.Ctime), s.normalizeTime(stat.Mzxid, &stat.Mtime))
}

// normalizeTime checks that a txn has one time, near the test's, and zeroes it.
func (s *side) normalizeTime(zxid jute.Zxid, millis *int64) error {
	if zxid == 0 {
		return nil
	}
	if known, ok := s.times[zxid]; ok && known != *millis || time.UnixMilli(*millis).Sub(s.began).Abs() > time.Hour {
		return fmt.Errorf("txn %v has the time %d, and had %d", zxid, *millis, known)
	}
	s.times[zxid], *millis = *millis, 0
	return nil
}

// agree fails the test unless the streams are equal, and returns the replies among them.
func (p *pair) agree(w *twin, got, want []zktest.Reply) []zktest.Reply {
	if !reflect.DeepEqual(got, want) {
		same := 0
		for same < min(len(got), len(want)) && reflect.DeepEqual(got[same], want[same]) {
			same++
		}
		p.fail("%s: both sent:%s\nthen Rookery:%s\nand Java:%s", w.name, show(got[:same]), show(got[same:]), show(want[same:]))
	}
	for _, r := range want {
		if r.IsEvent() {
			p.events[r.Event]++
		} else {
			p.outcomes[outcome{r.Op, r.Outcome()}]++
		}
		if slices.ContainsFunc(r.Entries, func(entry zktest.Reply) bool { return entry.Op == jute.OpCheck }) {
			p.outcomes[outcome{jute.OpCheck, jute.OK}]++ // It has no reply of its own.
		}
	}
	return slices.DeleteFunc(want, func(r zktest.Reply) bool { return r.IsEvent() })
}

// do pipelines the requests to both servers and returns the agreed replies.
func (p *pair) do(w *twin, requests ...zktest.Request) []zktest.Reply {
	got, want := p.exchange(w, requests...)
	return p.agree(w, got, want)
}

// doUnordered is do for a closing session, whose ephemerals go in no set order.
func (p *pair) doUnordered(w *twin, request zktest.Request) {
	got, want := p.exchange(w, request)
	for _, stream := range [][]zktest.Reply{got, want} {
		slices.SortFunc(stream[:max(0, len(stream)-1)], func(a, b zktest.Reply) int {
			return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Event, b.Event))
		})
	}
	p.agree(w, got, want)
}

// wantClosed waits for both servers to close w's connections.
func (p *pair) wantClosed(w *twin) {
	got, want := p.receive(p.rookery, w.rookery, 1), p.receive(p.java, w.java, 1)
	if len(got)+len(want) > 0 {
		p.fail("%s: want a close; Rookery sent:%s\nand Java:%s", w.name, show(got), show(want))
	}
	w.hangUp()
}

// compareTrees needs a session that may read everything.
func (p *pair) compareTrees(w *twin) {
	dump := func(s *side, c *zktest.Conn) zktest.Tree {
		tree, err := c.Dump()
		for path, node := range tree {
			err = cmp.Or(err, s.normalizeStat(&node.Stat))
			sortIdentities(node.ACL)
			tree[path] = node
		}
		if err != nil {
			p.fail("%v: %v", s, err)
		}
		return tree
	}
	got, want := dump(p.rookery, w.rookery), dump(p.java, w.java)
	if diff := got.Diff(want); diff != "" {
		p.fail("Rookery's tree differs from Java's:\n%s", diff)
	}
}

func show(stream []zktest.Reply) string {
	var text string
	for _, r := range stream {
		text += "\n    " + r.String()
	}
	return text
}
