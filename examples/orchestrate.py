"""Learn to route batches of orders among the sample modules, and see the routes go round one that breaks.

Run it with `python -m examples.orchestrate`. It takes about two minutes.
"""

from collections import Counter

from proctor.apps.orchestration import sample


def serve(title, orchestrator, requests):
    outcomes = [orchestrator.run(request) for request in requests]
    print(f"{title}: {sum(each.success for each in outcomes)} of {len(outcomes)} answered,", end=" ")
    print(f"mean reward {sum(each.reward for each in outcomes) / len(outcomes):.2f}")
    print("  patterns:", dict(Counter(each.route.pattern for each in outcomes).most_common()))
    print("  calls:", dict(Counter(name for each in outcomes for name, _ in each.calls).most_common()))


def main(steps=100_000, requests=100):
    broken = set()
    orchestrator, unseen = sample.build(broken), sample.draw_requests(requests, seed=2)
    serve("The rule", orchestrator, unseen)
    orchestrator.learn(sample.draw_requests(requests, seed=1), steps)
    serve("The agent", orchestrator, unseen)
    broken.add("price_in_bulk")
    serve("With price_in_bulk broken", orchestrator, unseen)


if __name__ == "__main__":
    main()
