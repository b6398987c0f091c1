gputurn-trace(1)

# NAME

gputurn-trace - write a timeline for Perfetto

# SYNOPSIS

*gputurn trace* [_JOB_] [*--since* _DURATION_] [*--output* _FILE_] [*--json*]

# DESCRIPTION

Writes who ran, who was held, evictions and memory over time, as JSON in the Trace Event Format,
which https://ui.perfetto.dev opens. It covers the last hour, or the life of _JOB_, with all jobs of
that time. It reads the history, so nothing has to be turned on first.

# OPTIONS

*--since* _DURATION_
	Go back this far.

*--output* _FILE_
	Write there, and not to standard output.

*--json*
	Changes nothing: a trace is always JSON.

# SEE ALSO

*gputurn*(1), *gputurn-log*(1)
