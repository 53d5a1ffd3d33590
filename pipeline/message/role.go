package message

import (
	"rookery/internal/model/tree"
	"rookery/internal/monitor/figures"
	"rookery/internal/replication"
	"rookery/jute"
)

// What the quorum, an operator or the server asks of the role's state machine. It answers each Call when it has finished.
type (
	// BeginService takes up a role. A leader has Leader and First, and a learner has Uplink and Epoch.
	BeginService struct {
		toRole
		Mode    figures.Mode
		Epoch   jute.Epoch
		First   jute.Zxid
		Leader  replication.Leader
		Uplink  replication.Uplink
		Tracing replication.Tracing
		Call    *Call
	}
	// EndService gives up the role that the quorum gave.
	EndService struct {
		toRole
		Call *Call
	}
	// Flush waits until all that was appended is durable, and all that is committed is applied.
	Flush struct {
		toRole
		Call *Call
	}
	// ChangeHistory carries a Truncate, an Install or a Restore.
	ChangeHistory struct {
		toRole
		Change ForSnapshot
		Call   *Call
	}
	// DrainWrites makes a leader take no more writes, and waits a short while for those that it has.
	DrainWrites struct {
		toRole
		toWrites
		Call *Call
	}
	// Shutdown ends service for good.
	Shutdown struct {
		toRole
		Call *Call
	}
)

// What the role's state machine tells the stages. Each answers with a Done.
type (
	// PauseClients makes a frontend take no more requests. It still sends replies and events.
	PauseClients struct{ toFrontend }
	// HoldClients follows the last reply of a Service. The frontend keeps the connections that it can, and sends them nothing.
	// If the Service had Tracing, apply still has its jobs, and looks for their txns in the sync.
	HoldClients struct {
		toFrontend
		Ended *Service
		// CloseAll keeps none, since their clients have seen a history that the next Service may not share.
		CloseAll bool
	}
	// ServeClients lets held and new connections in. Apply has let go of every job.
	ServeClients struct {
		toFrontend
		Service *Service
	}

	// StartWrites begins the sequencing or forwarding of a Service.
	StartWrites struct {
		toWrites
		Service *Service
	}
	// StopWrites ends it. Jobs that have not been passed on stay with their frontends.
	StopWrites struct{ toWrites }

	// CatchUp is done once apply has applied all that was durable and committed.
	CatchUp struct{ toApply }
	// StopAnswering is CatchUp, after which apply lets go of the jobs that are still unanswered.
	StopAnswering struct{ toApply }
	// EndSync is StopAnswering, after which apply reports how a sync from a leader's snapshot went.
	EndSync struct{ toApply }
	// Reset brings the tree and the watermarks in line with a history that has been changed on disk.
	Reset struct {
		toApply
		// Tree replaces the tree. If it is nil, the history was only cut after LastLogged, and the tree is not that far yet.
		Tree       *tree.Tree
		LastLogged jute.Zxid
		// Replayed is the log that was applied on top of Tree's snapshot.
		Replayed LogVolume
		Sync     SnapSync
	}

	// RecordSync stores the end of a sync from a leader's snapshot.
	RecordSync struct {
		toSnapshot
		Sync SnapSync
	}
	// StopSnapshots abandons the snapshot that is being written, and starts no other.
	StopSnapshots struct{ toSnapshot }
)

// What the stages tell the role's state machine.
type (
	// Done reports that a stage has carried out a command.
	Done struct {
		toRole
		Err error
		// Reset follows a change of history, and Sync follows EndSync.
		Reset *Reset
		Sync  SnapSync
	}
	// Drained reports that every write from before DrainWrites has been applied.
	Drained struct{ toRole }
)
