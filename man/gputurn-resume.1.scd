gputurn-resume(1)

# NAME

gputurn-resume - let a paused job go on

# SYNOPSIS

*gputurn resume* _JOB_

# DESCRIPTION

Lets a job go on that *gputurn-pause*(1) held.

# SEE ALSO

*gputurn*(1), *gputurn-status*(1)
