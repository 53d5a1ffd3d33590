package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"rookery/internal/config"
	"rookery/internal/disk/restore"
	"rookery/internal/disk/storage"
	"rookery/internal/disk/vfs"
	"rookery/internal/model/membership"
	"rookery/internal/model/tree"
	"rookery/internal/tools/datadir"
	"rookery/jute"
)

func init() {
	platformCommands = append(platformCommands, restoreCommand)
}

func restoreCommand() *cobra.Command {
	var backup datadir.Options
	var at momentFlag
	cmd := &cobra.Command{
		Use:   "restore BACKUP zoo.cfg",
		Short: "Replace a stopped server's data with a backup, or with an earlier state",
		Long: `Replace a stopped server's data with a backup: a snapshot file, or a folder of snapshots and logs,
which may be the server's own dataDir. With --log-dir, logs carry a snapshot file forward.
Every session ends, with its ephemerals, and zxids go on above all earlier ones.
The old files are set aside in a folder. To undo a restore, restore that folder.

For an ensemble, stop every member, run this on each, and only then start them.
It refuses while another member's election port takes connections. It cannot
see a member that is stopped or cut off: restore one member alone, and its tree
will replace the ensemble's at a later election.

` + momentHelp,
		Example: `  rookery restore backup /etc/rookery/zoo.cfg
  rookery restore /var/lib/rookery /etc/rookery/zoo.cfg --at 2026-12-31T14:05:00Z`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			settings, err := config.Read(args[1], nil, os.Getenv)
			if err != nil {
				return exitError{err, statusInvalidConfig}
			}
			backup.Path = args[0]
			return restoreServer(cmd.Context(), backup, at.Moment, settings, safeOnTerminal(cmd.OutOrStdout()))
		},
	}
	cmd.Flags().StringVar(&backup.LogDir, "log-dir", "", "the `folder` with the backup's logs, if they are not with its snapshots")
	cmd.Flags().Var(&at, "at", "restore the state as it was then")
	return cmd
}

func restoreServer(ctx context.Context, backup datadir.Options, at datadir.Moment, c *config.Config, out io.Writer) (err error) {
	store, err := openStopped(c)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	backup, err = finishEarlierRun(store, backup, c, out)
	if err != nil {
		return err
	}
	state, err := loadBackup(ctx, backup, at, c)
	if err != nil {
		return fmt.Errorf("%s cannot be restored, so nothing was changed: %w", backup.Path, err)
	}
	if e := c.Ensemble; e != nil {
		// An observer does not vote, so a leader might never reach the new epoch that a restore would give it.
		if !e.Members.CanLead(c.ServerID) {
			fmt.Fprintln(out, "This server has no vote, so it needs no restore: it takes the restored tree from the leader.")
			return nil
		}
		running, err := runningMembers(ctx, e, c.ServerID)
		if err != nil {
			return err
		}
		// The restored member would have the highest epoch, and so could replace their newer data with its own.
		if len(running) > 0 {
			return fmt.Errorf("%s\nnothing was changed; to restore the ensemble, stop every member first; to catch this member up, just start it", listRunning(running))
		}
	}
	warnOfDoubt(out, state)
	was, zxid, sessions := state.String(), state.Tree.Zxid(), state.Tree.NumSessions()
	if err := renew(store, state.Tree, c); err != nil {
		return err
	}
	fmt.Fprintf(out, "Restored the state of %s as %v: %d znodes, with %d sessions ended.\n", was, state.Tree.Zxid(), state.Tree.Len(), sessions)
	if aside := storage.SetAsideBy(c.DataDir, state.Tree.Zxid()); exists(aside) {
		fmt.Fprintf(out, "To undo this, restore %s\n", aside)
	}
	if c.Ensemble == nil {
		return nil
	}
	if at.IsTime() {
		fmt.Fprintf(out, "On the other members, give --at %v, so that all have the same state.\n", zxid)
	}
	fmt.Fprintln(out, "Restore every other member, and only then start them. They elect a leader once every voter is up.")
	fmt.Fprintln(out, "Java members do not wait: start the one with the highest restored zxid and just enough others for a quorum, and the rest once those serve.")
	return nil
}

// openStopped locks a server's directories, and fails if the server runs.
func openStopped(c *config.Config) (*storage.Store, error) {
	if err := errors.Join(checkOwner(c.DataDir), checkPortsFree(c)); err != nil {
		return nil, err
	}
	store, err := storage.Open(storage.Options{
		DataDir: c.DataDir, LogDir: c.DataLogDir, Member: c.Ensemble != nil, KeepAsides: true, Logger: slog.New(slog.DiscardHandler),
		Compression: c.SnapshotCompression, Trailer: storage.Trailer{NoDigest: c.NoSnapshotDigest, NoZxid: c.NoSnapshotZxid},
	})
	if errors.Is(err, vfs.ErrLocked) {
		return nil, fmt.Errorf("%w; stop it first", err)
	}
	return store, err
}

