package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/credentials"
)

var defaultCacheLine = regexp.MustCompile(`(?m)^\s*default_ccache_name\s*=\s*"?([^\s"]+)`)

// DefaultCache names the ticket cache that kinit fills unless KRB5CCNAME names another.
func (c Config) DefaultCache() string {
	name := "/tmp/krb5cc_%{uid}"
	if match := defaultCacheLine.FindStringSubmatch(string(c)); match != nil {
		name = match[1]
	}
	uid := strconv.Itoa(os.Getuid())
	return strings.NewReplacer("%{uid}", uid, "%{USERID}", uid, "%{euid}", strconv.Itoa(os.Geteuid()), "%{TEMP}", os.TempDir()).Replace(name)
}

// ticketCache is the name of a cache, as KRB5CCNAME gives it. The cache is read anew for
// each ticket, since kinit replaces it, and is never written.
type ticketCache string

// NewCacheClient logs in with the tickets that kinit has put in the named cache. It does not talk to the KDC.
func NewCacheClient(name string, config Config) (*Client, error) {
	cache := ticketCache(name)
	content, err := cache.read()
	if err != nil {
		return nil, err
	}
	c := &Client{name: content.GetClientPrincipalName(), realm: content.GetClientRealm(), cache: cache}
	c.config, err = config.parse(c.realm)
	return c, err
}

func (t ticketCache) path() (string, error) {
	kind, rest, hasKind := strings.Cut(string(t), ":")
	switch {
	case !hasKind || len(kind) == 1 || strings.Contains(kind, "/"): // One letter is a drive.
		return string(t), nil
	case kind == "FILE":
		return rest, nil
	case kind == "DIR" && strings.HasPrefix(rest, ":"):
		return rest[1:], nil
	case kind == "DIR":
		primary, _ := os.ReadFile(filepath.Join(rest, "primary")) // A collection without this file uses its first cache.
		return filepath.Join(rest, cmp.Or(strings.TrimSpace(string(primary)), "tkt")), nil
	}
	return "", errors.New("only FILE and DIR caches can be read; set KRB5CCNAME to FILE: and a path, and run kinit again")
}

func (t ticketCache) read() (content *credentials.CCache, err error) {
	errDamaged := errors.New("it is damaged, or not a ticket cache")
	defer func() {
		if recover() != nil { // The library checks no length.
			err = errDamaged
		}
		if err != nil {
			err = fmt.Errorf("ticket cache %q: %w", t, err)
		}
	}()
	path, err := t.path()
	if err != nil {
		return nil, err
	}
	data, err := readKeyFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w; run kinit", err)
	}
	const keytabStart = "\x05\x02" // No cache of that version has been written since the 1990s.
	content = new(credentials.CCache)
	if strings.HasPrefix(string(data), keytabStart) || content.Unmarshal(data[:len(data):len(data)]) != nil {
		return nil, errDamaged
	}
	return content, nil
}

// cached returns the cache's ticket for service, which is NAME/HOST@REALM.
func (c *Client) cached(service string) (*grant, error) {
	content, err := c.cache.read()
	if err != nil {
		return nil, err
	}
	// A session that reconnects must not become someone else's.
	if holder := content.GetClientPrincipalName().PrincipalNameString() + "@" + content.GetClientRealm(); holder != c.String() {
		return nil, fmt.Errorf("ticket cache %q now belongs to %q", c.cache, holder)
	}
	var latest *grant
	for _, entry := range content.GetEntries() {
		found := &grant{key: entry.Key, ends: entry.EndTime}
		if found.ticket.Unmarshal(entry.Ticket) != nil || entry.Server.PrincipalName.PrincipalNameString()+"@"+found.ticket.Realm != service {
			continue
		}
		if latest == nil || found.ends.After(latest.ends) {
			latest = found
		}
	}
	switch {
	case latest == nil:
		return nil, fmt.Errorf("ticket cache %q has no ticket for %q; run kinit", c.cache, service)
	case time.Now().After(latest.ends):
		return nil, fmt.Errorf("the ticket in %q ran out at %s; run kinit", c.cache, latest.ends.Format(time.RFC3339))
	}
	return latest, nil
}
