package render_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/afk/afk/bot/render"
)

func FuzzUpdatePullBody(f *testing.F) {
	first := render.FormatPullBody(newViewWithSummaries("First."))
	for _, old := range []string{"", first, "Above\r\n" + first + "\r\nBelow", first + first, "<!-- afk:end --><!-- afk:pull-", "<!-- afk:pull-a -->\n```"} {
		f.Add(old)
	}
	f.Fuzz(func(t *testing.T, old string) {
		view := newViewWithSummaries("First.", "Second.")
		body := render.UpdatePullBody(view, old)
		if !render.BodyDescribesIteration(body, *view.LatestIteration()) || !strings.Contains(body, "Second.") || utf8.RuneCountInString(body) > 65536 {
			t.Errorf("UpdatePullBody(%q) = %q; expected the latest iteration, within 65536 characters", old, body)
		}
	})
}
