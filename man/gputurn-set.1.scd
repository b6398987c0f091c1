gputurn-set(1)

# NAME

gputurn-set - change a job's priority

# SYNOPSIS

*gputurn set* _JOB_ *--priority* _P_

# DESCRIPTION

Changes a job's priority, at once.

# OPTIONS

*--priority* _P_
	*low*, *normal*, *high* or *urgent*.

# SEE ALSO

*gputurn*(1), *gputurn-run*(1)
