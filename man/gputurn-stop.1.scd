gputurn-stop(1)

# NAME

gputurn-stop - stop the daemon; jobs go on

# SYNOPSIS

*gputurn stop*

# DESCRIPTION

Stops the daemon. Running jobs go on unmanaged and queued ones keep waiting; all of them join the
next daemon that starts.

Only an operator may stop the system's daemon, and its socket starts it again at the next request.
To keep it down, use *systemctl stop gputurn.socket gputurn.service*.

# SEE ALSO

*gputurn*(1), *gputurn-daemon*(1)
