package compare

import (
	"context"
	"errors"

	"rookery/loadgen/cluster"
	"rookery/loadgen/results"
)

// StartServers starts a Rookery or Java target as a comparison would, for a single run. It supplies the Command of config.
func StartServers(ctx context.Context, target results.Target, config cluster.Config) (servers *cluster.Cluster, stop func() error, err error) {
	c := &comparer{Options: Options{Dir: config.Dir}}
	e, err := c.newRunningTarget(target)
	if err != nil {
		return nil, nil, err
	}
	if e.JavaClasspath != "" {
		e.logging, err = writeQuietLogging(config.Dir)
	}
	if err == nil {
		config.Command = e.command(setup{})
		e.cluster, err = cluster.Start(ctx, config)
	}
	if err != nil {
		return nil, nil, errors.Join(err, e.stop())
	}
	return e.cluster, e.stop, nil
}
