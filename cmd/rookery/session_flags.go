package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"rookery/client"
	"rookery/internal/clientproto"
)

// sessionFlags say how export and import reach an ensemble.
type sessionFlags struct {
	servers string
	wait    time.Duration
	login   loginFlags
	options client.Options
}

func (f *sessionFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.servers, "server", localServer, "the ensemble's client ports: `HOST:PORT,...`")
	flags.DurationVar(&f.wait, "connect-timeout", 10*time.Second, "how long to wait for a server")
	flags.IntVar(&f.options.MaxRequestBytes, "max-request-bytes", 1<<20-1, "the servers' jute.maxbuffer")
	f.login.register(flags)
}

// use runs work in a session. The client would look for a lost server for ever, so work's context ends once that has
// taken the time of --connect-timeout.
func (f *sessionFlags) use(ctx context.Context, work func(context.Context, *client.Client) error) error {
	// Data files know no chroot, and a file must mean the same znodes wherever it came from.
	if servers, chroot := clientproto.SplitConnectString(f.servers); chroot != "" {
		return fmt.Errorf("--server takes no chroot here; give %s, and whole paths that start with /%s", strings.Join(servers, ","), chroot)
	}
	if err := f.login.apply(&f.options); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	giveUp := time.AfterFunc(f.wait, func() { cancel(fmt.Errorf("no server has answered for %v", f.wait)) })
	defer giveUp.Stop()
	f.options.Watcher = func(event client.Event) {
		if event.Type == client.Disconnected {
			giveUp.Reset(f.wait)
		} else {
			giveUp.Stop()
		}
	}
	c, err := client.Connect(ctx, f.servers, f.options)
	if err == nil {
		defer c.Close() // If no server can be told, the session expires.
		err = work(ctx, c)
	}
	if errors.Is(err, context.Canceled) {
		return fmt.Errorf("%w: %w", context.Cause(ctx), err)
	}
	return err
}
