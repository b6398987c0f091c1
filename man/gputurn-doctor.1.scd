gputurn-doctor(1)

# NAME

gputurn-doctor - check for the known causes of hangs

# SYNOPSIS

*gputurn doctor* [*--json*]

# DESCRIPTION

Checks what a job started from here would inherit and find: limits, descriptors, signals, folders,
processors, devices and drivers. Start it the way that the job is started, such as with *srun*. It
changes nothing.

# OPTIONS

*--json*
	Print one JSON document.

# EXIT STATUS

1 if it finds a problem that is known to make programs hang or fail.

# SEE ALSO

*gputurn*(1), *gputurn-why*(1)
