//go:build linux && interop

package differential

import (
	"slices"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// The random test meets these cases only by chance, and cannot tell whether it did.
func TestReadPermissionDecidesAsInJava(t *testing.T) {
	t.Parallel()
	p := newPair(t, layouts[0], cluster.Config{Settings: []string{saslProvider, "superUser=root"}, Properties: []string{jaasProperty(t)}})
	r := &run{pair: p}
	digest := func(credentials string) func(*client) {
		return func(c *client) { p.do(&c.twin, zktest.Auth("digest", credentials)) }
	}
	sasl := func(user string) func(*client) { return func(c *client) { r.login(c, user, user+"-secret") } }
	writer := &twin{name: "writer"}
	p.connect(writer, zktest.Options{})
	p.do(writer, zktest.Create("/watched", nil, jute.Persistent))
	annReads := append(world(jute.PermAll&^jute.PermRead), jute.ACL{Perms: jute.PermRead, Scheme: "sasl", ID: "ann"})

	for _, who := range []struct {
		name    string
		login   func(*client)
		mayRead bool
	}{
		{"the SASL user in the ACL", sasl("ann"), true},
		{"another SASL user", sasl("bob"), false},
		{"the SASL super user", sasl("root"), true},
		{"the super digest", digest(cluster.SuperCredentials), true},
		{"the super digest's name with a wrong password", digest("super:wrong"), false},
	} {
		for mode, watch := range map[string]zktest.Request{
			"one-shot":   zktest.GetData("/watched/node", true),
			"persistent": zktest.AddWatch("/watched/node", zktest.Persistent),
			"recursive":  zktest.AddWatch("/watched", zktest.Recursive),
		} {
			c := &client{twin: twin{name: who.name}}
			p.connect(&c.twin, zktest.Options{})
			who.login(c)
			p.do(writer, zktest.Create("/watched/node", nil, jute.Persistent))
			p.do(&c.twin, watch)
			p.do(writer, zktest.SetACL("/watched/node", annReads, jute.AnyVersion))
			p.do(writer, zktest.SetData("/watched/node", []byte("secret"), jute.AnyVersion))

			got, want := p.exchange(&c.twin, zktest.GetData("/watched/node", false))
			heard := slices.ContainsFunc(want, func(r zktest.Reply) bool { return r.Event == jute.NodeDataChanged })
			if read := p.agree(&c.twin, got, want)[0].Code == jute.OK; heard != who.mayRead || read != who.mayRead {
				t.Errorf("%s with a %s watch: heard %t, read %t; want both %t", who.name, mode, heard, read, who.mayRead)
			}
			p.do(writer, zktest.Delete("/watched/node", jute.AnyVersion), zktest.Create2("/watched/node", nil, annReads, jute.Persistent))
			p.do(writer, zktest.Delete("/watched/node", jute.AnyVersion))
			p.do(&c.twin, zktest.Ping())
			c.hangUp()
		}
	}
}
