package ecosystem

import (
	"encoding/xml"
	"fmt"
	"html"
	"path"
	"strings"

	"github.com/afk/afk/bot/text"
)

const javaProxyOptions = "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port} -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port}"

func init() {
	Register(Ecosystem{
		Name:             "java",
		Order:            50,
		DetectProjects:   func(d *Detector) { d.detectMaven(); d.detectGradle() },
		Extensions:       []string{"java", "kt", "groovy", "scala"},
		ConfigPatterns:   []string{`mvnw|gradlew|junit-platform\.properties|testng\.xml|checkstyle(-suppressions)?\.xml`},
		ConfigDirs:       []string{`\.mvn`, "gradle/wrapper"},
		ProjectManifests: []string{"pom.xml", "build.gradle", "build.gradle.kts"},
		ManifestMergers: map[string]Merger{
			"pom.xml":  newWholeFileMerger(func(source string) []string { return mavenTestSettingPattern().FindAllString(source, -1) }),
			"*.gradle": newWholeFileMerger(extractGradleTestSettings), "*.gradle.kts": newWholeFileMerger(extractGradleTestSettings),
		},
		RegistryHosts:      []string{"repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org"},
		HostedRegistries:   [][]string{{"maven.pkg.github.com", "github-registry-files.githubusercontent.com"}},
		ToolchainVariables: []string{"JAVA_HOME", "JAVA_HOME_*", "MAVEN_HOME", "M2_HOME", "GRADLE_HOME", "ANDROID_HOME", "ANDROID_SDK_ROOT"},
		ProxyEnv:           []string{"MAVEN_OPTS=" + javaProxyOptions, "GRADLE_OPTS=" + javaProxyOptions},
		ToolchainMarkers:   []string{"boot", "init.d"},
		SystemPaths:        []string{"/etc/java*", "/etc/maven/m2.conf", "/etc/maven/logging"},
		CredentialFiles:    []string{"settings.xml", "settings-security.xml", "conf/settings.xml", "gradle.properties"},
		ConfigureMirrors:   configureMavenMirrors,
		SetupSteps: map[string]SetupStep{
			"java": {
				Action:           "actions/setup-java@d1374f8ac74474200d16ef8ecee22c7ae7a51880 # v6.3.0",
				NeedsVersionFile: true, Inputs: []string{"distribution: temurin"}, OptionalVersionFiles: []string{".tool-versions", ".sdkmanrc"},
			},
		},
	})
}

// Maven and Gradle download a test framework's runner only when a test runs,
// so prefetching runs the tests and ignores their result.

func (d *Detector) detectMaven() {
	for _, dir := range d.findOutermostProjectDirs("pom.xml") {
		if d.isAuxiliaryProject(dir) {
			continue
		}
		mvn := d.resolveJavaBuildTool(dir, "maven", "mvn", "mvnw")
		d.logDetection("Maven, from %s", path.Join(dir, "pom.xml"))
		d.addGitExcludes(dir, "target", "*/target")
		d.addPrefetch(dir, mvn+" -B -q test -Dmaven.test.failure.ignore=true")
		d.addTestCheck(dir, mvn+" -B -ntp test")
		d.addJavaLinters(dir, d.ReadText(dir, "pom.xml"), mvn+" -B -ntp ", [][2]string{{"spotless-maven-plugin", "spotless:check"}, {"maven-checkstyle-plugin", "checkstyle:check"}})
	}
}

func (d *Detector) detectGradle() {
	manifests := []string{"settings.gradle.kts", "settings.gradle", "build.gradle.kts", "build.gradle"}
	for _, dir := range d.findOutermostProjectDirs(manifests...) {
		// An app's android directory is built by the parent project and requires an SDK.
		if d.testedDirs[dir] || d.isAuxiliaryProject(dir) || path.Base(dir) == "android" && d.HasFile(path.Dir(dir), "package.json") {
			continue
		}
		gradle := d.resolveJavaBuildTool(dir, "gradle", "gradle", "gradlew") + " --no-daemon --console=plain"
		d.logDetection("Gradle, from %s", d.FindFirstFile(dir, manifests...))
		d.addGitExcludes(dir, ".gradle", "build", "*/build")
		d.addPrefetch(dir, gradle+" --continue test || true")
		d.addTestCheck(dir, gradle+" --no-build-cache --rerun-tasks test")
		d.addJavaLinters(dir, d.ReadText(dir, "build.gradle")+d.ReadText(dir, "build.gradle.kts"), gradle+" ", [][2]string{{"spotless", "spotlessCheck"}, {"checkstyle", "checkstyleMain"}})
	}
}

