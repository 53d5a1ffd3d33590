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

// EachConnection visits the open connections, and keeps none of them.
func (p *Pipeline) EachConnection(visit func(*figures.Connection)) {
	p.eachPage(message.ListConnections, func(page *message.Page) {
		for i := range page.Connections {
			visit(&page.Connections[i])
		}
	})
}

// EachWatch visits the watches of every kind.
func (p *Pipeline) EachWatch(visit func(figures.SessionPath)) {
	p.eachPage(message.ListAllWatches, func(page *message.Page) {
		for _, w := range page.Watches {
			visit(w)
		}
	})
}

// Ephemerals lists every ephemeral znode with its owner.
func (p *Pipeline) Ephemerals() (all []figures.SessionPath) {
	p.EachEphemeral(func(e figures.SessionPath) { all = append(all, e) })
	return all
}

// EachEphemeral visits them instead.
func (p *Pipeline) EachEphemeral(visit func(figures.SessionPath)) {
	pageThroughTree(p, (*tree.Tree).AllEphemerals, func(owner jute.SessionID, path []byte) figures.SessionPath {
		return figures.SessionPath{Session: owner, Path: string(path)}
	}, visit)
}

// Sessions leaves out the local ones.
func (p *Pipeline) Sessions() (all []figures.Session) {
	pageThroughTree(p, (*tree.Tree).Sessions, func(id jute.SessionID, timeoutMillis int32) figures.Session {
		return figures.Session{ID: id, TimeoutMillis: timeoutMillis}
	}, func(s figures.Session) { all = append(all, s) })
	return all
}

// pageThroughTree keeps the tree's lock for a page at a time, since a writer that waits for it holds up every reader. visit runs without it.
func pageThroughTree[K, V, R any](p *Pipeline, items func(*tree.Tree) iter.Seq2[K, V], convert func(K, V) R, visit func(R)) {
	const pageSize = 512
	page := make([]R, 0, pageSize)
	endPage := func() {
		p.state.Tree.EndRead()
		for _, item := range page {
			visit(item)
		}
		page = page[:0]
	}
	for key, value := range items(p.state.Tree.Read().Tree) {
		page = append(page, convert(key, value))
		if len(page) == pageSize {
			endPage()
			p.state.Tree.Read()
		}
	}
	endPage()
}
