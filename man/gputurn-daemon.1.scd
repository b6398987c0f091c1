gputurn-daemon(1)

# NAME

gputurn-daemon - run the daemon in the foreground

# SYNOPSIS

*gputurn daemon* [*--system*]

# DESCRIPTION

Runs the daemon until SIGTERM, SIGINT or *gputurn-stop*(1). SIGHUP makes it read *gputurn.conf*(5)
again. Other commands start a user's own daemon when they need it, so this is mainly for services.

The daemon is no job's parent. If it ends, jobs go on, and rejoin its successor.

# OPTIONS

*--system*
	Serve every user, from /run/gputurn/socket, /var/lib/gputurn and /etc/gputurn.conf, or from
	*GPUTURN_DIR* if that is set. It needs no privileges, and takes its socket from systemd if it
	is passed one.

# EXAMPLES

The Debian package does this itself:

```
systemd-sysusers
systemctl enable --now gputurn.socket gputurn.service
```

# SEE ALSO

*gputurn*(1), *gputurn.conf*(5)
