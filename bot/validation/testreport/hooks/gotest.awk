# Prints `go test -json` events as go would have, given `format`: json, verbose, packages or directory.

# Returns the undecoded value of the current event's string field `name`.
function get_field(name) {
	if (!match($0, "\"" name "\":\"([^\"\\\\]|\\\\.)*\"")) return ""
	return substr($0, RSTART + length(name) + 4, RLENGTH - length(name) - 5)
}

function decode_string(value,    decoded, start, code) {
	while ((start = index(value, "\\"))) {
		code = substr(value, start + 1, substr(value, start + 1, 1) == "u" ? 5 : 1)
		decoded = decoded substr(value, 1, start - 1) (code in escapes ? escapes[code] : code)
		value = substr(value, start + 1 + length(code))
	}
	return decoded value
}

function flush_lines(key, is_printed,    line_index) {
	for (line_index = 1; line_index <= line_counts[key]; line_index++) {
		if (is_printed) printf "%s", lines[key, line_index]
		delete lines[key, line_index]
	}
	delete line_counts[key]
}

BEGIN {
	escapes["n"] = "\n"; escapes["t"] = "\t"; escapes["r"] = "\r"; escapes["b"] = "\b"; escapes["f"] = "\f"
	escapes["ufffd"] = "\357\277\275"; escapes["u2028"] = "\342\200\250"; escapes["u2029"] = "\342\200\251"
	for (code = 1; code < 128; code++) escapes[sprintf("u%04x", code)] = sprintf("%c", code)
}

format == "json" || !/^\{/ { print; next }

{
	action = get_field("Action"); package = get_field("Package"); test = get_field("Test")
	output = decode_string(get_field("Output")); key = package SUBSEP test
	if (action == "fail") has_failure = 1
	if (action == "build-output") {
		printf "%s", output | "cat >&2"
	} else if (action == "build-fail") {
		close("cat >&2")
	} else if (format == "verbose") {
		printf "%s", output
	} else if (action == "pass" || action == "skip" || action == "fail") {
		flush_lines(key, action == "fail")
	} else if (action != "output") {
		next
	} else if (test != "") {
		if (output ~ /^ *--- FAIL: / || format == "directory" && output !~ /^(===|---|   ) /) printf "%s", output
		else if (output !~ /^=== /) lines[key, ++line_counts[key]] = output
	} else if (index(output, "\t" package)) { # the package's last line
		# This includes the output of tests that crashed or timed out.
		for (key in line_counts) if (index(key, package SUBSEP) == 1) flush_lines(key, output ~ /^FAIL/)
		printf "%s", output
		fflush()
	} else if (format == "directory") {
		printf "%s", output
	} else {
		lines[key, ++line_counts[key]] = output
	}
}

END {
	for (key in line_counts) flush_lines(key, 1)
	if (has_failure && format != "directory") print "FAIL"
}
