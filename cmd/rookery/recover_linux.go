package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"rookery/internal/config"
	"rookery/internal/disk/storage"
	"rookery/internal/model/membership"
	"rookery/internal/tools/datadir"
	"rookery/jute"
)

func init() {
	platformCommands = append(platformCommands, newRecoverCommand)
}

// recovery is one run of the command.
type recovery struct {
	confirm confirmFlags
	backup  datadir.Options
	at      momentFlag
	join    bool

	cmd      *cobra.Command
	out      io.Writer
	settings *config.Config
	store    *storage.Store
}

func newRecoverCommand() *cobra.Command {
	var r recovery
	cmd := &cobra.Command{
		Use:   "recover zoo.cfg",
		Short: "Make a survivor the start of a new ensemble, when the quorum is lost for good",
		Long: `Make this stopped member the start of a new ensemble, with the members that zoo.cfg names.
Use it when most voters are lost for good. It says what may be lost, and asks first.
It refuses while other voters answer. Run it on one member only: the one with the newest data.

Then start this member, and the others with empty data directories. Every session ends.
A member of the old ensemble that returns stops itself, and keeps its files.
'rookery recover --join' on that member sets them aside, so that it can join.

` + momentHelp,
		Example: `  rookery recover zoo.cfg --dry-run
  rookery recover zoo.cfg
  rookery recover zoo.cfg --from /backups/rookery-20261231T020000.000Z-100000042.snapshot.gz
  rookery recover zoo.cfg --join`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			r.cmd, r.out = cmd, safeOnTerminal(cmd.OutOrStdout())
			return r.run(args[0])
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&r.backup.Path, "from", "", "start from the backup at this `path`, and not from this member's data")
	flags.StringVar(&r.backup.LogDir, "log-dir", "", "the `folder` with the logs for --from, if they are not with its snapshots")
	flags.Var(&r.at, "at", "start from the state as it was then")
	flags.BoolVar(&r.join, "join", false, "set this old member's files aside, so that it can join the recovered ensemble")
	r.confirm.register(cmd)
	for _, other := range []string{"from", "log-dir", "at"} {
		cmd.MarkFlagsMutuallyExclusive("join", other)
	}
	return cmd
}

func (r *recovery) run(file string) (err error) {
	r.settings, err = config.Read(file, nil, os.Getenv)
	switch {
	case err != nil:
		return exitError{err, statusInvalidConfig}
	case r.settings.Ensemble == nil:
		return errors.New("this is a standalone server, which has no quorum to lose; see 'rookery restore'")
	case r.join:
	case !r.settings.Ensemble.Members.CanLead(r.settings.ServerID):
		return errors.New("this server cannot lead; make it a participant in every zoo.cfg, or give its dataDir to --from on a voter")
	default:
		// This comes first, so that nobody is told to stop a member of an ensemble that works.
		if err := r.checkNoQuorum(); err != nil {
			return err
		}
	}
	r.store, err = openStopped(r.settings)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.store.Close()) }()
	if r.join {
		return r.joinRecovered()
	}
	return r.beginEnsemble()
}

// checkNoQuorum refuses while any other voter runs. If they are too few for a quorum, one may still have newer data.
func (r *recovery) checkNoQuorum() error {
	members := r.settings.Ensemble.Members
	running, err := runningMembers(r.cmd.Context(), r.settings.Ensemble, r.settings.ServerID)
	running = slices.DeleteFunc(running, func(m membership.Member) bool { return m.Observer })
	answers := func(id membership.ServerID) bool {
		return id == r.settings.ServerID || slices.ContainsFunc(running, func(m membership.Member) bool { return m.ID == id })
	}
	switch {
	case err != nil || len(running) == 0:
		return err
	case members.IsQuorum(answers):
		return fmt.Errorf("%s\nnothing was changed: with this member, a quorum answers, so 'rookery status' should show a leader once all run. "+
			"If the others are empty replacements, stop them first", listRunning(running))
	}
	return fmt.Errorf("%s\nnothing was changed: stop every survivor, compare them with --dry-run, and recover the one with the highest zxid", listRunning(running))
}

func (r *recovery) beginEnsemble() (err error) {
	source := r.backup
	source.Path = cmp.Or(source.Path, r.settings.DataDir)
	if !r.confirm.dryRun {
		source, err = finishEarlierRun(r.store, source, r.settings, r.out)
		if err != nil {
			return err
		}
	}
	state, err := r.loadState(source)
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	if err := r.describeLoss(state); err != nil {
		return err
	}
	if agreed, err := r.confirm.ask(r.cmd); !agreed {
		return err
	}
	// The question may have waited for long, and the others may be back.
	if err := r.checkNoQuorum(); err != nil {
		return err
	}
	was := state.Tree.Zxid()
	if err := renew(r.store, state.Tree, r.settings); err != nil {
		return err
	}
	if err := r.markRecovered(state.Tree.Zxid()); err != nil {
		return cutShort(err, state.Tree.Zxid(), r.settings)
	}
	fmt.Fprintf(r.out, "Recovered the state of %v as %v.\n", was, state.Tree.Zxid())
	if aside := storage.SetAsideBy(r.settings.DataDir, state.Tree.Zxid()); exists(aside) {
		fmt.Fprintf(r.out, "The old files are in %s\n", aside)
	}
	fmt.Fprintln(r.out, "Start this member, and then the others with only myid in their data directories. They serve once a quorum is up.")
	return nil
}

