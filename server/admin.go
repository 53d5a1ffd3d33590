//go:build linux

package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"

	"rookery/internal/adminsocket"
	"rookery/internal/config"
	"rookery/internal/monitor/admin"
	"rookery/internal/monitor/figures"
	"rookery/internal/monitor/metrics"
)

// httpPorts are the AdminServer, the Prometheus endpoint and the admin socket. Each is nil while off.
type httpPorts struct {
	admin, metrics, secureMetrics, socket *admin.Listener
	// stopHistory is nil without the AdminServer.
	stopHistory context.CancelFunc
}

func (h *httpPorts) open(monitor *admin.Monitor, settings *config.Config, logger *slog.Logger) (err error) {
	if a := &settings.Admin; a.Address != "" {
		port := admin.Port{Network: settings.Network(), Address: a.Address, Handler: monitor, IdleTimeout: a.IdleTimeout, AllowPlain: a.PortUnification, Logger: logger}
		if a.TLS != nil {
			port.TLS = a.TLS.Server(logger)
		}
		const advice = "choose another admin.serverPort, or set admin.enableServer=false"
		h.admin, err = port.Listen()
		switch {
		case err == nil:
			logger.Info("the AdminServer is listening", "address", h.admin.Addr())
			var running context.Context
			running, h.stopHistory = context.WithCancel(context.Background())
			go monitor.KeepHistory(running.Done())
		case a.Asked:
			return fmt.Errorf("AdminServer: %w; %s", err, advice)
		default: // Much else uses port 8080, and nobody has asked for it here.
			logger.Warn("running without the AdminServer; "+advice, "error", err)
		}
	}
	if m := &settings.Metrics; m.Address != "" || m.SecureAddress != "" {
		sources := []func() []figures.Figure{monitor.Figures}
		if m.RuntimeInfo {
			sources = append(sources, metrics.Runtime)
		}
		routes := http.NewServeMux()
		routes.Handle("GET /metrics", metrics.Handler(sources...))
		routes.HandleFunc("GET "+admin.ReadyPath, monitor.ServeReady)
		if err := h.openMetrics(routes, settings, logger); err != nil {
			h.close()
			return err
		}
	}
	return h.openSocket(monitor, &settings.Admin, logger)
}

func (h *httpPorts) openSocket(monitor *admin.Monitor, settings *config.Admin, logger *slog.Logger) error {
	if settings.Socket == "" {
		return nil
	}
	const advice = "set rookery.adminSocket to a path on a local file system, or to none"
	switch bound, err := adminsocket.Listen(settings.Socket); {
	case err == nil:
		h.socket = admin.Port{Handler: http.HandlerFunc(monitor.ServeSocket), IdleTimeout: settings.IdleTimeout, Logger: logger}.Serve(bound)
		logger.Info("the admin socket is listening", "path", settings.Socket)
	case settings.SocketAsked:
		h.close()
		return fmt.Errorf("admin socket: %w; %s", err, advice)
	default: // A shared folder can hold the data, and no socket.
		logger.Warn("running without the admin socket; "+advice, "error", err)
	}
	return nil
}

func (h *httpPorts) close() {
	if h.stopHistory != nil {
		h.stopHistory()
	}
	for _, listener := range []*admin.Listener{h.admin, h.metrics, h.secureMetrics, h.socket} {
		if listener != nil {
			listener.Close()
		}
	}
}
