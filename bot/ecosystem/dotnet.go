package ecosystem

import (
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

func init() {
	Register(Ecosystem{
		Name:               "dotnet",
		Order:              80,
		DetectProjects:     (*Detector).detectDotnet,
		Extensions:         []string{"cs"},
		TestPatterns:       []string{`Tests?\.(fs|vb)`},
		ConfigPatterns:     []string{`.*\.runsettings|xunit\.runner\.json|(.*\.)?testconfig\.json|Directory\.Build\.rsp`},
		RegistryHosts:      []string{"api.nuget.org", "globalcdn.nuget.org"},
		EnvVariables:       []string{"DOTNET_NOLOGO", "DOTNET_CLI_TELEMETRY_OPTOUT", "DOTNET_ROLL_FORWARD", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT"},
		ToolchainVariables: []string{"DOTNET_ROOT"},
		SystemPaths:        []string{"/etc/mono", "/etc/dotnet"},
		UserBinDirs:        []string{".dotnet/tools"},
		CredentialFiles:    []string{"NuGet.Config", "NuGet.config", "nuget.config"},
		SetupSteps: map[string]SetupStep{
			"dotnet": {
				Action:           "actions/setup-dotnet@0f4a354dd5547a28c70b7853dbd95d5b67886e73 # v6.1.0",
				NeedsVersionFile: true, VersionInput: "global-json-file",
			},
		},
	})
}

var dotnetTestProjectPattern = text.NewLazyRegexp(`(?i)Microsoft\.NET\.Test\.Sdk|"(xunit|nunit|mstest|tunit)\b|<IsTestProject>\s*true`)

// detectDotnet checks each outermost solution, or else each project.
func (d *Detector) detectDotnet() {
	globs, kindFlag := []string{"*.slnx", "*.sln"}, "--solution "
	if len(d.findProjectDirs(globs...)) == 0 {
		globs, kindFlag = []string{"*.csproj", "*.fsproj", "*.vbproj"}, "--project "
	}
	for _, dir := range d.findOutermostProjectDirs(globs...) {
		file := d.findDotnetBuildFile(dir, globs)
		hasTests := d.hasDotnetTests(dir)
		// A solution may list only C++ projects, which dotnet cannot build.
		if !isDotnetProject(file) && !strings.Contains(d.ReadText(dir, file), "sproj") && !strings.Contains(d.ReadText(dir, file), ".vbproj") ||
			!hasTests && d.isAuxiliaryProject(dir) {
			continue
		}
		d.logDetection(".NET, from %s", path.Join(dir, file))
		globalJSON := d.findNearestFile(dir, "global.json")
		versionFile := ""
		if strings.Contains(d.ReadText(globalJSON), `"version"`) {
			versionFile = globalJSON
		}
		d.addToolchain("dotnet", versionFile)
		// The audit needs the network on every restore, and build servers outlive the command.
		d.addEnv("DOTNET_NOLOGO=1", "DOTNET_CLI_TELEMETRY_OPTOUT=1", "NuGetAudit=false", "MSBUILDDISABLENODEREUSE=1", "UseSharedCompilation=false")
		d.addGitExcludes(dir, "**/bin/Debug", "**/bin/Release", "**/obj", "**/TestResults")
		target := quoteShellWord("./" + file)
		d.addSetup(dir, "dotnet restore "+target)
		d.addBuildCheck(dir, "dotnet build "+target)
		if strings.Contains(d.ReadText(globalJSON), "Microsoft.Testing.Platform") { // this runner takes no positional argument
			target = kindFlag + target
		}
		if hasTests {
			d.addTestCheck(dir, "dotnet test "+target)
		}
	}
}

// findDotnetBuildFile returns the shortest name in dir that matches globs; longer ones are usually variants, such as App.Mobile.sln.
func (d *Detector) findDotnetBuildFile(dir string, globs []string) (file string) {
	for _, p := range d.listFilesUnder(dir) {
		if matchesAnyGlob(globs, p) && (file == "" || len(p) < len(file)) {
			file = p
		}
	}
	return file
}

func isDotnetProject(p string) bool { return text.ContainsWord(path.Ext(p), ".csproj .fsproj .vbproj") }

// hasDotnetTests also goes by name, because the test packages may be referenced in an imported file.
func (d *Detector) hasDotnetTests(dir string) bool {
	return slices.ContainsFunc(d.listFilesUnder(dir), func(p string) bool {
		return isDotnetProject(p) && (strings.Contains(path.Base(p), "Test") || dotnetTestProjectPattern().MatchString(d.ReadText(dir, p)))
	})
}
