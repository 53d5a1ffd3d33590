package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"rookery/internal/launch"
	"rookery/loadgen/wire"
)

const monitorSettings = "admin.enableServer=true\nadmin.serverAddress=127.0.0.1\nadmin.serverPort=%d\n" +
	"metricsProvider.className=org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider\n" +
	"metricsProvider.httpHost=127.0.0.1\nmetricsProvider.httpPort=%d\n"

// startScraping reads every server's metrics until Close, as Prometheus would. The first reading must succeed.
func (c *Cluster) startScraping(ctx context.Context) error {
	client := &http.Client{Transport: &http.Transport{}, Timeout: 10 * time.Second}
	scrapeAll := func(ctx context.Context) (err error) {
		for _, m := range c.members {
			err = errors.Join(err, scrape(ctx, client, "http://"+launch.Loopback(m.metricsPort)+"/metrics"))
		}
		return err
	}
	ctx, c.stopScraping = context.WithCancel(ctx)
	context.AfterFunc(ctx, client.CloseIdleConnections)
	if err := scrapeAll(ctx); err != nil {
		return fmt.Errorf("read the metrics: %w", err)
	}
	go func() {
		for wire.Sleep(ctx, c.config.Scrape) == nil {
			_ = scrapeAll(ctx) // Some trials kill a server.
		}
	}()
	return nil
}

func scrape(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
