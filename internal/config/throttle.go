package config

import (
	"errors"
	"strconv"
	"time"

	"rookery/internal/ratelimit"
)

func throttleKeys() []key {
	weight := func(kind ratelimit.Handshake) applier {
		return number(1, maxInt, func(r *reader) *int { return &r.Throttle.Weights[kind] })
	}
	return []key{
		{"connection_throttle_tokens", "0", 0, number(0, maxInt, func(r *reader) *int { return &r.Throttle.Tokens })},
		{"connection_throttle_fill_time", "1", 0, millis(1, func(r *reader) *time.Duration { return &r.Throttle.FillTime })},
		{"connection_throttle_fill_count", "1", 0, number(1, maxInt, func(r *reader) *int { return &r.Throttle.FillCount })},
		{"connection_throttle_freeze_time", "-1", 0, number(-1, maxInt, func(r *reader) *int { return &r.Throttle.FreezeMillis })},
		{"connection_throttle_drop_increase", "0.02", 0, fraction(func(r *reader) *float64 { return &r.Throttle.DropIncrease })},
		{"connection_throttle_drop_decrease", "0.002", 0, fraction(func(r *reader) *float64 { return &r.Throttle.DropDecrease })},
		{"connection_throttle_decrease_ratio", "0", 0, fraction(func(r *reader) *float64 { return &r.Throttle.DecreaseRatio })},
		{"connection_throttle_weight_enabled", "false", 0, boolean(func(r *reader) *bool { return &r.Throttle.Weighted })},
		{"connection_throttle_global_session_weight", "3", 0, weight(ratelimit.GlobalSession)},
		{"connection_throttle_local_session_weight", "1", 0, weight(ratelimit.LocalSession)},
		{"connection_throttle_renew_session_weight", "2", 0, weight(ratelimit.ResumedSession)},
	}
}

func fraction(to field[float64]) applier {
	return func(r *reader, s setting) error {
		value, err := strconv.ParseFloat(s.value, 64)
		if isFraction := value >= 0 && value <= 1; err != nil || !isFraction {
			return errors.New("want a number from 0 to 1" + commentAdvice(s))
		}
		*to(r) = value
		return nil
	}
}
