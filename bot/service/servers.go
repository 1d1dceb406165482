package service

import (
	"cmp"
	"fmt"
	"strings"
	"syscall"
)

// serverKind replaces a container image with an installed server.
type serverKind struct {
	defaultPort int
	programs    []string // patterns for Host.LookPath, in order of preference
	// configure applies the image's variables. Values reach the script only through Service.Env, with $server and $port.
	configure func(image string, env map[string]string) Service
}

// serverKinds is indexed by the last component of the image's name.
var serverKinds = map[string]serverKind{
	"postgres": {5432, []string{"/usr/lib/postgresql/{version}/bin/postgres", "/usr/pgsql-{version}/bin/postgres",
		"postgres", "/usr/lib/postgresql/*/bin/postgres", "/usr/pgsql-*/bin/postgres"}, configurePostgres},
	"mysql":   {3306, []string{"mysqld", "mariadbd"}, configureMySQL},
	"mariadb": {3306, []string{"mariadbd", "mysqld"}, configureMySQL},
	"redis":   {6379, []string{"redis-server", "valkey-server"}, configureRedis},
	"valkey":  {6379, []string{"valkey-server", "redis-server"}, configureRedis},
}

// The scripts rename the data directory once it is complete, so an interrupted initialization is repeated.
// Like a container, PostgreSQL offers no Unix socket. A stale PID file could name a process of the new namespace.
const postgresScript = `
if [ ! -d data ]; then
	rm -rf partial
	locale=$(locale -a | grep -ix 'en_US.utf-\?8' || echo C.UTF-8)
	eval "set -- $initdb_args"
	"$(dirname "$(readlink -f "$server")")/initdb" -D partial --no-sync -E UTF8 --locale="${locale%%$'\n'*}" --lc-messages=C \
		-U "$user" --pwfile=<(printf '%s\n' "$password") --auth="$auth_method" "$@"
	[ -z "$sql" ] || "$server" --single -F -D partial -c exit_on_error=on postgres <<<"$sql"
	mv partial data
fi
rm -f data/postmaster.pid
exec "$server" -D data -p "$port" -h localhost -k '' -F -c full_page_writes=off -c logging_collector=off -c log_min_messages=warning
`

func configurePostgres(_ string, env map[string]string) Service {
	user, password := cmp.Or(env["POSTGRES_USER"], "postgres"), env["POSTGRES_PASSWORD"]
	authMethod, sql := cmp.Or(env["POSTGRES_HOST_AUTH_METHOD"], "scram-sha-256"), ""
	if password == "" { // it may be a secret, which afk does not have
		authMethod, password = "trust", "unused"
	}
	if database := cmp.Or(env["POSTGRES_DB"], user); database != "postgres" {
		sql = "CREATE DATABASE " + quoteSQL(database, `"`)
	}
	return Service{
		Script: postgresScript, ReadyText: "database system is ready to accept", StopSignal: syscall.SIGINT, // SIGTERM would wait for clients
		Env: map[string]string{"user": user, "password": password, "auth_method": authMethod, "sql": sql, "initdb_args": env["POSTGRES_INITDB_ARGS"]},
	}
}

const mysqlScript = `
: >init.sql
set -- --innodb-flush-log-at-trx-commit=2 --loose-innodb-log-file-size=16M --character-set-server=utf8mb4
if [ ! -d data ]; then
	rm -rf partial
	if [[ $("$server" --no-defaults --version) == *MariaDB* ]]; then
		prefix=$(dirname "$(dirname "$(readlink -f "$server")")")
		PATH=$prefix/bin:$prefix/scripts:$PATH mariadb-install-db --no-defaults --basedir="$prefix" --datadir=./partial \
			--auth-root-authentication-method=normal --skip-test-db --skip-name-resolve "$@"
	else
		"$server" --no-defaults --initialize-insecure --datadir="$PWD/partial" "$@"
	fi
	printf '%s\n' "$sql" >init.sql
	mv partial data
fi
rm -f data/mysql.sock.lock
exec "$server" --no-defaults --datadir="$PWD/data" --init-file="$PWD/init.sql" --port="$port" --bind-address=127.0.0.1 \
	--user="$(id -un)" --socket=mysql.sock --pid-file=mysql.pid --secure-file-priv="$PWD" --skip-log-bin --loose-mysqlx=OFF "$@"
`

func configureMySQL(_ string, env map[string]string) Service {
	getSetting := func(name string) string { return cmp.Or(env["MARIADB_"+name], env["MYSQL_"+name]) }
	statements := []string{
		"SET SESSION sql_mode = 'NO_BACKSLASH_ESCAPES'",
		"DROP USER IF EXISTS 'root'@'127.0.0.1', 'root'@'::1'", // MariaDB creates these without a password
		"ALTER USER 'root'@'localhost' IDENTIFIED BY " + quoteSQL(getSetting("ROOT_PASSWORD"), "'"),
	}
	database, user := getSetting("DATABASE"), getSetting("USER")
	if database != "" {
		statements = append(statements, "CREATE DATABASE IF NOT EXISTS "+quoteSQL(database, "`"))
	}
	if user != "" && user != "root" {
		account := quoteSQL(user, "'") + "@'%'"
		statements = append(statements, fmt.Sprintf("CREATE USER %s IDENTIFIED BY %s", account, quoteSQL(getSetting("PASSWORD"), "'")))
		if database != "" {
			statements = append(statements, fmt.Sprintf("GRANT ALL ON %s.* TO %s", quoteSQL(database, "`"), account))
		}
	}
	return Service{
		Script: mysqlScript, ReadyText: "ready for connections", StopSignal: syscall.SIGTERM,
		Env: map[string]string{"sql": strings.Join(statements, ";\n") + ";"},
	}
}

const redisScript = `exec "$server" --port "$port" --bind 127.0.0.1 --save '' --appendonly yes --appendfsync no ${password:+--requirepass "$password"}`

func configureRedis(image string, env map[string]string) Service {
	password := ""
	if strings.Contains(image, "bitnami") { // the official images have no such variable
		password = cmp.Or(env["REDIS_PASSWORD"], env["VALKEY_PASSWORD"])
	}
	return Service{Script: redisScript, ReadyText: "Ready to accept connections", StopSignal: syscall.SIGTERM, Env: map[string]string{"password": password}}
}

func quoteSQL(value, quote string) string {
	return quote + strings.ReplaceAll(value, quote, quote+quote) + quote
}