func (r *recovery) loadState(source datadir.Options) (*datadir.State, error) {
	state, err := loadBackup(r.cmd.Context(), source, r.at.Moment, r.settings)
	if r.backup.Path != "" {
		return state, err
	}
	if err == nil && state.Tree.Zxid() == 0 {
		err = errors.New("this member has no data")
	}
	if err != nil {
		return nil, fmt.Errorf("%w; or recover another survivor, or give a backup to --from", err)
	}
	return state, nil
}

func (r *recovery) describeLoss(state *datadir.State) error {
	incomplete, incompleteErr := r.store.Incomplete()
	earlier, err := r.store.Recovery()
	if err := errors.Join(incompleteErr, err); err != nil {
		return err
	}
	e, t := r.settings.Ensemble, state.Tree
	fmt.Fprintf(r.out, "No other voter answers. The new ensemble would start from %v, with %d znodes and the voters %v.\n", state, t.Len(), e.Members.Voters())
	fmt.Fprintln(r.out, "- Every later write is lost, even if it was acknowledged.")
	if !state.Time.IsZero() {
		fmt.Fprintf(r.out, "  That txn was %v ago. If the ensemble served after that, this member had fallen behind.\n", time.Since(state.Time).Round(time.Second))
	}
	fmt.Fprintf(r.out, "- %d sessions end, and their %d ephemerals are deleted.\n", t.NumSessions(), t.Totals().Ephemerals)
	fmt.Fprintln(r.out, "- The other members are given up. If they are only cut off from this one, they will stop when they hear of it.")
	if e.Next != nil {
		fmt.Fprintln(r.out, "- A change of membership that was under way is dropped.")
	}
	if incomplete && r.backup.Path == "" {
		fmt.Fprintln(r.out, "Warning: this member was emptied or restored, and no leader has caught it up since.")
	}
	if earlier.LeavesBehind(t.Zxid(), 0) && r.backup.Path == "" {
		fmt.Fprintln(r.out, "Warning: the ensemble has been recovered since this state, and all that it has done since is lost too. To join it, use --join.")
	}
	warnOfDoubt(r.out, state)
	return nil
}

// markRecovered makes the start of a new ensemble out of a restored member, which would wait for every voter.
func (r *recovery) markRecovered(zxid jute.Zxid) error {
	origin, originErr := r.store.Origin()
	earlier, err := r.store.Recovery()
	if err := errors.Join(originErr, err); err != nil {
		return err
	}
	if r.settings.Reconfig {
		// Members adopt the membership with the highest version, so this one must outrank all that the old ensemble had.
		files, err := r.settings.OpenDynamicFiles()
		if err != nil {
			return err
		}
		if err := files.SaveActive(r.settings.Ensemble.Members.WithVersion(zxid)); err != nil {
			return err
		}
		if err := files.SaveNext(nil); err != nil {
			return err
		}
	}
	if err := r.store.SetRecovery(earlier.Next(zxid.Epoch(), origin)); err != nil {
		return err
	}
	return r.store.SetIncomplete(false)
}

func (r *recovery) joinRecovered() error {
	c := r.settings
	recovered, recoveryErr := r.store.Recovery()
	last, err := r.store.LastEpoch()
	switch err := errors.Join(recoveryErr, err); {
	case err != nil:
		return err
	case recovered.Epoch != 0 && last >= recovered.Epoch:
		return errors.New("nothing was changed: this member belongs to the last recovery that it has heard of, so just start it")
	}
	fmt.Fprintln(r.out, "This member's files would be set aside, and it would take the recovered ensemble's data at its next start.")
	fmt.Fprintf(r.out, "No other machine may run as server.%d, and zoo.cfg must name the recovered ensemble's members.\n", c.ServerID)
	if agreed, err := r.confirm.ask(r.cmd); !agreed {
		return err
	}
	snapshots, logs, err := r.store.Abandon("before-" + time.Now().UTC().Format("20060102T150405Z"))
	if err != nil {
		return fmt.Errorf("%w; run this command again before you start the server", err)
	}
	source := "--from " + snapshots
	if logs != snapshots {
		source += " --log-dir " + logs
	}
	fmt.Fprintf(r.out, "Set the files aside. To look for writes that the recovery lost: rookery export / %s\n", source)
	fmt.Fprintln(r.out, "Start this member.")
	return nil
}
