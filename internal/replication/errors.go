package replication

import "errors"

// ErrTruncateTooFar means that no snapshot on disk is old enough to rebuild the
// tree at the zxid asked for. The learner needs a SNAP instead.
var ErrTruncateTooFar = errors.New("no snapshot at or below the truncation point")
