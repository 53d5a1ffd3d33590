package script

import (
	"errors"
	"fmt"
	"slices"

	"rookery/jute"
	"rookery/loadgen/engine"
	"rookery/loadgen/operation"
)

func appendEntryHeader(b []byte, op jute.Op) []byte {
	return jute.MultiHeader{Op: op, Code: -1}.Append(b)
}

func (m *mix) sendMulti(s *engine.Session, r *engine.Request, st *step) {
	r.Op = jute.OpMulti
	b := m.worker.Begin(s, *r)
	mayConflict := slices.ContainsFunc(st.entries, func(e entry) bool { return e.verb == operation.SetVersioned })
	for i := range st.entries {
		change := m.prepare(s, &st.entries[i], r.Key)
		if mayConflict && change.verb.Creates() {
			change.place.own[s.Slot].find(change.number).mayConflict = true
		}
		b = m.appendWrite(appendEntryHeader(b, requestTypes[change.verb]), s, change)
	}
	m.worker.End(jute.AppendMultiEnd(b))
}

func (m *mix) sendMultiRead(s *engine.Session, r *engine.Request, st *step) {
	r.Op = jute.OpMultiRead
	b := m.worker.Begin(s, *r)
	for i := range st.entries {
		b = appendRead(appendEntryHeader(b, requestTypes[st.entries[i].verb]), &st.entries[i], r.Key)
	}
	m.worker.End(jute.AppendMultiEnd(b))
}

// cutEntry takes the answer to one entry, of type sent, off the reply to a multi.
// The entries before the one at fault in a refused multi have the code OK, so refused tells them apart.
func cutEntry(d *jute.Decoder, sent jute.Op) (body []byte, code jute.Code, refused bool, err error) {
	var header jute.MultiHeader
	header.Decode(d)
	body = d.Rest()
	hasStat := false
	switch isCreate := sent == jute.OpCreateContainer || sent == jute.OpCreateTTL; {
	case header.Done:
		return nil, 0, false, errors.New("the reply has too few entries")
	case header.Op == jute.OpError:
		return nil, jute.Code(d.Int32()), true, d.Err()
	case header.Op == jute.OpCreate2 && isCreate, header.Op == sent && sent == jute.OpGetData:
		d.Buffer()
		hasStat = true
	case header.Op != sent:
		return nil, 0, false, fmt.Errorf("an entry of type %d was answered with type %d", sent, header.Op)
	case sent == jute.OpCreate:
		d.Buffer()
	case sent == jute.OpSetData:
		hasStat = true
	case sent == jute.OpGetChildren:
		for range d.Count() {
			d.Buffer()
		}
	}
	if hasStat {
		var stat jute.Stat
		stat.Decode(d)
	}
	return body[:len(body)-len(d.Rest())], jute.OK, false, d.Err()
}

func (m *mix) multiAnswered(s *engine.Session, st *step, header jute.ReplyHeader, reply []byte) (outcome, error) {
	end, d := outcome{code: header.Code, entry: &st.entry}, jute.NewDecoder(reply)
	refusals := 0
	for i := range st.entries {
		change, own := m.sessions[s.Slot].writes.pop(), header
		var body []byte
		if header.Code == jute.OK {
			answer, code, refused, err := cutEntry(&d, requestTypes[change.verb])
			if err != nil {
				return end, err
			}
			if code != jute.OK && end.code == jute.OK {
				end = outcome{code: code, entry: &st.entries[i], key: change.key}
			}
			if refused {
				own.Code = jute.RuntimeInconsistency
				refusals++
			}
			body = answer
		}
		if _, err := m.writeAnswered(s, change, own, body); err != nil {
			return outcome{entry: &st.entries[i], key: change.key}, err
		}
	}
	if refusals > 0 && (refusals < len(st.entries) || end.code == jute.OK) {
		return end, errors.New("a multi was refused in part, or for no reason")
	}
	return end, nil
}

func (m *mix) multiReadAnswered(s *engine.Session, r *engine.Request, st *step, header jute.ReplyHeader, reply []byte) (outcome, error) {
	end, d := outcome{code: header.Code, entry: &st.entry}, jute.NewDecoder(reply)
	for i := 0; i < len(st.entries) && end.code == jute.OK; i++ {
		e := &st.entries[i]
		body, code, _, err := cutEntry(&d, requestTypes[e.verb])
		end = outcome{code: code, entry: e, key: e.key(r.Key)}
		if err == nil && code == jute.OK {
			err = m.checkRead(s, e, end.key, header.Zxid, body)
		}
		if err != nil {
			return end, err
		}
	}
	return end, nil
}
