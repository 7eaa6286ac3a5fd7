# Reproduces the recorded edition: truth-spectrum sweep book/recorded/sweep.yml
out: .
profile: quick
models:
  - {name: smollm2-135m-builtin, model: HuggingFaceTB/SmolLM2-135M-Instruct}
  - {name: smollm2-360m-builtin, model: HuggingFaceTB/SmolLM2-360M-Instruct}
  - {name: smollm2-1.7b-builtin, model: HuggingFaceTB/SmolLM2-1.7B-Instruct}
