// Package ratelimit names the clients and subtrees that an operator acts on, and spaces out their requests.
package ratelimit

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"rookery/internal/model/tree"
	"rookery/internal/security/auth"
	"rookery/jute"
)

// Target is some clients, or a subtree. It has one of these set.
type Target struct {
	addresses netip.Prefix
	// login has an identity's Name as its ID.
	login   auth.Identity
	session jute.SessionID
	subtree string
}

// ParseTarget takes an address or a range of them, SCHEME:NAME, a session's id, or a path. Those are the forms that `rookery top` shows.
func ParseTarget(text string) (t Target, err error) {
	scheme, name, _ := strings.Cut(text, ":")
	switch {
	case strings.HasPrefix(text, "/"):
		if strings.HasSuffix(text, "/*") {
			return t, errors.New("a path stands for its whole subtree; leave out the *")
		}
		if !tree.ValidPath([]byte(text)) {
			return t, fmt.Errorf("%.200q is not a valid path", text)
		}
		t.subtree = text
	case strings.HasPrefix(text, "0x"):
		t.session, err = ParseSession(text)
	case scheme == auth.SchemeDigest && strings.Contains(name, ":"):
		err = errors.New("write digest:USER, with no password or hash")
	case name != "" && (scheme == auth.SchemeDigest || scheme == auth.SchemeSASL || scheme == auth.SchemeX509):
		t.login = auth.Identity{Scheme: scheme, ID: name}
	default:
		t.addresses, err = parseAddresses(text)
	}
	return t, err
}

// ParseSession takes a session's id in hexadecimal, as logs show it.
func ParseSession(text string) (jute.SessionID, error) {
	digits, isHex := strings.CutPrefix(text, "0x")
	id, err := strconv.ParseUint(digits, 16, 64)
	if !isHex || err != nil || id == 0 {
		return 0, fmt.Errorf("%.200q is not a session's id, such as 0x100000a3c520001", text)
	}
	return jute.SessionID(id), nil
}

func parseAddresses(text string) (netip.Prefix, error) {
	if one, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(one.Unmap(), one.Unmap().BitLen()), nil
	}
	if many, err := netip.ParsePrefix(text); err == nil && !many.Addr().Is4In6() {
		return many.Masked(), nil
	}
	return netip.Prefix{}, fmt.Errorf("%.200q is none of these: an address without a port, a range such as 10.0.0.0/24, "+
		"digest:NAME, sasl:NAME, x509:NAME, a session such as 0x100000a3c520001, or a path", text)
}

func (t Target) String() string {
	switch {
	case t.IsSubtree():
		return t.subtree
	case t.session != 0:
		return t.session.String()
	case t.addresses.IsSingleIP():
		return t.addresses.Addr().String()
	case t.addresses.IsValid():
		return t.addresses.String()
	}
	return t.login.Scheme + ":" + t.login.ID
}

// IsSubtree reports whether t is matched by HasPath. Any other is matched by HasClient.
func (t *Target) IsSubtree() bool { return t.subtree != "" }

// HasPath reports whether path is in the subtree.
func (t *Target) HasPath(path []byte) bool {
	top := len(t.subtree)
	return top > 0 && len(path) >= top && string(path[:top]) == t.subtree && (top == 1 || len(path) == top || path[top] == '/')
}

// HasClient reports whether a connection is one of t's.
func (t *Target) HasClient(from netip.Addr, session jute.SessionID, who []auth.Identity) bool {
	switch {
	case t.session != 0:
		return session == t.session
	case t.addresses.IsValid():
		return t.addresses.Contains(from.Unmap().WithZone(""))
	}
	return slices.ContainsFunc(who, func(id auth.Identity) bool { return id.Scheme == t.login.Scheme && id.Name() == t.login.ID })
}
