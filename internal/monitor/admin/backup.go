package admin

import (
	"context"
	"crypto/x509"
	"io"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	"rookery/jute"
)

// Caller is who sends an HTTP request.
type Caller struct {
	Address             netip.Addr
	Certificates        []*x509.Certificate
	Scheme, Credentials string
}

// Backup is the tree at one zxid, as a snapshot file.
type Backup struct {
	Zxid jute.Zxid
	// Size lets the receiver tell a download that was cut short.
	Size int64
	// Write may be called once.
	Write func(io.Writer) error
	// Close must be called once.
	Close func()
}

// Backups is the part of a Source that hands over and replaces the whole tree.
type Backups interface {
	// OwnsRoot reports whether the root's ACL gives caller every permission, not counting
	// what it gives to anyone at all. An error is a failed login.
	OwnsRoot(Caller) (bool, error)
	Backup() (Backup, error)
	// SaveSnapshot writes a snapshot in the data directory.
	SaveSnapshot(context.Context) (jute.Zxid, error)
	// Load reads a snapshot file and changes nothing. Calling install then durably puts it in place of the tree and its history.
	Load(io.Reader) (_ jute.Zxid, install func() error, err error)
}

// transfer lets one use of a command run at a time, and spaces those that succeed.
type transfer struct {
	running sync.Mutex
	last    time.Time
}

// guard runs work if the command is enabled and may be used now.
func (m *Monitor) guard(w http.ResponseWriter, r *http.Request, name string, enabled bool, t *transfer, work func() error) error {
	if !enabled {
		return refuse(http.StatusServiceUnavailable, "admin.%s.enabled is false", name)
	}
	if !t.running.TryLock() {
		return refuse(http.StatusTooManyRequests, "another %s is running", name)
	}
	defer t.running.Unlock()
	if wait := time.Until(t.last.Add(m.config.Admin.RateLimit)); wait > 0 {
		seconds := int((wait + time.Second - 1) / time.Second)
		w.Header().Set("Retry-After", strconv.Itoa(seconds))
		return refuse(http.StatusTooManyRequests, "the next %s is allowed in %d s; see admin.rateLimiterIntervalInMS", name, seconds)
	}
	began := time.Now()
	if err := work(); err != nil {
		m.logger.Warn("an AdminServer command failed", "command", name, "from", r.RemoteAddr, "error", err)
		return err
	}
	m.logger.Info("ran an AdminServer command", "command", name, "from", r.RemoteAddr)
	t.last = began
	return nil
}

func (m *Monitor) snapshot(w http.ResponseWriter, r *http.Request) (answer object, err error) {
	streamed := false
	err = m.guard(w, r, "snapshot", m.config.Admin.Snapshot, &m.snapshots, func() error {
		if query := r.URL.Query(); query.Has("streaming") && !strings.EqualFold(query.Get("streaming"), "true") {
			zxid, err := m.source.SaveSnapshot(r.Context())
			if err != nil {
				return refusal{http.StatusInternalServerError, err}
			}
			w.Header()["last_zxid"], answer = []string{zxid.String()}, object{"last_zxid": zxid}
			return nil
		}
		backup, err := m.source.Backup()
		if err != nil {
			return refusal{http.StatusServiceUnavailable, err}
		}
		defer backup.Close()
		header, length := w.Header(), strconv.FormatInt(backup.Size, 10)
		header["last_zxid"], header["snapshot_size"] = []string{backup.Zxid.String()}, []string{length}
		header.Set("Content-Length", length)
		header.Set("Content-Type", "application/octet-stream")
		streamed = true
		return backup.Write(w)
	})
	if streamed {
		return nil, errStreamed
	}
	return answer, err
}

func (m *Monitor) restore(w http.ResponseWriter, r *http.Request) (answer object, err error) {
	err = m.guard(w, r, "restore", m.config.Admin.Restore, &m.restores, func() error {
		if m.config.Ensemble != nil {
			return refuse(http.StatusConflict, "a member of an ensemble cannot be restored while it runs, since its leader would undo that; "+
				"stop every member, and run 'rookery restore FILE zoo.cfg' on each")
		}
		zxid, install, err := m.source.Load(patientReader{r.Body, http.NewResponseController(w), m.config.Admin.IdleTimeout})
		if err != nil {
			return refuse(http.StatusBadRequest, "the body is not a whole snapshot, so nothing was changed: %w", err)
		}
		if err := install(); err != nil {
			return refusal{http.StatusInternalServerError, err}
		}
		answer = object{"last_zxid": zxid}
		return nil
	})
	return answer, err
}

// patientReader lets a body take any time, as long as it keeps coming.
type patientReader struct {
	body     io.Reader
	control  *http.ResponseController
	patience time.Duration
}

func (r patientReader) Read(p []byte) (int, error) {
	if err := r.control.SetReadDeadline(time.Now().Add(r.patience)); err != nil {
		return 0, err
	}
	return r.body.Read(p)
}
