package auth

import "strings"

// Name is what an operator knows a login by, after its scheme: its id, without a digest's hash.
// It is "" for the identities that say nothing of who a client is, such as its address.
func (id Identity) Name() string {
	switch id.Scheme {
	case SchemeDigest:
		user, _, _ := strings.Cut(id.ID, ":")
		return user
	case SchemeSASL, SchemeX509:
		return id.ID
	}
	return ""
}
