package learn

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"rookery/jute"
	"rookery/loadgen"
	"rookery/loadgen/wire"
)

// Session is the watching of a running ensemble. It writes nothing, and reads no value.
type Session struct {
	o      *observation
	dialer *wire.Dialer
	feed   *feed
	before counters
}

// Begin surveys the tree and starts to count. The connect string should name every server, since each counts only its own clients.
func Begin(ctx context.Context, connect string, access loadgen.Access) (*Session, error) {
	dialer, root, err := access.Dialer(connect)
	if err != nil {
		return nil, err
	}
	s := &Session{o: newObservation(), dialer: dialer}
	if err := s.surveyLive(ctx, root); err != nil {
		return nil, err
	}
	if root != "/" {
		s.o.notes = append(s.o.notes, "The servers count reads, sessions and txns for the whole tree, and not only under the chroot.")
	}
	s.feed, err = openFeed(ctx, dialer, root, s.o)
	if err != nil {
		return nil, err
	}
	s.before, err = readCounters(ctx, dialer)
	if err != nil {
		s.Close()
		return nil, err
	}
	s.feed.begin()
	return s, nil
}

func (s *Session) surveyLive(ctx context.Context, root string) error {
	client, err := wire.NewClient(ctx, s.dialer)
	if err != nil {
		return err
	}
	defer client.Close()
	refused := 0
	err = s.o.survey(root, func(znodes []string, visit func(string, jute.Stat, []string)) error {
		return client.Do(ctx, wire.Batch{
			Op: jute.OpGetChildren2, Count: len(znodes),
			Append: func(b []byte, i int) []byte { return jute.AppendBool(jute.AppendString(b, znodes[i]), false) },
			Reply: func(i int, code jute.Code, body *jute.Decoder) error {
				switch {
				case code == jute.OK:
					var stat jute.Stat
					children := decodeNames(body)
					stat.Decode(body)
					visit(znodes[i], stat, children)
				case znodes[i] == root || (code != jute.NoNode && code != jute.NoAuth):
					return fmt.Errorf("list %q: %v", znodes[i], code)
				case code == jute.NoAuth:
					refused++
				}
				return nil
			},
		})
	})
	if refused > 0 {
		s.o.notes = append(s.o.notes, fmt.Sprintf("%d znodes could not be read, so what is under them is missing. Log in as a user who may read them.", refused))
	}
	return err
}

// Broken is closed if the watching has failed. End then gives the reason.
func (s *Session) Broken() <-chan struct{} { return s.feed.done }

// Close ends the watching. End does so too.
func (s *Session) Close() { s.feed.close() }

// End stops the count.
func (s *Session) End(ctx context.Context) (*Lesson, error) {
	defer s.Close()
	own, err := s.feed.end(ctx)
	if err != nil {
		return nil, fmt.Errorf("the watch on the tree was lost, and some writes with it; try again: %w", err)
	}
	after, err := readCounters(ctx, s.dialer)
	if err != nil {
		return nil, err
	}
	if after.zxid.Epoch() != s.before.zxid.Epoch() || after.received < s.before.received {
		return nil, errors.New("the servers held an election, restarted or reset their counts meanwhile; try again")
	}
	o := s.o
	o.origin, o.seconds = strings.Join(s.dialer.Servers, ","), max(after.at.Sub(s.before.at), time.Millisecond).Seconds()
	o.sessions, o.watches = max(int(after.connections)-1, 1), max(int(after.watches)-1, 0)
	o.txns = float64(after.zxid - s.before.zxid)
	o.opened = min(after.opened-s.before.opened, o.txns/2)
	pingsPerSecond, knowsPings := countPings(ctx, s.dialer)
	received := after.received - s.before.received
	o.reads = max(received-o.txns-own.requests-after.commands-pingsPerSecond*o.seconds, 0)
	o.notified = max(after.sent-s.before.sent-received-own.notifications, 0)

	o.notes = append(o.notes, "Servers count reads neither by kind nor by path, and do not say which znodes their notifications are for. "+
		"The numbers of both are as they were; the paths and kinds are guesses, which you may know better.")
	if !knowsPings {
		o.notes = append(o.notes, "Pings are counted as reads, because cons is not in the servers' 4lw.commands.whitelist.")
	}
	if !after.hasMntr {
		o.notes = append(o.notes, "Sessions that came and went were not seen, because mntr is not in the servers' 4lw.commands.whitelist.")
	}
	if own.withoutZxids {
		o.notes = append(o.notes, "This server's notifications carry no zxid, so the multis have the right mean size but not the true contents. Data files show those.")
	}
	if after.voters > float64(len(s.dialer.Servers)) {
		o.notes = append(o.notes, fmt.Sprintf("The ensemble has %.0f voters, and the reads and sessions of those that were not named are missing.", after.voters))
	}
	return &Lesson{o}, nil
}
