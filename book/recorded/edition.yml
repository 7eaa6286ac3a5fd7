# The run that the chapters show in full.
main: smollm2-1.7b-builtin
