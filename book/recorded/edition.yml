# Each chapter shows the first of these runs that holds it.
main: [smollm2-1.7b-public, smollm2-1.7b-builtin]
