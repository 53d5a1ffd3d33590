package status

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"rookery/client"
)

func (o *Options) logsIn() bool {
	return o.Client.Kerberos != nil || o.Client.SASL.User != "" || o.Client.Digest.User != ""
}

// logIn opens a session on one member, and returns the identities that the login gave it.
func logIn(ctx context.Context, server string, options client.Options) (string, error) {
	options.AllowReadOnly = true
	c, err := client.Connect(ctx, server, options)
	if err != nil {
		return "", err
	}
	defer c.Close() // If the member cannot be told, the session expires.
	identities, err := c.WhoAmI(ctx)
	if err != nil {
		return "", fmt.Errorf("after the login: %w", err)
	}
	var names []string
	for _, identity := range identities {
		if identity.Scheme != "ip" {
			names = append(names, identity.Scheme+":"+identity.User)
		}
	}
	slices.Sort(names)
	return strings.Join(names, ","), nil
}
