gputurn-devices(1)

# NAME

gputurn-devices - list the devices

# SYNOPSIS

*gputurn devices* [*--json*]

# DESCRIPTION

Lists the devices with the ids that *--device* and *gputurn.conf*(5) take. An id is GPU- and the
UUID where the driver gives one, or else pci- and the address, or else made from the device's name.
It is never a bare number, because programs number devices differently.

# OPTIONS

*--json*
	Print one JSON document.

# SEE ALSO

*gputurn*(1), *gputurn-run*(1)
