package frontend

import (
	"errors"

	"rookery/pipeline/message"
)

var errDisconnected = errors.New("an operator has disconnected the client")

// obeyOperator takes the commands of `rookery admin`.
func (f *Frontend) obeyOperator(command message.ForFrontend) {
	switch command := command.(type) {
	case message.SetRateLimits:
		f.setRateLimits(command.Limits)
	case message.SetLimits:
		o := &f.options
		o.MinSessionTimeout, o.MaxSessionTimeout, o.HandshakeTimeout = command.MinSessionTimeout, command.MaxSessionTimeout, command.HandshakeTimeout
		o.MaxRequestsInFlight, o.MaxWatchBytes = command.MaxRequestsInFlight, command.MaxWatchBytes
		f.answer(command.Call, nil)
	case *message.Disconnect:
		f.disconnect(command)
		f.answer(command.Call, nil)
	}
}

func (f *Frontend) disconnect(page *message.Disconnect) {
	end := min(page.NextSlot+pageSize, len(f.slots))
	for _, c := range f.slots[page.NextSlot:end] {
		if c != nil && c.socket.IsOpen() && page.Target.HasClient(c.socket.RemoteAddr().Addr(), c.Session, c.who) {
			c.socket.Finish(errDisconnected)
			page.Closed++
		}
	}
	page.NextSlot, page.Finished = end, end == len(f.slots)
}
