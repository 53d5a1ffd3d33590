//go:build linux && interop

package differential

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

const (
	participant = "participant"
	observer    = "observer"

	anyConfig jute.Zxid = -1
)

// Each story starts with three voters, led by the third. A story has at most one
// change of leader, since the two kinds need not choose the same successor.
func TestReconfigsGoAsInJava(t *testing.T) {
	t.Parallel()
	for name, story := range map[string]func(*reconfiguration){
		"incremental changes, and the leader leaves":   changeIncrementally,
		"whole memberships, and the leader is demoted": replaceMemberships,
		"the leader moves its ports":                   moveLeadersPorts,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			compareTranscripts(t, func(t *testing.T, kind cluster.Kind, seen *transcript) {
				r := startReconfiguration(t, kind, seen)
				story(r)
				r.change("the new leader removes a stranger", zktest.Reconfig("", "9", "", r.version))
			})
		})
	}
}

func changeIncrementally(r *reconfiguration) {
	one, leader, four := r.Servers[0], r.Servers[2], r.startJoiner(4)
	first := r.version
	r.change("add a voter", zktest.Reconfig(four.As(participant), "", "", first))
	r.refuse("a version that has been replaced", zktest.Reconfig("", "4", "", first), jute.BadVersion)

	r.Observers = []*cluster.Server{four}
	r.change("demote a follower", zktest.Reconfig(four.As(observer), "", "", anyConfig))
	r.Observers = nil
	r.change("promote it by a line with no role", zktest.Reconfig(strings.Replace(four.As(participant), ":"+participant, "", 1), "", "", r.version))

	r.movePorts(one)
	r.change("move a follower's ports", zktest.Reconfig(one.As(participant), "", "", anyConfig))
	r.change("remove a follower", zktest.Reconfig("", "4", "", r.version))
	r.change("add one and remove another", zktest.Reconfig(four.As(participant), "1", "", anyConfig))
	r.Voters = append(r.Voters, four)
	r.retire(one)
	r.handOver("remove the leader", zktest.Reconfig("", "3", "", r.version))
	r.retire(leader)
	r.change("add a voter whose id shares a place in Java's table", zktest.Reconfig(r.startJoiner(6).As(participant), "", "", anyConfig))
}

func replaceMemberships(r *reconfiguration) {
	voters, leader, four := r.Lines(), r.Servers[2], r.startJoiner(4)
	whole := func(from jute.Zxid, lines ...string) zktest.Request {
		return zktest.Reconfig("", "", strings.Join(slices.Concat(lines, voters), ","), from)
	}
	first := r.version
	r.change("add a voter", whole(first, four.As(participant)))
	r.refuse("a version that has been replaced", whole(first), jute.BadVersion)
	r.change("set groups and weights", whole(anyConfig, four.As(participant), "group.7=3:1:2", "group.2=4", "weight.2=5", "weight.4=0"))
	r.refuse("an incremental change to groups", zktest.Reconfig("", "4", "", anyConfig), jute.BadArguments)

	r.Observers = []*cluster.Server{four}
	r.movePorts(four)
	r.change("drop the groups, and demote and move a follower", whole(r.version, four.As(observer)))
	r.Observers = nil
	r.change("remove the observer", whole(anyConfig))
	r.retire(four)

	r.Observers, voters = []*cluster.Server{leader}, voters[:2]
	r.handOver("demote the leader", whole(r.version, leader.As(observer)))
}

func moveLeadersPorts(r *reconfiguration) {
	leader := r.Servers[2]
	r.movePorts(leader)
	r.handOver("move the leader's ports", zktest.Reconfig(leader.As(participant), "", "", r.version))
}

// reconfiguration drives one ensemble through server 2. Set Observers before a change of role.
type reconfiguration struct {
	*cluster.Ensemble
	t    *testing.T
	kind cluster.Kind
	seen *transcript
	// session is the only one, and visits every server. New ones would take a zxid for each attempt.
	session *zktest.Client
	version jute.Zxid
}

func startReconfiguration(t *testing.T, kind cluster.Kind, seen *transcript) *reconfiguration {
	e := cluster.StartLedBy(t, cluster.Reconfigurable, kind, kind, kind)
	r := &reconfiguration{Ensemble: e, t: t, kind: kind, seen: seen, session: e.Servers[1].Connect()}
	seen.namePorts(e.Servers...)
	r.survey("at first", 0)
	return r
}

func (r *reconfiguration) startJoiner(id int) *cluster.Server {
	s := r.StartJoiner(r.kind, id)
	r.seen.namePorts(s)
	return s
}

func (r *reconfiguration) movePorts(s *cluster.Server) {
	s.MovePorts()
	r.seen.namePorts(s)
}

