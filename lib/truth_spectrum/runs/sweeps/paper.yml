# The paper's five chat models, each of which brings its base, and Ouro.
profile: paper
models:
  - {model: meta-llama/Llama-3.3-70B-Instruct, layer_stride: 5}
  - {model: meta-llama/Llama-3.1-8B-Instruct, layer_stride: 1}
  - {model: meta-llama/Llama-3.2-3B-Instruct, layer_stride: 1}
  - {model: Qwen/Qwen2.5-14B-Instruct, layer_stride: 2}
  - {model: Qwen/Qwen2.5-7B-Instruct, layer_stride: 1}
  - {model: ByteDance/Ouro-1.4B-Thinking, layer_stride: 4}
