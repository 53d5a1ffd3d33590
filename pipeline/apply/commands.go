package apply

import (
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

// takeCommand does at once what need not wait for the txns before it.
func (s *Stage) takeCommand(command message.ForApply) {
	switch command := command.(type) {
	case message.SetConfig:
		s.config = &command
		s.changeOutsideTxn(s.writeConfig)
	default:
		s.collected = append(s.collected, command)
	}
}

// obeyDue runs when nothing is left to apply or to answer.
func (s *Stage) obeyDue() {
	for _, command := range s.due {
		var done message.Done
		switch command := command.(type) {
		case message.StopAnswering:
			s.forgetJobs()
		case message.EndSync:
			s.forgetJobs()
			done.Sync, s.sync = s.sync, message.SnapSync{}
		case *message.Reset:
			s.reset(command)
		}
		s.out.Done = append(s.out.Done, done)
	}
	s.due = nil
}

// reset needs the log and the quorum to be idle.
func (s *Stage) reset(r *message.Reset) {
	marks := &s.state.Watermarks
	if r.Tree == nil {
		s.dropAbove(r.LastLogged)
		last := max(r.LastLogged, marks.Applied.Get())
		marks.Appended.Set(last)
		marks.Durable.Set(last)
		marks.Committed.Set(marks.Due())
		return
	}
	s.dropAbove(-1)
	s.forgetJobs() // The new tree hides what became of them.
	s.reader.Tree, s.sync = r.Tree, r.Sync
	s.changeOutsideTxn(func(c *shared.Contents) {
		zxid := r.Tree.Zxid()
		*c = shared.Contents{Tree: r.Tree, Generation: c.Generation + 1, LoadedAt: zxid, Logged: r.Replayed}
		s.writeConfig(c)
		for _, mark := range []*shared.Watermark{&marks.Appended, &marks.Durable, &marks.Committed, &marks.Applied} {
			mark.Set(zxid)
		}
	})
}

func (s *Stage) writeConfig(c *shared.Contents) {
	if s.config != nil {
		c.SetConfig(s.config.Text, s.config.Version, s.config.Date.UnixMilli())
	}
}

// changeOutsideTxn makes a change that fires no watch.
func (s *Stage) changeOutsideTxn(change func(*shared.Contents)) {
	contents, result := s.state.Tree.Write()
	change(contents)
	s.state.Tree.EndWrite(result)
}
