package shell

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"rookery/client"
)

func list(ctx context.Context, s *Shell, r request) (output, error) {
	if r.has("R") {
		return listSubtree(ctx, s, r)
	}
	names, stat, err := s.client.Children(ctx, r.args[0], s.oneShot(r))
	if err != nil {
		return output{}, err
	}
	slices.Sort(names)
	return bracketed(names).with("children", names).withStat(stat, r.has("s")), nil
}

func get(ctx context.Context, s *Shell, r request) (output, error) {
	format, err := r.only("b", "x")
	if err != nil {
		return output{}, err
	}
	data, stat, err := s.client.Get(ctx, r.args[0], s.oneShot(r))
	if err != nil {
		return output{}, err
	}
	var out output
	switch {
	case s.ExactValue && len(r.flags) == 0:
		out.text = string(data)
	case data == nil:
		out = line("null")
	case format == "b":
		out = line("%s", base64.StdEncoding.EncodeToString(data))
	case format == "x":
		out.text = hex.Dump(data)
	default:
		out = line("%s", data)
	}
	return out.withData(data).withStat(stat, r.has("s")), nil
}

func stat(ctx context.Context, s *Shell, r request) (output, error) {
	exists, stat, err := s.client.Exists(ctx, r.args[0], s.oneShot(r))
	switch {
	case err != nil:
		return output{}, err
	case exists:
		return output{}.withStat(stat, true), nil
	case r.has("w"):
		s.warn("%q does not exist; watching for it", r.args[0])
		return output{}.with("stat", nil), nil
	}
	return output{}, fmt.Errorf("stat %q: %w", r.args[0], client.ErrNoNode)
}

func create(ctx context.Context, s *Shell, r request) (output, error) {
	const longestTTL = 1<<40 - 1
	ttl, err := r.number("t", 0, 1, longestTTL)
	if err != nil {
		return output{}, err
	}
	options := client.CreateOptions{Sequential: r.has("s"), Ephemeral: r.has("e"), Container: r.has("c"), TTL: time.Duration(ttl) * time.Millisecond}
	var data []byte
	if len(r.args) > 1 {
		data = []byte(r.args[1])
	}
	if len(r.args) > 2 {
		options.ACL, err = parseACL(r.args[2])
		if err != nil {
			return output{}, err
		}
	}
	path, stat, err := s.client.Create(ctx, r.args[0], data, options)
	if err != nil {
		return output{}, err
	}
	return line("Created %s", path).with("path", path).withStat(stat, false), nil
}

func set(ctx context.Context, s *Shell, r request) (output, error) {
	version, err := r.version()
	if err != nil {
		return output{}, err
	}
	data := []byte(r.args[1])
	if r.has("b") {
		data, err = base64.StdEncoding.DecodeString(r.args[1])
		if err != nil {
			return output{}, err
		}
	}
	stat, err := s.client.Set(ctx, r.args[0], data, version)
	if err != nil {
		return output{}, err
	}
	return output{}.withStat(stat, r.has("s")), nil
}

func deleteOne(ctx context.Context, s *Shell, r request) (output, error) {
	version, err := r.version()
	if err != nil {
		return output{}, err
	}
	return output{}, s.client.Delete(ctx, r.args[0], version)
}

func syncPath(ctx context.Context, s *Shell, r request) (output, error) {
	return line("Sync is OK"), s.client.Sync(ctx, r.args[0])
}

func countDescendants(ctx context.Context, s *Shell, r request) (output, error) {
	count, err := s.client.CountDescendants(ctx, r.args[0])
	if err != nil {
		return output{}, err
	}
	return line("%d", count).with("count", count), nil
}

func listEphemerals(ctx context.Context, s *Shell, r request) (output, error) {
	paths, err := s.client.Ephemerals(ctx, r.arg(0, "/"))
	if err != nil {
		return output{}, err
	}
	slices.Sort(paths)
	return bracketed(paths).with("paths", append([]string{}, paths...)), nil
}

func addWatch(ctx context.Context, s *Shell, r request) (output, error) {
	kind := client.RecursiveWatch
	switch strings.ToUpper(r.flags["m"]) {
	case "", "PERSISTENT_RECURSIVE":
	case "PERSISTENT":
		kind = client.PersistentWatch
	default:
		return output{}, errors.New("the mode is PERSISTENT or PERSISTENT_RECURSIVE")
	}
	return output{}, s.client.AddWatch(ctx, r.args[0], kind, s.watcher(r, kind))
}

// removeWatches accepts zkCli's -l, and still needs a server.
func removeWatches(ctx context.Context, s *Shell, r request) (output, error) {
	flag, err := r.only("c", "d", "p", "r", "a")
	if err != nil {
		return output{}, err
	}
	kinds := map[string]client.WatchKind{
		"c": client.ChildWatch, "d": client.DataWatch, "p": client.PersistentWatch, "r": client.RecursiveWatch, "a": client.AnyWatch, "": client.AnyWatch,
	}
	return output{}, s.client.RemoveWatches(ctx, r.args[0], kinds[flag])
}
