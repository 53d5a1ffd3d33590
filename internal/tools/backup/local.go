package backup

import (
	"context"
	"io"

	"rookery/internal/disk/storage"
	"rookery/internal/tools/datadir"
)

// StoreState stores a state that was rebuilt from a member's files. That needs no AdminServer, and gives one exact zxid
// even from the fuzzy snapshots of Java.
func (f Folder) StoreState(ctx context.Context, source string, state *datadir.State) (*Backup, error) {
	if state.Doubt != nil {
		return nil, state.Doubt
	}
	return f.Store(ctx, source, func(to io.Writer) error {
		view := state.Tree.View()
		defer view.Close()
		state.Tree = nil // The check builds a second tree, and this one need not stay beside it.
		return storage.Export(to, view, storage.Trailer{})
	})
}
