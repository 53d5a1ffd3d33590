package auth

import (
	"slices"
	"strings"

	"rookery/jute"
)

const anyone = "anyone"

// MaxExpansionBytes bounds the encoded entries that replace the auth entries
// of one ACL. Their number is a product, so a small request could otherwise ask
// for gigabytes.
const MaxExpansionBytes = 512 << 10

// aclEntryOverhead is the encoded size of the permissions and two lengths.
const aclEntryOverhead = 12

// Permits reports whether acl grants who at least one of the permissions in
// need. An empty ACL grants everything. It does not allocate.
func (a *Authority) Permits(acl []jute.ACL, need jute.Perms, who []Identity) bool {
	if a.options.SkipACL || len(acl) == 0 {
		return true
	}
	for i := range acl {
		if entry := &acl[i]; entry.Perms&need != 0 && (isWorld(entry) || a.names(entry, who)) {
			return true
		}
	}
	return slices.ContainsFunc(who, func(id Identity) bool { return id.Scheme == SchemeSuper })
}

func isWorld(entry *jute.ACL) bool {
	return entry.Scheme == SchemeWorld && entry.ID == anyone
}

// names reports whether entry applies to one of who.
func (a *Authority) names(entry *jute.ACL, who []Identity) bool {
	if !a.provides(entry.Scheme) {
		return false
	}
	for _, id := range who {
		if id.Scheme == entry.Scheme && a.matches(id, entry.ID) {
			return true
		}
	}
	return false
}

func (a *Authority) matches(id Identity, pattern string) bool {
	switch id.Scheme {
	case SchemeDigest, SchemeX509:
		return id.ID == pattern
	case SchemeIP:
		network, ok := parseNetwork(pattern)
		return ok && network.Contains(parseAddress(id.ID))
	case SchemeSASL:
		return id.ID == pattern || id.ID == saslSuper || (pattern != "" && pattern == a.options.AnySASLUserID)
	}
	return false
}

// Resolve returns, in a new slice, the ACL to store for the one that who
// requested, or jute.InvalidACL.
func (a *Authority) Resolve(requested []jute.ACL, who []Identity) ([]jute.ACL, jute.Code) {
	if len(requested) == 0 {
		return nil, jute.InvalidACL
	}
	resolved := make([]jute.ACL, 0, len(requested))
	seen := make(map[jute.ACL]struct{})
	expansion := 0
	for _, entry := range requested {
		if len(requested) > 1 {
			if _, repeated := seen[entry]; repeated {
				continue
			}
			seen[entry] = struct{}{}
		}
		if entry.Scheme != SchemeAuth {
			if !a.valid(&entry) {
				return nil, jute.InvalidACL
			}
			resolved = append(resolved, entry)
			continue
		}
		before := len(resolved)
		for _, id := range who {
			if (id.Scheme == SchemeDigest || id.Scheme == SchemeSASL || id.Scheme == SchemeX509) && a.provides(id.Scheme) {
				resolved = append(resolved, jute.ACL{Perms: entry.Perms, Scheme: id.Scheme, ID: id.ID})
				expansion += aclEntryOverhead + len(id.Scheme) + len(id.ID)
			}
		}
		if len(resolved) == before || expansion > MaxExpansionBytes {
			return nil, jute.InvalidACL
		}
	}
	return resolved, jute.OK
}

func (a *Authority) valid(entry *jute.ACL) bool {
	if !a.provides(entry.Scheme) {
		return isWorld(entry)
	}
	switch entry.Scheme {
	case SchemeDigest:
		// Java counts the parts after dropping empty ones at the end.
		return strings.Count(strings.TrimRight(entry.ID, ":"), ":") == 1
	case SchemeIP:
		_, ok := parseNetwork(entry.ID)
		return ok
	case SchemeX509:
		return distinguishedName.MatchString(entry.ID)
	case SchemeSASL:
		// An id with a realm must read NAME@REALM or NAME/HOST@REALM.
		name, realm, hasRealm := strings.Cut(entry.ID, "@")
		return !hasRealm || (strings.Count(name, "/") <= 1 && !strings.ContainsAny(realm, "/@"))
	}
	return false
}

// Visible returns acl as getACL shows it to who: password hashes are hidden
// from anyone without the admin permission. The result may be acl itself.
func (a *Authority) Visible(acl []jute.ACL, who []Identity) []jute.ACL {
	if a.Permits(acl, jute.PermAdmin, who) {
		return acl
	}
	shown := slices.Clone(acl)
	for i, entry := range shown {
		shown[i] = WithoutHash(entry)
	}
	return shown
}

// WithoutHash returns entry with an x in place of any password hash.
func WithoutHash(entry jute.ACL) jute.ACL {
	if user, _, hasHash := strings.Cut(entry.ID, ":"); hasHash && entry.Scheme == SchemeDigest {
		entry.ID = user + ":x"
	}
	return entry
}
