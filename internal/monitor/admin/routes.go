package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/http"
	"slices"
	"strings"

	"rookery/internal/monitor/console"
)

// ReadyPath is the readiness route, on the AdminServer's port and on that of the metrics.
const ReadyPath = "/ready"

// errStreamed is not a failure: see command.
var errStreamed = errors.New("the response is written")

// refusal is an error with an HTTP status. Any other is sent with 200, as Java does.
type refusal struct {
	status int
	error
}

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Errorf(format, args...)}
}

// ServeReady answers 200 while the server has a quorum and takes clients, and 503 otherwise.
func (m *Monitor) ServeReady(w http.ResponseWriter, _ *http.Request) {
	if m.source.Ready() {
		fmt.Fprintln(w, "ready")
	} else {
		http.Error(w, "not serving with a quorum", http.StatusServiceUnavailable)
	}
}

// ServeHTTP serves the AdminServer's routes.
func (m *Monitor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	settings, path := &m.config.Admin, r.URL.Path
	w.Header().Set("X-Content-Type-Options", "nosniff")
	profile, profiling := strings.CutPrefix(path, pprofPath)
	name, commanded := strings.CutPrefix(path, settings.CommandURL+"/")
	action, acting := strings.CutPrefix(path, OwnPath)
	switch {
	case path == ReadyPath:
		m.ServeReady(w, r)
	case profiling && settings.Pprof:
		if err := m.admit(r, ownerOnly); err != nil {
			respond(w, "pprof", nil, err)
			return
		}
		serveProfile(w, r, profile)
	case path == overviewPath:
		m.serveOverview(w, r)
	case acting && action != "" && (!commanded || findCommand(name) == nil): // admin.commandURL may be anything.
		m.serveRemoteAction(w, r, action)
	case path == settings.CommandURL, commanded && name == "":
		m.listCommands(w)
	case path == "/", path == consolePath:
		console.ServePage(w, r)
	case commanded:
		m.serveCommand(w, r, name)
	default:
		http.NotFound(w, r)
	}
}

func (m *Monitor) listCommands(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	for _, c := range commands {
		fmt.Fprintf(w, "<a href=\"%s/%s\">%[2]s</a>\n<br/>\n", html.EscapeString(m.config.Admin.CommandURL), c.names[0])
	}
}

func findCommand(name string) *command {
	if index := slices.IndexFunc(commands, func(c command) bool { return slices.Contains(c.names, name) }); index >= 0 {
		return &commands[index]
	}
	return nil
}

func (m *Monitor) serveCommand(w http.ResponseWriter, r *http.Request, name string) {
	c := findCommand(name)
	if c == nil {
		respond(w, name, nil, fmt.Errorf("Unknown command: %s", name)) //nolint:staticcheck // Java's words.
		return
	}
	name, methods := c.names[0], []string{http.MethodGet, http.MethodHead}
	if c.traits&posted != 0 {
		methods = []string{http.MethodPost}
	}
	switch denied := m.admit(r, c.access); {
	case denied != nil:
		respond(w, name, nil, denied)
		return
	case !slices.Contains(methods, r.Method):
		w.Header().Set("Allow", strings.Join(methods, ", "))
		respond(w, name, nil, refuse(http.StatusMethodNotAllowed, "use %s", methods[0]))
		return
	case c.traits&anyMode == 0 && m.source.Mode() == "":
		respond(w, name, nil, errNotServing)
		return
	case c.traits&listing != 0:
		end, err := m.beginListing(r.Context())
		if err != nil {
			respond(w, name, nil, refusal{http.StatusServiceUnavailable, err})
			return
		}
		defer end()
	}
	if answer, err := c.run(m, w, r); !errors.Is(err, errStreamed) {
		respond(w, name, answer, err)
	}
}

func respond(w http.ResponseWriter, command string, answer object, failure error) {
	if answer == nil {
		answer = object{}
	}
	answer["command"], answer["error"] = command, nil
	if failure != nil {
		answer["error"] = failure.Error()
	}
	text, err := json.MarshalIndent(answer, "", "  ")
	if err != nil {
		panic("admin: an answer is not JSON: " + err.Error())
	}
	w.Header().Set("Content-Type", "application/json")
	if refused, ok := errors.AsType[refusal](failure); ok {
		w.WriteHeader(refused.status)
	}
	_, _ = w.Write(append(spaceColons(text), '\n')) // Nobody is left to tell of a failure.
}

// spaceColons writes `"key" : value`, since probes grep for Java's spacing.
func spaceColons(text []byte) []byte {
	spaced := make([]byte, 0, len(text)+len(text)/8)
	var quoted, escaped bool
	for _, b := range text {
		switch {
		case escaped:
			escaped = false
		case b == '\\':
			escaped = true
		case b == '"':
			quoted = !quoted
		case b == ':' && !quoted:
			spaced = append(spaced, ' ')
		}
		spaced = append(spaced, b)
	}
	return spaced
}
