package logexcerpt

import (
	"flag"
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line still overrides.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "3000")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}
