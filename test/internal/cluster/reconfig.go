//go:build linux

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"rookery/internal/launch"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// ConfigPath is the znode that holds the membership.
const ConfigPath = "/zookeeper/config"

// Reconfigurable is the Config of servers whose membership may change.
var Reconfigurable = Config{Settings: []string{"reconfigEnabled=true"}}

// As returns the server's own line, with that role.
func (s *Server) As(role string) string { return s.Line(s.ID, role) }

// MovePorts gives the server three new ports, for a reconfiguration to put in force.
func (s *Server) MovePorts() {
	s.ports = reservePorts(s.t)
	s.Addr = s.ports.ClientAddress()
}

// StartJoiner is "Add a server" in docs/ensemble.md, up to the reconfig request.
func (e *Ensemble) StartJoiner(kind Kind, id int) *Server {
	e.t.Helper()
	s := NewServer(e.t, Reconfigurable)
	s.ID = id
	s.must(launch.WriteMyID(s.DataDir, id))
	for _, voter := range e.Voters {
		s.members = append(s.members, voter.As("participant"))
	}
	s.members = append(s.members, s.As("participant"))
	s.Start(kind)
	e.Servers = append(e.Servers, s)
	e.Settle()
	return s
}

// Reconfigure sends a request through one server, until the membership has a new version.
// A change of leader or role may lose the reply, and a follower may be rejoining.
func (e *Ensemble) Reconfigure(via *Server, joining, leaving, members string) {
	e.t.Helper()
	var before jute.Zxid
	zktest.WaitFor(e.t, "a reconfiguration", func() bool {
		c, err := zktest.Dial(via.Addr, zktest.Options{Timeout: zktest.Patience})
		if err != nil {
			return false
		}
		defer c.Close()
		replies, err := c.DoAll(zktest.Auth("digest", SuperCredentials), zktest.Sync("/"), zktest.GetData(ConfigPath, false))
		if err != nil {
			return false
		}
		if version := replies[2].Stat.Mzxid; before == 0 {
			before = version
		} else if version != before {
			return true
		}
		r, err := c.Do(zktest.Reconfig(joining, leaving, members, before))
		if err == nil && r.Code != jute.OK && r.Code != jute.NewConfigNoQuorum {
			e.t.Fatalf("reconfig through %v: %v", via, r.Code)
		}
		return err == nil && r.Code == jute.OK
	})
}

// Remove is "Remove a server" in docs/ensemble.md.
func (e *Ensemble) Remove(via, s *Server) {
	e.t.Helper()
	e.Reconfigure(via, "", strconv.Itoa(s.ID), "")
	gone := func(other *Server) bool { return other == s }
	e.Voters = slices.DeleteFunc(slices.Clone(e.Voters), gone)
	zktest.WaitFor(e.t, s.String()+" to follow", func() bool { return s.Status().Mode == "follower" })
	s.Stop()
	e.Servers = slices.DeleteFunc(slices.Clone(e.Servers), gone)
	e.Settle()
}

// WantMembers checks that every server shows exactly these lines, under one version.
func (e *Ensemble) WantMembers(lines ...string) {
	e.t.Helper()
	e.Settle()
	want := ""
	for _, line := range slices.Sorted(slices.Values(lines)) {
		want += line + "\n"
	}
	for i, s := range e.Servers {
		c := s.Connect()
		c.OK(zktest.Sync("/"))
		r := c.OK(zktest.GetData(ConfigPath, false))
		c.OK(zktest.CloseSession())
		if i == 0 {
			want += fmt.Sprintf("version=%x", int64(r.Stat.Mzxid))
		}
		if string(r.Data) != want {
			e.t.Fatalf("%v has the membership\n%s\nwant\n%s", s, r.Data, want)
		}
	}
}

// ConfigFile is zoo.cfg, or a file that the server has made from it.
type ConfigFile struct{ Name, Text string }

// ConfigFiles returns them in order of name. The server must not be writing them.
func (s *Server) ConfigFiles() (files []ConfigFile) {
	s.t.Helper()
	paths, err := filepath.Glob(filepath.Join(s.dir, "zoo.cfg*"))
	s.must(err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		s.must(err)
		files = append(files, ConfigFile{Name: filepath.Base(path), Text: string(text)})
	}
	return files
}

// HasStoredConfig reports whether zoo.cfg names the dynamic file of that version, with no change under way.
func (s *Server) HasStoredConfig(version jute.Zxid) bool {
	s.t.Helper()
	static, err := os.ReadFile(filepath.Join(s.dir, "zoo.cfg"))
	s.must(err)
	unfinished := slices.ContainsFunc([]string{"zoo.cfg*.next", "zoo.cfg*.tmp"}, func(pattern string) bool {
		paths, err := filepath.Glob(filepath.Join(s.dir, pattern))
		s.must(err)
		return len(paths) > 0
	})
	return !unfinished && strings.HasSuffix(field(string(static), "dynamicConfigFile="), fmt.Sprintf(".dynamic.%x", int64(version)))
}

// Lines returns the lines of the voters and observers.
func (e *Ensemble) Lines() (lines []string) {
	for _, s := range e.Voters {
		lines = append(lines, s.As("participant"))
	}
	for _, s := range e.Observers {
		lines = append(lines, s.As("observer"))
	}
	return lines
}
