package admin

import (
	"net/http"
	"net/netip"
	"strings"
)

// access says who may use an HTTP route besides the owner of the root, who may use them all.
// Its zero value admits nobody else, so a route is closed unless it says otherwise.
type access struct {
	anyone bool
	// word opens the route to anyone while it is in 4lw.commands.whitelist.
	word string
}

var (
	// open is for health and figures, which show no session, path or setting and change nothing.
	open      = access{anyone: true}
	ownerOnly = access{}
)

func byWord(word string) access { return access{word: word} }

// admit returns a refusal unless the sender of r may use a route.
func (m *Monitor) admit(r *http.Request, rule access) error {
	if rule.anyone || m.config.FourLetter.Allows(rule.word) {
		return nil
	}
	otherWay := ""
	if rule.word != "" {
		otherWay = "; or add " + rule.word + " to 4lw.commands.whitelist"
	}
	header := r.Header.Get("Authorization")
	if header == "" {
		return refuse(http.StatusUnauthorized, "send the header Authorization: digest USER:PASSWORD%s", otherWay)
	}
	remote, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil {
		return refusal{http.StatusInternalServerError, err}
	}
	caller := Caller{Address: remote.Addr().Unmap()}
	caller.Scheme, caller.Credentials, _ = strings.Cut(header, " ")
	if r.TLS != nil {
		caller.Certificates = r.TLS.PeerCertificates
	}
	// The login's own error may quote the header, which may be a password.
	switch owns, err := m.source.OwnsRoot(caller); {
	case err != nil:
		return refuse(http.StatusUnauthorized, "not authenticated; the schemes are digest USER:PASSWORD, ip and x509%s", otherWay)
	case !owns:
		return refuse(http.StatusForbidden, "not authorized: the ACL of / must name the caller for every permission, and world:anyone does not count%s", otherWay)
	}
	return nil
}
