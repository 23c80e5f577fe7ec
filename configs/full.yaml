# NcPU first trains the whole backbone on augmented chips, as the paper does.
# This schedule takes minutes on a CPU. On a GPU, extend this preset with more steps.
fine_tune_steps: 200
