//go:build linux

package server

import (
	"fmt"
	"log/slog"
	"net/http"

	"rookery/internal/config"
	"rookery/internal/monitor/admin"
)

// openMetrics serves routes on the plain metrics port, the one that takes TLS, or both.
func (h *httpPorts) openMetrics(routes http.Handler, settings *config.Config, logger *slog.Logger) (err error) {
	m := &settings.Metrics
	port := admin.Port{Network: settings.Network(), Address: m.Address, Handler: routes, IdleTimeout: settings.Admin.IdleTimeout, Logger: logger}
	if m.Address != "" {
		h.metrics, err = port.Listen()
		if err != nil {
			return fmt.Errorf("metrics: %w; choose another metricsProvider.httpPort", err)
		}
		logger.Info("serving metrics", "address", h.metrics.Addr())
	}
	if m.SecureAddress != "" {
		port.Address, port.TLS, port.AllowPlain = m.SecureAddress, m.TLS.Server(logger), m.PortUnification
		h.secureMetrics, err = port.Listen()
		if err != nil {
			return fmt.Errorf("metrics: %w; choose another metricsProvider.httpsPort", err)
		}
		logger.Info("serving metrics over TLS", "address", h.secureMetrics.Addr())
	}
	return nil
}
