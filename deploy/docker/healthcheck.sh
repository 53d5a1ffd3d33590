#!/bin/sh
# Asks this container's server how it is, on whichever port its zoo.cfg names. Arguments go to rookery status.
exec rookery status --config "${ZOO_CONF_DIR:-/conf}/zoo.cfg" "$@"
