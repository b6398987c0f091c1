gputurn-doctor(1)

# NAME

gputurn-doctor - check for the known causes of hangs

# SYNOPSIS

*gputurn doctor* [*--program* _PATH_] [*--record*|*--json*]

*gputurn doctor --compare* [_FILE_...] [*--program* _PATH_] [*--json*]

# DESCRIPTION

Checks what a job started from here would inherit and find: limits, descriptors, signals, folders,
processors, devices and drivers. Start it the way that the job is started, such as with *srun*. It
changes nothing.

# OPTIONS

*--program* _PATH_
	The job's program, for its libraries and its MPI. It is not run.

*--record*
	Print only what *--compare* reads, and exit with 0.

*--compare*
	Show what differs between those reports, from files or standard input, and from this shell.

*--json*
	Print one JSON document.

# EXIT STATUS

1 if it finds a problem that is known to make programs hang or fail.

# EXAMPLE

```
srun gputurn doctor --record | gputurn doctor --compare
```

# SEE ALSO

*gputurn*(1), *gputurn-why*(1)
