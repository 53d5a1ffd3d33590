//go:build planted

package sim

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// plantedFault replaces one piece of text in one source file. Only the compiler sees that, through an overlay.
type plantedFault struct {
	name, file, sound, faulty string
}

// gap is a statement at which a goroutine may lose its processor. The simulator has no such
// place in the middle of a Step, so a fault that is a race within one must bring its own.
var gap = fmt.Sprintf("state.Logger.Log(nil, %d, \"\")\n", preemptionLevel)

var plantedFaults = []plantedFault{
	{
		name: "the log is not synced", file: "internal/disk/storage/logfile.go",
		sound: "err := l.file.Sync()", faulty: "var err error",
	},
	{
		name: "txnlog takes a failed write for durable", file: "pipeline/txnlog/txnlog.go",
		sound: "s.disk.Append(group); err != nil", faulty: "s.disk.Append(group); false",
	},
	{
		name: "apply sends a reply before its event", file: "pipeline/apply/txns.go",
		sound: "s.result.AddChanges(x.Zxid, s.effects.Changes)", faulty: "defer s.result.AddChanges(x.Zxid, s.effects.Changes)",
	},
	{
		name: "apply reads the commit watermark after its inbox", file: "pipeline/apply/apply.go",
		sound:  "s.committed = s.state.Watermarks.Committed.Get()\n\ts.taken = s.inbox.Drain(s.taken)",
		faulty: "s.taken = s.inbox.Drain(s.taken)\n\ts." + gap + "s.committed = s.state.Watermarks.Committed.Get()",
	},
	{
		name: "sequence keeps a write after its session has moved", file: "pipeline/sequence/requests.go",
		sound: "status := s.sessions.Check(id, route)", faulty: "status := s.sessions.Check(id, route)\nif status == jute.SessionMoved { return jute.OK }",
	},
	{
		name: "sequence does not hear its own clients", file: "pipeline/sequence/sessions.go",
		sound: "s.touch(s.touches)", faulty: "",
	},
	{
		name: "forward keeps a write of a connection that has been replaced", file: "pipeline/forward/forward.go",
		sound: "job.Dropped = job.Conn.Superseded.Load()", faulty: "",
	},
	{
		name: "a job reaches apply after its proposal", file: "pipeline/pipeline.go",
		sound:  "p.giveToApply(out.Jobs) // First, so that each job is there when its txns commit.\n\tfor _, verdict",
		faulty: "defer p.giveToApply(append([]*message.Job(nil), out.Jobs...))\n\tfor _, verdict",
	},
	{
		name: "apply is not woken when a frontend has caught up", file: "pipeline/pipeline.go",
		sound: "if out.CaughtUp {", faulty: "if false {",
	},
	{
		name: "a stage that has just blocked misses its wake-up", file: "pipeline/runner.go",
		sound: "progress == message.Blocked && !wasBlocked", faulty: "false && !wasBlocked",
	},
	{
		name: "a frontend reads the tree before it has sent the events", file: "pipeline/frontend/frontend.go",
		sound: "contents := f.state.Tree.ReadInOrder(f.own, func() { f.deliverResults(func() {}) })", faulty: "f." + gap + "contents := f.state.Tree.Read()",
	},
	{
		name: "a frontend loses the events of its held connections", file: "pipeline/frontend/withhold.go",
		sound: "w.result.Changes = append(w.result.Changes, change)", faulty: "",
	},
	{
		name: "a frontend sends again what a SNAP has hidden", file: "pipeline/frontend/hold.go",
		sound: "isSameTree && service.Follows(h.ended)", faulty: "service.Follows(h.ended)",
	},
	{
		name: "a frontend answers past its lease", file: "pipeline/frontend/hold.go",
		sound: "if c.f.loop.Now() < scheduler.Instant(", faulty: "if true || c.f.loop.Now() < scheduler.Instant(",
	},
	{
		name: "a drain closes a connection with requests in flight", file: "pipeline/frontend/dismiss.go",
		sound: "case !c.dismissed, c.inFlight.Items > 0:", faulty: "case !c.dismissed:",
	},
	{
		name: "apply passes over a resume elsewhere", file: "pipeline/apply/txns.go",
		sound: "conn != nil && conn.HasSession {", faulty: "conn != nil && false {",
	},
	{
		name: "apply lets a sync hide the writes behind it in an election", file: "pipeline/apply/settle.go",
		sound: "&& s.isNextTxnOwn()", faulty: "&& false",
	},
	{
		name: "apply takes an old connection's refusal for a new one's", file: "pipeline/apply/replies.go",
		sound: "failureOf(x) == jute.SessionMoved && !job.Conn.Superseded.Load()", faulty: "false",
	},
	{
		name: "a learner that has only lost its link sends no barrier", file: "quorum/zab/terms.go",
		sound: "if !rejoins {\n\t\tf.serve()", faulty: "if true {\n\t\tf.serve()",
	},
	{
		name: "a flood jumps the line for credit", file: "pipeline/frontend/waiters.go",
		sound: "c := w.round[0]\n\t\tw.round[0], w.round = nil, w.round[1:]",
		faulty: "w.round, w.next = append(w.round, w.next...), nil\n" +
			"c := w.round[len(w.round)-1]\nw.round = w.round[:len(w.round)-1]",
	},
	{
		name: "snapshot keeps the tree after a TRUNC", file: "pipeline/snapshot/history.go",
		sound: "if zxid < w.state.Watermarks.Applied.Get() {", faulty: "if false {",
	},
	{
		name: "apply keeps old jobs after the sync", file: "pipeline/apply/commands.go",
		sound: "case message.EndSync:\n\t\t\ts.forgetJobs()", faulty: "case message.EndSync:",
	},
	{
		name: "a leader answers a sync without its quorum", file: "quorum/zab/confirm.go",
		sound: "if !l.isQuorum(hasEchoed) {", faulty: "if false && !l.isQuorum(hasEchoed) {",
	},
}

var firstViolation = regexp.MustCompile(`seed \d+: .{0,200}`)

// Each fault compiles the server once more. Run this with: go test -tags planted -run Planted -v ./test/sim
func TestPlantedFaultIsCaught(t *testing.T) {
	for _, fault := range plantedFaults {
		t.Run(fault.name, func(t *testing.T) {
			run := exec.CommandContext(t.Context(), "go", "test", "-overlay", fault.overlay(t), "-vet=off", "-count=1", "-run=^TestSimulation$", ".", "-seeds=3000")
			output, err := run.CombinedOutput()
			violation := firstViolation.Find(output)
			if err == nil || violation == nil {
				t.Fatalf("no seed has caught it (error %v):\n%s", err, output)
			}
			t.Logf("%s", violation)
		})
	}
}

// overlay returns the name of a file for the -overlay flag.
func (f plantedFault) overlay(t *testing.T) string {
	original, err := filepath.Abs(filepath.Join("..", "..", f.file))
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(original)
	if err != nil {
		t.Fatal(err)
	}
	if count := strings.Count(string(source), f.sound); count != 1 {
		t.Fatalf("the patch no longer applies: %s has this %d times:\n%s", f.file, count, f.sound)
	}
	patched := writeFile(t, "patched.go", []byte(strings.Replace(string(source), f.sound, f.faulty, 1)))
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {original: patched}})
	if err != nil {
		t.Fatal(err)
	}
	return writeFile(t, "overlay.json", overlay)
}

func writeFile(t *testing.T, name string, content []byte) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
