//go:build linux

package server

import (
	"context"
	"io"

	"rookery/internal/monitor/admin"
	"rookery/internal/security/auth"
	"rookery/jute"
	"rookery/pipeline/message"
)

// These make source an admin.Backups, where they are described.

func (s *source) OwnsRoot(caller admin.Caller) (bool, error) {
	return s.Pipeline.OwnsRoot(func(authority *auth.Authority) ([]auth.Identity, error) {
		who, err := authority.LoginTLS(caller.Certificates, []auth.Identity{auth.IPIdentity(caller.Address)})
		if err != nil {
			return nil, err
		}
		return authority.Login(caller.Scheme, []byte(caller.Credentials), who)
	})
}

func (s *source) Backup() (admin.Backup, error) {
	view, size, err := s.SizedBackup()
	if err != nil {
		return admin.Backup{}, err
	}
	return admin.Backup{Zxid: view.Zxid(), Size: size, Write: func(to io.Writer) error { return s.Export(to, view) }, Close: view.Close}, nil
}

// SaveSnapshot waits outside the gate, so that a stop can abandon the snapshot.
func (s *source) SaveSnapshot(ctx context.Context) (jute.Zxid, error) {
	type outcome struct {
		zxid jute.Zxid
		err  error
	}
	var saved chan outcome
	s.whileOpen(func() {
		saved = make(chan outcome, 1)
		s.Pipeline.SaveSnapshot(func(zxid jute.Zxid, err error) { saved <- outcome{zxid, err} })
	})
	if saved == nil {
		return 0, message.ErrNotServing
	}
	select {
	case o := <-saved:
		return o.zxid, o.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (s *source) Load(from io.Reader) (_ jute.Zxid, install func() error, err error) {
	backup, err := s.Import(from)
	if err != nil {
		return 0, nil, err
	}
	return backup.Zxid(), func() error {
		err := message.ErrNotServing
		s.whileOpen(func() { err = s.Restore(backup) })
		return err
	}, nil
}
