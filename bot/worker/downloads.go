package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/afk/afk/bot/logexcerpt"
	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
)

const (
	maxCILogBytes = 6000 // of one failed job
	maxCILogCount = 10
)

// addCILogs returns feedback with the relevant log excerpt as the text of each failed job, newest first.
func (l *InputLoader) addCILogs(ctx context.Context, feedback []task.Feedback) []task.Feedback {
	feedback, logCount := slices.Clone(feedback), 0
	for i, f := range slices.Backward(feedback) {
		if f.JobID == 0 || logCount == maxCILogCount {
			continue
		}
		logCount++
		excerpt := logexcerpt.NewWriter(maxCILogBytes)
		if err := l.GitHub.DownloadJobLog(ctx, f.JobID, excerpt); err != nil {
			l.Console.Logf("The log of %s could not be read: %v", f.Subject, err)
		}
		feedback[i].Text = cmp.Or(task.UntrustedText(l.Console.Redact(excerpt.String())), f.Text)
	}
	return feedback
}

// saveImages downloads the images that trusted users attached into dir, and returns a line of the prompt for each.
func (l *InputLoader) saveImages(ctx context.Context, input AttemptInput, dir string) (descriptions []string, err error) {
	issueTexts, pullTexts := []string{string(input.Prompt.Text.Body)}, []string(nil)
	for _, comment := range input.Prompt.Comments {
		issueTexts = append(issueTexts, comment.Body)
	}
	for _, f := range input.Prompt.Feedback {
		if f.RequiresReply() {
			pullTexts = append(pullTexts, string(f.Text), string(f.PriorComments))
		}
	}
	for i, image := range append(l.downloadImages(ctx, input.Prompt.Key.IssueNumber(), issueTexts), l.downloadImages(ctx, input.PullNumber, pullTexts)...) {
		file := filepath.Join(dir, fmt.Sprint(i+1, filepath.Ext(image.FileName)))
		// Chmod, because the sandbox's user must be able to read them under any umask.
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755), os.WriteFile(file, image.Data, 0o644), os.Chmod(file, 0o644)); err != nil {
			return nil, err
		}
		descriptions = append(descriptions, file+" is "+image.URL)
	}
	return descriptions, nil
}

// downloadImages returns the images in texts, which belong to the issue or pull request with that number.
func (l *InputLoader) downloadImages(ctx context.Context, number int, texts []string) []issues.Image {
	if number == 0 {
		return nil
	}
	var markdown strings.Builder
	for _, t := range texts {
		if markdown.Len() < issues.MaxScannedBytes && (strings.Contains(t, "![") || strings.Contains(strings.ToLower(t), "<img")) {
			markdown.WriteString(sanitize.StripHiddenContent(t) + "\n\n")
		}
	}
	images, err := l.GitHub.DownloadImages(ctx, number, markdown.String())
	if err != nil {
		l.Console.Logf("Skipping image attachments: %v", err)
	}
	return images
}
