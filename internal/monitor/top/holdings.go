package top

import (
	"rookery/internal/monitor/figures"
	"rookery/jute"
)

// holdings say who has the watches and the ephemerals, and where those are.
type holdings struct {
	sessions, addresses, identities map[string]Row
	paths                           pathLoads
	total                           Load
}

// maxHolders is how many rows holdings keep of each kind, by each measure.
const maxHolders = 1024

// countHoldings takes memory for each session that holds something, until it returns.
func countHoldings(source Source) *holdings {
	type held struct{ watches, ephemerals int }
	h := &holdings{paths: pathLoads{}}
	bySession := map[jute.SessionID]held{}
	source.EachWatch(func(w figures.SessionPath) {
		own := bySession[w.Session]
		own.watches++
		bySession[w.Session] = own
		h.paths.addBounded(w.Path, Load{Watches: 1})
	})
	source.EachEphemeral(func(e figures.SessionPath) {
		own := bySession[e.Session]
		own.ephemerals++
		bySession[e.Session] = own
		h.paths.addBounded(e.Path, Load{Ephemerals: 1})
	})

	var sessions, addresses, identities holders
	source.EachConnection(func(c *figures.Connection) {
		own, holds := bySession[c.Session]
		if !holds {
			return
		}
		delete(bySession, c.Session)
		load, logins := Load{Watches: float64(own.watches), Ephemerals: float64(own.ephemerals)}, identitiesOf(c.Who)
		h.total.add(load)
		sessions.add(Row{Name: c.Session.String(), Load: load, Address: c.Remote.String(), Identity: first(logins)})
		addresses.add(Row{Name: c.Remote.Addr().String(), Load: load, Identity: first(logins)})
		for _, login := range logins {
			identities.add(Row{Name: login, Load: load, Address: c.Remote.Addr().String()})
		}
	})
	for id, own := range bySession { // These are connected elsewhere, or nowhere.
		sessions.add(Row{Name: id.String(), Load: Load{Ephemerals: float64(own.ephemerals)}})
	}
	h.sessions, h.addresses, h.identities = sessions.byName, addresses.byName, identities.byName
	return h
}

// holders sums rows by name. When there are many, it forgets those that hold the least.
type holders struct{ byName map[string]Row }

func (h *holders) add(row Row) {
	if h.byName == nil {
		h.byName = map[string]Row{}
	}
	row.add(h.byName[row.Name].Load)
	h.byName[row.Name] = row
	if len(h.byName) < 4*maxHolders {
		return
	}
	all := make([]Row, 0, len(h.byName))
	for _, each := range h.byName {
		all = append(all, each)
	}
	clear(h.byName)
	for measure := range Measures {
		sorted := By(all, measure)
		for _, kept := range sorted[:min(len(sorted), maxHolders)] {
			h.byName[kept.Name] = kept
		}
	}
}
