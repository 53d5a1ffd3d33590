//go:build linux

package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"rookery/internal/launch"
	"rookery/internal/testing/tlstest"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/server"
)

// checkedSite is a folder with a zoo.cfg, and the data that a killed server has left.
type checkedSite struct {
	t   *testing.T
	dir string
	// unprivileged runs the commands as a user whom a file's mode binds, even if the test is root.
	unprivileged bool
}

func (s *checkedSite) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *checkedSite) path(name string) string { return filepath.Join(s.dir, name) }

func (s *checkedSite) write(name, content string) {
	s.must(os.WriteFile(s.path(name), []byte(content), 0o644))
}

func (s *checkedSite) configure(lines ...string) {
	old, _ := os.ReadFile(s.path("zoo.cfg"))
	s.write("zoo.cfg", string(old)+"\n"+strings.Join(lines, "\n")+"\n")
}

func (s *checkedSite) sparePort() int {
	reserved, err := launch.Reserve()
	s.must(err)
	s.t.Cleanup(reserved.Release)
	return reserved.Ports[0]
}

// busyPort is held by a program that is not ZooKeeper.
func (s *checkedSite) busyPort() int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	s.t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

// makeMember leaves an ensemble whose other members are on spare ports.
func (s *checkedSite) makeMember(quorumPort int) {
	s.write("data/myid", "1")
	s.configure("initLimit=5", "syncLimit=2", fmt.Sprintf("server.1=127.0.0.1:%d:%d", quorumPort, s.sparePort()),
		fmt.Sprintf("server.2=127.0.0.1:%d:%d", s.sparePort(), s.sparePort()), fmt.Sprintf("server.3=127.0.0.1:%d:%d", s.sparePort(), s.sparePort()))
}

func (s *checkedSite) editLog(edit func(content []byte)) {
	content, err := os.ReadFile(s.path("data/version-2/log.1"))
	s.must(err)
	edit(content)
	s.write("data/version-2/log.1", string(content))
}

// forbid takes permissions on one file from the server's user.
func (s *checkedSite) forbid(name string, mode fs.FileMode) {
	s.unprivileged = os.Geteuid() == 0
	if s.unprivileged {
		s.must(os.Chmod(filepath.Dir(s.dir), 0o755))
		s.must(filepath.WalkDir(s.dir, func(path string, _ fs.DirEntry, _ error) error { return os.Lchown(path, nobody, nobody) }))
	}
	s.must(os.Chmod(s.path(name), mode))
	s.t.Cleanup(func() { s.must(os.Chmod(s.path(name), 0o755)) })
}

const nobody = 65534

