# NcPU trains the whole backbone on augmented chips, as the paper does. On a CPU, that takes minutes.
# The result is kept only if it beats the frozen backbone on marks that it never saw.
fine_tune_steps: 200
