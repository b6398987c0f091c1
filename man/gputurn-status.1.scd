gputurn-status(1)

# NAME

gputurn-status - show who holds what, and who waits

# SYNOPSIS

*gputurn status* [*--json*]

# DESCRIPTION

Shows bars for each device's memory and time and for the host's processors and RAM, then each job
and what it waits for. In a bar, \# is in use and + is reserved.

A job is *queued*, *running*, *held* for a higher one, *waiting-memory* or *paused*.

# OPTIONS

*--json*
	Print one JSON document.

# SEE ALSO

*gputurn*(1), *gputurn-top*(1), *gputurn-why*(1)
