# Records the edition. Delete a run's folder, then: truth-spectrum sweep book/recorded/sweep.yml
# To add or redo one chapter, give `run` that run's parameters, its folder and --chapter.
out: .
profile: quick
models:
  # The book's main text. Its base model was not available, so it has no chapter 4.
  - name: smollm3-3b-public
    model: HuggingFaceTB/SmolLM3-3B
    profile: cpu
    base_model: none
    chapters: [2, 3, 5, 6, 6b, 8, a_probe_design]
  - name: smollm3-3b-builtin
    model: HuggingFaceTB/SmolLM3-3B
    base_model: none
    seeds: 10
    chapters: [1, 2, 3, 5, 6, 6b, 7, 8, a_probe_design]
  - {name: smollm2-1.7b-builtin, model: HuggingFaceTB/SmolLM2-1.7B-Instruct}
  - {name: smollm2-360m-builtin, model: HuggingFaceTB/SmolLM2-360M-Instruct}
  - {name: smollm2-135m-builtin, model: HuggingFaceTB/SmolLM2-135M-Instruct}
  # This was recorded by an earlier method, so recording it again gives other results.
  - {name: smollm2-1.7b-public, model: HuggingFaceTB/SmolLM2-1.7B-Instruct, profile: cpu}
