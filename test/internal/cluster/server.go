//go:build linux

package cluster

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"rookery/internal/launch"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// Config holds what a test changes from the defaults.
type Config struct {
	// Settings are zoo.cfg lines. The last one for a key wins.
	Settings []string
	// RookerySettings follow Settings, and Java does not get them.
	RookerySettings []string
	// Properties are -D flags, as NAME=VALUE.
	Properties []string
	// PlainJava runs a Java member without testdata/Member.java, faults and all.
	PlainJava bool
}

// SuperCredentials pass every ACL check on every server that this package starts.
const SuperCredentials = "super:test"

// Server is the ports and the dataDir of one server. Rookery and Java can run on them in turn.
type Server struct {
	// Config takes effect at the next Start.
	Config Config
	// ID is the server's myid, or 0 if it is standalone.
	ID int
	// Addr is its client address.
	Addr string
	// DataDir is its dataDir.
	DataDir string
	// Kind is what runs, or last ran.
	Kind Kind
	// MismatchExpected lets the logs hold a digest mismatch.
	MismatchExpected bool

	t       testing.TB
	dir     string
	ports   launch.Member
	members []string
	process *Process // Nil while the server is meant to be down.
	paused  bool
	runs    []*Process
}

// NewServer prepares a standalone server and does not start it.
func NewServer(t testing.TB, config Config) *Server {
	t.Helper()
	s := &Server{Config: config, t: t, dir: t.TempDir(), ports: reservePorts(t)}
	s.Addr, s.DataDir = s.ports.ClientAddress(), filepath.Join(s.dir, "data")
	s.must(os.Mkdir(s.DataDir, 0o755))
	t.Cleanup(s.finish)
	return s
}

// Standalone starts a standalone server and waits until it serves.
func Standalone(t testing.TB, kind Kind, config Config) *Server {
	t.Helper()
	s := NewServer(t, config)
	s.Start(kind)
	s.AwaitServing()
	return s
}

func (s *Server) String() string { return fmt.Sprintf("server %d (%s at %s)", s.ID, s.Kind, s.Addr) }

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%v: %v", s, err)
	}
}

// Start starts a server of the given kind and does not wait for it.
func (s *Server) Start(kind Kind) {
	s.t.Helper()
	settings := slices.Concat([]string{
		"dataDir=" + s.DataDir,
		"clientPortAddress=127.0.0.1",
		"clientPort=" + strconv.Itoa(s.ports.ClientPort),
		"tickTime=200", "initLimit=75", "syncLimit=50",
		"maxSessionTimeout=600000",
		"maxClientCnxns=0",
		"preAllocSize=1024",
		"rookery.reactors=" + cmp.Or(os.Getenv("ROOKERY_TEST_REACTORS"), []string{"2", "8", "1"}[s.ID%3]),
		"admin.enableServer=false",
		"4lw.commands.whitelist=*",
		"DigestAuthenticationProvider.superDigest=" + zktest.DigestID(SuperCredentials),
	}, s.members, s.Config.Settings)
	if kind == Rookery {
		settings = append(settings, s.Config.RookerySettings...)
	}
	s.must(os.WriteFile(filepath.Join(s.dir, "zoo.cfg"), []byte(strings.Join(settings, "\n")+"\n"), 0o644))
	s.Restart(kind)
}

// Restart starts a server on zoo.cfg as its last run left it.
func (s *Server) Restart(kind Kind) {
	s.t.Helper()
	if s.process != nil {
		s.t.Fatalf("%v is already running", s)
	}
	if subject := os.Getenv("ROOKERY_TEST_SUBJECT"); subject != "" && kind == Rookery {
		kind = Kind(subject)
	}
	s.Kind = kind
	cmd, err := command(kind, filepath.Join(s.dir, "zoo.cfg"), s.Config.Properties, s.ID == 0 || s.Config.PlainJava)
	s.must(err)
	s.process = startProcess(s.t, cmd, filepath.Join(s.dir, fmt.Sprintf("run%d-%s.log", len(s.runs)+1, kind)))
	s.runs = append(s.runs, s.process)
}

// Kill sends SIGKILL and waits until the process has gone.
func (s *Server) Kill() {
	s.t.Helper()
	s.checkAlive()
	s.process.Kill()
	s.process, s.paused = nil, false
}

