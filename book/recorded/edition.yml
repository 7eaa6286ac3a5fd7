# The run that the chapters show in full.
main: smollm2-135m-builtin
