package gh

import (
	"net/http"
	"testing"
	"time"
)

func FuzzParseRetryDelay(f *testing.F) {
	f.Add("4294967295", "", "")
	f.Add("-1", "8589934591", "Mon, 04 Jan 2027 12:00:00 GMT")
	f.Add("", "8589934591", "Thu, 01 Jan 1970 12:00:00 GMT")
	f.Fuzz(func(t *testing.T, after, reset, date string) {
		if at, err := http.ParseTime(date); err == nil && at.Unix() < 0 {
			return // unrealistic, and a delay of three centuries overflows a Duration
		}
		header := http.Header{"Retry-After": {after}, "X-Ratelimit-Reset": {reset}, "X-Ratelimit-Remaining": {"0"}, "Date": {date}}
		if wait, _ := parseRetryDelay(header, time.Unix(1_800_000_000, 0)); wait < 0 {
			t.Errorf("parseRetryDelay(%v) = %v; expected a non-negative delay", header, wait)
		}
	})
}
