package pipeline

import (
	"errors"

	"rookery/internal/monitor/figures"
	"rookery/internal/replication"
	"rookery/pipeline/message"
	"rookery/reactor"
)

// Reactors returns the event loops that serve clients. They must be driven from before the first Service until after Stop.
func (p *Pipeline) Reactors() *reactor.Group { return p.reactors }

// ServeAlone begins the Service of a standalone server.
func (p *Pipeline) ServeAlone() { p.beginService(message.BeginService{Mode: figures.Standalone}) }

// beginService returns nil if the server is stopping.
func (p *Pipeline) beginService(begin message.BeginService) *message.Service {
	_ = p.await(func(call *message.Call) {
		begin.Call = call
		p.tellRole(begin)
	})
	return p.state.Service.Load()
}

// Replica returns a member's pipeline as its quorum drives it.
func (p *Pipeline) Replica() replication.Replica { return p.replica }

// Initialized reports whether the operator left the file that lets a member vote with whatever it has.
func (p *Pipeline) Initialized() bool { return p.store.Initialized() }

// DrainWrites makes a leader take no more writes, and waits a short while for
// those that it has. On any other server it does nothing. Stop should follow.
func (p *Pipeline) DrainWrites() {
	_ = p.await(func(call *message.Call) { p.tellRole(message.DrainWrites{Call: call}) }) // It has no way to fail.
}

// Stop ends service for good, and waits for the log. A quorum must have been stopped first.
func (p *Pipeline) Stop() {
	_ = p.await(func(call *message.Call) { p.tellRole(message.Shutdown{Call: call}) }) // OnFatal has been told of any failure.
}

// Close ends the stages' goroutines and releases the data directory. It follows Stop, if a Service may have begun. Call it once.
func (p *Pipeline) Close() error {
	for _, r := range p.running {
		r.stop()
	}
	return p.closeFiles()
}

func (p *Pipeline) closeFiles() error {
	err := p.store.Close()
	if p.audit != nil {
		err = errors.Join(err, p.audit.Close())
	}
	return err
}
