"""Networks, action distributions, and the encoding of observations and actions for them."""