// addJavaLinters adds the task of each (plugin, task) pair whose plugin occurs in manifest.
func (d *Detector) addJavaLinters(dir, manifest, runPrefix string, linters [][2]string) {
	for _, linter := range linters {
		if strings.Contains(manifest, linter[0]) {
			d.addPrefetch(dir, runPrefix+linter[1]+" || true")
			d.addStaticCheck(dir, runPrefix+linter[1])
		}
	}
}

// resolveJavaBuildTool returns the command for the project's wrapper, which may
// lack its executable bit, or else for the installed program.
func (d *Detector) resolveJavaBuildTool(dir, name, program, wrapper string) string {
	d.addToolchain("java", d.findNearestFile(dir, ".java-version", ".sdkmanrc", ".tool-versions"))
	if d.HasFile(dir, wrapper) {
		return "bash ./" + wrapper
	}
	d.addToolchain(name, "")
	return program
}

var mavenTestSettingPattern = text.NewLazyRegexp(`(?s)maven-(surefire|failsafe)-plugin.*?</plugin>|<packaging>pom<|` +
	`<(skip\w*|maven\.test\.[\w.]+|surefire\.[\w.]+|test|groups|excludedGroups|argLine|testSourceDirectory|testExclude)>[^<]*`)

var (
	gradleTestSettingPattern = text.NewLazyRegexp(`\b(test|Test|ignoreFailures|onlyIf|excludedTaskNames)\b|\benabled\s*=`)
	gradleDependencyPattern  = text.NewLazyRegexp(`^\s*\w*([iI]mplementation|Only|[aA]pi)\b`)
)

// extractGradleTestSettings returns the test-related lines and the blocks that they open.
func extractGradleTestSettings(source string) (settings []string) {
	braceDepth := 0
	for line := range strings.Lines(source) {
		if braceDepth > 0 || gradleTestSettingPattern().MatchString(line) && !gradleDependencyPattern().MatchString(line) {
			settings = append(settings, line)
			braceDepth = max(0, braceDepth+strings.Count(line, "{")-strings.Count(line, "}"))
		}
	}
	return settings
}

func configureMavenMirrors(m *MirrorConfig) error {
	var mirrors, proxies string
	for _, file := range []string{m.JobEnv["HOME"] + "/.m2/settings.xml", "/etc/maven/settings.xml"} {
		var settings struct {
			Mirrors []struct {
				ID      string `xml:"id"`
				Of      string `xml:"mirrorOf"`
				URL     string `xml:"url"`
				Blocked bool   `xml:"blocked"`
			} `xml:"mirrors>mirror"`
		}
		content, _ := m.ReadFile(file)
		_ = xml.Unmarshal(content, &settings) // Maven reports invalid files
		for _, mirror := range settings.Mirrors {
			if !mirror.Blocked {
				mirrors += fmt.Sprintf("<mirror><id>%s</id><mirrorOf>%s</mirrorOf><url>%s</url></mirror>",
					html.EscapeString(mirror.ID), html.EscapeString(mirror.Of), html.EscapeString(m.RegisterURLs(mirror.URL)))
			}
		}
	}
	if m.ProxyPort != 0 {
		proxies = fmt.Sprintf("<proxy><host>127.0.0.1</host><port>%d</port><nonProxyHosts>localhost|127.0.0.1</nonProxyHosts></proxy>", m.ProxyPort)
	}
	if mirrors+proxies != "" {
		m.Files[".m2/settings.xml"] = "<settings><mirrors>" + mirrors + "</mirrors><proxies>" + proxies + "</proxies></settings>\n"
	}
	return nil
}
