//go:build linux && interop

package differential

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"rookery/internal/testing/soak"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
	"rookery/test/internal/workload"
)

// profile is one way to set up both servers.
type profile struct {
	name     string
	settings []string
	// rounds is for a standalone server in a soak run. A quick run and an ensemble get fewer.
	rounds int
	// acls draws ACLs other than the open one; sasl gives the servers a JAAS file.
	acls, sasl bool
	// hardQuotas rules out pipelining, since Java's totals leave out writes in flight.
	hardQuotas bool
	// required is the scheme that a connection must log in with.
	required string
	// localSessions needs an ensemble. Unless they upgrade, only a multi asks for an ephemeral.
	// Upgrades rule out pipelining too: Java can drop a request that arrives as its session's upgrade commits.
	localSessions, upgrades bool
	// reaches is what the run must have seen both servers answer.
	reaches []outcome
}

var profiles = []profile{
	{name: "defaults", rounds: 12, settings: []string{"rookery.reactors=3", "snapshot.compression.method=gz"}, reaches: slices.Concat(
		succeeding(jute.OpCreate, jute.OpCreate2, jute.OpCreateContainer, jute.OpDelete, jute.OpExists, jute.OpGetData, jute.OpSetData,
			jute.OpGetACL, jute.OpSetACL, jute.OpGetChildren, jute.OpGetChildren2, jute.OpSync, jute.OpPing, jute.OpMulti, jute.OpMultiRead,
			jute.OpCheckWatches, jute.OpRemoveWatches, jute.OpAuth, jute.OpSetWatches, jute.OpSetWatches2, jute.OpGetEphemerals,
			jute.OpGetAllChildrenNumber, jute.OpAddWatch, jute.OpWhoAmI, jute.OpCloseSession, jute.OpSASL, jute.OpCheck),
		[]outcome{
			{jute.OpCreate, jute.NodeExists}, {jute.OpCreate, jute.NoChildrenForEphemerals}, {jute.OpCreate, jute.BadArguments},
			{jute.OpCreateTTL, jute.Unimplemented}, {jute.OpDelete, jute.NotEmpty}, {jute.OpMulti, jute.BadVersion},
			{jute.OpGetData, jute.MarshallingError}, {jute.OpRemoveWatches, jute.NoWatcher}, {jute.OpReconfig, jute.ReconfigDisabled},
		})},
	{name: "ACLs and SASL", rounds: 12, acls: true, sasl: true,
		settings: []string{saslProvider, "superUser=root", "extendedTypesEnabled=true", "rookery.reactors=1", "snapshot.compression.method=snappy"},
		reaches: []outcome{
			{jute.OpCreateTTL, jute.OK}, {jute.OpCreate, jute.InvalidACL}, {jute.OpCreate, jute.NoAuth}, {jute.OpGetData, jute.NoAuth},
			{jute.OpSetACL, jute.NoAuth}, {jute.OpMulti, jute.NoAuth}, {jute.OpAuth, jute.AuthFailed}, {jute.OpSASL, jute.OK}, {jute.OpSASL, jute.AuthFailed},
		}},
	{name: "skipACL", rounds: 3, acls: true, settings: []string{"skipACL=yes"}, reaches: succeeding(jute.OpSetACL)},
	{name: "enforceQuota", rounds: 8, hardQuotas: true, settings: []string{"enforceQuota=true", "extendedTypesEnabled=true"},
		reaches: []outcome{{jute.OpCreate, jute.QuotaExceeded}, {jute.OpSetData, jute.QuotaExceeded}, {jute.OpMulti, jute.QuotaExceeded}}},
	{name: "enforce.auth", rounds: 2, acls: true, required: "digest", settings: []string{"enforce.auth.enabled=true", "enforce.auth.schemes=digest"},
		reaches: []outcome{{jute.OpGetData, jute.AuthRequired}}},
	{name: "sessionRequireClientSASLAuth", rounds: 3, acls: true, sasl: true, required: "sasl", settings: []string{saslProvider, "sessionRequireClientSASLAuth=true"},
		reaches: []outcome{{jute.OpGetData, jute.AuthRequired}, {jute.OpSASL, jute.AuthRequired}}},
	{name: "local sessions", rounds: 8, localSessions: true, settings: []string{"localSessionsEnabled=true"},
		reaches: []outcome{{jute.OpMulti, jute.SessionExpired}}},
	{name: "local sessions that upgrade", rounds: 12, localSessions: true, upgrades: true, settings: []string{"localSessionsEnabled=true", "localSessionsUpgradingEnabled=true"},
		reaches: []outcome{{jute.OpCreate, jute.NoChildrenForEphemerals}}},
}

