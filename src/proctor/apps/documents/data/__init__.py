"""The training data is synthetic pages of known text, with each strategy's recorded results on them."""
