// Package actions implements the runner's protocol: workflow commands on standard
// output, and the files for step outputs and the job summary.
package actions

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// WriteCommand writes a workflow command, such as group, add-mask or error, with value escaped.
func WriteCommand(w io.Writer, name, value string) {
	fmt.Fprintf(w, "::%s::%s\n", name, strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A").Replace(value))
}

// FormatOutput returns the $GITHUB_OUTPUT entry that sets the step output name to value.
func FormatOutput(name, value string) string {
	if !strings.ContainsAny(value, "\r\n") {
		return name + "=" + value + "\n"
	}
	delimiter := rand.Text()
	return name + "<<" + delimiter + "\n" + value + "\n" + delimiter + "\n"
}

// AppendToFile appends text to the file at path. It does nothing if path is empty, as it is outside a job.
func AppendToFile(path, text string) error {
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