// Stop sends SIGTERM and waits until the process has gone. Rookery must exit with status 0.
func (s *Server) Stop() {
	s.t.Helper()
	s.checkAlive()
	s.process.Signal(syscall.SIGTERM)
	if status := s.process.Wait(); s.Kind == Rookery && status != 0 {
		s.t.Errorf("%v: exit status %d after SIGTERM", s, status)
	}
	s.process = nil
}

// Pause sends SIGSTOP and waits until every thread has stopped.
func (s *Server) Pause() {
	s.t.Helper()
	s.checkAlive()
	s.process.Signal(syscall.SIGSTOP)
	s.paused = true
	zktest.WaitFor(s.t, s.String()+" to stop", func() bool {
		threads, _ := filepath.Glob(s.procFile("task/*/status"))
		return !slices.ContainsFunc(threads, func(file string) bool {
			status, err := os.ReadFile(file)
			return err == nil && !strings.Contains(string(status), "State:\tT")
		})
	})
}

// Continue sends SIGCONT.
func (s *Server) Continue() {
	s.process.Signal(syscall.SIGCONT)
	s.paused = false
}

func (s *Server) checkAlive() {
	s.t.Helper()
	if s.process == nil {
		s.t.Fatalf("%v is not running", s)
	}
	if s.process.Exited() {
		s.t.Fatalf("%v ended by itself", s)
	}
}

func (s *Server) procFile(name string) string {
	return fmt.Sprintf("/proc/%d/%s", s.process.PID(), name)
}

// PeakMemory returns the most bytes that the process has had resident.
func (s *Server) PeakMemory() int {
	s.t.Helper()
	status, err := os.ReadFile(s.procFile("status"))
	s.must(err)
	kib, err := strconv.Atoi(strings.TrimSuffix(field(string(status), "VmHWM:"), " kB"))
	s.must(err)
	return kib << 10
}

// field returns the rest of the first line that starts with name.
func field(text, name string) string {
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, name); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// Status is what srvr says. It is zero for a server that does not serve.
type Status struct {
	// Mode is standalone, leader, follower, observer or read-only.
	Mode string
	Zxid jute.Zxid
}

// Status asks the running server.
func (s *Server) Status() Status {
	s.t.Helper()
	s.checkAlive()
	answer, _ := zktest.FourLetter(s.Addr, "srvr")
	zxid, _ := strconv.ParseInt(field(answer, "Zxid:"), 0, 64)
	return Status{Mode: field(answer, "Mode:"), Zxid: jute.Zxid(zxid)}
}

// AwaitServing waits until the server serves clients.
func (s *Server) AwaitServing() {
	s.t.Helper()
	zktest.WaitFor(s.t, s.String()+" to serve", func() bool { return s.Status().Mode != "" })
}

// AwaitZxid waits until the server has applied zxid. Until then it refuses a client
// that has seen it, and even a leader can apply a txn later than its follower.
func (s *Server) AwaitZxid(zxid jute.Zxid) {
	s.t.Helper()
	zktest.WaitFor(s.t, fmt.Sprintf("%v to reach %v", s, zxid), func() bool { return s.Status().Zxid >= zxid })
}

// AwaitRefusal waits until the server has exited with an error.
func (s *Server) AwaitRefusal() {
	s.t.Helper()
	if status := s.process.Wait(); status == 0 {
		s.t.Errorf("%v: exit status 0, want a refusal", s)
	}
	s.process = nil
}

// Line returns a membership line, client address included, that puts member id on this server's ports.
func (s *Server) Line(id int, role string) string {
	return s.ports.Line(id, role)
}

// Connect opens a session that outlasts any test.
func (s *Server) Connect() *zktest.Client {
	s.t.Helper()
	return zktest.ConnectWith(s.t, s.Addr, zktest.Options{Timeout: 10 * zktest.Patience})
}

// ConnectAsSuper opens a session that passes every ACL check.
func (s *Server) ConnectAsSuper() *zktest.Client {
	s.t.Helper()
	c := s.Connect()
	c.OK(zktest.Auth("digest", SuperCredentials))
	return c
}

// Log returns the output of the latest run.
func (s *Server) Log() string { return s.runs[len(s.runs)-1].Output() }