func (s *checkedSite) start(args ...string) *process {
	p := newCommand(s.t, s.dir, "", args...)
	if s.unprivileged {
		p.cmd.Path = "/proc/self/exe" // The test binary lies in a folder that only root may enter.
		p.cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	p.start()
	return p
}

// fingerprint holds the name, mode, time and content of everything in the folder.
func (s *checkedSite) fingerprint() (files []string) {
	_ = filepath.Walk(s.dir, func(path string, info fs.FileInfo, err error) error {
		content, _ := os.ReadFile(path)
		files = append(files, fmt.Sprint(path, info.Mode(), info.ModTime(), sha256.Sum256(content), err))
		return nil
	})
	return files
}

func (s *checkedSite) check() (report server.Report, status int) {
	p := s.start("check", "--json", "zoo.cfg")
	out, _ := io.ReadAll(p.stdout)
	_ = p.cmd.Wait()
	if err := json.Unmarshal(out, &report); err != nil {
		s.t.Fatalf("%v: %s%s", err, out, &p.stderr)
	}
	return report, p.cmd.ProcessState.ExitCode()
}

func newCheckedSite(t *testing.T) *checkedSite {
	s := &checkedSite{t: t, dir: t.TempDir()}
	s.configure("dataDir=data", "clientPortAddress=127.0.0.1", "clientPort=0", "admin.enableServer=false", "admin.serverAddress=127.0.0.1", "preAllocSize=64")
	return s
}

func TestCheckAgreesWithTheStartAndChangesNothing(t *testing.T) {
	t.Parallel()
	used := newCheckedSite(t)
	p := used.start("serve", "zoo.cfg")
	c := zktest.Connect(t, p.lastWord())
	for i := range 5 {
		c.Create(fmt.Sprint("/", i), strings.Repeat("value", 20), jute.Persistent)
	}
	p.signal(syscall.SIGKILL)
	p.wantExit(-1, "")
	used.must(os.Remove(used.path("data/admin.sock")))

	damage := func(s *checkedSite) { s.editLog(func(log []byte) { log[150] ^= 1 }) }
	for _, tt := range []struct {
		name       string
		prepare    func(*checkedSite)
		wouldStart bool
		status     int
		want       string
	}{
		{"sound data", func(s *checkedSite) { s.configure("flushDelay=1", "audit.enable=true", "rookery.auditFile=audit.log") }, true, 0, "flushDelay"},
		{"no folder yet", func(s *checkedSite) { s.configure("dataDir=new/data", "dataLogDir=new/log") }, true, 0, `"zxid":"0x0"`},
		{"a torn write", func(s *checkedSite) {
			s.editLog(func(log []byte) { log[len(strings.TrimRight(string(log), "\x00"))+5] = 1 })
		}, true, 0, "torn write"},
		{"files that are due for a purge", func(s *checkedSite) {
			s.configure("autopurge.purgeInterval=1")
			s.write("data/version-2/unfinished.1", "")
		}, true, 0, `"sessions":1`},
		{"a bad value", func(s *checkedSite) { s.configure("tickTime=soon") }, false, 2, "tickTime"},
		{"a missing store", func(s *checkedSite) {
			s.configure("secureClientPort=0", "ssl.clientAuth=none", "ssl.keyStore.location=none")
		}, false, 2, "key store"},
		{"a damaged log", damage, false, 1, "damaged"},
		{"a lost log", func(s *checkedSite) { s.must(os.Remove(s.path("data/version-2/log.1"))) }, false, 1, "log.1 is missing"},
		{"logs in the wrong folder", func(s *checkedSite) { s.configure("dataLogDir=log") }, false, 1, "wrong directory"},
		{"a damaged secret", func(s *checkedSite) { s.write("data/version-2/sessionSecret", "x") }, false, 1, "sessionSecret"},
		{"a log that cannot be read", func(s *checkedSite) { s.forbid("data/version-2/log.1", 0) }, false, 1, "permission denied"},
		{"a folder that cannot be made", func(s *checkedSite) { s.configure("dataDir=data/new"); s.forbid("data", 0o555) }, false, 1, "permission denied"},
		{"a folder that cannot be written", func(s *checkedSite) { s.forbid("data/version-2", 0o555) }, true, 1, "could not store"},
		{"no folder for the audit log", func(s *checkedSite) { s.configure("audit.enable=true", "rookery.auditFile=none/log") }, false, 1, "audit log"},
		{"a file in the socket's place", func(s *checkedSite) { s.configure("rookery.adminSocket=zoo.cfg") }, false, 1, "not a socket"},
		{"a busy client port", func(s *checkedSite) { s.configure(fmt.Sprint("clientPort=", s.busyPort())) }, false, 1, "already in use"},
		{"one port for two uses", func(s *checkedSite) {
			port := strconv.Itoa(s.sparePort())
			s.configure("clientPort="+port, "admin.enableServer=true", "admin.serverPort="+port)
		}, false, 1, "is the client port too"},
		{"a member", func(s *checkedSite) { s.makeMember(s.sparePort()); s.configure("reconfigEnabled=true") }, true, 0, "server 1, a voter"},
		{"a member with a damaged log", func(s *checkedSite) { s.makeMember(s.sparePort()); damage(s) }, true, 1, "neither vote nor serve"},
		{"a member with a bad epoch", func(s *checkedSite) { s.makeMember(s.sparePort()); s.write("data/version-2/currentEpoch", "x") }, false, 1, "not an epoch"},
		{"a member whose quorum port is busy", func(s *checkedSite) { s.makeMember(s.busyPort()) }, false, 1, "quorum port"},
		{"a member that cannot rewrite zoo.cfg", func(s *checkedSite) {
			s.makeMember(s.sparePort())
			s.configure("reconfigEnabled=true")
			s.forbid(".", 0o555)
		}, false, 2, "reconfigEnabled"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			s := &checkedSite{t: t, dir: t.TempDir()}
			s.must(os.CopyFS(s.dir, os.DirFS(used.dir)))
			tt.prepare(s)
			before := s.fingerprint()
			report, status := s.check()
			if text, _ := json.Marshal(report); report.WouldStart != tt.wouldStart || status != tt.status || !strings.Contains(string(text), tt.want) {
				t.Errorf("exit status %d and %s; want %d, wouldStart %v and %q", status, text, tt.status, tt.wouldStart, tt.want)
			}
			if after := s.fingerprint(); !slices.Equal(before, after) {
				t.Errorf("the files were\n%q\nand are\n%q", before, after)
			}

			p := s.start("serve", "zoo.cfg")
			if !tt.wouldStart {
				p.wantExit(tt.status, "")
				return
			}
			p.lastWord()
		})
	}
}

