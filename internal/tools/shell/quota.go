package shell

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"regexp"
	"strconv"
	"strings"

	"rookery/client"
)

// A quota on /p is two znodes that clients keep under quotaRoot/p.
const (
	quotaRoot  = "/zookeeper/quota"
	limitsName = "zookeeper_limits"
	usageName  = "zookeeper_stats"
	noLimit    = -1
)

var (
	limitsByFlag = map[string]string{"n": "count", "b": "bytes", "N": "countHardLimit", "B": "byteHardLimit"}
	amountSyntax = regexp.MustCompile(`(\w+)=(-?\d+)`)
)

// amounts is the data of the limits znode or of the stats znode.
type amounts map[string]int64

func parseAmounts(data []byte) amounts {
	a := amounts{}
	for _, name := range limitsByFlag {
		a[name] = noLimit
	}
	for _, match := range amountSyntax.FindAllStringSubmatch(string(data), -1) {
		a[match[1]], _ = strconv.ParseInt(match[2], 10, 64) // A number out of range is clamped.
	}
	return a
}

func (a amounts) String() string {
	return fmt.Sprintf("count=%d,bytes=%d=;byteHardLimit=%d;countHardLimit=%d", a["count"], a["bytes"], a["byteHardLimit"], a["countHardLimit"])
}

func (s *Shell) readAmounts(ctx context.Context, target, name string) (amounts, int32, error) {
	data, stat, err := s.client.Get(ctx, quotaRoot+target+"/"+name, nil)
	if errors.Is(err, client.ErrNoNode) {
		err = fmt.Errorf("%q has no quota: %w", target, client.ErrNoNode)
	}
	return parseAmounts(data), stat.Version, err
}

func (s *Shell) changeLimit(ctx context.Context, target, flag string, limit int64) error {
	limits, version, err := s.readAmounts(ctx, target, limitsName)
	if err != nil {
		return err
	}
	limits[limitsByFlag[flag]] = limit
	_, err = s.client.Set(ctx, path.Join(quotaRoot, target, limitsName), []byte(limits.String()), version)
	return err
}

func setQuota(ctx context.Context, s *Shell, r request) (output, error) {
	flag, err := r.only("n", "b", "N", "B")
	if err != nil || flag == "" {
		return output{}, errors.New("give one of -n, -b, -N and -B")
	}
	least := int64(0)
	if strings.EqualFold(flag, "n") {
		least = 1 // The znode itself counts.
	}
	limit, err := r.number(flag, 0, least, math.MaxInt64)
	if err != nil {
		return output{}, err
	}
	target := r.args[0]
	if target == "/" || strings.HasPrefix(target+"/", quotaRoot+"/") {
		return output{}, fmt.Errorf("%q cannot have a quota", target)
	}
	switch exists, _, err := s.client.Exists(ctx, target, nil); {
	case err != nil:
		return output{}, err
	case !exists:
		return output{}, fmt.Errorf("%q: %w", target, client.ErrNoNode)
	}
	if err := s.changeLimit(ctx, target, flag, limit); !errors.Is(err, client.ErrNoNode) {
		return output{}, err
	}
	limits := parseAmounts(nil)
	limits[limitsByFlag[flag]] = limit
	return output{}, s.createQuota(ctx, target, limits)
}

func (s *Shell) createQuota(ctx context.Context, target string, limits amounts) error {
	existing, err := s.readSubtree(ctx, quotaRoot, anyDepth)
	if err != nil {
		return err
	}
	exists := map[string]bool{}
	for _, n := range existing {
		exists[n.path] = true
		// Only the nearest quota applies, so one inside another would escape it.
		other, isLimit := strings.CutSuffix(strings.TrimPrefix(n.path, quotaRoot), "/"+limitsName)
		if isLimit && (strings.HasPrefix(other, target+"/") || strings.HasPrefix(target, other+"/")) {
			return fmt.Errorf("%q has a quota already, and quotas cannot nest", other)
		}
	}
	dir := quotaRoot
	var ops []client.Op
	for name := range strings.SplitSeq(target[1:], "/") {
		dir += "/" + name
		if !exists[dir] {
			ops = append(ops, client.CreateOp(dir, nil, client.CreateOptions{}))
		}
	}
	_, err = s.client.Multi(ctx, append(ops,
		client.CreateOp(dir+"/"+limitsName, []byte(limits.String()), client.CreateOptions{}),
		client.CreateOp(dir+"/"+usageName, []byte("count=0,bytes=0"), client.CreateOptions{}))...)
	return err
}

func listQuota(ctx context.Context, s *Shell, r request) (output, error) {
	target := r.args[0]
	limits, _, err := s.readAmounts(ctx, target, limitsName)
	if err != nil {
		return output{}, err
	}
	used, _, err := s.readAmounts(ctx, target, usageName)
	if err != nil {
		return output{}, err
	}
	out := line("Output quota for %s %v\nOutput stat for %[1]s count=%[3]d,bytes=%d", target, limits, used["count"], used["bytes"])
	return out.with("limits", limits).with("used", fields{"count": used["count"], "bytes": used["bytes"]}), nil
}

func deleteQuota(ctx context.Context, s *Shell, r request) (output, error) {
	flag, err := r.only("n", "b", "N", "B")
	if err != nil {
		return output{}, err
	}
	target := r.args[0]
	if flag != "" {
		return output{}, s.changeLimit(ctx, target, flag, noLimit)
	}
	if _, _, err := s.readAmounts(ctx, target, limitsName); err != nil {
		return output{}, err
	}
	doomed := []string{quotaRoot + target + "/" + limitsName, quotaRoot + target + "/" + usageName}
	for dir := quotaRoot + target; dir != quotaRoot; dir = path.Dir(dir) {
		doomed = append(doomed, dir)
	}
	for _, p := range doomed {
		switch err := s.client.Delete(ctx, p, client.AnyVersion); {
		case errors.Is(err, client.ErrNotEmpty): // It leads to another quota.
			return output{}, nil
		case err != nil && !errors.Is(err, client.ErrNoNode):
			return output{}, err
		}
	}
	return output{}, nil
}