var (
	syncLine     = regexp.MustCompile(`sync=(DIFF|TRUNC|SNAP)|Getting a (diff|snap)|(Trunc)ating log to get in sync`)
	mismatchLine = regexp.MustCompile(`.*(digest mismatch|Digests are not matching).*`)
)

// Syncs returns how the latest run has been synced by leaders, in order: DIFF, TRUNC or SNAP.
// It has no meaning if that run has led.
func (s *Server) Syncs() []string {
	var syncs []string
	for _, match := range syncLine.FindAllStringSubmatch(s.Log(), -1) {
		syncs = append(syncs, strings.ToUpper(strings.Join(match[1:], "")))
	}
	return syncs
}

// DigestMismatches returns Java's counter, or the number of mismatches that Rookery has logged in this run.
func (s *Server) DigestMismatches() int {
	s.t.Helper()
	if s.Kind != Java {
		return len(mismatchLine.FindAllString(s.Log(), -1))
	}
	count, err := strconv.Atoi(s.Figure("digest_mismatches_count"))
	s.must(err)
	return count
}

// Figure returns a value from mntr, or "".
func (s *Server) Figure(name string) string {
	s.t.Helper()
	answer, err := zktest.FourLetter(s.Addr, "mntr")
	s.must(err)
	return field(answer, "zk_"+name+"\t")
}

func (s *Server) finish() {
	if s.process != nil {
		if s.process.Exited() {
			s.t.Errorf("%v ended by itself: %v", s, s.process.State())
		}
		s.process.Kill()
	}
	for i, run := range s.runs {
		log := run.Output()
		if _, report, found := strings.Cut(log, "WARNING: DATA RACE"); found {
			s.t.Errorf("%v has a data race:%.6000s", s, report)
		}
		if strings.Contains(log, "igest") && !s.MismatchExpected {
			lines := mismatchLine.FindAllString(log, -1)
			if i > 0 && strings.HasSuffix(s.runs[i-1].LogFile(), string(Java)+".log") {
				// Java can report a false mismatch while it replays the log over its own fuzzy snapshot.
				// It checked those txns when they first arrived.
				lines = slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, " [main] ") })
			}
			if len(lines) > 0 {
				s.t.Errorf("server %d, %s: %s", s.ID, filepath.Base(run.LogFile()), lines[0])
			}
		}
	}
	if s.t.Failed() {
		s.showLogs()
	}
}

// showLogs prints the end of the last runs, and saves every log for `go test -artifacts`.
func (s *Server) showLogs() {
	const shown = 2
	for i, run := range s.runs {
		name := fmt.Sprintf("server%d-%d-%s", s.ID, s.ports.ClientPort, filepath.Base(run.LogFile()))
		if err := os.WriteFile(filepath.Join(s.t.ArtifactDir(), name), []byte(run.Output()), 0o644); err != nil {
			s.t.Error(err)
		}
		if i >= len(s.runs)-shown {
			s.t.Logf("%s:\n%s", name, tail(run.Output()))
		}
	}
}

// tail returns the last lines of a log, or the start of a crash report, without Java's stack traces.
func tail(log string) string {
	const shown = 30
	var lines []string
	crashed := -1
	for line := range strings.Lines(log) {
		if crashed < 0 && (strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")) {
			crashed = len(lines)
		}
		if !strings.HasPrefix(line, "\tat ") {
			lines = append(lines, fmt.Sprintf("%.300s", strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\x00", "")))
		}
	}
	if crashed >= 0 {
		lines = lines[:min(len(lines), crashed+shown-5)]
	}
	return strings.Join(lines[max(0, len(lines)-shown):], "\n")
}

// Admin runs an action of `rookery admin` as the server's operator would, and returns what it prints.
func (s *Server) Admin(args ...string) (string, error) {
	binary, err := rookeryBinary()
	if err != nil {
		return "", err
	}
	out, err := exec.Command(binary, slices.Concat([]string{"admin", "--config", filepath.Join(s.dir, "zoo.cfg")}, args)...).CombinedOutput()
	return string(out), err
}

// MustAdmin is Admin for an action that must succeed.
func (s *Server) MustAdmin(args ...string) string {
	s.t.Helper()
	out, err := s.Admin(args...)
	if err != nil {
		s.t.Fatalf("%v: rookery admin %v: %v: %s", s, args, err, out)
	}
	return out
}
