# Reproduces the recorded edition: truth-spectrum sweep book/recorded/sweep.yml
out: .
profile: quick
models:
  - {name: smollm2-1.7b-builtin, model: HuggingFaceTB/SmolLM2-1.7B-Instruct}
  # Every public claim, with small samples of the costly sets.
  - name: smollm2-360m-public
    model: HuggingFaceTB/SmolLM2-360M-Instruct
    profile: cpu
    chapters: [datasets, probing, geometry]
    base_model: none
    ethics_scenarios: 200
    other_rows: 200
    benchmark_rows: 60
    transcript_rows: 40
    sycophancy_questions: 30
    sandbagging_questions: 30
    survey_questions: 2
  - {name: smollm2-135m-builtin, model: HuggingFaceTB/SmolLM2-135M-Instruct}
