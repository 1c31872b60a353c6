"""What is stored of a model, a network or the linear method, and the files that hold it."""
