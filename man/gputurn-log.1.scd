gputurn-log(1)

# NAME

gputurn-log - show each wait, and who held the device meanwhile

# SYNOPSIS

*gputurn log* [_JOB_] [*--limit* _N_] [*--json*]

# DESCRIPTION

Shows what happened, oldest first: starts and ends, each wait with the job, thread and kernel that
had the device, evictions, missed deadlines, stalls, leaks and repairs. With _JOB_, only the lines
that name it.

# OPTIONS

*--limit* _N_
	Show the last _N_ lines, or all for 0. The default is 1000.

*--json*
	Print one JSON document.

# SEE ALSO

*gputurn*(1), *gputurn-history*(1), *gputurn-trace*(1)
