package frontend

import (
	"testing"

	"rookery/internal/model/txn"
	"rookery/internal/testing/stagetest"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
)

func (r *rig) comeBack(c *client) *client {
	return r.greet(jute.ConnectRequest{TimeoutMillis: timeoutMillis, Session: c.session.Session, Password: c.session.Password})
}

func TestADrainClosesEachConnectionOnceItIsAnswered(t *testing.T) {
	r := inService(t, madeA)
	idle, busy, last := r.connect(), r.connect(), r.connect()
	r.Pass(recently)
	busy.send(setA, setA)
	r.state.Admission.Store(&message.Admission{Draining: true})
	r.tell(message.Dismiss{Round: 1, Fraction: 0.7})
	idle.wantClosed(errDismissed)
	last.wantClosed(nil)

	busy.send(setA)
	r.reply(1)
	busy.wantClosed(nil)
	r.reply(1)
	busy.want("1: OK at 0", "2: OK at 0")
	stagetest.Want(t, r.sentOn())
	stagetest.Equal(t, "the end of its output", busy.OutputEnded, true)

	// What it sends from now on is read, so that the close does not reset the connection.
	busy.send(setA)
	stagetest.Equal(t, "unread bytes", len(busy.Unread), 0)
	r.Pass(recently)
	busy.wantClosed(errDismissed)

	r.greet(jute.ConnectRequest{TimeoutMillis: timeoutMillis}).wantClosed(errDismissed)
	r.comeBack(idle).wantClosed(errDismissed)
	r.tell(message.Dismiss{Round: 1, Fraction: 1})
	last.wantClosed(errDismissed)
}

func TestOnlyAServerThatIsStoppingKeepsAliveTheSessionsThatItTurnsAway(t *testing.T) {
	for _, stopping := range []bool{false, true} {
		r := inService(t)
		c := r.connect()
		r.state.TakeTouches(&r.state.Heard, r.Now)
		r.state.Admission.Store(&message.Admission{Draining: true, Stopping: stopping})
		r.comeBack(c).wantClosed(errDismissed)
		stagetest.Equal(t, "touched", len(r.state.TakeTouches(&r.state.Heard, r.Now)) == 1, stopping)
	}
}

func TestARebalanceTurnsEachSessionAwayOnce(t *testing.T) {
	r := inService(t)
	moved, _ := r.connect(), r.connect()
	r.Pass(recently)
	r.state.Admission.Store(&message.Admission{Share: 1})
	r.tell(message.Dismiss{Round: 1, Fraction: 0.5})
	moved.wantClosed(errDismissed)
	r.comeBack(moved).wantClosed(errDismissed)
	r.comeBack(moved).wantClosed(nil)
}

func TestEachResumeHasAnXidOfItsOwn(t *testing.T) {
	r := inService(t)
	c := r.connect()
	r.comeBack(c)
	r.comeBack(c)
	first, _ := request.Next(r.Out.Jobs[0].Unanswered)
	second, _ := request.Next(r.Out.Jobs[1].Unanswered)
	if first.Xid == second.Xid || max(first.Xid, second.Xid) >= txn.UnknownResumer {
		t.Errorf("the xids are %d and %d", first.Xid, second.Xid)
	}
}
