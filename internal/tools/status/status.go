// Package status asks the members of an ensemble how they are. It uses srvr, which
// Java and Rookery always allow, and opens a session only to try a login.
package status

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"rookery/client"
	"rookery/internal/clientproto"
	"rookery/internal/fourletter"
	"rookery/jute"
)

// Options say whom to ask, and how.
type Options struct {
	// Servers is a connect string.
	Servers string
	Timeout time.Duration
	// Client has the TLS configuration, and the login to try on each member, if any.
	Client client.Options
}

// Member is one server. It has either an Error or a Report.
type Member struct {
	Server string `json:"server"`
	Error  string `json:"error,omitempty"`
	*Report

	// answered says that the server is alive, even if it refused the command or the TLS handshake.
	answered bool
}

// Report is what a serving member says of itself.
type Report struct {
	Role string `json:"role"`
	Zxid string `json:"zxid"`
	// Lag is how many txns of the leader's epoch it lacks. It is nil without a leader.
	Lag *int64 `json:"lag"`
	// Connections includes the one that asked.
	Connections      int64   `json:"connections"`
	Outstanding      int64   `json:"outstanding"`
	Znodes           int64   `json:"znodes"`
	AvgLatencyMillis float64 `json:"avgLatencyMillis"`
	MaxLatencyMillis float64 `json:"maxLatencyMillis"`
	Version          string  `json:"version"`
	// Login holds the identities that a login gave, and LoginError why it failed. Without a login both are empty.
	Login      string `json:"login,omitempty"`
	LoginError string `json:"loginError,omitempty"`

	zxid jute.Zxid
}

// Ensemble holds the members in the order in which they were named.
type Ensemble []Member

// Ask asks all members at once.
func Ask(ctx context.Context, options Options) Ensemble {
	ctx, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	names, _ := clientproto.SplitConnectString(options.Servers)
	members := make(Ensemble, len(names))
	var asking sync.WaitGroup
	for i, name := range names {
		m := &members[i]
		m.Server = name
		asking.Go(func() {
			answer, err := srvr(ctx, m.Server, options.Client.TLS)
			m.answered = (err == nil && answer != "") || isTLSAlert(err)
			if err == nil {
				m.Report, err = parse(answer)
			} else if ctx.Err() != nil {
				err = fmt.Errorf("no answer within %v", options.Timeout)
			}
			if err != nil {
				m.Error = err.Error()
			} else if options.logsIn() {
				m.Login, err = logIn(ctx, m.Server, options.Client)
				if err != nil {
					m.LoginError = err.Error()
				}
			}
		})
	}
	asking.Wait()
	members.measureLag()
	return members
}

func srvr(ctx context.Context, addr string, config *tls.Config) (string, error) {
	if addr == "" {
		return "", errors.New("the name is empty")
	}
	return fourletter.Ask(ctx, clientproto.WithDefaultPort(addr), "srvr", config)
}

func isTLSAlert(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "remote error"
}

func parse(answer string) (*Report, error) {
	if strings.Contains(answer, "not currently serving") {
		return nil, errors.New("running, but not serving: it has no quorum")
	}
	values := fourletter.ParseSrvr(answer)
	var err error
	number := func(name string) int64 {
		n, numberErr := strconv.ParseInt(values[name], 0, 64)
		err = errors.Join(err, numberErr)
		return n
	}
	r := &Report{
		Role: values["Mode"], zxid: jute.Zxid(number("Zxid")),
		Connections: number("Connections"), Outstanding: number("Outstanding"), Znodes: number("Node count"),
	}
	var least float64
	_, latencyErr := fmt.Sscanf(values["Latency min/avg/max"], "%f/%f/%f", &least, &r.AvgLatencyMillis, &r.MaxLatencyMillis)
	if err != nil || latencyErr != nil || r.Role == "" {
		return nil, fmt.Errorf("the answer to srvr is %.40q; is this a client port, and does it need --tls?", answer)
	}
	r.Zxid = r.zxid.String()
	r.Version = values.Version()
	return r, nil
}

func (e Ensemble) leaders() Ensemble {
	return slices.DeleteFunc(slices.Clone(e), func(m Member) bool { return m.Report == nil || m.Role != "leader" })
}

func (e Ensemble) measureLag() {
	leaders := e.leaders()
	if len(leaders) != 1 {
		return
	}
	newest := leaders[0].zxid
	for _, m := range e {
		if m.Report != nil {
			// A member that answered after the leader may be ahead of its answer.
			m.Lag = new(max(0, int64(newest-max(m.zxid, jute.NewZxid(newest.Epoch(), 0)))))
		}
	}
}

// Err says why the ensemble is not healthy.
func (e Ensemble) Err() error {
	if leaders := e.leaders(); len(leaders) > 1 {
		return fmt.Errorf("%s and %s both say that they lead", leaders[0].Server, leaders[1].Server)
	}
	for _, m := range e {
		if m.Report == nil || m.Role == "read-only" {
			return fmt.Errorf("%s is not serving with a quorum", m.Server)
		}
		if m.LoginError != "" {
			return fmt.Errorf("the login to %s failed", m.Server)
		}
	}
	return nil
}

// ErrSilent names a member that did not answer at all. One without a quorum is alive, and a restart would not help it.
func (e Ensemble) ErrSilent() error {
	for _, m := range e {
		if !m.answered {
			return fmt.Errorf("%s does not answer", m.Server)
		}
	}
	return nil
}

// Table returns a row for each member, and below them the error of each one that does not serve, and the result of each login.
func (e Ensemble) Table() string {
	var text, notes strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SERVER\tROLE\tZXID\tLAG\tCONNECTIONS\tLATENCY AVG/MAX\tZNODES\tVERSION")
	for _, m := range e {
		if m.Report == nil {
			fmt.Fprintf(table, "%s\tdown%s\n", m.Server, strings.Repeat("\t-", 6))
			fmt.Fprintf(&notes, "%s: %s\n", m.Server, m.Error)
			continue
		}
		if m.LoginError != "" {
			fmt.Fprintf(&notes, "%s: %s\n", m.Server, m.LoginError)
		} else if m.Login != "" {
			fmt.Fprintf(&notes, "%s: logged in as %q\n", m.Server, m.Login)
		}
		lag := "-"
		if m.Lag != nil {
			lag = strconv.FormatInt(*m.Lag, 10)
		}
		// Java's version ends in a whole commit hash.
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%.1f/%.0f ms\t%d\t%.34s\n",
			m.Server, m.Role, m.Zxid, lag, m.Connections, m.AvgLatencyMillis, m.MaxLatencyMillis, m.Znodes, m.Version)
	}
	_ = table.Flush() // A Builder cannot fail.
	if notes.Len() > 0 {
		text.WriteString("\n" + notes.String())
	}
	return text.String()
}
