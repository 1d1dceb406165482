package workspace

import (
	"context"
	"io"

	"github.com/afk/afk/bot/logexcerpt"
	"github.com/afk/afk/bot/task"
)

// RunInspectionScript runs one of afk's own scripts without logging it, and returns a redacted excerpt of its output.
func (c *Checkout) RunInspectionScript(ctx context.Context, script string) (task.UntrustedText, error) {
	output := logexcerpt.NewWriter(maxOutputBytes)
	err := c.runInternalScript(ctx, script, nil, nil, output)
	return task.UntrustedText(c.manager.Console.Redact(output.String())), err
}

// StreamScriptOutput runs one of afk's own scripts, and writes its unredacted output to stdout.
func (c *Checkout) StreamScriptOutput(ctx context.Context, script string, stdout io.Writer) error {
	return c.runInternalScript(ctx, script, nil, nil, stdout)
}
