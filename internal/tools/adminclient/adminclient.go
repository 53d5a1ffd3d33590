// Package adminclient has a server run an action, through its admin socket or its AdminServer.
package adminclient

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"rookery/internal/adminsocket"
)

const (
	defaultPort    = "8080"
	connectTimeout = 5 * time.Second
	maxAnswerBytes = 64 << 20
)

// Server is the way to one server.
type Server struct {
	// Name is the socket's path, or the AdminServer's host and port.
	Name string

	root, login string
	transport   *http.Transport
}

// Local returns the server that listens on an admin socket.
func Local(path string) *Server {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := adminsocket.Dial(ctx, path)
		switch {
		case errors.Is(err, fs.ErrPermission):
			err = fmt.Errorf("%w; run this as the server's user, or as root", err)
		case errors.Is(err, fs.ErrNotExist):
			err = fmt.Errorf("%w; is the server running? If it is, its log says where its admin socket is, or why it has none", err)
		case errors.Is(err, syscall.ECONNREFUSED):
			err = fmt.Errorf("%w; the server is not running, or is still loading its data", err)
		}
		return conn, err
	}
	return &Server{Name: path, root: "http://localhost", transport: &http.Transport{DialContext: dial}}
}

// Remote returns the server whose AdminServer is at HOST, HOST:PORT, or a URL of those. login is the value of
// the Authorization header. With secure, which may be nil, the connection uses TLS.
func Remote(address, login string, secure *tls.Config) (*Server, error) {
	full := address
	if !strings.Contains(address, "://") {
		full = "http://" + address
		if secure != nil {
			full = "https://" + address
		}
	}
	root, err := url.Parse(full)
	switch {
	case strings.Contains(address, "@"): // The error must not quote a password.
		return nil, errors.New("an AdminServer's address takes no login; use --digest-user")
	case err != nil || root.Hostname() == "" || (root.Scheme != "http" && root.Scheme != "https") || strings.Trim(root.Path, "/") != "":
		return nil, fmt.Errorf("%q is not the address of an AdminServer; want HOST or HOST:PORT", address)
	case root.Scheme == "http" && secure != nil:
		return nil, fmt.Errorf("%q does not use TLS, which the flags ask for", address)
	case root.Port() == "":
		root.Host = net.JoinHostPort(root.Hostname(), defaultPort)
	}
	transport := &http.Transport{DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, TLSClientConfig: secure, TLSHandshakeTimeout: connectTimeout}
	return &Server{Name: root.Host, root: root.Scheme + "://" + root.Host, login: login, transport: transport}, nil
}

// Answer is what a server says of an action.
type Answer struct {
	Message string
	// JSON is all of it. It is set even if the server has refused.
	JSON json.RawMessage
}

// explain adds the likely cause to the failure of a connection that had been made.
func (s *Server) explain(err error) error {
	_, isSocketDial := errors.AsType[*fs.PathError](err)
	failure, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case isSocketDial, isNetwork && failure.Op == "dial", errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return err
	case s.login == "":
		return fmt.Errorf("%w; the server has stopped, or you are neither its user nor root", err)
	}
	return fmt.Errorf("%w; is this the AdminServer's port, and do the --tls flags suit it?", err)
}

// Do has the server run an action, and waits for its end. It follows no redirect, which would pass the login on.
func (s *Server) Do(ctx context.Context, action string, arguments url.Values) (Answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.root+"/rookery/"+action, strings.NewReader(arguments.Encode()))
	if err != nil {
		return Answer{}, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if s.login != "" {
		request.Header.Set("Authorization", s.login)
	}
	request.Close = true // An action is not sent twice, so it must not meet a connection that the server has just closed.
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return Answer{}, s.explain(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return Answer{}, err
	}
	var said struct{ Command, Message, Error string }
	if json.Unmarshal(text, &said) != nil || said.Command != action {
		return Answer{}, fmt.Errorf("the answer is %q, not an action's; this needs the AdminServer of Rookery 0.3 or later", response.Status)
	}
	answer := Answer{Message: said.Message, JSON: text}
	switch {
	case response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden:
		return answer, fmt.Errorf("%s; log in with --digest-user or --tls-cert, or use --config on the server's host", said.Error)
	case said.Error != "":
		return answer, errors.New(said.Error)
	}
	return answer, nil
}
