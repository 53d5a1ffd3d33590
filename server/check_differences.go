//go:build linux

package server

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"rookery/internal/config"
	"rookery/internal/model/session"
)

// differencesFromJava picks from docs/compatibility.md what an operator with these settings should know before a swap.
func differencesFromJava(c *config.Config, running *runningServer) (differences []string) {
	say := func(applies bool, text string) {
		if applies {
			differences = append(differences, text)
		}
	}
	e, idle := c.Ensemble, c.IdleKeys()
	own := slices.DeleteFunc(slices.Sorted(maps.Keys(c.Shown)), func(name string) bool { return !strings.HasPrefix(name, "rookery.") })
	say(len(idle) > 0, fmt.Sprintf("These keys tune Java's server, and have no effect here: %q.", idle))
	say(len(own) > 0, fmt.Sprintf("Java ignores these keys: %q.", own))
	say(running.isOlderJava(), "The running server is older than 3.9, which Rookery follows. Above all, exists then needs READ permission, "+
		"and several kinds of watch on one path no longer replace each other.")

	say(c.Limits.MaxMemoryBytes == 0, "-Xmx has no effect. The memory budget is that of the machine or the cgroup, unless you set rookery.maxMemoryBytes.")
	say(true, "When the memory budget is used up, writes that grow the tree are refused, and the server goes on.")
	say(c.SnapCount == 0, "Snapshots are rarer, since without snapCount the size of the log counts too.")
	say(!c.NeverPurge && c.PurgeInterval == 0, "Old snapshots and logs are purged when the disk runs short. To keep them all, set autopurge.purgeInterval=0.")
	say(c.SessionPasswords != session.JavaOnly, "Session passwords are keyed by a secret once no member is Java. "+
		"Before a move back, set rookery.sessionPasswords=java, or those sessions expire.")
	say(e != nil, "Clients' connections stay open through an election, unless the outcome of a request is unknown.")
	say(e != nil && !c.NoAutoCreate, "A member that has lost its data votes only when every voter takes part.")
	say(c.EnforceQuota, "Writes in flight, and the earlier operations of a multi, count against a hard quota.")

	say(c.Admin.Address != "", "AdminServer commands other than health checks and figures need a login, or their word in 4lw.commands.whitelist.")
	say(c.Metrics.SecureAddress != "", "Metrics are served over TLS. Java 3.9.5 and earlier ignore metricsProvider.httpsPort, and serve plain HTTP.")
	say(len(c.Proxies) > 0, "Java cannot read a PROXY header, so the load balancer must send none to a Java member.")
	say(c.ClientTLS != nil || (e != nil && e.TLS != nil), "Certificates that are signed with SHA-1 are refused, and so is TLS before 1.2.")
	say(e != nil && e.TLS != nil && e.TLS.Options().VerifyServer, "The certificates of members must name their hosts, whatever fips-mode says.")
	say(e != nil && e.SASL != nil && !e.SASL.ServerRequires, "A member whose SASL login fails is refused, even without quorum.auth.serverRequireSasl.")
	say(c.Auth.Kerberos != nil, "Kerberos tickets and session keys must use AES.")
	say(true, "There is no JMX, and no logback.xml: the log goes to standard error.")
	say(c.Audit && c.AuditFile == "", "The audit log goes to standard error too, unless you set rookery.auditFile.")
	return differences
}

func (s *runningServer) isOlderJava() bool {
	if s == nil {
		return false
	}
	var major, minor int
	_, err := fmt.Sscanf(s.version, "%d.%d", &major, &minor)
	return err == nil && major == 3 && minor < 9
}
