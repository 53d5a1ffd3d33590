//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"
	"syscall"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

func TestEveryLineOfAJSONLogIsJSON(t *testing.T) {
	t.Parallel()
	const path = `/"},{"level":"é`
	p := newCommand(t, dirWithConfig(t, "rookery.logFormat=json\naudit.enable=true\nunknown=1"), "", "serve", "zoo.cfg")
	p.cmd.Stderr = p.cmd.Stdout // As a container's log has them.
	p.start()
	var lines []map[string]any
	readUntil := func(in *bufio.Reader, message string) map[string]any {
		for {
			text, err := in.ReadString('\n')
			var line map[string]any
			if err != nil || json.Unmarshal([]byte(text), &line) != nil {
				t.Fatalf("read %q, %v after %v; want %q in JSON", text, err, lines, message)
			}
			lines = append(lines, line)
			if line["msg"] == message || line["operation"] == message {
				return line
			}
		}
	}
	zktest.Connect(t, readUntil(p.stdout, "listening")["address"].(string)).Create(path, "", jute.Persistent)
	if line := readUntil(p.stdout, "create"); line["znode"] != path || line["ip"] != "127.0.0.1" || line["level"] != "INFO" {
		t.Errorf("the audit line is %v", line)
	}
	p.signal(syscall.SIGTERM)
	readUntil(p.stdout, "serverStop")
	_, _ = io.Copy(io.Discard, p.stdout)
	p.wantExit(0, "")

	p = startCommand(t, dirWithConfig(t, "tickTime=soon"), "-Dzookeeper.rookery.logFormat=json", "serve", "zoo.cfg")
	p.wantExit(statusInvalidConfig, "tickTime")
	log := bufio.NewReader(strings.NewReader(p.stderr.String()))
	readUntil(log, "the server has stopped")
	if rest, _ := io.ReadAll(log); len(rest) > 0 {
		t.Errorf("the log ends in %q", rest)
	}
}
