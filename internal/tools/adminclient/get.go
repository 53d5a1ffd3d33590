package adminclient

import (
	"context"
	"net/http"
)

// Get asks for one of the routes that Java has too. The caller must close the body. Like Do, it follows no redirect.
func (s *Server) Get(ctx context.Context, route string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.root+route, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", s.login)
	request.Close = true
	return s.transport.RoundTrip(request)
}
