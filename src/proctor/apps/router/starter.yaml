# For `proctor router serve`. Prices are dollars a million tokens; check them against your providers' lists.
version: 1
host: 127.0.0.1
port: 8000
store: router.db
providers:
  - name: large
    url: https://api.openai.com/v1
    model: gpt-4o
    key_env: OPENAI_API_KEY
    input_price: 2.50
    output_price: 10.00
    context_size: 128000
  - name: small
    url: https://api.openai.com/v1
    model: gpt-4o-mini
    key_env: OPENAI_API_KEY
    input_price: 0.15
    output_price: 0.60
    context_size: 128000
  - name: local
    url: http://127.0.0.1:11434/v1
    model: llama3.2
    context_size: 4096
    images: false
# The learner starts on a fifth of the requests, and takes over once ratings show that it is better than this,
# or cheaper and no worse.
default: large
# A perfect answer is worth 1. That equals 50 seconds of waiting, or 10 cents.
reward: {quality: 1, latency: 0.02, cost: 10}