// listeningPorts asks the kernel which TCP ports a process listens on.
func listeningPorts(pid int) (ports []string) {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for i, link := range links {
		links[i], _ = os.Readlink(link)
	}
	for _, table := range []string{"tcp", "tcp6"} {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, table))
		for line := range strings.Lines(string(text)) {
			const listening = "0A"
			if fields := strings.Fields(line); fields[3] == listening && slices.Contains(links, "socket:["+fields[9]+"]") {
				_, digits, _ := strings.Cut(fields[1], ":")
				number, _ := strconv.ParseUint(digits, 16, 16)
				ports = append(ports, fmt.Sprint("127.0.0.1:", number))
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

func TestCheckKnowsEveryPortOfARunningServer(t *testing.T) {
	t.Parallel()
	s, ca := newCheckedSite(t), tlstest.NewAuthority(t)
	s.must(os.Mkdir(s.path("data"), 0o755))
	s.makeMember(s.sparePort())
	s.configure("admin.enableServer=true", "secureClientPortAddress=127.0.0.1", "metricsProvider.httpHost=127.0.0.1",
		"metricsProvider.className=org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider")
	for _, key := range []string{"clientPort", "secureClientPort", "admin.serverPort", "metricsProvider.httpPort", "metricsProvider.httpsPort", "observerMasterPort"} {
		s.configure(fmt.Sprint(key, "=", s.sparePort()))
	}
	for _, prefix := range []string{"ssl.", "metricsProvider.ssl."} {
		for name, value := range ca.Settings(t, prefix, ca.Issue(t, "zk")) {
			s.configure(name + "=" + value)
		}
	}
	p := s.start("serve", "zoo.cfg")
	p.lastWord()
	report, status := s.check()
	var ports []string
	for _, port := range report.Ports {
		ports = append(ports, port.Address)
	}
	slices.Sort(ports)
	if open := listeningPorts(p.cmd.Process.Pid); status != 0 || !strings.Contains(report.Running, "answers on") || !slices.Equal(ports, open) {
		t.Errorf("exit status %d and %+v; the server listens on %q", status, report, open)
	}

	s.configure("clientPort=0")
	if report, status := s.check(); status != 0 || !strings.Contains(report.Running, "holds the lock") {
		t.Errorf("with another client port: exit status %d and %+v", status, report)
	}
	s.configure(fmt.Sprint("admin.serverPort=", s.busyPort()))
	if report, status := s.check(); status != 1 || len(report.Problems) != 1 {
		t.Errorf("with another program's port: exit status %d and %+v", status, report)
	}
}
