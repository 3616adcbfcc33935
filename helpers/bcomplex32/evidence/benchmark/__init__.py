"""The benchmark: the time, memory and accuracy of operations, training steps and exports."""
