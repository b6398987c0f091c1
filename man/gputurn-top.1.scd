gputurn-top(1)

# NAME

gputurn-top - watch the devices and the jobs, and steer them

# SYNOPSIS

*gputurn top* [*--interval* _DURATION_] [*--json*]

# DESCRIPTION

Shows graphs of each device's memory and time, the jobs, and who waits for whom. It needs a terminal
of 40 by 8 or more. If the daemon goes away, it waits for the next one.

# OPTIONS

*--interval* _DURATION_
	The time between updates, from 100ms to 1h. The default is 1s.

*--json*
	Print what it would show once, as *gputurn-status*(1) does.

# KEYS

*Up*, *Down*, *j*, *k*, *PgUp*, *PgDn*, *Home*, *End*
	Choose a job.

*+*, *-*
	Raise or lower its priority.

*p*
	Pause or resume it.

*c*
	Cancel it, after a question.

*w*
	Ask why it waits.

*?*, *q*
	Help; go back, or quit.

# ENVIRONMENT

*NO_COLOR*
	Unless it is empty, turns colours off.

# SEE ALSO

*gputurn*(1), *gputurn-status*(1), *gputurn-why*(1)
