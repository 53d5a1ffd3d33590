package pipeline

import (
	"iter"
	"slices"

	"rookery/internal/model/tree"
	"rookery/internal/monitor/figures"
	"rookery/jute"
	"rookery/pipeline/frontend"
	"rookery/pipeline/message"
)

// A listing is taken a page at a time, so that no client waits for all of it. It is therefore not of
// one instant. Those that ask the frontends wait for them, and must not be called once the reactors have stopped.

// eachPage asks each frontend in turn for its pages. take runs on the caller's goroutine, so the result grows there.
func (p *Pipeline) eachPage(of message.Listing, take func(*message.Page)) (pauses []figures.Count) {
	pauses = frontend.NoPauses()
	for index := range p.frontends {
		for page := (&message.Page{Of: of, Pauses: pauses}); !page.Finished; {
			_ = p.await(func(call *message.Call) { // A page has no way to fail.
				page.Call = call
				p.tellFrontend(int32(index), page)
			})
			take(page)
		}
	}
	return pauses
}

// Connections lists the open connections, by address.
func (p *Pipeline) Connections() (all []figures.Connection) {
	p.eachPage(message.ListConnections, func(page *message.Page) { all = append(all, page.Connections...) })
	slices.SortFunc(all, func(a, b figures.Connection) int { return a.Remote.Compare(b.Remote) })
	return all
}

// DataWatches leaves out the watches that only children fire.
func (p *Pipeline) DataWatches() (all []figures.SessionPath) {
	p.eachPage(message.ListWatches, func(page *message.Page) { all = append(all, page.Watches...) })
	return all
}

// Pauses counts the connections that are not being read, by reason.
func (p *Pipeline) Pauses() []figures.Count {
	return p.eachPage(message.CountPauses, func(*message.Page) {})
}

// ResetConnectionStats is crst.
func (p *Pipeline) ResetConnectionStats() {
	p.eachPage(message.ResetConnectionCounts, func(*message.Page) {})
}

// ResetStats is srst.
func (p *Pipeline) ResetStats() {
	for index := range p.frontends {
		_ = p.await(func(call *message.Call) { p.tellFrontend(int32(index), message.ResetCounts{Call: call}) })
	}
}

// Ephemerals lists every ephemeral znode with its owner.
func (p *Pipeline) Ephemerals() []figures.SessionPath {
	return pageThroughTree(p, (*tree.Tree).AllEphemerals, func(owner jute.SessionID, path []byte) figures.SessionPath {
		return figures.SessionPath{Session: owner, Path: string(path)}
	})
}

// Sessions leaves out the local ones.
func (p *Pipeline) Sessions() []figures.Session {
	return pageThroughTree(p, (*tree.Tree).Sessions, func(id jute.SessionID, timeoutMillis int32) figures.Session {
		return figures.Session{ID: id, TimeoutMillis: timeoutMillis}
	})
}

// pageThroughTree keeps the tree's lock for a page at a time, since a writer that waits for it holds up every reader.
func pageThroughTree[K, V, R any](p *Pipeline, items func(*tree.Tree) iter.Seq2[K, V], convert func(K, V) R) (all []R) {
	const pageSize = 512
	page := make([]R, 0, pageSize)
	for key, value := range items(p.state.Tree.Read().Tree) {
		page = append(page, convert(key, value))
		if len(page) == pageSize {
			p.state.Tree.EndRead()
			all, page = append(all, page...), page[:0]
			p.state.Tree.Read()
		}
	}
	p.state.Tree.EndRead()
	return append(all, page...)
}
