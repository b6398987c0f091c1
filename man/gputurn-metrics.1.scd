gputurn-metrics(1)

# NAME

gputurn-metrics - print metrics for Prometheus

# SYNOPSIS

*gputurn metrics* [*--json*]

# DESCRIPTION

Prints the devices' memory and time, the numbers of jobs, and counts and lengths of waits and other
events, as Prometheus text. No label names a job or a user.

The daemon serves the same over HTTP if *gputurn.conf*(5) has the key *metrics*. Example alerts are
installed as share/doc/gputurn/examples/alerts.yml.

# OPTIONS

*--json*
	Print one JSON document.

# SEE ALSO

*gputurn*(1), *gputurn.conf*(5)
