//go:build linux

package server

import (
	"fmt"
	"log/slog"

	"rookery/internal/config"
	"rookery/internal/model/session"
	"rookery/internal/replication"
	"rookery/quorum"
)

// join lets the quorum protocol drive the pipeline, and returns the function that stops it.
func (s *Server) join(settings *config.Config, logger *slog.Logger) (leave func(), err error) {
	e := settings.Ensemble
	var store replication.ConfigStore
	if settings.Reconfig {
		store, err = settings.OpenDynamicFiles()
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrConfig, err)
		}
	}
	peer, err := quorum.Start(quorum.Options{
		ID: settings.ServerID, Members: e.Members, Next: e.Next, Store: store,
		Tick: settings.Tick, InitLimit: e.InitLimit, SyncLimit: e.SyncLimit,
		ListenOnAllIPs: e.ListenOnAllIPs, TCPKeepAlive: e.TCPKeepAlive, ConnectTimeout: e.ConnectTimeout,
		ObserverMasterPort: e.ObserverMasterPort, Initialized: s.pipeline.Initialized(), Network: settings.Network(),
		JavaPasswords: settings.SessionPasswords == session.JavaOnly,
		SSLQuorum:     e.SSLQuorum, PortUnification: e.PortUnification, TLS: e.TLS, SASL: e.SASL,
		MaxBuffer: settings.MaxBuffer, Replica: s.pipeline.Replica(), Logger: logger, OnFatal: s.stop,
	})
	if err != nil {
		return nil, err
	}
	s.peer.Store(peer)
	s.monitor.WatchQuorum(peer.Status)
	return func() { peer.Close() }, nil
}
