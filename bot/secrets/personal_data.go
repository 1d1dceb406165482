package secrets

import (
	"strings"

	"github.com/afk/afk/bot/text"
)

var (
	emailPattern = text.NewLazyRegexp(`[\pL\pN][\pL\pN._%+\[\]-]*@[\pL\pN-]+(?:\.[\pL\pN-]+)*\.\pL{2,}`)
	// nonEmailPattern matches an SSH remote, a high-DPI image name or a version.
	nonEmailPattern = text.NewLazyRegexp(`^git@|@\dx\.|@v?\d+\.\d`)

	// mentionOrCodePattern also matches code, so that mentions inside code are skipped.
	mentionOrCodePattern = text.NewLazyRegexp("(?s:```.*?```|~~~.*?~~~)|`[^`\n]+`|" + `\B@[A-Za-z0-9][\w-]*(?:/\w|\.\w|\()?`)
	annotationPattern    = text.NewLazyRegexp(`^@(?:Override|Deprecated|Test|Autowired|param|returns?|throws|deprecated|property|staticmethod|classmethod|dataclass|media|import|ts-[a-z-]+|latest)$|[/.(]`)
)

// RedactPersonalData replaces e-mail addresses with "[email]" and @mentions with "[user]".
// It preserves scoped packages, decorators and any @name in code.
func RedactPersonalData(s string) string {
	if !strings.Contains(s, "@") {
		return s
	}
	s = emailPattern().ReplaceAllStringFunc(s, func(address string) string {
		if nonEmailPattern().MatchString(address) {
			return address
		}
		return "[email]"
	})
	return mentionOrCodePattern().ReplaceAllStringFunc(s, func(found string) string {
		if found[0] != '@' || annotationPattern().MatchString(found) {
			return found
		}
		return "[user]"
	})
}
