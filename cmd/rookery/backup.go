package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"rookery/internal/config"
	"rookery/internal/tools/backup"
	"rookery/internal/tools/datadir"
	"rookery/internal/tools/status"
	"rookery/jute"
)

type backupFlags struct {
	admin  adminFlags
	remote backup.Remote
	keep   uint
	quiet  bool
}

func newBackupCommand() *cobra.Command {
	var f backupFlags
	cmd := &cobra.Command{
		Use:   "backup FOLDER",
		Short: "Take a checked backup of a running ensemble",
		Long: `Put a backup of the whole tree in FOLDER, as one file that only you may read.
It comes from a member that serves with a quorum, and gets its name only after it has
been read back and checked. The exit status is 1 if there is no new backup.

With --server it asks the members' AdminServers, followers first, and takes the first
good answer. Log in as a super user or the owner of /. With --config it reads the
files of the member on this machine, which needs no login, and works with any Java.`,
		Example: `  rookery backup /backups --server zk1,zk2,zk3 --digest-user super --keep 48 --quiet
  rookery backup /backups --config zoo.cfg`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.admin.servers, "server", "", "the members' AdminServers: `HOST[:8080],...`")
	flags.StringVar(&f.admin.config, "config", "", "the member on this machine that runs with this `zoo.cfg`")
	flags.StringVar(&f.admin.digestUser, "digest-user", "", "log in to --server with the digest scheme; the password is $"+passwordVariable)
	flags.StringVar(&f.remote.CommandURL, "command-url", "/commands", "the servers' admin.commandURL")
	flags.DurationVar(&f.remote.Timeout, "timeout", 10*time.Minute, "how long one member's download may take")
	flags.UintVar(&f.keep, "keep", 0, "after a good backup, remove all but this many of the newest (default: keep all)")
	flags.BoolVar(&f.quiet, "quiet", false, "print nothing if there is a new backup")
	f.admin.tls.register(flags)
	cmd.MarkFlagsOneRequired("server", "config")
	cmd.MarkFlagsMutuallyExclusive("server", "config")
	return cmd
}

func (f *backupFlags) run(cmd *cobra.Command, path string) error {
	folder, err := backup.OpenFolder(path)
	if err != nil {
		return err
	}
	var stored *backup.Backup
	var passedOver []error
	if f.admin.config != "" {
		stored, err = f.fromFiles(cmd.Context(), folder)
	} else {
		stored, passedOver, err = f.fromAdminServers(cmd.Context(), folder)
	}
	if err != nil || !f.quiet {
		for _, reason := range passedOver {
			fmt.Fprintln(safeOnTerminal(cmd.ErrOrStderr()), "Passed over", reason)
		}
	}
	if err != nil {
		return fmt.Errorf("%w; the older backups are untouched", err)
	}
	if !f.quiet {
		fmt.Fprintf(cmd.OutOrStdout(), "Wrote and checked %s: %d znodes at %v, %d bytes, from %s.\n", stored.Path, stored.Znodes, stored.Zxid, stored.Bytes, stored.Source)
	}
	if f.keep == 0 {
		return nil
	}
	removed, err := folder.Prune(int(min(f.keep, 1<<30)), stored)
	if removed > 0 && !f.quiet {
		fmt.Fprintf(cmd.OutOrStdout(), "Removed the oldest %d.\n", removed)
	}
	return err
}

func (f *backupFlags) fromAdminServers(ctx context.Context, folder backup.Folder) (_ *backup.Backup, passedOver []error, err error) {
	f.remote.Members, err = f.admin.findRemote()
	if err != nil {
		return nil, nil, err
	}
	return f.remote.Fetch(ctx, folder)
}

// fromFiles first asks the member for its zxid. Its files alone would not show that it has been cut off for a week.
func (f *backupFlags) fromFiles(ctx context.Context, folder backup.Folder) (*backup.Backup, error) {
	dataDir, logDir, err := config.ReadDataDirs(f.admin.config, os.Getenv)
	if err != nil {
		return nil, err
	}
	// A Java follower may apply a txn before it has logged it, and any member may purge a file that is being read.
	const attempts = 3
	var state *datadir.State
	for range attempts {
		applied, askErr := f.appliedZxid(ctx)
		if askErr != nil {
			return nil, askErr
		}
		state, err = datadir.LoadApplied(ctx, datadir.Options{Path: dataDir, LogDir: logDir}, applied)
		if err == nil {
			return folder.StoreState(ctx, dataDir, state)
		}
	}
	return nil, fmt.Errorf("%s: %w", dataDir, err)
}

func (f *backupFlags) appliedZxid(ctx context.Context) (_ jute.Zxid, err error) {
	local := statusFlags{config: f.admin.config, Options: status.Options{Timeout: 10 * time.Second}}
	local.Client.TLS, err = f.admin.tls.config()
	if err != nil {
		return 0, err
	}
	if err := local.findLocalServer(); err != nil {
		return 0, err
	}
	member := status.Ask(ctx, local.Options)
	if err := member.Err(); err != nil {
		return 0, fmt.Errorf("%w, so its files may be out of date (%s)", err, cmp.Or(member[0].Error, "it serves only reads"))
	}
	var applied zxidFlag
	err = applied.Set(member[0].Zxid)
	return jute.Zxid(applied), err
}
