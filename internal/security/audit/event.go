package audit

import (
	"net/netip"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"rookery/internal/security/auth"
	"rookery/jute"
)

// Operation is what an event records.
type Operation string

// The operations, as Java names them.
const (
	Create          Operation = "create"
	Delete          Operation = "delete"
	SetData         Operation = "setData"
	SetACL          Operation = "setAcl"
	Multi           Operation = "multiOperation"
	Reconfig        Operation = "reconfig"
	DeleteEphemeral Operation = "ephemeralZNodeDeletionOnSessionCloseOrExpire"

	// Admin is Rookery's own: an action of `rookery admin`.
	Admin Operation = "admin"

	serverStart Operation = "serverStart"
	serverStop  Operation = "serverStop"
	// eventsDropped is Rookery's own. It marks a gap in the log.
	eventsDropped Operation = "auditEventsDropped"
)

// Event is one line of the log. Zero fields are left out.
type Event struct {
	Session   jute.SessionID
	User      string
	IP        netip.Addr
	Operation Operation
	Path      string
	NodeType  string
	ACL       []jute.ACL
	Failed    bool
	// Action and Arguments are those of an Admin event.
	Action, Arguments string

	dropped uint64
}

var nodeTypes = [...]string{
	"persistent", "ephemeral", "persistent_sequential", "ephemeral_sequential",
	"container", "persistent_with_ttl", "persistent_sequential_with_ttl",
}

// NodeType names the flags of a create request. It returns "" for invalid ones.
func NodeType(flags int32) string {
	if flags < 0 || int(flags) >= len(nodeTypes) {
		return ""
	}
	return nodeTypes[flags]
}

// maxFieldBytes bounds a line. A longer value ends in cutMark.
const (
	maxFieldBytes = 64 << 10
	cutMark       = `\...`
)

// appendLine follows the layout that ZooKeeper's logback.xml gives its audit log.
func (e *Event) appendLine(b []byte, now time.Time) []byte {
	level, result := " INFO", "success"
	if e.Failed {
		level, result = " ERROR", "failure"
	} else if e.Operation == serverStop {
		result = "invoked"
	}
	b = now.AppendFormat(b, "2006-01-02 15:04:05,000")
	b = append(append(b, level...), " audit.Slf4jAuditLogger: "...)
	if e.Session != 0 {
		b = append(strconv.AppendUint(append(b, "session=0x"...), uint64(e.Session), 16), '\t')
	}
	b = appendField(b, "user=", e.User)
	if e.IP.IsValid() {
		b = appendField(b, "ip=", auth.IPIdentity(e.IP).ID)
	}
	b = appendField(b, "operation=", string(e.Operation))
	b = appendField(b, "znode=", e.Path)
	b = appendField(b, "znode_type=", e.NodeType)
	b = appendField(b, "acl=", aclText(e.ACL))
	b = appendField(b, "action=", e.Action)
	b = appendField(b, "arguments=", e.Arguments)
	if e.dropped > 0 {
		b = appendField(b, "count=", strconv.FormatUint(e.dropped, 10))
	}
	return append(append(append(b, "result="...), result...), '\n')
}

// appendField escapes whatever could end the field or the line, or act on a terminal.
func appendField(b []byte, name, value string) []byte {
	if value == "" {
		return b
	}
	kept := value[:min(len(value), maxFieldBytes)]
	b = append(b, name...)
	for rest := kept; ; {
		odd := strings.IndexFunc(rest, needsEscape)
		if odd < 0 {
			b = append(b, rest...)
			break
		}
		_, size := utf8.DecodeRuneInString(rest[odd:])
		quoted := strconv.Quote(rest[odd : odd+size])
		b, rest = append(append(b, rest[:odd]...), quoted[1:len(quoted)-1]...), rest[odd+size:]
	}
	if len(kept) < len(value) {
		b = append(b, cutMark...)
	}
	return append(b, '\t')
}

func needsEscape(c rune) bool { return c == '\\' || c == utf8.RuneError || !strconv.IsPrint(c) }

// aclText runs the entries together, as Java does. Unlike Java it hides a
// digest's hash, from which a password can be guessed.
func aclText(acl []jute.ACL) string {
	var b []byte
	for _, entry := range acl {
		if len(b) > maxFieldBytes {
			break
		}
		b = append(b, entry.Scheme+":"+auth.WithoutHash(entry).ID+":"...)
		for i, perm := range [...]jute.Perms{jute.PermCreate, jute.PermDelete, jute.PermRead, jute.PermWrite, jute.PermAdmin} {
			if entry.Perms&perm != 0 {
				b = append(b, "cdrwa"[i])
			}
		}
	}
	return string(b)
}
