package cluster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"rookery/internal/launch"
)

// Java's own backlog is 50, which makes sessions that reconnect together wait for TCP to try again.
const commonSettings = "tickTime=2000\ninitLimit=30\nsyncLimit=10\nmaxClientCnxns=0\nclientPortAddress=127.0.0.1\n" +
	"admin.enableServer=false\n4lw.commands.whitelist=*\ndataDir=data\nclientPortListenBacklog=4096\n"

// writeFiles gives each server its zoo.cfg and myid, and its key stores if it has a secure port.
func (c *Cluster) writeFiles() error {
	var failures []error
	for i, m := range c.members {
		failures = append(failures,
			launch.WriteMyID(filepath.Join(m.dir, "data"), i+1),
			os.WriteFile(filepath.Join(m.dir, "zoo.cfg"), []byte(c.settings(i)), 0o600))
	}
	if c.config.Secure {
		id, err := newIdentity()
		if err != nil {
			return err
		}
		c.TLS = id.client
		for _, m := range c.members {
			failures = append(failures, id.writeStores(m.dir))
		}
	}
	return errors.Join(failures...)
}

// settings returns the text of one server's zoo.cfg.
func (c *Cluster) settings(server int) string {
	m := c.members[server]
	text := fmt.Sprintf("%sclientPort=%d\n", commonSettings, m.ClientPort)
	if len(c.members) > 1 {
		for i, peer := range c.members {
			ports := peer.Member
			if c.relays != nil {
				ports = c.relays.ports[server][i]
			}
			role := "participant"
			if i >= len(c.members)-c.config.Observers {
				role = "observer"
			}
			line, _, _ := strings.Cut(ports.Line(i+1, role), ";") // ZooKeeper 3.4 takes no client address here.
			text += line + "\n"
		}
	}
	if c.config.Secure {
		text += fmt.Sprintf("%ssecureClientPort=%d\n", tlsSettings, m.securePort)
	}
	if c.config.Scrape > 0 {
		text += fmt.Sprintf(monitorSettings, m.adminPort, m.metricsPort)
	}
	for _, setting := range c.config.Settings {
		text += setting + "\n"
	}
	return text
}