// renew ends the sessions of t, moves it to a new epoch, and puts it in the place of the store's history.
func renew(store *storage.Store, t *tree.Tree, c *config.Config) error {
	known, err := store.LastEpoch()
	if err != nil {
		return err
	}
	recovery, err := store.Recovery()
	if err != nil {
		return err
	}
	known = max(known, recovery.Epoch)
	if c.Ensemble != nil {
		known = max(known, c.Ensemble.Members.Version.Epoch())
	}
	if err := restore.Renew(t, known, uint64(c.ServerID), time.Now()); err != nil {
		return err
	}
	view := t.View()
	defer view.Close()
	if err := store.Restore(view); err != nil {
		return cutShort(err, t.Zxid(), c)
	}
	return nil
}

// cutShort explains a failure after which the history may already have been replaced by the tree at zxid.
func cutShort(err error, zxid jute.Zxid, c *config.Config) error {
	advice := "run this command again before you start the server"
	if aside := storage.SetAsideBy(c.DataDir, zxid); exists(aside) {
		advice += "; if the source was this server's own data, give " + aside + " in its place"
	}
	return fmt.Errorf("%w; %s", err, advice)
}

// finishEarlierRun completes an interrupted restore or recovery. A source that meant the server's own data then means the folder that took it.
func finishEarlierRun(store *storage.Store, source datadir.Options, c *config.Config, out io.Writer) (datadir.Options, error) {
	zxid, err := store.FinishRestore()
	aside := storage.SetAsideBy(c.DataDir, zxid)
	if zxid == 0 || !exists(aside) {
		return source, err
	}
	fmt.Fprintf(out, "Finished an earlier run that was interrupted. The files from before that run are in %s\n", aside)
	if isOwnData(source.Path, c) {
		source = datadir.Options{Path: aside}
	}
	return source, err
}

func isOwnData(path string, c *config.Config) bool {
	return slices.ContainsFunc([]string{c.DataDir, storage.VersionDir(c.DataDir)}, func(own string) bool {
		same, _ := (vfs.OS{}).SameDir(path, own)
		return same
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// checkOwner keeps root from leaving files that the server's user cannot write.
func checkOwner(dataDir string) error {
	var dir syscall.Stat_t
	if os.Geteuid() == 0 && syscall.Stat(dataDir, &dir) == nil && dir.Uid != 0 {
		return fmt.Errorf("%s belongs to user %d; run this as that user, not as root", dataDir, dir.Uid)
	}
	return nil
}

// checkPortsFree notices a running Java server, which holds no lock on its directories.
func checkPortsFree(c *config.Config) error {
	for _, address := range []string{c.ClientAddress, c.SecureClientAddress} {
		if address == "" {
			continue
		}
		probe, err := net.Listen("tcp", address)
		if errors.Is(err, syscall.EADDRINUSE) {
			return fmt.Errorf("the client port %s is in use; stop the server first", address)
		}
		if err == nil {
			probe.Close()
		}
	}
	return nil
}

// runningMembers returns the other members whose election ports take connections.
func runningMembers(ctx context.Context, e *config.Ensemble, self membership.ServerID) ([]membership.Member, error) {
	dialer := net.Dialer{Timeout: e.ConnectTimeout}
	var answered sync.Map
	var probes sync.WaitGroup
	for _, member := range e.Members.Members {
		if member.ID == self {
			continue
		}
		probes.Go(func() {
			if conn, err := dialer.DialContext(ctx, "tcp", member.ElectionAddr); err == nil {
				conn.Close()
				answered.Store(member.ID, true)
			}
		})
	}
	probes.Wait()
	running := slices.DeleteFunc(slices.Clone(e.Members.Members), func(member membership.Member) bool {
		_, runs := answered.Load(member.ID)
		return !runs
	})
	return running, ctx.Err() // An interrupted probe has shown nothing.
}

func listRunning(members []membership.Member) string {
	var lines []string
	for _, member := range members {
		lines = append(lines, fmt.Sprintf("server.%d is running: its election port %s takes connections", member.ID, member.ElectionAddr))
	}
	return strings.Join(lines, "\n")
}

// loadBackup finds the logs by itself if the backup is the server's own dataDir, or a folder that it has set aside.
func loadBackup(ctx context.Context, backup datadir.Options, at datadir.Moment, c *config.Config) (*datadir.State, error) {
	if logs := storage.SetAsideWith(backup.Path, c.DataLogDir); exists(logs) {
		backup.LogDir = cmp.Or(backup.LogDir, logs)
	}
	if isOwnData(backup.Path, c) {
		backup.LogDir = cmp.Or(backup.LogDir, c.DataLogDir)
	}
	return datadir.Load(ctx, backup, at)
}
