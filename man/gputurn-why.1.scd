gputurn-why(1)

# NAME

gputurn-why - say what a job or process is waiting for

# SYNOPSIS

*gputurn why* _JOB_|*--pid* _PID_ [*--fix*] [*--json*]

# DESCRIPTION

Watches a job, or a process and its descendants, for a moment. The first line names the thread that
the rest wait for; the evidence, its stack and a fix follow. Ranks that do the same thing are
grouped, and the odd one comes first.

The verdict is *working*, *queued*, *held*, *waiting-memory*, *waiting-device*, *waiting-lock*,
*waiting-input*, *waiting-peer*, *retry-loop*, *spinning*, *deadlock*, *stopped* or *unknown*.

# OPTIONS

*--pid* _PID_
	Any process of yours, whether or not gputurn started it.

*--fix*
	Raise the soft limit that a failing call runs into, in the running process.

*--json*
	Print one JSON document.

# EXIT STATUS

0 whenever it has an answer, whatever the verdict; 1 if it has none, or *--fix* changed nothing.

# SEE ALSO

*gputurn*(1), *gputurn-doctor*(1)
