package tlsconf

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// downloadInterval is how long a downloaded list is used before it is asked for again, as in Java.
	downloadInterval = 30 * time.Second
	downloadTimeout  = 10 * time.Second
	// refreshPatience is how long a handshake waits for a newer list while the one at hand is current.
	// It is short because a distribution point that has gone silent must not stop an election.
	refreshPatience = time.Second
	// maxListSources bounds the places that are remembered. Past it, the one that was read longest ago is forgotten.
	maxListSources = 1024
)

// ErrRevoked reports a certificate that is on its issuer's revocation list.
var ErrRevoked = errors.New("it has been revoked")

// revocations checks certificates against their issuers' lists. It fails closed: without a current list, a certificate is refused.
type revocations struct {
	// file, unless it is "", is asked before a certificate's own distribution points.
	file string

	mu      sync.Mutex
	sources map[sourceKey]*listSource
}

type sourceKey struct {
	// location is a URL, or the path of revocations.file.
	location string
	issuer   [sha256.Size]byte
}

// listSource is what one place has said of one issuer. revocations.mu guards it.
type listSource struct {
	// lists are the last good ones. They stay while failure is set, until they expire.
	lists   []*revocationList
	failure error
	// content is the hash of what was last read, and flaw why that gave no list. They save parsing it again.
	content [sha256.Size]byte
	flaw    error
	// began is the start of the latest read, and done is closed at its end.
	began time.Time
	done  chan struct{}
}

// checkFile lets a wrong path or a wrong file stop the start, and not each handshake.
func (r *revocations) checkFile() error {
	if r.file == "" {
		return nil
	}
	content, err := readFile(r.file)
	if err != nil {
		return fmt.Errorf("revocation lists: %w", err)
	}
	if _, err := parseLists(content); err != nil {
		return fmt.Errorf("revocation lists: %q: %w", r.file, err)
	}
	return nil
}

// check wants one chain in which no certificate below the trusted one is revoked. The chains must have been verified,
// so that only a trusted authority can make this server ask a URL. A nil r checks nothing.
func (r *revocations) check(chains [][]*x509.Certificate, logger *slog.Logger) (err error) {
	if r == nil {
		return nil
	}
	for _, chain := range chains {
		err = nil
		// From the top, so that nothing which a revoked authority has written is followed.
		for i := len(chain) - 2; i >= 0 && err == nil; i-- {
			err = r.checkOne(chain[i], chain[i+1], logger)
		}
		if err == nil {
			break
		}
	}
	return err
}

func (r *revocations) checkOne(certificate, issuer *x509.Certificate, logger *slog.Logger) error {
	refusal := func(cause error) error {
		return fmt.Errorf("the certificate of %.200q, serial number %X: %w", certificate.Subject, certificate.SerialNumber, cause)
	}
	var causes []string
	for _, location := range r.locations(certificate) {
		switch err := r.ask(location, certificate, issuer, logger); {
		case err == nil:
			return nil
		case errors.Is(err, ErrRevoked):
			return refusal(err)
		default:
			causes = append(causes, fmt.Sprintf("%.200q: %v", location, err))
		}
	}
	if len(causes) == 0 {
		return refusal(errors.New("it names no http, https or file URL for its revocation list; put that list in rookery.crlFile"))
	}
	return refusal(fmt.Errorf("there is no current revocation list for it: %s", strings.Join(causes, "; ")))
}

func (r *revocations) locations(certificate *x509.Certificate) (locations []string) {
	if r.file != "" {
		locations = append(locations, r.file)
	}
	for _, point := range certificate.CRLDistributionPoints {
		if parsed, err := url.Parse(point); err == nil && slices.Contains([]string{"http", "https", "file"}, parsed.Scheme) {
			locations = append(locations, point)
		}
	}
	return locations
}

// ask judges certificate by the lists at one location, once they are fresh.
func (r *revocations) ask(location string, certificate, issuer *x509.Certificate, logger *slog.Logger) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	source := r.source(sourceKey{location, sha256.Sum256(issuer.Raw)})
	verdict := judge(source.lists, certificate, time.Now())
	hasAnswer := verdict == nil || errors.Is(verdict, ErrRevoked)

	interval := reloadInterval
	if _, isFile := r.localPath(location); hasAnswer && !isFile {
		interval = downloadInterval
	}
	if !source.isReading() && time.Since(source.began) >= interval {
		source.began, source.done = time.Now(), make(chan struct{})
		go r.refresh(source, location, issuer, logger)
	}
	patience := downloadTimeout
	if hasAnswer {
		patience = refreshPatience
	}
	done, late := source.done, time.After(patience-time.Since(source.began))
	r.mu.Unlock()
	select {
	case <-done:
	case <-late:
	}
	r.mu.Lock()

	verdict = judge(source.lists, certificate, time.Now())
	switch {
	case verdict == nil || errors.Is(verdict, ErrRevoked):
	case source.failure != nil:
		return source.failure
	case source.lists == nil:
		return fmt.Errorf("no answer within %v", downloadTimeout)
	}
	return verdict
}

func (s *listSource) isReading() bool {
	select {
	case <-s.done:
		return false
	default:
		return s.done != nil
	}
}

func (r *revocations) source(key sourceKey) *listSource {
	if source := r.sources[key]; source != nil {
		return source
	}
	if len(r.sources) >= maxListSources {
		oldest, began := key, time.Now()
		for other, source := range r.sources {
			if source.began.Before(began) {
				oldest, began = other, source.began
			}
		}
		delete(r.sources, oldest)
	}
	r.sources[key] = new(listSource)
	return r.sources[key]
}

// refresh reads the location. Only one runs for a source, and nothing else uses content and flaw, so those need no lock.
func (r *revocations) refresh(source *listSource, location string, issuer *x509.Certificate, logger *slog.Logger) {
	content, err := r.read(location)
	var fresh []*revocationList
	if hash := sha256.Sum256([]byte(content)); err == nil && hash != source.content {
		source.content = hash
		fresh, source.flaw = listsOf(issuer, content)
	}
	err = cmp.Or(err, source.flaw)

	r.mu.Lock()
	defer r.mu.Unlock()
	defer close(source.done)
	if err != nil && source.failure == nil && source.lists != nil {
		logger.Warn("cannot renew a revocation list; using the last one until it expires", "from", location, "error", err)
	}
	source.failure = err
	if fresh == nil {
		return
	}
	source.lists = withoutOlder(slices.Concat(fresh, source.lists), time.Now())
	for _, list := range fresh {
		attributes := []any{"from", location, "issuer", issuer.Subject.String(), "revoked", len(list.serials), "issued", list.issued, "expires", list.expires}
		if slices.Contains(source.lists, list) {
			logger.Info("read a revocation list", attributes...)
		} else {
			logger.Warn("ignoring a revocation list that is older than the one in use", attributes...)
		}
	}
}

func (r *revocations) localPath(location string) (path string, isFile bool) {
	if parsed, err := url.Parse(location); location != r.file && err == nil {
		return parsed.Path, parsed.Scheme == "file"
	}
	return location, true
}

func (r *revocations) read(location string) (string, error) {
	if path, isFile := r.localPath(location); isFile {
		return readFile(path)
	}
	ctx, cancel := context.WithTimeout(context.Background(), downloadTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return "", err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", errors.Unwrap(err) // The caller names the URL.
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("HTTP status %d", response.StatusCode)
	}
	content, err := io.ReadAll(io.LimitReader(response.Body, maxStoreBytes+1))
	if len(content) > maxStoreBytes {
		return "", fmt.Errorf("it is over the limit of %d bytes", maxStoreBytes)
	}
	return string(content), err
}