func succeeding(ops ...jute.Op) []outcome {
	var outcomes []outcome
	for _, op := range ops {
		outcomes = append(outcomes, outcome{op, jute.OK})
	}
	return outcomes
}

// leastRoundsForAnEnsemble keeps the short profiles, whose servers take longer to start than to test, to a standalone server in a quick run.
const leastRoundsForAnEnsemble = 4

// Each profile runs on a standalone server and on one kind of ensemble. Three soak runs with seeds in a row cover every pairing.
func TestRandomRequestsGetJavasAnswers(t *testing.T) {
	t.Parallel()
	seed, alone, ensembles := workload.Seed(t), layouts[0], layouts[1:]
	for i, profile := range profiles {
		for _, subject := range []layout{alone, ensembles[(seed+uint64(i))%uint64(len(ensembles))]} {
			if profile.localSessions && subject == alone || profile.rounds < soak.Size(leastRoundsForAnEnsemble, 0) && subject != alone {
				continue
			}
			t.Run(subject.String()+"/"+profile.name, func(t *testing.T) {
				t.Parallel()
				compare(t, subject, &generator{Rand: rand.New(rand.NewPCG(seed, uint64(i))), profile: profile, ensemble: subject.isEnsemble()})
			})
		}
	}
}

// The first two profiles send every opcode between them, and the second has identities for the master to pass on.
func TestRandomRequestsThroughAnObserverMaster(t *testing.T) {
	t.Parallel()
	seed := workload.Seed(t)
	for i, profile := range profiles[:2] {
		t.Run(profile.name, func(t *testing.T) {
			t.Parallel()
			subject := layout{serving: cluster.Rookery, leader: cluster.Rookery, observes: true}
			compare(t, subject, &generator{Rand: rand.New(rand.NewPCG(seed, uint64(i))), profile: profile, ensemble: true})
		})
	}
}

// noSweep is for lockstep, since a sweep would come at different moments on the two servers.
const noSweep = "znode.container.checkIntervalMs=3600000"

func compare(t *testing.T, subject layout, g *generator) {
	config := cluster.Config{
		// The test is about answers, and thousands of fsyncs one after another would only slow it.
		Settings:   append([]string{"forceSync=no", "minSessionTimeout=300000"}, g.settings...),
		Properties: []string{noSweep},
		// Java may fail to restart on a snapshot that it took while ACLs changed (ZOOKEEPER-4846).
		RookerySettings: []string{"snapCount=300"},
	}
	if g.sasl {
		config.Properties = append(config.Properties, jaasProperty(t))
	}
	r := &run{pair: newPair(t, subject, config), g: g, admin: &client{twin: twin{name: "admin"}}}
	r.openAdmin()
	rounds := soak.Size(min(g.rounds, 4), g.rounds)
	if g.ensemble {
		rounds = max(1, soak.Size(min(g.rounds/4, 2), g.rounds/2))
	}
	for round := range rounds {
		r.round(fmt.Sprint("/round", round), round == rounds-1)
	}
	r.checkReach()
}

// run is a random sequence of steps. In each, one session acts and every other is then heard.
type run struct {
	*pair
	g       *generator
	admin   *client
	clients []*client
}

type client struct {
	twin
	modes watchModes
}

func (r *run) round(root string, restarts bool) {
	const sessions, steps = 3, 300
	r.g.root, r.g.created, r.clients = root, nil, nil
	r.do(&r.admin.twin, zktest.Create(root, nil, jute.Persistent), zktest.Create("/zookeeper/quota"+root, nil, jute.Persistent))
	for i := range sessions {
		r.clients = append(r.clients, &client{twin: twin{name: fmt.Sprint("session ", i)}})
		r.open(r.clients[i])
	}
	for step := range steps {
		if restarts && step == steps/2 {
			r.restart()
		}
		r.step(pick(r.g, r.clients...))
		for _, c := range r.clients {
			r.do(&c.twin, zktest.Ping())
		}
	}
	r.compareTrees(&r.admin.twin)
	for len(r.clients) > 0 {
		r.closeSession(r.clients[0])
		r.clients = r.clients[1:]
	}
	r.compareTrees(&r.admin.twin)
}

func (r *run) openAdmin() {
	r.admin.twin = twin{name: r.admin.name}
	r.open(r.admin)
	r.do(&r.admin.twin, zktest.Auth("digest", cluster.SuperCredentials))
}

