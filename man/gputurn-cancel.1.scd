gputurn-cancel(1)

# NAME

gputurn-cancel - end a job and all its processes

# SYNOPSIS

*gputurn cancel* _JOB_

# DESCRIPTION

Sends SIGTERM to all of a job's processes, and SIGKILL five seconds later.

# SEE ALSO

*gputurn*(1), *gputurn-pause*(1)
