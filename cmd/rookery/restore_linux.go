package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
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
)

func init() {
	platformCommands = append(platformCommands, restoreCommand)
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore BACKUP zoo.cfg",
		Short: "Replace a stopped server's data with a backup",
		Long: `Replace a stopped server's data with a backup: a snapshot file, or a folder of snapshots and logs.

Every session ends, with its ephemerals, and zxids go on above all earlier ones.
The old files are set aside in a folder. To undo a restore, restore that folder.

For an ensemble, stop every member, run this on each, and only then start them.
It refuses while another member's election port takes connections. It cannot
see a member that is stopped or cut off: restore one member alone, and its tree
will replace the ensemble's at a later election.`,
		Example: "  rookery restore backup /etc/zookeeper/conf/zoo.cfg",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			settings, err := config.Read(args[1], nil, os.Getenv)
			if err != nil {
				return exitError{err, statusInvalidConfig}
			}
			backup := datadir.Options{Path: args[0], LogDir: cmd.Flag("log-dir").Value.String()}
			return restoreServer(cmd.Context(), backup, settings, safeOnTerminal(cmd.OutOrStdout()))
		},
	}
	cmd.Flags().String("log-dir", "", "the `folder` with the backup's logs, if they are not with its snapshots")
	return cmd
}

func restoreServer(ctx context.Context, backup datadir.Options, c *config.Config, out io.Writer) (err error) {
	if err := errors.Join(checkOwner(c.DataDir), checkPortsFree(c)); err != nil {
		return err
	}
	restored, err := loadBackup(ctx, backup, c)
	if err != nil {
		return fmt.Errorf("%s cannot be restored, so nothing was changed: %w", backup.Path, err)
	}
	store, err := storage.Open(storage.Options{
		DataDir: c.DataDir, LogDir: c.DataLogDir, Member: c.Ensemble != nil, Logger: slog.New(slog.DiscardHandler),
		Compression: c.SnapshotCompression, Trailer: storage.Trailer{NoDigest: c.NoSnapshotDigest, NoZxid: c.NoSnapshotZxid},
	})
	if errors.Is(err, vfs.ErrLocked) {
		return fmt.Errorf("%w; stop it first", err)
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	known, err := store.LastEpoch()
	if err != nil {
		return err
	}
	if e := c.Ensemble; e != nil {
		// An observer does not vote, so a leader might never reach the new epoch that a restore would give it.
		if !e.Members.CanLead(c.ServerID) {
			fmt.Fprintln(out, "This server has no vote, so it needs no restore: it takes the restored tree from the leader.")
			return nil
		}
		if err := checkOthersStopped(ctx, e, c.ServerID); err != nil {
			return err
		}
		known = max(known, e.Members.Version.Epoch())
	}
	backedUp, sessions := restored.Zxid(), restored.NumSessions()
	if err := restore.Renew(restored, known, uint64(c.ServerID), time.Now()); err != nil {
		return err
	}
	view := restored.View()
	defer view.Close()
	if err := store.Restore(view); err != nil {
		return fmt.Errorf("%w; run the restore again before you start this server", err)
	}
	fmt.Fprintf(out, "Restored the state of %v as %v: %d znodes, with %d sessions ended.\n", backedUp, view.Zxid(), restored.Len(), sessions)
	if aside := storage.SetAsideBy(c.DataDir, view.Zxid()); exists(aside) {
		fmt.Fprintf(out, "To undo this, restore %s\n", aside)
	}
	if c.Ensemble != nil {
		fmt.Fprintln(out, "Restore every other member, and only then start them. They elect a leader once every voter is up.")
		fmt.Fprintln(out, "Java members do not wait: start the one with the highest restored zxid and just enough others for a quorum, and the rest once those serve.")
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// checkOwner keeps root from leaving files that the server's user cannot write.
func checkOwner(dataDir string) error {
	var dir syscall.Stat_t
	if os.Geteuid() == 0 && syscall.Stat(dataDir, &dir) == nil && dir.Uid != 0 {
		return fmt.Errorf("%s belongs to user %d; run the restore as that user, not as root", dataDir, dir.Uid)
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

// checkOthersStopped refuses to restore while other members run. The restored member would
// have the highest epoch, and so could replace their newer data with its own.
func checkOthersStopped(ctx context.Context, e *config.Ensemble, self membership.ServerID) error {
	dialer := net.Dialer{Timeout: e.ConnectTimeout}
	running := make([]error, len(e.Members.Members))
	var probes sync.WaitGroup
	for i, member := range e.Members.Members {
		if member.ID == self {
			continue
		}
		probes.Go(func() {
			if conn, err := dialer.DialContext(ctx, "tcp", member.ElectionAddr); err == nil {
				conn.Close()
				running[i] = fmt.Errorf("server.%d is running: its election port %s takes connections", member.ID, member.ElectionAddr)
			}
		})
	}
	probes.Wait()
	if err := errors.Join(running...); err != nil {
		return fmt.Errorf("%w\nnothing was changed; to restore the ensemble, stop every member first; to catch this member up, just start it", err)
	}
	return ctx.Err() // An interrupted probe has shown nothing.
}

func loadBackup(ctx context.Context, backup datadir.Options, c *config.Config) (*tree.Tree, error) {
	file, err := os.Open(backup.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		if logs := storage.SetAsideWith(backup.Path, c.DataLogDir); exists(logs) {
			backup.LogDir = cmp.Or(backup.LogDir, logs)
		}
		source, err := datadir.Open(ctx, backup)
		if err != nil {
			return nil, err
		}
		return source.Recover()
	}
	var loaded *tree.Tree
	zxid, err := storage.Import(file, func(sections *bufio.Reader) (err error) {
		loaded, err = tree.Load(tree.Options{ExtendedTypes: c.ExtendedTypes}, 0, sections)
		return err
	})
	if err != nil {
		return nil, err
	}
	loaded.Rebase(zxid)
	return loaded, nil
}