// restart kills every server. The tree must come back, and the sessions too unless they were local.
func (r *run) restart() {
	r.note("every server restarts")
	r.rookery.restart()
	r.java.restart()
	r.levelEpochs()
	if r.java.leveller != nil {
		r.openLevellers()
	}
	r.openAdmin()
	r.beginEpoch()
	r.compareTrees(&r.admin.twin)
	for _, c := range r.clients {
		if r.g.localSessions && !r.connect(&c.twin, zktest.Options{}) {
			c.twin = twin{name: c.name}
		}
		r.open(c)
	}
}

// beginEpoch makes a write. Until then the zxid that a follower shows depends on how it was synced.
func (r *run) beginEpoch() { r.do(&r.admin.twin, zktest.Delete("/missing", jute.AnyVersion)) }

func (r *run) step(c *client) {
	g := r.g
	switch n := g.IntN(100); {
	case n < 60:
		r.burst(c)
	case n < 64:
		r.existsAfterProbe(c)
	case n < 70:
		r.checkAndRemoveWatches(c)
	case n < 78:
		r.doMalformed(c, g.malformed(c.modes))
	case n < 80:
		r.do(&c.twin, g.oddCreate())
	case n < 84:
		r.authenticate(c)
	case n < 88:
		r.moveQuota()
	case n < 92:
		r.reconnect(c)
	case n < 95:
		r.provokeClose(c)
	case n < 97:
		r.closeSession(c)
		c.twin = twin{name: c.name}
		r.open(c)
	case n < 98:
		r.do(&c.twin, zktest.Reconfig("", "9", "", -1))
	default: // Random ACLs would otherwise lock everyone out.
		r.do(&r.admin.twin, zktest.SetACL(g.validPath(), zktest.OpenACL, jute.AnyVersion))
	}
}

func (r *run) burst(c *client) {
	g := r.g
	var requests []zktest.Request
	for range pick(g, 1, 1, 2, 5, 20) {
		if g.oneIn(2) {
			requests = append(requests, g.write())
		} else {
			requests = append(requests, g.read(c.modes))
		}
	}
	if g.oneIn(4) {
		requests = endWithSetACL(requests, zktest.SetACL(g.path(), g.acl(), g.version()))
	}
	size := len(requests)
	if g.hardQuotas || g.upgrades {
		size = 1
	}
	for batch := range slices.Chunk(requests, size) {
		for _, reply := range r.do(&c.twin, batch...) {
			if reply.Path != "" && reply.Op != jute.OpSync {
				g.created = append(g.created, reply.Path)
			}
		}
	}
}

// open connects, and logs in if the servers require it.
func (r *run) open(c *client) {
	g := r.g
	c.modes = watchModes{}
	timeout := pick(g, time.Millisecond, 400*time.Second, 24*time.Hour)
	if !r.connect(&c.twin, zktest.Options{Timeout: timeout, OmitReadOnly: g.oneIn(3), ReadOnly: g.oneIn(2)}) {
		r.fail("both servers refuse %s", c.name)
	}
	switch {
	case g.required == "":
	case g.oneIn(3):
		r.do(&c.twin, zktest.GetData("/", false))
		r.wantClosed(&c.twin)
		r.open(c)
	case g.required == "sasl":
		r.login(c, "ann", "ann-secret")
	default:
		r.do(&c.twin, zktest.Auth("digest", credentials[0]))
	}
}

func (r *run) login(c *client, user, password string) {
	r.note("%s logs in as %s with %s", c.name, user, password)
	got, gotErr := c.rookery.Login(user, password)
	want, wantErr := c.java.Login(user, password)
	if got != want || gotErr != nil || wantErr != nil {
		r.fail("login: Rookery %v, %v; Java %v, %v", got, gotErr, want, wantErr)
	}
	r.outcomes[outcome{jute.OpSASL, want}]++
}

func (r *run) authenticate(c *client) {
	g := r.g
	switch {
	case g.oneIn(2):
		auth := pick(g, zktest.Auth("digest", pick(g, credentials...)), zktest.Auth("digest", credentials[0]),
			zktest.Auth("digest", pick(g, cluster.SuperCredentials, "super:wrong")), zktest.Auth("ip", "192.0.2.1"))
		r.do(&c.twin, auth, zktest.WhoAmI(), g.create(jute.OpCreate))
	case !g.sasl:
		r.do(&c.twin, zktest.SASL([]byte{}))
	default: // A connection has one login.
		c.hangUp()
		c.modes = watchModes{}
		r.connect(&c.twin, zktest.Options{})
		user := pick(g, saslUsers...)
		if g.oneIn(2) {
			r.login(c, user, user+"-secret")
			r.do(&c.twin, zktest.WhoAmI())
			return
		}
		r.login(c, user, "wrong")
		r.wantClosed(&c.twin)
		r.open(c)
	}
}

