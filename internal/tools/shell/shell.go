// Package shell runs zkCli's commands: one at a time, from a script, or at a prompt.
//
// Results go to Out and errors to Err. It writes users' paths and data as they
// are, so a caller that shows them on a terminal passes writers that escape them.
package shell

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"rookery/client"
)

const (
	// maxLineBytes bounds a line of a script. A longer one ends the script.
	maxLineBytes = 64 << 20
	// maxHistory is how many commands history and redo know.
	maxHistory = 1000
)

// Options configure a Shell.
type Options struct {
	Servers string
	// Client is for every session. Its Watcher is not used.
	Client client.Options
	// Wait is how long a command waits for a connection.
	Wait time.Duration
	// JSON prints each result as one line of JSON.
	JSON bool
	// ExactValue makes a plain get print no byte but the value's.
	ExactValue bool
	Version    string
	Out, Err   io.Writer
}

// Shell is used by one goroutine.
type Shell struct {
	Options
	client *client.Client // Nil after close.
	closed chan struct{}  // Closed once the session's last event is printed.

	history   []string
	forgotten int // Commands that have left history.
	quit      bool

	// fired gets a token for each event of a watch.
	fired chan struct{}
	// watching is the kind of watch that was last set, or 0.
	watching client.WatchKind

	mu    sync.Mutex // For the output, which watchers share.
	muted bool
}

// Open connects.
func Open(ctx context.Context, options Options) (*Shell, error) {
	s := &Shell{Options: options, fired: make(chan struct{}, 1)}
	return s, s.connect(ctx, options.Servers)
}

func (s *Shell) connect(ctx context.Context, servers string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, s.Wait)
	defer cancel()
	options, closed, away := s.Client, make(chan struct{}), false
	options.Watcher = func(e client.Event) {
		switch {
		case e.Type == client.Connected && away:
			s.warn("Connected again.")
		case e.Type == client.Disconnected:
			away = true
			s.warn("%v; reconnecting", e.Err)
		case e.Type == client.Expired || e.Type == client.Closed:
			if !errors.Is(e.Err, client.ErrClosed) {
				s.warn("%v; connect opens a new session", e.Err)
			}
			close(closed)
		}
	}
	s.client, err = client.Connect(ctx, servers, options)
	s.Servers, s.closed = servers, closed
	return err
}

// Close ends the session.
func (s *Shell) Close() error {
	if s.client == nil {
		return nil
	}
	err := s.client.Close()
	<-s.closed
	s.client = nil
	return err
}

// RunOne runs a command. If that sets a watch, it then prints the event; for a
// persistent watch, every event until ctx ends.
func (s *Shell) RunOne(ctx context.Context, words []string) error {
	if err := s.run(ctx, words); err != nil {
		return err
	}
	for s.watching != 0 {
		select {
		case <-s.fired:
			if s.watching != client.PersistentWatch && s.watching != client.RecursiveWatch {
				return nil
			}
		case <-s.client.Done():
			return s.client.Err()
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

// RunScript runs each line. Like zkCli it goes on after a failure, but it returns an error in the end.
func (s *Shell) RunScript(ctx context.Context, script io.Reader) error {
	lines := bufio.NewScanner(script)
	lines.Buffer(nil, maxLineBytes)
	failures := 0
	for number := 1; !s.quit; number++ {
		line, err := await(ctx, func() (string, error) {
			if lines.Scan() {
				return lines.Text(), nil
			}
			if err := lines.Err(); err != nil {
				return "", fmt.Errorf("line %d: %w", number, err)
			}
			return "", io.EOF
		})
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if err := s.runLine(ctx, line); err != nil {
			s.warn("line %d: %v", number, err)
			failures++
		}
	}
	if failures > 0 {
		return fmt.Errorf("%d of the commands failed", failures)
	}
	return nil
}

// await lets a signal end a wait for input.
func await(ctx context.Context, read func() (string, error)) (string, error) {
	var line string
	done := make(chan error, 1)
	go func() {
		var err error
		line, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return line, err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

func (s *Shell) runLine(ctx context.Context, line string) error {
	words, err := splitLine(line)
	if err != nil || len(words) == 0 {
		return err
	}
	if !holdsSecret(line) && !strings.EqualFold(words[0], "redo") {
		s.history = append(s.history, strings.TrimSpace(line))
		if len(s.history) > maxHistory {
			s.history = s.history[1:]
			s.forgotten++
		}
	}
	return s.run(ctx, words)
}

func holdsSecret(line string) bool { return strings.Contains(strings.ToLower(line), "addauth") }

func (s *Shell) run(ctx context.Context, words []string) error {
	cmd := findCommand(words[0])
	if cmd == nil {
		return fmt.Errorf("unknown command %q; help lists them", words[0])
	}
	r, err := cmd.parse(words[1:])
	if err != nil {
		return fmt.Errorf("%w; usage: %s %s", err, cmd.name, cmd.usage)
	}
	if !cmd.offline {
		if s.client == nil {
			return errors.New("not connected; use connect")
		}
		var stop context.CancelFunc
		ctx, stop = s.whileReachable(ctx)
		defer stop()
	}
	out, err := cmd.run(ctx, s, r)
	if errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	if out.repeated || (err != nil && out.fields == nil) {
		return err
	}
	return errors.Join(s.print(out, s.JSON || r.has("json")), err)
}

// whileReachable lets a command run for any time while it is connected, and limits only its wait for a server.
func (s *Shell) whileReachable(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func(c *client.Client) {
		for ctx.Err() == nil {
			select {
			case <-time.After(s.Wait):
				if c.Server() == "" {
					cancel(fmt.Errorf("no server answered within %v", s.Wait))
				}
			case <-ctx.Done():
			}
		}
	}(s.client)
	return ctx, func() { cancel(nil) }
}

func (s *Shell) print(out output, asJSON bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !asJSON {
		_, err := io.WriteString(s.Out, out.text)
		return err
	}
	if out.fields == nil {
		out.fields = fields{}
	}
	encoder := json.NewEncoder(s.Out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(out.fields)
}

func (s *Shell) warn(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintf(s.Err, format+"\n", args...)
}

// watcher returns a Watcher that prints its events.
func (s *Shell) watcher(r request, kind client.WatchKind) client.Watcher {
	s.watching = kind
	return func(e client.Event) {
		s.mu.Lock()
		muted := s.muted
		s.mu.Unlock()
		if e.Path == "" || muted {
			return
		}
		out := line("WatchedEvent state:SyncConnected type:%v path:%s", e.Type, e.Path).with("event", e.Type.String()).with("path", e.Path)
		_ = s.print(out, s.JSON || r.has("json")) // The next command reports a broken output.
		select {
		case s.fired <- struct{}{}:
		default:
		}
	}
}

// oneShot returns a watcher if the command has -w.
func (s *Shell) oneShot(r request) client.Watcher {
	if !r.has("w") {
		return nil
	}
	return s.watcher(r, client.AnyWatch)
}
