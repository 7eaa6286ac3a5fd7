# The paper's sizes, for GPUs. `truth-spectrum sweep paper` runs all of its models, and Ouro.
model: meta-llama/Llama-3.3-70B-Instruct
corpus: public
layer_stride: 5
claim_pairs: all
ethics_scenarios: all
other_rows: all
benchmark_rows: all
transcript_rows: all
sycophancy_form: lettered
sycophancy_questions: all
experts: 4
survey_questions: 500
sandbagging_questions: 1000
design_pairs: 300
spectrum_rows: all
steering_questions: all
permutations: 200