// reconnect resumes a session, which has missed changes, and sets its watches again.
func (r *run) reconnect(c *client) {
	g, old := r.g, c.twin
	seen := max(0, c.java.LastZxid-jute.Zxid(pick(g, 0, 0, 1, 10, 100)))
	if g.oneIn(2) {
		c.hangUp()
		r.burst(pick(g, slices.DeleteFunc(slices.Clone(r.clients), func(other *client) bool { return other == c })...))
		r.open(c)
	} else {
		r.open(c)
		r.wantClosed(&old)
	}
	r.do(&c.twin, pick(g, zktest.SetWatches, zktest.SetWatches2)(seen, g.watches(c.modes)))
}

// provokeClose sends what costs a client its connection but not its session.
func (r *run) provokeClose(c *client) {
	const frameLimit = 1<<20 - 1
	switch g := r.g; g.IntN(5) {
	case 0, 1:
		r.do(&c.twin, zktest.Auth(pick(g, "unknown", "world", ""), "x"))
	case 2:
		r.do(&c.twin, zktest.Request{Op: pick[jute.Op](g, 10, 23, 99, 108, -2)})
	case 3:
		r.do(&c.twin, zktest.Request{Op: jute.OpAuth, Xid: jute.XidAuth, Body: []byte{0, 0}})
	case 4:
		padded := zktest.GetData(g.root, false)
		padded.Body = append(padded.Body, make([]byte, frameLimit-8-len(padded.Body))...)
		if len(r.do(&c.twin, padded)) != 1 {
			r.fail("both servers refuse a frame at the limit")
		}
		padded.Body = append(padded.Body, 0)
		r.do(&c.twin, padded)
	}
	r.wantClosed(&c.twin)
	r.open(c)
}

func (r *run) closeSession(c *client) {
	r.doUnordered(&c.twin, zktest.CloseSession())
	r.wantClosed(&c.twin)
	if r.connect(&c.twin, zktest.Options{}) {
		r.fail("both servers resume a closed session")
	}
	for _, other := range r.clients {
		if other != c {
			r.doUnordered(&other.twin, zktest.Ping())
		}
	}
}

// moveQuota sets, changes or lifts a quota with the requests that zkCli.sh sends.
func (r *run) moveQuota() {
	g := r.g
	dir := "/zookeeper/quota" + g.root + pick(g, "/a", "/b")
	limits := []byte(pick(g, "count=3,bytes=-1", "count=-1,bytes=50",
		fmt.Sprintf("count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=%d", g.IntN(10)),
		fmt.Sprintf("count=2,bytes=-1=;byteHardLimit=%d;countHardLimit=-1", g.IntN(150))))
	requests := []zktest.Request{
		zktest.Create(dir, nil, jute.Persistent),
		zktest.Create(dir+"/zookeeper_limits", limits, jute.Persistent),
		zktest.Create(dir+"/zookeeper_stats", []byte("count=0,bytes=0"), jute.Persistent),
		zktest.SetData(dir+"/zookeeper_limits", limits, jute.AnyVersion),
	}
	if g.oneIn(4) {
		requests = []zktest.Request{zktest.Delete(dir+"/zookeeper_limits", -1), zktest.Delete(dir+"/zookeeper_stats", -1), zktest.Delete(dir, -1)}
	}
	for _, request := range append(requests, zktest.GetData(dir+"/zookeeper_stats", false)) {
		r.do(&r.admin.twin, request)
	}
}

func (r *run) checkReach() {
	for _, want := range r.g.reaches {
		if r.outcomes[want] == 0 {
			r.t.Errorf("the run never had op %d answered with %v", want.op, want.code)
		}
	}
	if len(r.events) != 4 {
		r.t.Errorf("the run lacks a type of notification: %v", r.events)
	}
	sum := func(counts []int) (total int) {
		for _, n := range counts {
			total += n
		}
		return total
	}
	r.t.Logf("%d replies besides pings, in %d pairs of opcode and result, and %d notifications agree",
		sum(slices.Collect(maps.Values(r.outcomes)))-r.outcomes[outcome{jute.OpPing, jute.OK}], len(r.outcomes), sum(slices.Collect(maps.Values(r.events))))
}
