package server

import (
	"log/slog"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"rookery/internal/testing/memfs"
	"rookery/internal/tools/adminclient"
)

// act runs an action through the AdminServer as the super user. arguments is a query string.
func (f *fixture) act(action, arguments string) (adminclient.Answer, error) {
	return f.actAs(superLogin, action, arguments)
}

func (f *fixture) actAs(login, action, arguments string) (adminclient.Answer, error) {
	f.t.Helper()
	server, err := adminclient.Remote(f.http.admin.Addr(), login, nil)
	if err != nil {
		f.t.Fatal(err)
	}
	form, err := url.ParseQuery(arguments)
	if err != nil {
		f.t.Fatal(err)
	}
	return server.Do(f.t.Context(), action, form)
}

func (f *fixture) mustAct(action, arguments string) adminclient.Answer {
	f.t.Helper()
	answer, err := f.act(action, arguments)
	if err != nil {
		f.t.Fatalf("%s %s: %v", action, arguments, err)
	}
	return answer
}

func (f *fixture) wantRefusal(action, arguments, want string) {
	f.t.Helper()
	if _, err := f.act(action, arguments); err == nil || !strings.Contains(err.Error(), want) {
		f.t.Errorf("%s %s: got %v, want %q", action, arguments, err, want)
	}
}

func TestEveryActionNeedsTheOwnersLogin(t *testing.T) {
	f := startWith(t, withHTTP(nil))
	for _, action := range f.actions() {
		for _, login := range []string{"", "ip", "digest super:wrong"} {
			if _, err := f.actAs(login, action.Name, ""); err == nil || !strings.Contains(err.Error(), "log in with") {
				t.Errorf("%s with the login %q: got %v", action.Name, login, err)
			}
		}
		f.wantHTTP(http.StatusMethodNotAllowed, "/rookery/"+action.Name, superLogin, nil)
	}
	f.wantRefusal("nonesuch", "", "has no action")
	f.wantRefusal("log-level", "name=debug", `no argument "name"`)
	f.wantHTTP(http.StatusUnsupportedMediaType, "/rookery/log-level", superLogin, []byte(`{"level": "debug"}`))
}

func TestLogLevelHidesNoAction(t *testing.T) {
	f := startWith(t, withHTTP(nil))
	f.mustAct("log-level", "level=error")
	f.logger.With("a", 1).Warn("hidden")
	f.mustAct("log-level", "level=debug")
	f.logger.Debug("shown")
	log := f.log.String()
	if strings.Contains(log, "hidden") || !strings.Contains(log, "shown") || !strings.Contains(log, `arguments="level=debug" user=super from=127.0.0.1`) {
		t.Error("the log does not follow the level, or lacks the action")
	}
}

func TestAPasswordInATargetIsNotLogged(t *testing.T) {
	f := startWith(t, withHTTP(nil))
	f.wantRefusal("disconnect", "target=digest:ann:hunter2", "no password")
	if log := f.log.String(); strings.Contains(log, "hunter2") || !strings.Contains(log, "target=digest:ann:...") {
		t.Errorf("the log has the password, or lacks the user:\n%s", log)
	}
}

func TestOnlyASocketThatWasAskedForStopsTheStart(t *testing.T) {
	c := readSettings(t, settings{"rookery.adminSocket": filepath.Join(t.TempDir(), "missing", "admin.sock")})
	if _, err := start(c, memfs.New(), slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), "rookery.adminSocket") {
		t.Errorf("got %v", err)
	}
	c.Admin.SocketAsked = false
	if f := startOn(t, memfs.New(), c); !strings.Contains(f.log.String(), "running without the admin socket") {
		t.Error("there is no warning")
	}
}
