package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"rookery/internal/tools/adminclient"
	"rookery/jute"
)

const (
	// askTimeout passes over a member that is frozen or cut off.
	askTimeout     = 10 * time.Second
	maxAnswerBytes = 1 << 20
)

// Remote is an ensemble's AdminServers.
type Remote struct {
	Members []*adminclient.Server
	// CommandURL is admin.commandURL.
	CommandURL string
	// Timeout bounds one member's download.
	Timeout time.Duration
}

// member is a server and what it has said of itself.
type member struct {
	*adminclient.Server
	role string
	zxid jute.Zxid
	err  error
}

// answer has the fields of the AdminServer's answers that a backup needs.
type answer struct {
	Error string `json:"error"`
	Stats struct {
		Role string    `json:"server_state"`
		Zxid jute.Zxid `json:"last_processed_zxid"`
	} `json:"server_stats"`
}

// Fetch stores a backup from the first member that can give one. It also returns why it passed over any others.
func (r *Remote) Fetch(ctx context.Context, into Folder) (_ *Backup, passedOver []error, err error) {
	for _, m := range r.survey(ctx) {
		if m.err == nil {
			var stored *Backup
			stored, m.err = into.Store(ctx, m.Name, func(to io.Writer) error { return r.download(ctx, m.Server, to) })
			if m.err == nil || errors.Is(m.err, errFolder) {
				return stored, passedOver, m.err
			}
		}
		passedOver = append(passedOver, fmt.Errorf("%s: %w", m.Name, m.err))
	}
	return nil, passedOver, cmp.Or(ctx.Err(), errors.New("no member gave a backup"))
}

// survey returns the members in the order in which to try them. Those that cannot serve come first, so that they are
// reported. The leader has the most to do, and comes last.
func (r *Remote) survey(ctx context.Context) []member {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	members := make([]member, len(r.Members))
	var asking sync.WaitGroup
	for i, server := range r.Members {
		asking.Go(func() { members[i] = r.ask(ctx, server) })
	}
	asking.Wait()
	newest := slices.MaxFunc(members, func(a, b member) int { return cmp.Compare(a.zxid, b.zxid) })
	for i := range members {
		if m := &members[i]; m.err == nil && m.zxid.Epoch() < newest.zxid.Epoch() {
			m.err = fmt.Errorf("it is at %v, an epoch before the %v of %s", m.zxid, newest.zxid, newest.Name)
		}
	}
	turn := func(m member) int {
		switch {
		case m.err != nil:
			return 0
		case m.role != "leader":
			return 1
		}
		return 2
	}
	slices.SortStableFunc(members, func(a, b member) int { return cmp.Or(turn(a)-turn(b), cmp.Compare(b.zxid, a.zxid)) })
	return members
}

func (r *Remote) ask(ctx context.Context, server *adminclient.Server) member {
	response, err := server.Get(ctx, r.route("server_stats"))
	if err != nil {
		return member{Server: server, err: err}
	}
	defer response.Body.Close()
	said, err := readAnswer(response)
	if err == nil && !slices.Contains([]string{"leader", "follower", "observer", "standalone"}, said.Stats.Role) {
		err = fmt.Errorf("it is %q, and not serving with a quorum", said.Stats.Role)
	}
	if err != nil {
		return member{Server: server, err: err}
	}
	return member{Server: server, role: said.Stats.Role, zxid: said.Stats.Zxid}
}

func (r *Remote) route(command string) string {
	return strings.TrimSuffix(r.CommandURL, "/") + "/" + command
}

func (r *Remote) download(ctx context.Context, server *adminclient.Server, to io.Writer) error {
	ctx, cancel := context.WithTimeoutCause(ctx, r.Timeout, fmt.Errorf("the download took over %v; see --timeout", r.Timeout))
	defer cancel()
	response, err := server.Get(ctx, r.route("snapshot?streaming=true"))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || strings.Contains(response.Header.Get("Content-Type"), "json") {
		_, err := readAnswer(response)
		return cmp.Or(err, errors.New("it sent no snapshot"))
	}
	_, err = io.Copy(to, response.Body)
	return err
}

func readAnswer(response *http.Response) (said answer, err error) {
	err = json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&said)
	switch {
	case response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden:
		return said, fmt.Errorf("%s; log in with --digest-user or --tls-cert, or use --config on a member's host", cmp.Or(said.Error, response.Status))
	case strings.HasPrefix(said.Error, "Unknown command"):
		return said, errors.New("Java ZooKeeper before 3.9 gives no snapshot; use --config on a member's host") //nolint:staticcheck // A name.
	case said.Error != "":
		return said, errors.New(said.Error)
	case err != nil || response.StatusCode != http.StatusOK:
		return said, fmt.Errorf("the answer is %q, and not an AdminServer's; check the port, the --tls flags and --command-url", response.Status)
	}
	return said, nil
}