func (r *reconfiguration) retire(s *cluster.Server) {
	s.Kill()
	gone := func(other *cluster.Server) bool { return other == s }
	r.Servers, r.Voters = slices.DeleteFunc(slices.Clone(r.Servers), gone), slices.DeleteFunc(slices.Clone(r.Voters), gone)
}

// visit moves the session to s, and returns the membership there once its version is past after.
func (r *reconfiguration) visit(s *cluster.Server, after jute.Zxid) (config zktest.Reply) {
	zktest.WaitFor(r.t, fmt.Sprintf("%v to serve a membership newer than %v", s, after), func() bool {
		r.session.Close()
		resume := r.session.Resume()
		resume.LastZxidSeen = 0 // Until an epoch's first write, a Java follower is behind the zxid that its leader shows.
		c, err := zktest.Dial(s.Addr, resume)
		if err != nil {
			return false
		}
		r.session = zktest.Wrap(r.t, c)
		replies, err := c.DoAll(zktest.Auth("digest", cluster.SuperCredentials), zktest.Sync("/"), zktest.GetData(cluster.ConfigPath, false))
		if err != nil {
			return false
		}
		config = replies[2]
		return config.Stat.Mzxid > after
	})
	return config
}

// watchConfig returns a client of server 2 that watches the membership.
func (r *reconfiguration) watchConfig() *zktest.Client {
	r.visit(r.Servers[slices.IndexFunc(r.Servers, func(s *cluster.Server) bool { return s.ID == 2 })], 0)
	r.session.OK(zktest.GetData(cluster.ConfigPath, true))
	return r.session
}

func (r *reconfiguration) change(name string, request zktest.Request) {
	c := r.watchConfig()
	reply := c.OK(request)
	r.seen.add("%s: the reply at %v has %s", name, reply.Zxid, r.describe(reply))
	r.addEvents(name, c, 1)
	r.survey(name, r.version)
	if r.version != reply.Zxid {
		r.t.Errorf("%s: txn %v made version %v", name, reply.Zxid, r.version)
	}
}

func (r *reconfiguration) refuse(name string, request zktest.Request, code jute.Code) {
	c := r.watchConfig()
	r.seen.add("%s: the refusal is at %v", name, c.Want(code, request).Zxid)
	r.addEvents(name, c, 0)
}

// handOver is change for a request that ends the leader's term. The reply and
// the event race with the close, so the watch is set again as a client would.
func (r *reconfiguration) handOver(name string, request zktest.Request) {
	c := r.watchConfig()
	before, epoch := r.version, c.LastZxid.Epoch()
	reply, err := c.Do(request)
	if !zktest.IsClosed(err) && (err != nil || reply.Code != jute.OK) {
		r.t.Fatalf("%s: %v, %v", name, reply, err)
	}
	zktest.WaitFor(r.t, "a new leader", func() bool {
		return slices.ContainsFunc(r.Servers, func(s *cluster.Server) bool {
			status := s.Status()
			return status.Mode == "leader" && status.Zxid.Epoch() > epoch
		})
	})
	r.survey(name, before)
	r.session.OK(zktest.SetWatches(before, zktest.Watches{Data: []string{cluster.ConfigPath}}))
	r.addEvents(name, r.session, 1)
}

func (r *reconfiguration) addEvents(name string, c *zktest.Client, want int) {
	events := c.Events()
	if len(events) != want {
		r.t.Errorf("%s: the events are %v, want %d", name, events, want)
	}
	for _, event := range events {
		maskEventZxid(&event)
		r.seen.add("%s: %v", name, event)
	}
}

// survey waits until every server is in its role with a version past after, and records what each has.
func (r *reconfiguration) survey(name string, after jute.Zxid) {
	r.Settle()
	for _, s := range r.Servers {
		config := r.visit(s, after)
		r.version = config.Stat.Mzxid
		r.seen.add("%s: server %d serves %s", name, s.ID, r.describe(config))
		zktest.WaitFor(r.t, fmt.Sprintf("%v to store version %v", s, r.version), func() bool { return s.HasStoredConfig(r.version) })
		r.seen.addConfigFiles(name, s)
	}
	r.Settle()
}

// describe checks what the transcript cannot: the version's epoch, and the time, which is each server's own.
func (r *reconfiguration) describe(config zktest.Reply) string {
	stat := config.Stat
	if !strings.HasSuffix(string(config.Data), fmt.Sprintf("\nversion=%x", int64(stat.Mzxid))) || stat.Mtime == 0 {
		r.t.Errorf("the Stat %+v does not suit the membership\n%s", stat, config.Data)
	}
	stat.Mtime = 0
	return fmt.Sprintf("%+v\n%s", stat, config.Data)
}
