package shell

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"rookery/client"
)

const permLetters = "cdrwa"

var permsByLetter = map[rune]client.Perms{
	'c': client.PermCreate, 'd': client.PermDelete, 'r': client.PermRead, 'w': client.PermWrite, 'a': client.PermAdmin,
}

// parseACL refuses what zkCli would skip, since half an ACL can lock its owner out.
func parseACL(text string) (acl []client.ACL, err error) {
	for item := range strings.SplitSeq(text, ",") {
		scheme, rest, _ := strings.Cut(item, ":")
		end := strings.LastIndex(rest, ":") // A digest id has a colon of its own.
		if end < 0 || strings.Trim(rest[end+1:], permLetters) != "" {
			return nil, fmt.Errorf("ACL entry %q: want SCHEME:ID:PERMS, with PERMS out of %s", item, permLetters)
		}
		entry := client.ACL{Scheme: scheme, ID: rest[:end]}
		for _, letter := range rest[end+1:] {
			entry.Perms |= permsByLetter[letter]
		}
		acl = append(acl, entry)
	}
	return acl, nil
}

func getACL(ctx context.Context, s *Shell, r request) (output, error) {
	acl, stat, err := s.client.GetACL(ctx, r.args[0])
	if err != nil {
		return output{}, err
	}
	var rows []string
	var entries []fields
	for _, entry := range acl {
		perms := ""
		for _, letter := range permLetters {
			if entry.Perms&permsByLetter[letter] != 0 {
				perms += string(letter)
			}
		}
		rows = append(rows, fmt.Sprintf("'%s,'%s\n: %s", entry.Scheme, entry.ID, perms))
		entries = append(entries, fields{"scheme": entry.Scheme, "id": entry.ID, "perms": perms})
	}
	return lines(rows).with("acl", entries).withStat(stat, r.has("s")), nil
}

func setACL(ctx context.Context, s *Shell, r request) (output, error) {
	acl, aclErr := parseACL(r.args[1])
	version, err := r.version()
	err = errors.Join(aclErr, err)
	if err != nil {
		return output{}, err
	}
	all := []*node{{path: r.args[0]}}
	if r.has("R") {
		// The whole subtree is listed first, since the new ACL may forbid listing.
		all, err = s.readSubtree(ctx, r.args[0], anyDepth)
		if err != nil {
			return output{}, err
		}
	}
	var stat client.Stat
	for _, n := range slices.Backward(all) {
		stat, err = s.client.SetACL(ctx, n.path, acl, version)
		if vanished := n != all[0] && errors.Is(err, client.ErrNoNode); err != nil && !vanished {
			return output{}, err
		}
	}
	return output{}.withStat(stat, r.has("s")), nil
}

func addAuth(ctx context.Context, s *Shell, r request) (output, error) {
	return output{}, s.client.AddAuth(ctx, r.args[0], []byte(r.arg(1, "")))
}

func whoAmI(ctx context.Context, s *Shell, _ request) (output, error) {
	identities, err := s.client.WhoAmI(ctx)
	if err != nil {
		return output{}, err
	}
	rows, entries := []string{"Auth scheme: User"}, []fields{}
	for _, id := range identities {
		rows, entries = append(rows, id.Scheme+": "+id.User), append(entries, fields{"scheme": id.Scheme, "user": id.User})
	}
	return lines(rows).with("identities", entries), nil
}
