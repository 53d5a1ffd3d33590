package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"rookery/internal/security/audit"
)

const (
	// OwnPath starts the routes that Java does not have. An action is posted to OwnPath + its name, with its arguments as a form.
	OwnPath = "/rookery/"
	// maxFormBytes has room for a long znode path.
	maxFormBytes = 4 << 20
)

// Action is something that `rookery admin` has a server do. It takes the admin socket, or the login of the root's owner.
type Action struct {
	Name string
	// Arguments are the names that it takes. A call with any other is refused.
	Arguments []string
	// Shows says that without arguments it changes nothing, and is then not logged.
	Shows bool
	// Run has a goroutine of its own, and may take long. ctx ends when the caller leaves or the server stops.
	Run func(ctx context.Context, arguments url.Values) (Outcome, error)
}

// Outcome is the answer to an Action that has succeeded.
type Outcome struct {
	// Message is for a person: one or more lines, without the last newline.
	Message string
	// Fields are for a program. They join message, command and error in the JSON answer.
	Fields map[string]any
}

// Said returns an Outcome with only a message.
func Said(format string, args ...any) Outcome { return Outcome{Message: fmt.Sprintf(format, args...)} }

// BadArgument returns an error with the status 400. Any other failure of an Action has 409.
func BadArgument(format string, args ...any) error {
	return refuse(http.StatusBadRequest, format, args...)
}

// Offer sets the actions. Call it before any port is served.
func (m *Monitor) Offer(actions []Action) { m.actions = actions }

// actor is who asks for an action. The address is not valid for a caller on the admin socket.
type actor struct {
	user    string
	address netip.Addr
}

// ServeSocket serves the admin socket, which has let in only those who may do everything.
func (m *Monitor) ServeSocket(w http.ResponseWriter, r *http.Request) {
	m.serveAction(w, r, strings.TrimPrefix(r.URL.Path, OwnPath), actor{user: r.RemoteAddr})
}

// serveRemoteAction serves an action on the AdminServer.
func (m *Monitor) serveRemoteAction(w http.ResponseWriter, r *http.Request, name string) {
	if err := m.admit(r, ownerOnly); err != nil {
		respond(w, name, nil, err)
		return
	}
	remote, _ := netip.ParseAddrPort(r.RemoteAddr) // admit has parsed it.
	var users []string
	if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		users = append(users, r.TLS.PeerCertificates[0].Subject.String())
	}
	if login, isDigest := strings.CutPrefix(r.Header.Get("Authorization"), "digest "); isDigest {
		if user, _, hasPassword := strings.Cut(login, ":"); hasPassword { // Or else all of it may be a password.
			users = append(users, user)
		}
	}
	m.serveAction(w, r, name, actor{user: strings.Join(users, ","), address: remote.Addr().Unmap()})
}

func (m *Monitor) serveAction(w http.ResponseWriter, r *http.Request, name string, by actor) {
	action, err := m.readAction(w, r, name)
	if err != nil {
		respond(w, name, nil, err)
		return
	}
	outcome, err := m.runAction(r.Context(), action, r.Form, by)
	if _, hasStatus := errors.AsType[refusal](err); err != nil && !hasStatus {
		err = refusal{http.StatusConflict, err}
	}
	answer := object{"message": outcome.Message}
	maps.Copy(answer, outcome.Fields)
	respond(w, name, answer, err)
}

// readAction leaves the arguments in r.Form.
func (m *Monitor) readAction(w http.ResponseWriter, r *http.Request, name string) (*Action, error) {
	index := slices.IndexFunc(m.actions, func(a Action) bool { return a.Name == name })
	if index < 0 {
		return nil, refuse(http.StatusNotFound, "this server has no action %.64q; it may be of an earlier release", name)
	}
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return nil, refuse(http.StatusMethodNotAllowed, "use POST")
	}
	// ParseForm would pass over any other body in silence, and the action would run without its arguments.
	if r.ContentLength != 0 && !strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		return nil, refuse(http.StatusUnsupportedMediaType, "send the arguments as a form, as curl -d NAME=VALUE does")
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	if err := r.ParseForm(); err != nil {
		return nil, BadArgument("the arguments are not a form: %w", err)
	}
	action := &m.actions[index]
	for argument, values := range r.Form {
		if !slices.Contains(action.Arguments, argument) {
			return nil, BadArgument("%s has no argument %.64q; it takes %q", name, argument, action.Arguments)
		}
		if len(values) > 1 {
			return nil, BadArgument("%s is given %d times", argument, len(values))
		}
	}
	return action, nil
}

// digestPassword finds a password that was typed where only the user's name belongs. The action refuses it.
var digestPassword = regexp.MustCompile(`(?s)^(digest:[^:]*):.*`)

// runAction logs an action before it runs, since it may take long, and then records how it ended.
func (m *Monitor) runAction(ctx context.Context, action *Action, arguments url.Values, by actor) (Outcome, error) {
	if action.Shows && len(arguments) == 0 {
		return action.Run(ctx, arguments)
	}
	var given []string
	for _, name := range action.Arguments {
		if arguments.Has(name) {
			given = append(given, name+"="+digestPassword.ReplaceAllString(arguments.Get(name), "$1:..."))
		}
	}
	event := audit.Event{User: by.user, IP: by.address, Operation: audit.Admin, Action: action.Name, Arguments: strings.Join(given, " ")}
	from := "the admin socket"
	if by.address.IsValid() {
		from = by.address.String()
	}
	m.logAlways(slog.LevelInfo, "an operator asks for an action", "action", action.Name, "arguments", event.Arguments, "user", by.user, "from", from)
	outcome, err := action.Run(ctx, arguments)
	if err != nil {
		m.logAlways(slog.LevelWarn, "an operator's action failed", "action", action.Name, "error", err)
	} else {
		m.logAlways(slog.LevelInfo, "an operator's action is done", "action", action.Name, "outcome", outcome.Message)
	}
	event.Failed = err != nil
	m.source.Audit(event)
	return outcome, err
}

// logAlways passes over the log level, so that no action can hide the next.
func (m *Monitor) logAlways(level slog.Level, message string, args ...any) {
	record := slog.NewRecord(time.Now(), level, message, 0)
	record.Add(args...)
	_ = m.logger.Handler().Handle(context.Background(), record) // There is nowhere to report a failure.
}
