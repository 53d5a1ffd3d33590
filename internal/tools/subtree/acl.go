package subtree

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"rookery/client"
)

const permLetters = "cdrwa"

var (
	letterPerms = [len(permLetters)]client.Perms{client.PermCreate, client.PermDelete, client.PermRead, client.PermWrite, client.PermAdmin}
	openEntry   = client.ACL{Perms: client.PermAll, Scheme: "world", ID: "anyone"}
)

// normalACL returns the form that a server would store if it were sent acl. A stored ACL may be empty, which admits
// everyone, or hold an entry twice.
func normalACL(acl []client.ACL) []client.ACL {
	if len(acl) == 0 {
		return []client.ACL{openEntry}
	}
	normal, seen := make([]client.ACL, 0, len(acl)), map[client.ACL]bool{}
	for _, entry := range acl {
		entry.Perms &= client.PermAll
		if !seen[entry] {
			normal, seen[entry] = append(normal, entry), true
		}
	}
	return normal
}

// formatACL writes each entry as zkCli takes it.
func formatACL(acl []client.ACL) []string {
	entries := make([]string, len(acl))
	for i, entry := range acl {
		entries[i] = entry.Scheme + ":" + entry.ID + ":"
		for letter, perm := range letterPerms {
			if entry.Perms&perm != 0 {
				entries[i] += permLetters[letter : letter+1]
			}
		}
	}
	return entries
}

func parseACL(entries []string) ([]client.ACL, error) {
	if len(entries) == 0 {
		return nil, errors.New(`it has no "acl"; ["world:anyone:cdrwa"] admits everyone`)
	}
	acl := make([]client.ACL, len(entries))
	for i, text := range entries {
		scheme, rest, _ := strings.Cut(text, ":")
		end := strings.LastIndex(rest, ":") // An id may have colons of its own.
		if end < 0 || strings.Trim(rest[end+1:], permLetters) != "" {
			return nil, fmt.Errorf("ACL entry %q: want SCHEME:ID:PERMS, with PERMS out of %s", text, permLetters)
		}
		acl[i] = client.ACL{Scheme: scheme, ID: rest[:end]}
		for _, letter := range rest[end+1:] {
			acl[i].Perms |= letterPerms[strings.IndexRune(permLetters, letter)]
		}
	}
	return normalACL(acl), nil
}

// withoutHashes returns acl as a server shows it to a client that lacks the admin permission.
func withoutHashes(acl []client.ACL) []client.ACL {
	shown := slices.Clone(acl)
	for i, entry := range shown {
		if user, _, hasHash := strings.Cut(entry.ID, ":"); hasHash && entry.Scheme == "digest" {
			shown[i].ID = user + ":x"
		}
	}
	return normalACL(shown)
}

func hidesHashes(acl []client.ACL) bool {
	return slices.ContainsFunc(acl, func(entry client.ACL) bool { return entry.Scheme == "digest" && strings.HasSuffix(entry.ID, ":x") })
}

// A parent's own ACL may forbid the importer to fill it. So the parent is created with one more entry, which gives the
// importer workPerms, and loses that entry at the end. It is never opened to everyone.
const workPerms = client.PermCreate | client.PermDelete | client.PermRead | client.PermAdmin

// letsAnyoneFill reports whether a parent with this ACL needs no entry for the importer.
func letsAnyoneFill(acl []client.ACL) bool {
	const needed = workPerms &^ client.PermAdmin
	return slices.ContainsFunc(acl, func(entry client.ACL) bool { return entry.Scheme == openEntry.Scheme && entry.Perms&needed == needed })
}

// hasWorkEntry recognises the ACL of a parent whose import was interrupted.
func hasWorkEntry(live, wanted []client.ACL) bool {
	return len(live) > len(wanted) && slices.Equal(live[:len(wanted)], wanted) && !letsAnyoneFill(wanted) &&
		!slices.ContainsFunc(live[len(wanted):], func(entry client.ACL) bool { return entry.Perms != workPerms })
}

// workEntry names the importer by its logins, or else by its address as the server sees it.
func workEntry(ctx context.Context, c *client.Client, loggedIn bool) (client.ACL, error) {
	byLogin := client.ACL{Perms: workPerms, Scheme: "auth"}
	if loggedIn { // ZooKeeper 3.6 has no whoAmI.
		return byLogin, nil
	}
	identities, err := c.WhoAmI(ctx)
	if err != nil {
		return client.ACL{}, fmt.Errorf("%w; log in, so that the import can fill znodes that are not open to all", err)
	}
	if len(identities) == 1 && identities[0].Scheme == "ip" {
		return client.ACL{Perms: workPerms, Scheme: "ip", ID: identities[0].User}, nil
	}
	return byLogin, nil
}
