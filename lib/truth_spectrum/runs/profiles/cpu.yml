# Hours on two cores: every public claim, and samples of the costly sets.
model: HuggingFaceTB/SmolLM2-1.7B-Instruct
corpus: public
layer_stride: 2
claim_pairs: all
ethics_scenarios: 500
other_rows: 300
benchmark_rows: 150
transcript_rows: 150
sycophancy_form: lettered
sycophancy_questions: 340
# The base model is seldom confident of a letter, so it meets every expert.
base_experts: 4
longest_question: 250
name_subject: false
survey_questions: 8
sandbagging_questions: 300
spectrum_rows: 300
steering_questions: 200
steering_controls: 32
