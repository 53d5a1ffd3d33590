package stagetest

import (
	"fmt"
	"math"

	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

var eventNames = map[jute.EventType]string{
	jute.NodeCreated: "created", jute.NodeDeleted: "deleted", jute.NodeDataChanged: "changed", jute.NodeChildrenChanged: "children of",
}

var actionNames = map[message.Action]string{
	message.AcceptHandshake: "accept", message.RefuseHandshake: "refuse", message.SessionEnded: "session ended", message.SessionMoved: "session moved",
}

// Replies describes what a client is sent: a reply as "xid: code at zxid", and an event as "changed /path".
func Replies(frames []byte) (lines []string) {
	for len(frames) > 0 {
		frame, rest, err := jute.NextFrame(frames, math.MaxInt32)
		if err != nil {
			return append(lines, err.Error())
		}
		var header jute.ReplyHeader
		d := jute.NewDecoder(frame)
		header.Decode(&d)
		line := fmt.Sprintf("%d: %v at %d", header.Xid, header.Code, int64(header.Zxid))
		if header.Xid == jute.XidNotification {
			event, _, path := jute.EventType(d.Int32()), d.Int32(), d.Buffer()
			line = fmt.Sprintf("%s %s", eventNames[event], path)
		}
		lines, frames = append(lines, line), rest
	}
	return lines
}

// Posted takes the Results of one frontend, and describes their changes and deliveries in the order in which it would act on them.
func Posted(state *shared.State, frontend int) (lines []string) {
	own := state.Frontends[frontend]
	for _, result := range own.TakeResults(nil) {
		fired := 0
		fireThrough := func(end int) {
			for _, change := range result.Changes[fired:end] {
				lines = append(lines, fmt.Sprintf("%s %s", eventNames[change.Event], result.At(change.Path)))
			}
			fired = end
		}
		for _, d := range result.Deliveries[frontend] {
			fireThrough(d.ChangesBefore)
			switch d.Action {
			case message.SendReplies:
				lines = append(lines, Replies(result.At(d.Bytes))...)
			case message.SetWatch:
				lines = append(lines, fmt.Sprintf("watch %s", result.At(d.Bytes)))
			default:
				lines = append(lines, actionNames[d.Action])
			}
			if d.EndsJob {
				lines = append(lines, "end of job")
			}
		}
		fireThrough(len(result.Changes))
		own.Undelivered.Add(-result.Weight())
		result.Release()
	}
	return lines
}
